//! The steps by which a placement is rewritten. Making an edit is one of them, and so is taking an edit back.

use serde::Serialize;

use crate::workload::{Constraint, NodeTerm, NodeTerms, Placement, PodTerm, RuleList, UnknownFields, WeightedTerm};

/// Each index is into the placement as the changes before it have left it.
#[derive(Debug, Clone)]
pub enum Change {
    Append(NewRule),
    InsertConstraint(usize, Constraint),
    ReplaceConstraint(usize, Constraint),
    Remove(RuleList, usize),
    /// With none, the required node affinity is removed.
    SetNodeTerms(Vec<NodeTerm>),
    /// Without a value, the key is removed.
    SetNodeSelector(String, Option<String>),
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum NewRule {
    Constraint(Constraint),
    RequiredAntiAffinity(PodTerm),
    PreferredAntiAffinity(WeightedTerm),
    PreferredNodeAffinity(UnknownFields),
}

impl NewRule {
    pub fn list(&self) -> RuleList {
        match self {
            Self::Constraint(_) => RuleList::Constraints,
            Self::RequiredAntiAffinity(_) => RuleList::RequiredAntiAffinity,
            Self::PreferredAntiAffinity(_) => RuleList::PreferredAntiAffinity,
            Self::PreferredNodeAffinity(_) => RuleList::PreferredNodeAffinity,
        }
    }
}

impl Change {
    pub fn apply(self, placement: &mut Placement) {
        let Placement { node_selector, affinity, constraints } = placement;
        match self {
            Self::Append(NewRule::Constraint(new)) => constraints.push(new),
            Self::Append(NewRule::RequiredAntiAffinity(new)) => affinity.pod_anti_affinity.required.push(new),
            Self::Append(NewRule::PreferredAntiAffinity(new)) => affinity.pod_anti_affinity.preferred.push(new),
            Self::Append(NewRule::PreferredNodeAffinity(new)) => affinity.nodes.preferred.push(new),
            Self::InsertConstraint(index, new) => constraints.insert(index, new),
            Self::ReplaceConstraint(index, new) => constraints[index] = new,
            Self::Remove(RuleList::Constraints, index) => drop(constraints.remove(index)),
            Self::Remove(RuleList::RequiredAffinity, index) => drop(affinity.pod_affinity.required.remove(index)),
            Self::Remove(RuleList::PreferredAffinity, index) => drop(affinity.pod_affinity.preferred.remove(index)),
            Self::Remove(RuleList::RequiredAntiAffinity, index) => {
                drop(affinity.pod_anti_affinity.required.remove(index));
            }
            Self::Remove(RuleList::PreferredAntiAffinity, index) => {
                drop(affinity.pod_anti_affinity.preferred.remove(index));
            }
            Self::Remove(RuleList::PreferredNodeAffinity, index) => drop(affinity.nodes.preferred.remove(index)),
            Self::SetNodeTerms(terms) if terms.is_empty() => affinity.nodes.required = None,
            Self::SetNodeTerms(terms) => affinity.nodes.required = Some(NodeTerms { terms }),
            Self::SetNodeSelector(key, Some(value)) => node_selector.insert(key, value),
            Self::SetNodeSelector(key, None) => drop(node_selector.remove(&key)),
        }
    }
}
