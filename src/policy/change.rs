//! The steps by which a placement is rewritten. Making an edit is one of them, and so is taking an edit back.

use serde::Serialize;

use crate::workload::{Constraint, List, NodeTerm, NodeTerms, Placement, PodTerm, Unknown, WeightedTerm};

/// Each index is into the placement as the changes before it have left it.
#[derive(Debug, Clone)]
pub enum Change {
    Append(Item),
    InsertConstraint(usize, Constraint),
    ReplaceConstraint(usize, Constraint),
    Remove(List, usize),
    SetNodeTerms(Vec<NodeTerm>),
    /// Without a value, the key is removed.
    SetNodeSelector(String, Option<String>),
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Item {
    Constraint(Constraint),
    RequiredApart(PodTerm),
    PreferredApart(WeightedTerm),
    PreferredNodes(Unknown),
}

impl Item {
    pub fn list(&self) -> List {
        match self {
            Self::Constraint(_) => List::Constraints,
            Self::RequiredApart(_) => List::RequiredApart,
            Self::PreferredApart(_) => List::PreferredApart,
            Self::PreferredNodes(_) => List::PreferredNodes,
        }
    }
}

impl Change {
    pub fn apply(self, placement: &mut Placement) {
        let Placement { node_selector, affinity, constraints } = placement;
        match self {
            Self::Append(Item::Constraint(new)) => constraints.push(new),
            Self::Append(Item::RequiredApart(new)) => affinity.apart.required.push(new),
            Self::Append(Item::PreferredApart(new)) => affinity.apart.preferred.push(new),
            Self::Append(Item::PreferredNodes(new)) => affinity.nodes.preferred.push(new),
            Self::InsertConstraint(index, new) => constraints.insert(index, new),
            Self::ReplaceConstraint(index, new) => constraints[index] = new,
            Self::Remove(List::Constraints, index) => drop(constraints.remove(index)),
            Self::Remove(List::RequiredNear, index) => drop(affinity.near.required.remove(index)),
            Self::Remove(List::PreferredNear, index) => drop(affinity.near.preferred.remove(index)),
            Self::Remove(List::RequiredApart, index) => drop(affinity.apart.required.remove(index)),
            Self::Remove(List::PreferredApart, index) => drop(affinity.apart.preferred.remove(index)),
            Self::Remove(List::PreferredNodes, index) => drop(affinity.nodes.preferred.remove(index)),
            Self::SetNodeTerms(terms) => affinity.nodes.required = Some(NodeTerms { terms }),
            Self::SetNodeSelector(key, Some(value)) => drop(node_selector.insert(key, value)),
            Self::SetNodeSelector(key, None) => drop(node_selector.remove(&key)),
        }
    }
}
