//! What a namespace says about its pods: whether it opts in, and which nodes it allows.

use serde::Deserialize;

use super::labels::{Labels, is_label_key, is_label_value};
use super::object::Metadata;
use crate::names::{MODE_LABEL, REBALANCE_LABEL};

const SELECTOR_ANNOTATIONS: [&str; 2] = ["scheduler.alpha.kubernetes.io/node-selector", "openshift.io/node-selector"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "NamespaceObject")]
pub struct Namespace {
    pub name: String,
    pub labels: Labels,
    pub mode: Option<Mode>,
    pub node_selector: Option<NamespaceSelector>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mode {
    Enforce,
    Preview,
    /// Acts as `Preview`, with a warning.
    Other(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamespaceSelector {
    pub annotation: &'static str,
    pub labels: Labels,
}

#[derive(Deserialize)]
struct NamespaceObject {
    metadata: Metadata,
}

impl From<NamespaceObject> for Namespace {
    fn from(NamespaceObject { metadata }: NamespaceObject) -> Self {
        let mode = metadata.labels.value(MODE_LABEL).map(|mode| match mode {
            "enforce" => Mode::Enforce,
            "preview" => Mode::Preview,
            other => Mode::Other(other.to_owned()),
        });
        let node_selector = SELECTOR_ANNOTATIONS.into_iter().find_map(|annotation| {
            Some(NamespaceSelector { annotation, labels: equalities(metadata.annotations.value(annotation)?)? })
        });
        Self { name: metadata.name, labels: metadata.labels, mode, node_selector }
    }
}

impl Namespace {
    pub fn enforces(&self) -> bool {
        self.mode == Some(Mode::Enforce)
    }

    /// Whether it asks for upkeep. Unless it enforces too, moves are only reported.
    pub fn rebalances(&self) -> bool {
        self.mode.is_some() && self.labels.value(REBALANCE_LABEL) == Some("true")
    }

    /// What is wrong with its labels of ours.
    pub fn misread_labels(&self) -> impl Iterator<Item = String> {
        let mode = if let Some(Mode::Other(value)) = &self.mode { Some(value) } else { None };
        let mode =
            mode.map(|value| format!("{MODE_LABEL}: {value:?} is neither enforce nor preview, and acts as preview"));
        let rebalance = self.labels.value(REBALANCE_LABEL).filter(|value| !matches!(*value, "true" | "false"));
        let rebalance =
            rebalance.map(|value| format!("{REBALANCE_LABEL}: {value:?} is neither true nor false, and acts as false"));
        mode.into_iter().chain(rebalance)
    }
}

/// `a=b, c=` is all that the admission plugins accept.
fn equalities(text: &str) -> Option<Labels> {
    let pairs = text.split(',').map(|pair| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim(), value.trim())).filter(|(key, value)| is_label_key(key) && is_label_value(value))
    });
    pairs.collect()
}
