//! A file as it is typed: the bytes of every node and comment, with aliases and merge keys left as they are.

use std::collections::HashSet;
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StrInput, StructureStyle};

use super::Source;

#[derive(Default)]
pub struct Outline {
    /// Those that are not empty, as [`Source::manifests`] counts them.
    pub documents: Vec<Document>,
    /// In order, each from its `#`.
    pub comments: Vec<Range<usize>>,
    /// The anchors that an alias refers to.
    aliased: HashSet<usize>,
}

pub struct Document {
    /// From its `---` to the next.
    pub range: Range<usize>,
    pub root: Node,
}

pub struct Node {
    /// Without its anchor and tag, and without the comments after it.
    pub range: Range<usize>,
    pub form: Form,
    pub parts: Vec<Part>,
    anchor: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// With its quotation mark.
    Scalar(Option<char>),
    Null,
    Alias,
    Mapping(StructureStyle),
    List(StructureStyle),
}

/// An entry of a mapping, or an item of a list.
pub struct Part {
    /// Of its key, or its dash.
    pub start: usize,
    pub key: Option<String>,
    pub value: Node,
}

impl Outline {
    /// Nodes below `depth` levels are not kept. `None` if the file is not well formed.
    pub fn of(source: &Source, depth: usize) -> Option<Self> {
        let mut outline = Self::default();
        for piece in source.pieces() {
            let mut options = Options::default();
            options.max_buffered_comment_events = usize::MAX;
            let text = &source.text()[..piece.end];
            let parser = Parser::new_from_str_with_options(&text[piece.start..], options);
            Reader { parser, text, offset: piece.start, cursor: piece.start, outline: &mut outline }.stream(depth)?;
        }
        outline.comments.sort_by_key(|comment| comment.start);
        Some(outline)
    }

    pub fn is_shared(&self, node: &Node) -> bool {
        self.aliased.contains(&node.anchor)
    }

    pub fn comments_in(&self, range: &Range<usize>) -> &[Range<usize>] {
        let [first, end] = [range.start, range.end].map(|at| self.comments.partition_point(|one| one.start < at));
        self.comments.get(first..end).unwrap_or_default()
    }
}

impl Node {
    pub fn is_flow(&self) -> bool {
        matches!(self.form, Form::Mapping(StructureStyle::Flow) | Form::List(StructureStyle::Flow))
    }

    /// Of repeated keys, the last counts.
    pub fn position(&self, key: &str) -> Option<usize> {
        self.parts.iter().rposition(|part| part.key.as_deref() == Some(key))
    }

    /// The first answer for itself or a node below it.
    pub fn find<T>(&self, ask: &impl Fn(&Self) -> Option<T>) -> Option<T> {
        ask(self).or_else(|| self.parts.iter().find_map(|part| part.value.find(ask)))
    }
}

/// Where the next token begins. `from` is not inside a scalar.
pub fn next_token(text: &str, from: usize) -> usize {
    let mut rest = text.get(from..).unwrap_or_default().trim_start_matches([' ', '\t', '\r', '\n']);
    while rest.starts_with('#') {
        rest = rest.trim_start_matches(|c| c != '\n' && c != '\r').trim_start_matches([' ', '\t', '\r', '\n']);
    }
    text.len() - rest.len()
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Where the parser's input begins in the text.
    offset: usize,
    /// The end of the last token. The parser reports no dash, colon or comma, so they are looked for from here.
    cursor: usize,
    outline: &'a mut Outline,
}

impl<'a> Reader<'a> {
    fn stream(mut self, depth: usize) -> Option<()> {
        let (mut start, mut open): (Option<usize>, Option<Node>) = (None, None);
        loop {
            let (event, range) = self.next()?;
            if let Event::DocumentStart(..) | Event::StreamEnd = event {
                let range_so_far = start.unwrap_or(self.offset)..range.start;
                self.outline.documents.extend(open.take().map(|root| Document { range: range_so_far, root }));
                start = Some(start.map_or(self.offset, |_| range.start));
                self.cursor = range.end;
            }
            match event {
                Event::StreamEnd => return Some(()),
                event if event.is_node() => {
                    open = Some(self.node(&event, range, depth)?).filter(|root| root.form != Form::Null);
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Option<(Event<'a>, Range<usize>)> {
        loop {
            let (event, span): (_, Span) = self.parser.next_event()?.ok()?;
            let range = span.byte_range().map(|own| own.start + self.offset..own.end + self.offset)?;
            match event {
                Event::Comment(..) => self.outline.comments.push(range),
                event => return Some((event, range)),
            }
        }
    }

    fn node(&mut self, event: &Event, mut range: Range<usize>, depth: usize) -> Option<Node> {
        let form = match event {
            Event::MappingStart(style, ..) => Form::Mapping(*style),
            Event::SequenceStart(style, ..) => Form::List(*style),
            Event::Alias(anchor) => {
                self.outline.aliased.insert(*anchor);
                Form::Alias
            }
            Event::Scalar(value, style, ..) => self.scalar(value, *style, &mut range)?,
            _ => return None,
        };
        let mut node = Node { range, form, parts: Vec::new(), anchor: event.anchor_id().unwrap_or(0) };
        if let Form::Mapping(_) | Form::List(_) = form {
            self.parts(&mut node, depth)?;
        }
        self.cursor = node.range.end;
        Some(node)
    }

    fn scalar(&self, value: &str, style: ScalarStyle, range: &mut Range<usize>) -> Option<Form> {
        let typed = self.text.get(range.clone())?;
        Some(match style {
            ScalarStyle::Plain if typed.is_empty() => {
                *range = self.cursor..self.cursor;
                Form::Null
            }
            ScalarStyle::Plain if matches!(value, "~" | "null" | "Null" | "NULL") => Form::Null,
            ScalarStyle::Plain => Form::Scalar(None),
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => Form::Scalar(typed.chars().next()),
            // Its span runs up to the next token. The empty lines are its own only under `|+`.
            ScalarStyle::Literal | ScalarStyle::Folded => {
                let before = self.text.get(..range.end)?;
                let last_break = || before.trim_end_matches(' ').trim_end_matches('\n');
                let kept = before.trim_end_matches(' ').strip_suffix('\n').unwrap_or_else(last_break);
                range.end = if value.ends_with("\n\n") { kept.len() } else { before.trim_end().len() };
                range.start = range.start.min(range.end);
                Form::Scalar(None)
            }
        })
    }

    fn parts(&mut self, node: &mut Node, depth: usize) -> Option<()> {
        let (is_flow, is_mapping) = (node.is_flow(), matches!(node.form, Form::Mapping(_)));
        if is_flow || is_mapping {
            self.cursor = node.range.end;
        }
        let mut first = None;
        loop {
            let (mut event, mut range) = self.next()?;
            if let Event::MappingEnd | Event::SequenceEnd = event {
                node.range = if is_flow { node.range.start..range.end } else { first?..self.cursor };
                return Some(());
            }
            self.pass(',');
            let start = if is_flow || is_mapping { next_token(self.text, self.cursor) } else { self.pass_dash() };
            let key = event.scalar().filter(|_| is_mapping).map(|(key, _)| key.to_owned());
            if is_mapping {
                self.node(&event, range, 0)?;
                self.pass(':');
                (event, range) = self.next()?;
            }
            let value = self.node(&event, range, depth.saturating_sub(1))?;
            first.get_or_insert(start);
            node.parts.extend((depth > 0).then_some(Part { start, key, value }));
        }
    }

    fn pass(&mut self, mark: char) {
        let at = next_token(self.text, self.cursor);
        if self.text[at..].starts_with(mark) {
            self.cursor = at + 1;
        }
    }

    /// The list's own anchor and tag come before its first dash.
    fn pass_dash(&mut self) -> usize {
        let mut at = next_token(self.text, self.cursor);
        while self.text[at..].starts_with(['&', '!']) {
            at = next_token(self.text, at + self.text[at..].find(char::is_whitespace).unwrap_or(1));
        }
        self.cursor = at;
        self.pass('-');
        at
    }
}
