//! The placement fields before and after, as a diff of their YAML.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{BAD, DIM, GOOD, Page};

const CONTEXT_LINES: usize = 4;

pub fn placement_diff(page: &mut Page, before: &Value, after: &Value) {
    let [before, after] = [before, after].map(|spec| {
        let is_empty = spec.as_object().is_none_or(serde_json::Map::is_empty);
        if is_empty { String::new() } else { serde_saphyr::to_string(spec).unwrap_or_default() }
    });
    let diff = TextDiff::from_lines(&before, &after);
    for (number, hunk) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if number > 0 {
            page.line(2, DIM, "  ...");
        }
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let style = match change.tag() {
                ChangeTag::Equal => DIM,
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
            };
            page.line(2, style, format!("{} {}", change.tag(), change.value()));
        }
    }
}
