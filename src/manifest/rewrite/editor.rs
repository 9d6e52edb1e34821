//! Walking down to where two values differ, and collecting the changes to the text.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::steps::{self, EditStep};
use super::style::Style;
use crate::manifest::lines::Lines;
use crate::manifest::outline::{Form, Node, Outline, Part};

/// A position in the text, and why it cannot be edited.
pub type CannotEdit = (usize, String);

pub struct Editor<'a> {
    pub(super) lines: Lines<'a>,
    pub(super) outline: &'a Outline,
    /// Those at one position are made in the order in which they were added.
    splices: Vec<(Range<usize>, Splice)>,
    /// The items inside removed ones. An equal new item is typed as they were.
    pub(super) removed_rules: Vec<RemovedRule<'a>>,
    /// The comments that have gone along with those, by their start.
    pub(super) moved: HashSet<usize>,
}

enum Splice {
    Text(String),
    /// Whole lines go, but for their comments.
    Comments,
}

#[derive(Clone, Copy)]
pub(super) struct RemovedRule<'a> {
    pub part: &'a Part,
    pub value: &'a Value,
    /// Where the comments that lead up to it begin.
    pub lead: usize,
}

impl<'a> Editor<'a> {
    pub fn new(lines: Lines<'a>, outline: &'a Outline) -> Self {
        Self { lines, outline, splices: Vec::new(), removed_rules: Vec::new(), moved: HashSet::new() }
    }

    pub fn document(&mut self, root: &'a Node, stored: &'a Value, wanted: &'a Value) -> Result<(), CannotEdit> {
        if stored == wanted { Ok(()) } else { self.collection(root, stored, wanted, Style::default()) }
    }

    pub fn finish(mut self) -> String {
        self.splices.sort_by_key(|(range, _)| range.start);
        let text = self.lines.0;
        let mut result = String::new();
        let mut done = 0;
        for (range, splice) in &self.splices {
            result.push_str(&text[done..range.start.max(done)]);
            done = range.end.max(done);
            match splice {
                Splice::Text(new) => result.push_str(new),
                Splice::Comments => {
                    for one in self.outline.comments_in(range).iter().filter(|one| !self.moved.contains(&one.start)) {
                        let at = one.start;
                        result.extend([self.lines.indentation(at), &text[one.clone()], self.lines.line_break(at)]);
                    }
                }
            }
        }
        result + &text[done..]
    }

    pub(super) fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.splices.push((range, Splice::Text(text.into())));
    }

    /// `at` is the start of a line.
    pub(super) fn insert_lines(&mut self, at: usize, lines: &[String]) {
        let line_break = self.lines.line_break(self.lines.0[..at].trim_end_matches(['\r', '\n']).len());
        self.replace(at..at, lines.join(line_break) + line_break);
    }

    pub(super) fn remove_lines(&mut self, range: Range<usize>) {
        self.splices.push((range, Splice::Comments));
    }

    /// Takes one part of `parent` from one value to another.
    pub(super) fn part(
        &mut self,
        (parent, part): (&'a Node, &'a Part),
        (stored, wanted): (&'a Value, &'a Value),
        style: Style<'a>,
    ) -> Result<(), CannotEdit> {
        let node = &part.value;
        if stored == wanted {
            return Ok(());
        }
        self.check_is_own(node)?;
        match (node.form, wanted) {
            (Form::Mapping(_) | Form::List(_), _) if !node.parts.is_empty() && Style::has_parts(wanted) => {
                return self.collection(node, stored, wanted, style);
            }
            (Form::Scalar(Some(mark)), Value::String(text)) => {
                self.replace(node.range.clone(), Style::quoted(text, mark));
            }
            _ if !parent.is_flow() && node.parts.is_empty() && part.key.is_some() && style.needs_lines(wanted) => {
                self.fill_block(part, wanted, style);
            }
            _ => {
                let gap = if node.range.is_empty() { " " } else { "" };
                let text = self.flow_text(parent, part, None, wanted, style);
                self.replace(node.range.clone(), format!("{gap}{text}"));
                self.keep_comments_below(&node.range);
            }
        }
        Ok(())
    }

    /// A mapping that is emptied becomes `{}`, which has no place for them.
    fn keep_comments_below(&mut self, replaced: &Range<usize>) {
        let indentation = self.lines.indentation(replaced.start);
        let comments = self.outline.comments_in(replaced).iter();
        let lines: Vec<String> =
            comments.map(|comment| format!("{indentation}{}", &self.lines.0[comment.clone()])).collect();
        if !lines.is_empty() {
            self.insert_lines(self.lines.next(replaced.end), &lines);
        }
    }

    fn collection(
        &mut self,
        node: &'a Node,
        stored: &'a Value,
        wanted: &'a Value,
        outer: Style<'a>,
    ) -> Result<(), CannotEdit> {
        let steps = match (stored, wanted) {
            (Value::Object(old), Value::Object(new)) => steps::of_mapping(node, old, new).map_err(|key| {
                (node.range.start, format!("`{key}` comes from a merge key (<<), so others share it"))
            })?,
            (Value::Array(old), Value::Array(new)) if old.len() == node.parts.len() => steps::of_list(old, new),
            _ => return Err((node.range.start, "this is not of the type that Kubernetes expects".to_owned())),
        };
        let earlier_leavers = self.removed_rules.len();
        for step in &steps {
            if let EditStep::Remove(at, value) = *step {
                let shared = |one: &Node| self.outline.is_shared(one).then(|| self.check_is_own(one));
                node.parts[at].value.find(&shared).unwrap_or(Ok(()))?;
                self.note_leavers(node, at, value);
            }
        }
        let style = outer.within(node, self.lines);
        if node.is_flow() { self.flow(node, &steps, style) } else { self.block(node, &steps, style) }?;
        self.removed_rules.truncate(earlier_leavers);
        Ok(())
    }

    fn check_is_own(&self, node: &Node) -> Result<(), CannotEdit> {
        let why = match node.form {
            Form::Alias => {
                format!("the edit is inside the alias {}, which others share", &self.lines.0[node.range.clone()])
            }
            _ if self.outline.is_shared(node) => "the edit is inside an anchor, which an alias shares".to_owned(),
            _ => return Ok(()),
        };
        Err((node.range.start, why))
    }

    fn note_leavers(&mut self, list: &'a Node, at: usize, value: &'a Value) {
        let before = at.checked_sub(1).map(|before| self.lines.next(list.parts[before].value.range.end));
        let mut lead = before.unwrap_or(list.parts[at].start);
        for field in list.parts[at].value.parts.iter().filter(|field| !field.value.is_flow()) {
            let items = value[field.key.as_deref().unwrap_or_default()].as_array().into_iter().flatten();
            for (part, value) in field.value.parts.iter().zip(items) {
                self.removed_rules.push(RemovedRule { part, value, lead });
                lead = self.lines.next(part.value.range.end);
            }
        }
    }
}
