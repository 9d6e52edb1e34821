//! Text for a terminal. Every line passes through here, so no control character from the input gets out.

use std::fmt::{Display, Write};
use std::io;

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::text::{is_unsafe, printable};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Holds colour codes. The stream that it is written to strips them where they are not wanted.
#[derive(Default)]
pub struct Page(pub String);

impl Page {
    pub fn line(&mut self, depth: usize, style: Style, text: impl Display) {
        let indent = "  ".repeat(depth);
        let text = text.to_string();
        // Writing to a String cannot fail.
        let _ = writeln!(self.0, "{indent}{style}{}{style:#}", printable(text.trim_end()));
    }

    pub fn table<const COLUMNS: usize>(
        &mut self,
        header: [&str; COLUMNS],
        rows: impl Iterator<Item = [String; COLUMNS]>,
    ) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        table.add_rows(rows.map(|row| row.map(|cell| printable(&cell).into_owned())));
        table.lines().for_each(|line| self.line(0, PLAIN, line.trim_start()));
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }
}

pub fn json(value: &impl Serialize, is_pretty: bool) -> String {
    let mut text = Vec::new();
    // Our types have string keys only, and a Vec takes every write.
    let _ = write_json(&mut text, value, is_pretty);
    String::from_utf8(text).unwrap_or_default()
}

/// For a report that is too large to hold as text.
pub fn write_json(out: &mut dyn io::Write, value: &impl Serialize, is_pretty: bool) -> io::Result<()> {
    if is_pretty {
        serde_json::to_writer_pretty(Escaping(out), value)?;
    } else {
        serde_json::to_writer(Escaping(out), value)?;
    }
    out.write_all(b"\n")
}

/// JSON allows some characters raw that a terminal acts on. `serde_json` writes whole characters.
struct Escaping<'a>(&'a mut dyn io::Write);

impl io::Write for Escaping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        let mut rest = &*text;
        while let Some((position, c)) = rest.char_indices().find(|(_, c)| *c != '\n' && is_unsafe(*c)) {
            write!(self.0, "{}\\u{:04x}", &rest[..position], u32::from(c))?;
            rest = &rest[position + c.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
