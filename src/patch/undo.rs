//! Taking an earlier patch back. The record is user input, so every step is checked against the object.

use std::collections::BTreeSet;

use super::editor::{Editor, List};
use super::record::Record;
use crate::policy::Edit;
use crate::workload::{Clause, Constraint, Kind, NodeTerm, Placement, Requirement, Workload, validate};
use crate::{limits, names};

pub struct Undone {
    /// The workload as its author wrote it.
    pub original: Workload,
    pub record: Record,
    /// Whether every edit in the record was still in place.
    pub(super) was_whole: bool,
    /// Holds the operations that lead back to `original`.
    pub(super) editor: Editor,
}

/// `None` unless the workload carries a record that matches it.
pub fn undo(workload: &Workload) -> Option<Undone> {
    // The API server checks the size of annotations only after admission.
    let record = Record::read(
        workload.annotations.value(names::APPLIED).filter(|text| text.len() <= limits::ANNOTATION_BYTES)?,
    )?;
    if record.edits.len() > 4 * limits::POD_RULES + limits::NODE_TERMS {
        return None;
    }
    let (mut editor, mut was_whole) = (Editor::new(workload), true);
    for edit in record.edits.iter().rev() {
        was_whole &= revert(&mut editor, edit, workload)?;
    }
    let placement = editor.placement.clone();
    let is_sound = !editor.operations.is_empty() && has_no_repeats(&placement) && placement.check_limits().is_ok();
    is_sound.then(|| Undone { original: Workload { placement, ..workload.clone() }, record, was_whole, editor })
}

/// `None` if the edit does not match. `false` if it is undone already, as when a DaemonSet's manifest is applied again.
fn revert(editor: &mut Editor, edit: &Edit, workload: &Workload) -> Option<bool> {
    let (placement, is_daemon_set) = (&editor.placement, workload.kind == Kind::DaemonSet);
    let find = |ours: &Constraint| placement.constraints.iter().position(|found| found.is_same(ours, &workload.labels));
    match edit {
        Edit::MergeNodeTerms { old, .. } if is_daemon_set && placement.node_terms() == Some(old) => return Some(false),
        Edit::MergeNodeTerms { old, new } if placement.node_terms() == Some(new) && is_merge_of(new, old) => {
            editor.replace_node_terms(old);
        }
        // A pod's node selector may be its namespace's, and is never ours.
        Edit::AddNodeSelector { key, value } if is_daemon_set => {
            if placement.node_selector.get(key) != Some(value) {
                return Some(false);
            }
            editor.select_nodes(key, None);
        }
        _ if is_daemon_set => return None,
        Edit::AddConstraint(new) => editor.remove(List::Constraints, find(new)?),
        Edit::ReplaceConstraint { old, new } if is_restorable(old) && old.unknown == new.unknown => {
            editor.replace_constraint(find(new)?, old);
        }
        Edit::RemoveConstraint { old, index } if is_restorable(old) => editor.insert_constraint(*index, old),
        Edit::AddRequiredAntiAffinity(new) => {
            editor
                .remove(List::RequiredApart, placement.affinity.apart.required.iter().rposition(|found| found == new)?);
        }
        Edit::AddPreferredAntiAffinity(new) => {
            editor.remove(
                List::PreferredApart,
                placement.affinity.apart.preferred.iter().rposition(|found| found == new)?,
            );
        }
        Edit::AddPreferredNodeTerm(new) => {
            let (preferred, ours) = (&placement.affinity.nodes.preferred, new.as_preference());
            editor.remove(List::PreferredNodes, preferred.iter().rposition(|found| *found == ours)?);
        }
        _ => return None,
    }
    Some(true)
}

/// Whether [`undo`] would accept the record of these edits to `original`.
pub fn is_reversible(original: &Placement, edits: &[Edit]) -> bool {
    let is_accepted = |edit: &Edit| match edit {
        Edit::ReplaceConstraint { old, .. } => is_restorable(old),
        Edit::RemoveConstraint { old, .. } => is_restorable(old),
        _ => true,
    };
    edits.iter().all(is_accepted) && has_no_repeats(original)
}

fn has_no_repeats(placement: &Placement) -> bool {
    let slots: BTreeSet<(&str, bool)> =
        placement.constraints.iter().map(|one| (&*one.topology_key, one.is_hard())).collect();
    slots.len() == placement.constraints.len()
}

/// Restoring a constraint that the API server refuses would refuse the pod.
fn is_restorable(old: &Constraint) -> bool {
    validate::constraint(old).is_ok() && !validate::repeats_a_label_key(old)
}

/// Whether `new` only regroups the requirements of `old`, so that undoing it brings in nothing and loses nothing.
fn is_merge_of(new: &[NodeTerm], old: &[NodeTerm]) -> bool {
    fn clauses(terms: &[NodeTerm], part: fn(&NodeTerm) -> &[Requirement]) -> BTreeSet<Clause<'_>> {
        terms.iter().flat_map(part).map(Requirement::clause).collect()
    }
    old.len() > 1
        && clauses(new, |term| &term.match_expressions) == clauses(old, |term| &term.match_expressions)
        && clauses(new, |term| &term.match_fields) == clauses(old, |term| &term.match_fields)
}
