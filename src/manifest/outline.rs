//! A file as it is typed: the bytes of every node and comment, with aliases and merge keys left as they are.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StrInput, StructureStyle};

use super::Source;

/// Fields that make up most of a large file. No finding or error is about anything inside them.
const BULK: [&str; 4] = ["managedFields", "openAPIV3Schema", "containers", "status"];

/// Which nodes are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Everything,
    WithoutBulk,
    CommentsOnly,
}

#[derive(Default)]
pub struct Outline {
    /// Those that are not empty, as [`Source::manifests`] counts them.
    pub documents: Vec<Document>,
    /// In order, each from its `#`.
    pub comments: Vec<Range<usize>>,
    /// The anchors that an alias refers to.
    aliased: HashSet<usize>,
    anchored: HashMap<usize, Node>,
}

pub struct Document {
    /// From its `---` to the next.
    pub range: Range<usize>,
    pub root: Node,
}

#[derive(Clone)]
pub struct Node {
    /// Without its anchor and tag, and without the comments after it.
    pub range: Range<usize>,
    pub form: Form,
    pub parts: Rc<[Part]>,
    /// The positions of a mapping's parts, sorted by key.
    by_key: Box<[usize]>,
    /// Its own, or the one that an alias refers to.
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
    /// `None` if the file is not well formed.
    pub fn of(source: &Source, detail: Detail) -> Option<Self> {
        let mut outline = Self::default();
        for piece in source.pieces() {
            let mut options = Options::default();
            options.max_buffered_comment_events = usize::MAX;
            let text = &source.text()[..piece.end];
            let parser = Parser::new_from_str_with_options(&text[piece.start..], options);
            Reader { parser, text, offset: piece.start, cursor: piece.start, outline: &mut outline }.stream(detail)?;
        }
        outline.comments.sort_by_key(|comment| comment.start);
        Some(outline)
    }

    /// Where the key or the item at `path` starts, and its value. Of a path that is not there, as much as is.
    pub fn find(&self, document: usize, path: &[String]) -> Option<(usize, &Node)> {
        let root = &self.documents.get(document)?.root;
        let mut found = (root.range.start, root);
        for segment in path {
            let Some(part) = self.child(found.1, segment) else { break };
            found = (if part.key.is_some() { part.start } else { part.value.range.start }, &part.value);
        }
        Some((found.0, self.resolve(found.1)))
    }

    /// Looks through aliases and merge keys, as the values do.
    fn child<'a>(&'a self, node: &'a Node, segment: &str) -> Option<&'a Part> {
        let node = self.resolve(node);
        if let Form::List(_) = node.form {
            return node.parts.get(segment.parse::<usize>().ok()?);
        }
        if let Some(own) = node.position(segment) {
            return Some(&node.parts[own]);
        }
        self.merged(&node.parts[node.position("<<")?].value, segment)
    }

    /// The entry that the value of a merge key brings.
    pub fn merged<'a>(&'a self, merge: &'a Node, segment: &str) -> Option<&'a Part> {
        let merged = self.resolve(merge);
        match merged.form {
            Form::List(_) => merged.parts.iter().find_map(|one| self.child(&one.value, segment)),
            _ => self.child(merged, segment),
        }
    }

    pub fn resolve<'a>(&'a self, node: &'a Node) -> &'a Node {
        if node.form == Form::Alias { self.anchored.get(&node.anchor).unwrap_or(node) } else { node }
    }

    pub fn is_shared(&self, node: &Node) -> bool {
        node.form != Form::Alias && self.aliased.contains(&node.anchor)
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
        let key_of = |part: &usize| self.parts[*part].key.as_deref();
        let up_to = self.by_key.partition_point(|part| key_of(part) <= Some(key));
        self.by_key[..up_to].last().copied().filter(|part| key_of(part) == Some(key))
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
    fn stream(mut self, detail: Detail) -> Option<()> {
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
                    open = Some(self.node(&event, range, detail)?).filter(|root| root.form != Form::Null);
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

    fn node(&mut self, event: &Event, mut range: Range<usize>, detail: Detail) -> Option<Node> {
        let mut anchor = event.anchor_id().unwrap_or(0);
        let form = match event {
            Event::MappingStart(style, ..) => Form::Mapping(*style),
            Event::SequenceStart(style, ..) => Form::List(*style),
            Event::Alias(target) => {
                anchor = *target;
                self.outline.aliased.insert(anchor);
                Form::Alias
            }
            Event::Scalar(value, style, ..) => self.scalar(value, *style, &mut range)?,
            _ => return None,
        };
        let mut node = Node { range, form, parts: Rc::default(), by_key: Box::default(), anchor };
        if let Form::Mapping(_) | Form::List(_) = form {
            self.parts(&mut node, detail)?;
        }
        if anchor != 0 && form != Form::Alias {
            self.outline.anchored.insert(anchor, node.clone());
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

    fn parts(&mut self, node: &mut Node, detail: Detail) -> Option<()> {
        let is_flow = node.is_flow();
        let is_mapping = matches!(node.form, Form::Mapping(_));
        if is_flow || is_mapping {
            self.cursor = node.range.end;
        }
        let mut first = None;
        let mut parts: Vec<Part> = Vec::new();
        loop {
            let (mut event, mut range) = self.next()?;
            if let Event::MappingEnd | Event::SequenceEnd = event {
                node.range = if is_flow { node.range.start..range.end } else { first?..self.cursor };
                if is_mapping {
                    node.by_key = (0..parts.len()).collect();
                    node.by_key.sort_by_key(|part| &parts[*part].key);
                }
                node.parts = parts.into();
                return Some(());
            }
            self.pass(',');
            let start = if is_flow || is_mapping { next_token(self.text, self.cursor) } else { self.pass_dash() };
            let mut key = None;
            if is_mapping {
                key = event.scalar().map(|(key, _)| key.to_owned());
                self.node(&event, range, Detail::CommentsOnly)?;
                self.pass(':');
                (event, range) = self.next()?;
            }
            let is_bulk = detail == Detail::WithoutBulk && key.as_deref().is_some_and(|key| BULK.contains(&key));
            let value = self.node(&event, range, if is_bulk { Detail::CommentsOnly } else { detail })?;
            first.get_or_insert(start);
            if detail != Detail::CommentsOnly {
                parts.push(Part { start, key, value });
            }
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
