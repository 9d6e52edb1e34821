//! Edits to the placement fields as JSON, so that what our types do not know stays as it came.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::policy::Edit;
use crate::workload::{AFFINITY, CONSTRAINTS, Constraint, NODE_SELECTOR, NODE_TERMS_PATH, PREFERRED, REQUIRED};

pub const REQUIRED_APART: [&str; 3] = [AFFINITY, "podAntiAffinity", REQUIRED];
pub const PREFERRED_APART: [&str; 3] = [AFFINITY, "podAntiAffinity", PREFERRED];

/// A pod spec with nothing but the placement fields.
#[derive(Debug, Clone)]
pub struct Spec(pub Value);

impl Spec {
    pub fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::AddConstraint(new) => self.insert(&[CONSTRAINTS], usize::MAX, new),
            Edit::ReplaceConstraint { old, new } => {
                if let Some(index) = self.position(&[CONSTRAINTS], |found: &Constraint| found == &**old) {
                    self.at(&[CONSTRAINTS])[index] = to_json(new);
                }
            }
            Edit::RemoveConstraint { index, .. } => self.remove(&[CONSTRAINTS], *index),
            Edit::AddRequiredAntiAffinity(new) => self.insert(&REQUIRED_APART, usize::MAX, new),
            Edit::AddPreferredAntiAffinity(new) => self.insert(&PREFERRED_APART, usize::MAX, new),
            Edit::MergeNodeTerms { new, .. } => *self.at(&NODE_TERMS_PATH) = to_json(new),
            Edit::AddNodeSelector { key, value } => *self.at(&[NODE_SELECTOR, key]) = value.as_str().into(),
        }
    }

    pub fn get(&self, path: &[&str]) -> &Value {
        path.iter().fold(&self.0, |value, name| &value[*name])
    }

    /// Creates whatever is absent or null on the way.
    pub fn at(&mut self, path: &[&str]) -> &mut Value {
        path.iter().fold(&mut self.0, |value, name| {
            if !value.is_object() {
                *value = Value::Null;
            }
            &mut value[*name]
        })
    }

    /// The last such item, since ours are appended.
    pub fn position<'a, T: Deserialize<'a>>(&'a self, path: &[&str], is_wanted: impl Fn(&T) -> bool) -> Option<usize> {
        self.get(path).as_array()?.iter().rposition(|item| T::deserialize(item).is_ok_and(|item| is_wanted(&item)))
    }

    /// An index past the end appends.
    pub fn insert(&mut self, path: &[&str], index: usize, item: &impl Serialize) {
        match self.at(path) {
            Value::Array(list) => list.insert(index.min(list.len()), to_json(item)),
            absent => *absent = Value::Array(vec![to_json(item)]),
        }
    }

    pub fn remove(&mut self, path: &[&str], index: usize) {
        if let Value::Array(list) = self.at(path)
            && index < list.len()
        {
            list.remove(index);
        }
        self.drop_if_empty(path);
    }

    /// The API server stores no empty list or map, and neither do we.
    pub fn drop_if_empty(&mut self, path: &[&str]) {
        let is_empty = match self.get(path) {
            Value::Array(list) => list.is_empty(),
            Value::Object(map) => map.is_empty(),
            _ => false,
        };
        if let (true, Some((name, parent))) = (is_empty, path.split_last()) {
            self.at(parent).as_object_mut().and_then(|map| map.remove(*name));
            self.drop_if_empty(parent);
        }
    }
}

pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}
