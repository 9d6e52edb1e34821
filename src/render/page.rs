//! Text for a terminal. Every line passes through here, so no control character from the input gets out.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use textwrap::{Options, WordSplitter};

use super::node_names::NodeNames;
use crate::analysis::NodeLayout;
use crate::text::printable;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

const WIDTH_IN_A_PIPE: usize = 120;
const NARROWEST: usize = 40;
const NO_BREAK_SPACE: &str = "\u{a0}";

/// Holds colour codes. The stream that it is written to strips them where they are not wanted.
pub struct Page {
    text: String,
    width: usize,
    node_names: Option<NodeNames>,
}

impl Default for Page {
    fn default() -> Self {
        Self::new(WIDTH_IN_A_PIPE)
    }
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width: width.max(NARROWEST), node_names: None }
    }

    /// From here on, the names of these nodes lose the prefix that they share.
    pub(super) fn shorten_node_names(&mut self, layout: &NodeLayout) {
        self.name_the_prefix();
        self.node_names = NodeNames::with_a_common_prefix(layout.topology.clone());
    }

    /// Wrapped to the page's width. A command in backticks is neither broken nor changed.
    pub fn line(&mut self, depth: usize, style: Style, text: impl Display) {
        let text = text.to_string();
        let mut parts = Vec::new();
        for (position, part) in printable(text.trim_end()).split('`').enumerate() {
            parts.push(if position % 2 == 1 { unbroken(part) } else { self.with_short_names(part) });
        }
        let indent = "  ".repeat(depth);
        let hanging = "  ".repeat(if depth == 0 { 0 } else { depth + 1 });
        let options = Options::new(self.width)
            .initial_indent(&indent)
            .subsequent_indent(&hanging)
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&parts.join("`"), options) {
            self.verbatim(0, style, line.replace(NO_BREAK_SPACE, " "));
        }
    }

    /// For what is copied and pasted, such as a command or a line of YAML.
    pub fn verbatim(&mut self, depth: usize, style: Style, text: impl Display) {
        let indent = "  ".repeat(depth);
        let text = text.to_string();
        // Writing to a String cannot fail.
        let _ = writeln!(self.text, "{indent}{style}{}{style:#}", printable(text.trim_end()));
    }

    pub(super) fn table<const COLUMNS: usize>(
        &mut self,
        header: [&str; COLUMNS],
        rows: impl Iterator<Item = [String; COLUMNS]>,
    ) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(self.width.try_into().unwrap_or(u16::MAX));
        let mut has_prose = [false; COLUMNS];
        for row in rows {
            has_prose.iter_mut().zip(&row).for_each(|(has_prose, cell)| *has_prose |= cell.contains(' '));
            table.add_row(row.map(|cell| self.with_short_names(&printable(&cell))));
        }
        for (column, has_prose) in table.column_iter_mut().zip(has_prose) {
            column.set_padding((0, 2));
            // A label's key is copied, so it is never broken.
            if !has_prose {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        table.lines().for_each(|line| self.verbatim(0, PLAIN, line));
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn finish(mut self) -> String {
        self.name_the_prefix();
        self.text
    }

    pub(super) fn with_short_names(&mut self, text: &str) -> String {
        match &mut self.node_names {
            Some(names) => names.shorten(text),
            None => text.to_owned(),
        }
    }

    fn name_the_prefix(&mut self) {
        if let Some(prefix) = self.node_names.take().and_then(NodeNames::dropped_prefix) {
            self.line(0, DIM, format!("Node names are shown without their common prefix, \"{prefix}\"."));
        }
    }
}

/// The same text, which [`Page::line`] will not wrap.
pub(super) fn unbroken(text: &str) -> String {
    text.replace(' ', NO_BREAK_SPACE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_wraps_prose_and_keeps_commands_whole() {
        let mut page = Page::new(40);
        page.line(1, PLAIN, "To see what rules out each of the nodes, run `kubectl describe pod api-0`.");
        page.verbatim(2, PLAIN, "kubectl label namespace shop spreadguard.io/mode=preview");
        let lines = [
            "  To see what rules out each of the",
            "    nodes, run",
            "    `kubectl describe pod api-0`.",
            "    kubectl label namespace shop spreadguard.io/mode=preview",
        ];
        assert_eq!(page.finish().lines().collect::<Vec<_>>(), lines);
    }
}
