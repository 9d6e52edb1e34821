//! Changing values in a YAML or JSON file, and nothing else in it.
//!
//! ```text
//! values ─> the caller's change ─> editor: where do they differ? ─> block, flow: splices ─> text ─> read back
//! ```

mod block;
mod editor;
mod flow;
mod steps;
mod style;

use std::collections::BTreeMap;

use serde_json::Value;

use self::editor::Editor;
pub(super) use self::style::to_yaml;
use super::lines::Lines;
use super::outline::{Detail, Outline};
use super::{Remark, Source};

/// `change` is given each of the documents at these positions, which are in order. The result holds exactly what it
/// leaves of them, or there is none. They are edited one at a time, so a long file needs little memory.
pub fn rewrite(
    source: &Source,
    positions: impl IntoIterator<Item = usize>,
    change: impl Fn(usize, &mut Value),
) -> Result<Source, Remark> {
    // A position has to mean the same document to both readers.
    let documents = source.count_documents()?;
    let outline = Outline::of(source, Detail::CommentsOnly).filter(|outline| outline.documents.len() == documents);
    let outline = outline.ok_or_else(|| unsafe_layout(source))?;
    let mut text = String::new();
    let mut done = 0;
    for position in positions {
        let range = outline.documents.get(position).ok_or_else(|| unsafe_layout(source))?.range.clone();
        let document = source.with_text(source.text()[range.clone()].to_owned());
        let in_the_file =
            |remark: Remark| Remark { line: remark.line.map(|line| line + source.line_at(range.start) - 1), ..remark };
        let edited = rewrite_document(&document, |value| change(position, value)).map_err(in_the_file)?;
        text.extend([&source.text()[done..range.start], edited.text()]);
        done = range.end;
    }
    Ok(source.with_text(text + &source.text()[done..]))
}

fn unsafe_layout(source: &Source) -> Remark {
    Remark::on_file(&source.name, "it is laid out in a way that cannot be edited safely")
}

fn rewrite_document(source: &Source, change: impl FnOnce(&mut Value)) -> Result<Source, Remark> {
    let unsafe_layout = || unsafe_layout(source);
    let stored = source.whole()?;
    let mut wanted = stored.clone();
    change(wanted.first_mut().ok_or_else(unsafe_layout)?);

    // Every line is given its line break, so that one can follow it.
    let lacks_break = !source.text().ends_with(['\n', '\r']);
    let last_break = if lacks_break { Lines(source.text()).line_break(source.text().len()) } else { "" };
    let ended = source.with_text(format!("{}{last_break}", source.text()));
    let outline = Outline::of(&ended, Detail::Everything).filter(|one| one.documents.len() == stored.len());
    let outline = outline.ok_or_else(unsafe_layout)?;
    let mut editor = Editor::new(Lines(ended.text()), &outline);
    for ((document, stored), wanted) in outline.documents.iter().zip(&stored).zip(&wanted) {
        editor
            .document(&document.root, stored, wanted)
            .map_err(|(at, why)| Remark { line: Some(ended.line_at(at)), ..Remark::on_file(&source.name, why) })?;
    }
    let text = editor.finish();
    let result = source.with_text(text.strip_suffix(last_break).unwrap_or(&text).to_owned());

    let had_comments = count_comments(&ended, &outline);
    // Reading the result back takes as much memory again.
    drop((stored, outline));
    let comments =
        Outline::of(&result, Detail::CommentsOnly).map(|after| count_comments(&result, &after)).unwrap_or_default();
    let keeps_comments = had_comments.iter().all(|(text, had)| comments.get(text) >= Some(had));
    let is_faithful =
        keeps_comments && result.is_json() == source.is_json() && result.whole().is_ok_and(|read| read == wanted);
    if is_faithful { Ok(result) } else { Err(unsafe_layout()) }
}

fn count_comments<'a>(source: &'a Source, outline: &Outline) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    outline.comments.iter().for_each(|comment| *counts.entry(&source.text()[comment.clone()]).or_default() += 1);
    counts
}
