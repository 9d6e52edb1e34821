//! Edits as RFC 6902 operations, each as narrow as the edit.
//!
//! An `add` needs its parent, and a field that we read as empty may be absent, null or `{}`. So the editor keeps the
//! placement in step with its operations, and always writes or removes the outermost field that is empty.

use json_patch::jsonptr::PointerBuf;
use serde::Serialize;

use super::operation::{Nested, Operation};
use crate::policy::Edit;
use crate::workload::{
    AFFINITY, Affinity, CONSTRAINTS, Constraint, Kind, Labels, NODE_SELECTOR, NODE_TERMS_PATH, NodeAffinity, NodeTerm,
    NodeTerms, PREFERRED, Placement, PodAffinity, REQUIRED, Workload,
};

const APART: &str = "podAntiAffinity";

/// The lists that rules are added to.
#[derive(Clone, Copy)]
pub enum List {
    Constraints,
    RequiredApart,
    PreferredApart,
    PreferredNodes,
}

impl List {
    fn path(self) -> &'static [&'static str] {
        match self {
            Self::Constraints => &[CONSTRAINTS],
            Self::RequiredApart => &[AFFINITY, APART, REQUIRED],
            Self::PreferredApart => &[AFFINITY, APART, PREFERRED],
            Self::PreferredNodes => &[AFFINITY, "nodeAffinity", PREFERRED],
        }
    }
}

pub struct Editor {
    pub placement: Placement,
    pub operations: Vec<Operation>,
    pod_spec: &'static [&'static str],
}

impl Editor {
    /// The operations are for one of the workload's pods, or for a DaemonSet itself.
    pub fn new(workload: &Workload) -> Self {
        let patched = if workload.kind == Kind::DaemonSet { Kind::DaemonSet } else { Kind::Pod };
        Self { placement: workload.placement.clone(), operations: Vec::new(), pod_spec: patched.pod_spec_path() }
    }

    pub fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::AddConstraint(new) => self.add(List::Constraints, "-", new),
            Edit::AddRequiredAntiAffinity(new) => self.add(List::RequiredApart, "-", new),
            Edit::AddPreferredAntiAffinity(new) => self.add(List::PreferredApart, "-", new),
            Edit::AddPreferredNodeTerm(new) => self.add(List::PreferredNodes, "-", &new.as_preference()),
            Edit::ReplaceConstraint { old, new } => {
                if let Some(index) = self.placement.constraints.iter().position(|found| found == &**old) {
                    self.replace_constraint(index, new);
                }
                return;
            }
            Edit::RemoveConstraint { index, .. } => return self.remove(List::Constraints, *index),
            Edit::MergeNodeTerms { new, .. } => return self.replace_node_terms(new),
            Edit::AddNodeSelector { key, value } => return self.select_nodes(key, Some(value)),
        }
        edit.apply(&mut self.placement);
    }

    /// An index past the end appends.
    pub fn insert_constraint(&mut self, index: usize, constraint: &Constraint) {
        let index = index.min(self.placement.constraints.len());
        self.add(List::Constraints, &index.to_string(), constraint);
        self.placement.constraints.insert(index, constraint.clone());
    }

    pub fn replace_constraint(&mut self, index: usize, constraint: &Constraint) {
        self.replace(&[CONSTRAINTS, &index.to_string()], constraint);
        self.placement.constraints[index] = constraint.clone();
    }

    pub fn replace_node_terms(&mut self, terms: &[NodeTerm]) {
        self.replace(&NODE_TERMS_PATH, &terms);
        self.placement.affinity.nodes.required = Some(NodeTerms { terms: terms.to_vec() });
    }

    pub fn select_nodes(&mut self, key: &str, value: Option<&String>) {
        let path = self.pointer(&[NODE_SELECTOR]);
        let selector = &mut self.placement.node_selector;
        self.operations.extend(set_entry(path, selector, key, value.map(String::as_str)));
        match value {
            Some(value) => selector.insert(key.to_owned(), value.clone()),
            None => selector.remove(key),
        };
    }

    pub fn remove(&mut self, list: List, index: usize) {
        match list {
            List::Constraints => drop(self.placement.constraints.remove(index)),
            List::RequiredApart => drop(self.placement.affinity.apart.required.remove(index)),
            List::PreferredApart => drop(self.placement.affinity.apart.preferred.remove(index)),
            List::PreferredNodes => drop(self.placement.affinity.nodes.preferred.remove(index)),
        }
        let path = match self.outermost_empty(list) {
            Some(depth) => self.pointer(&list.path()[..depth]),
            None => self.pointer(list.path()).with_trailing_token(index),
        };
        self.operations.push(Operation::remove(path));
    }

    fn add(&mut self, list: List, position: &str, item: &impl Serialize) {
        self.operations.push(match self.outermost_empty(list) {
            Some(depth) => {
                let (outer, inner) = list.path().split_at(depth);
                Operation::add(self.pointer(outer), &Nested(inner, &[item]))
            }
            None => Operation::add(self.pointer(list.path()).with_trailing_token(position), item),
        });
    }

    fn replace(&mut self, path: &[&str], value: &impl Serialize) {
        self.operations.push(Operation::replace(self.pointer(path), value));
    }

    /// How much of the list's path leads to the first field that holds nothing.
    fn outermost_empty(&self, list: List) -> Option<usize> {
        let affinity = &self.placement.affinity;
        match list {
            List::Constraints => self.placement.constraints.is_empty().then_some(1),
            _ if *affinity == Affinity::default() => Some(1),
            List::PreferredNodes if affinity.nodes == NodeAffinity::default() => Some(2),
            List::PreferredNodes => affinity.nodes.preferred.is_empty().then_some(3),
            _ if affinity.apart == PodAffinity::default() => Some(2),
            List::RequiredApart => affinity.apart.required.is_empty().then_some(3),
            List::PreferredApart => affinity.apart.preferred.is_empty().then_some(3),
        }
    }

    fn pointer(&self, path: &[&str]) -> PointerBuf {
        PointerBuf::from_tokens(self.pod_spec.iter().chain(path).copied())
    }
}

/// Makes `key` in the object's labels or annotations be `wanted`, or absent.
pub fn set_metadata(field: &str, current: &Labels, key: &str, wanted: Option<&str>) -> Option<Operation> {
    set_entry(PointerBuf::from_tokens(["metadata", field]), current, key, wanted)
}

fn set_entry(map: PointerBuf, current: &Labels, key: &str, wanted: Option<&str>) -> Option<Operation> {
    if current.value(key) == wanted {
        return None;
    }
    Some(match wanted {
        None => Operation::remove(map.with_trailing_token(key)),
        Some(value) if current.is_empty() => Operation::add(map, &Nested(&[key], &value)),
        Some(value) => Operation::add(map.with_trailing_token(key), &value),
    })
}
