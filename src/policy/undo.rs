//! Taking earlier edits back. The record is user input, so every step is checked against the object.

use std::collections::BTreeSet;

use super::record::Record;
use super::steering::excluding;
use super::{Change, Edit};
use crate::workload::{
    Clause, Constraint, Kind, NodeTerm, Operator, Placement, PodTemplate, Requirement, RuleList, validate,
};
use crate::{limits, names};

pub struct Undone {
    /// The placement as its author wrote it.
    pub written: Placement,
    pub record: Record,
    /// They lead back to `written`: one for each edit in the record that was still in place.
    pub(super) changes: Vec<Change>,
}

/// What became of an edit in the record.
enum EditState {
    InPlace(Box<Change>),
    /// As when a DaemonSet's manifest is applied again.
    UndoneAlready,
}

/// `None` unless the workload carries a record that matches it.
pub fn undo(template: &PodTemplate) -> Option<Undone> {
    // The API server checks the size of annotations only after admission.
    let annotation =
        template.annotations.value(names::APPLIED).filter(|text| text.len() <= limits::ANNOTATION_BYTES)?;
    let record =
        Record::read(annotation).filter(|record| record.edits.len() <= 4 * limits::POD_RULES + limits::NODE_TERMS)?;
    let mut written = template.placement.clone();
    let mut changes = Vec::new();
    for edit in record.edits.iter().rev() {
        if let EditState::InPlace(change) = trace(edit, &written, template)? {
            change.clone().apply(&mut written);
            changes.push(*change);
        }
    }
    let is_sound = !changes.is_empty() && has_no_repeats(&written) && written.check_limits().is_ok();
    is_sound.then_some(Undone { written, record, changes })
}

/// `None` if the edit does not match.
fn trace(edit: &Edit, placement: &Placement, template: &PodTemplate) -> Option<EditState> {
    let affinity = &placement.affinity;
    let is_daemon_set = template.kind == Kind::DaemonSet;
    let find = |ours: &Constraint| placement.constraints.iter().position(|found| found.is_same(ours, &template.labels));
    let change = match edit {
        Edit::MergeNodeTerms { old, .. } if is_daemon_set && placement.node_terms() == Some(old) => {
            return Some(EditState::UndoneAlready);
        }
        Edit::MergeNodeTerms { old, new } if placement.node_terms() == Some(new) && is_merge_of(new, old) => {
            Change::SetNodeTerms(old.clone())
        }
        // A pod's node selector may be its namespace's, and is never ours.
        Edit::AddNodeSelector { key, value } if is_daemon_set => {
            if placement.node_selector.get(key) != Some(value) {
                return Some(EditState::UndoneAlready);
            }
            Change::SetNodeSelector(key.clone(), None)
        }
        _ if is_daemon_set => return None,
        Edit::ExcludeNodes { old, new } if placement.node_terms() == Some(new) && is_exclusion_from(new, old) => {
            Change::SetNodeTerms(old.clone())
        }
        Edit::AddConstraint(new) => Change::Remove(RuleList::Constraints, find(new)?),
        Edit::ReplaceConstraint { old, new } if is_restorable(old) && old.unknown == new.unknown => {
            Change::ReplaceConstraint(find(new)?, Constraint::clone(old))
        }
        Edit::RemoveConstraint { old, index } if is_restorable(old) => {
            Change::InsertConstraint(placement.constraints.len().min(*index), old.clone())
        }
        Edit::AddRequiredAntiAffinity(new) => {
            remove_last(RuleList::RequiredAntiAffinity, &affinity.pod_anti_affinity.required, new)?
        }
        Edit::AddPreferredAntiAffinity(new) => {
            remove_last(RuleList::PreferredAntiAffinity, &affinity.pod_anti_affinity.preferred, new)?
        }
        Edit::AddPreferredNodeTerm(new) => {
            remove_last(RuleList::PreferredNodeAffinity, &affinity.nodes.preferred, &new.as_preference())?
        }
        _ => return None,
    };
    Some(EditState::InPlace(Box::new(change)))
}

fn remove_last<T: PartialEq>(list: RuleList, items: &[T], ours: &T) -> Option<Change> {
    Some(Change::Remove(list, items.iter().rposition(|found| found == ours)?))
}

/// Whether [`undo`] would accept the record of these edits to `original`.
pub(super) fn is_reversible(original: &Placement, edits: &[Edit]) -> bool {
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

/// Whether `new` only adds exclusions to `old`, so that undoing it brings in nothing.
fn is_exclusion_from(new: &[NodeTerm], old: &[NodeTerm]) -> bool {
    let position = old.iter().position(|term| !term.is_empty()).unwrap_or(0);
    let written = old.get(position).cloned().unwrap_or_default();
    let Some(extended) = new.get(position) else { return false };
    let by_name = extended.match_fields.iter().skip(written.match_fields.len());
    let names: Vec<String> = by_name.flat_map(|requirement| requirement.values.iter().cloned()).collect();
    let domains = extended.match_expressions.get(written.match_expressions.len()..).unwrap_or_default();
    new != old && domains.iter().all(|one| one.operator == Operator::NotIn) && excluding(old, &names, domains) == new
}
