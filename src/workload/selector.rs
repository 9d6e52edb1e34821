//! Label selectors, and the requirements that they share with node selector terms.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::kind::{PLACEHOLDER, revision_labels};
use super::labels::Labels;
use super::read::list;
use crate::text::shorten;

/// Fields from a newer Kubernetes. They are carried along untouched.
pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Operator {
    /// Whether it can only hold where the label is present.
    pub fn is_positive(self) -> bool {
        !matches!(self, Self::NotIn | Self::DoesNotExist)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, value: &str) -> Self {
        Self { key: key.to_owned(), operator, values: vec![value.to_owned()], unknown: UnknownFields::new() }
    }

    pub fn clause(&self) -> Clause<'_> {
        Clause { key: &self.key, operator: self.operator, values: &self.values }
    }
}

/// One condition on one label, whether written in `matchLabels` or `matchExpressions`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clause<'a> {
    pub key: &'a str,
    pub operator: Operator,
    pub values: &'a [String],
}

impl Clause<'_> {
    /// `value` is the label's, or `None` where it is absent.
    pub fn admits(self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|wanted| wanted == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    pub fn matches(self, labels: &Labels) -> bool {
        self.admits(labels.value(self.key))
    }

    /// Whether it would match if upper and lower case were the same.
    pub fn matches_in_any_case(self, labels: &Labels) -> bool {
        self.matches(labels)
            || (self.operator == Operator::In
                && labels.iter().any(|(key, value)| {
                    key.eq_ignore_ascii_case(self.key)
                        && self.values.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
                }))
    }
}

impl fmt::Display for Clause<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.operator, self.values) {
            (Operator::In, [value]) => write!(out, "{}={value}", self.key),
            (operator, []) => write!(out, "{} {operator:?}", self.key),
            (operator, values) => write!(out, "{} {operator:?} ({})", self.key, values.join(",")),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Selector {
    pub fn clauses(&self) -> impl Iterator<Item = Clause<'_>> {
        let pairs = self.match_labels.iter();
        pairs
            .map(|(key, value)| Clause { key, operator: Operator::In, values: std::slice::from_ref(value) })
            .chain(self.match_expressions.iter().map(Requirement::clause))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.clauses().all(|clause| clause.matches(labels))
    }

    pub fn mentions(&self, keys: &[&str]) -> bool {
        self.clauses().any(|clause| keys.contains(&clause.key))
    }

    pub fn holds_the_placeholder(&self) -> bool {
        self.clauses().any(|clause| clause.values.iter().any(|value| value == PLACEHOLDER))
    }

    /// The same pods, of every revision of the workload whose pod has these labels.
    #[must_use]
    pub fn across_revisions(self, labels: &Labels) -> Self {
        self.without(revision_labels(labels))
    }

    /// With no clause on these keys.
    #[must_use]
    pub fn without(mut self, keys: &[&str]) -> Self {
        if self.mentions(keys) {
            self.match_labels.retain(|key, _| !keys.contains(&key.as_str()));
            self.match_expressions.retain(|requirement| !keys.contains(&requirement.key.as_str()));
        }
        self
    }

    /// As the API server takes it in a list.
    pub fn to_query(&self) -> String {
        let each = self.clauses().map(|Clause { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::DoesNotExist => format!("!{key}"),
            Operator::Exists | Operator::Gt | Operator::Lt => key.to_owned(),
        });
        each.collect::<Vec<_>>().join(",")
    }

    /// Whether every pod that `other` selects is certain to be selected here too.
    pub fn covers(&self, other: &Self) -> bool {
        let theirs: BTreeSet<Clause> = other.clauses().collect();
        self.clauses().all(|clause| theirs.contains(&clause))
    }

    /// Writes out `matchLabelKeys`. The result is the same before and after the API server has merged them in.
    #[must_use]
    pub fn pinned_to(mut self, keys: &[impl AsRef<str>], labels: &Labels) -> Self {
        let mut pinned = BTreeMap::new();
        for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key.as_ref())) {
            // A selector that already asks for another value misses the pod, and goes on missing it.
            if self.match_labels.get(key).is_none_or(|asked| asked == value) {
                self.match_labels.insert(key.clone(), value.clone());
                pinned.insert(key, value);
            }
        }
        self.match_expressions.retain(|requirement| {
            let repeats = |value: &&String| requirement.values == std::slice::from_ref(*value);
            !(requirement.operator == Operator::In && pinned.get(&requirement.key).is_some_and(repeats))
        });
        self
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&if self.clauses().next().is_some() { describe(self.clauses()) } else { "any labels".into() })
    }
}

/// Short enough for a sentence.
pub(super) fn describe<'a>(clauses: impl Iterator<Item = Clause<'a>>) -> String {
    shorten(clauses.take(8).map(|clause| clause.to_string()).collect::<Vec<_>>().join(", "), 160)
}
