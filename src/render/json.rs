//! JSON that is safe to print on a terminal.

use std::io;

use serde::Serialize;

use crate::text::is_unsafe;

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
