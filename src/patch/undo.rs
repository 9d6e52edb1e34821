//! Taking an earlier patch back. The record is user input, so every step is checked against the object.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::record::Record;
use super::spec::{PREFERRED_APART, REQUIRED_APART, Spec, to_json};
use crate::policy::Edit;
use crate::workload::{
    CONSTRAINTS, Clause, Constraint, Kind, NODE_SELECTOR, NODE_TERMS_PATH, NodeTerm, Requirement, Workload, validate,
};
use crate::{limits, names};

/// The workload as its author wrote it, if it carries a record that matches it.
pub fn undo(workload: &Workload) -> Option<(Workload, Record)> {
    let record = Record::read(workload.annotations.get(names::APPLIED)?)?;
    if !(1..=4 * limits::POD_RULES).contains(&record.edits.len()) {
        return None;
    }
    let mut spec = Spec(workload.written.to_spec());
    let mut reverted = false;
    for edit in record.edits.iter().rev() {
        reverted |= revert(&mut spec, edit, workload)?;
    }
    let original = workload.with_spec(&spec.0).ok().filter(|_| reverted)?;
    let constraints = &original.placement.constraints;
    let slots: BTreeSet<(&str, bool)> =
        constraints.iter().map(|one| (one.topology_key.as_str(), one.is_hard())).collect();
    (slots.len() == constraints.len()).then_some((original, record))
}

/// `None` if the edit does not match. `false` if it is undone already, as when a DaemonSet's manifest is applied again.
fn revert(spec: &mut Spec, edit: &Edit, workload: &Workload) -> Option<bool> {
    let is_daemon_set = workload.kind == Kind::DaemonSet;
    let find = |spec: &Spec, wanted: &Constraint| {
        spec.position(&[CONSTRAINTS], |found: &Constraint| found.is_same(wanted, &workload.labels))
    };
    match edit {
        Edit::MergeNodeTerms { old, new } => {
            let current = Vec::<NodeTerm>::deserialize(spec.get(&NODE_TERMS_PATH)).ok()?;
            if is_daemon_set && current == *old {
                return Some(false);
            }
            (current == *new && is_merge_of(new, old)).then(|| *spec.at(&NODE_TERMS_PATH) = to_json(old))?;
        }
        // A pod's node selector may be its namespace's, and is never ours.
        Edit::AddNodeSelector { key, value } if is_daemon_set => {
            if spec.get(&[NODE_SELECTOR, key]) != value {
                return Some(false);
            }
            spec.at(&[NODE_SELECTOR]).as_object_mut()?.remove(key);
            spec.drop_if_empty(&[NODE_SELECTOR]);
        }
        _ if is_daemon_set => return None,
        Edit::AddNodeSelector { .. } => return None,
        Edit::AddConstraint(new) => spec.remove(&[CONSTRAINTS], find(spec, new)?),
        Edit::ReplaceConstraint { old, new } => {
            let index = find(spec, new).filter(|_| is_restorable(old) && old.unknown == new.unknown)?;
            spec.at(&[CONSTRAINTS])[index] = to_json(old);
        }
        Edit::RemoveConstraint { old, index } => {
            is_restorable(old).then(|| spec.insert(&[CONSTRAINTS], *index, old))?
        }
        Edit::AddRequiredAntiAffinity(new) => {
            spec.remove(&REQUIRED_APART, spec.position(&REQUIRED_APART, |found| new == found)?)
        }
        Edit::AddPreferredAntiAffinity(new) => {
            spec.remove(&PREFERRED_APART, spec.position(&PREFERRED_APART, |found| new == found)?)
        }
    }
    Some(true)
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
