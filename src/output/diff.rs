//! The placement fields before and after, as a diff of their YAML.

use similar::{ChangeTag, TextDiff};

use super::{BAD, DIM, GOOD, Page};
use crate::workload::Placement;

const CONTEXT_LINES: usize = 4;

pub fn placement_diff(page: &mut Page, before: &Placement, after: &Placement) {
    let [before, after] = [before, after].map(|placement| {
        if *placement == Placement::default() {
            String::new()
        } else {
            serde_saphyr::to_string(placement).unwrap_or_default()
        }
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
