//! What `fix` writes into a template: for each field that changes, its path and a diff of its YAML.

use serde_json::Value;
use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};

use super::{BAD, DIM, GOOD, PLAIN, Page};
use crate::patch::TemplatePatch;
use crate::workload::EDITED_FIELDS;

const CONTEXT_LINES: usize = 4;

pub fn template_diff(page: &mut Page, patch: &TemplatePatch) {
    let both = [&patch.before, &patch.after].map(|placement| serde_json::to_value(placement).unwrap_or_default());
    for path in EDITED_FIELDS {
        let [before, after] = both.each_ref().map(|whole| match path.iter().fold(whole, |value, name| &value[*name]) {
            Value::Null => String::new(),
            field => serde_saphyr::to_string(field).unwrap_or_default(),
        });
        if before != after {
            page.verbatim(2, PLAIN, format!("{}:", [patch.kind.pod_spec_path(), path].concat().join(".")));
            lines(page, &before, &after);
        }
    }
    if patch.sets_max_unavailable {
        page.verbatim(2, PLAIN, format!("{}:", patch.kind.rolling_update_path().join(".")));
        page.verbatim(2, GOOD, "+ maxUnavailable: 1");
    }
}

fn lines(page: &mut Page, before: &str, after: &str) {
    let [old, new] = [before, after].map(|whole| whole.split_inclusive('\n').collect::<Vec<_>>());
    let operations = capture_diff_slices(Algorithm::Myers, &old, &new);
    for (number, hunk) in group_diff_ops(operations, CONTEXT_LINES).iter().enumerate() {
        if number > 0 {
            page.verbatim(2, DIM, "  ...");
        }
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
            let style = match change.tag() {
                ChangeTag::Equal => DIM,
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
            };
            page.verbatim(2, style, format!("{} {}", change.tag(), change.value()));
        }
    }
}
