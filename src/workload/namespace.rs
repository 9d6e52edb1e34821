//! What a namespace says about its pods: whether it opts in, and which nodes it allows.

use serde::Deserialize;

use super::labels::{Labels, is_label_key, is_label_value};
use super::object::Metadata;
use crate::names::MODE_LABEL;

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
}

/// `a=b, c=` is all that the admission plugins accept.
fn equalities(text: &str) -> Option<Labels> {
    let pairs = text.split(',').map(|pair| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim(), value.trim())).filter(|(key, value)| is_label_key(key) && is_label_value(value))
    });
    pairs.collect()
}
