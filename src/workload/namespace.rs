//! What a namespace says about its pods: whether it opts in, and which nodes it allows.

use serde::Deserialize;

use super::labels::{Labels, is_label_key, is_label_value};
use super::object::Metadata;
use super::read::Invalid;
use crate::names::{MERGE_TERMS, MODE_LABEL, PREFIX, PROTECT_DRAINS_LABEL, REBALANCE_LABEL, SKIP};

/// Every namespace has it.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const MOST_REMARKS: usize = 4;
const SELECTOR_ANNOTATIONS: [&str; 2] = ["scheduler.alpha.kubernetes.io/node-selector", "openshift.io/node-selector"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "NamespaceObject")]
pub struct Namespace {
    pub name: String,
    pub labels: Labels,
    pub mode: Option<Mode>,
    pub node_selector: Option<NamespaceSelector>,
    /// Its labels and annotations of ours that do not do what they seem to. Each cause names its key.
    pub misread: Vec<Invalid>,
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
    /// OpenShift annotates every namespace, with its range of user ids if nothing else.
    pub is_on_openshift: bool,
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
        let is_on_openshift = metadata.annotations.keys().any(|key| key.starts_with("openshift.io/"));
        let node_selector = SELECTOR_ANNOTATIONS.into_iter().find_map(|annotation| {
            Some(NamespaceSelector {
                annotation,
                labels: equalities(metadata.annotations.value(annotation)?)?,
                is_on_openshift,
            })
        });
        Self { misread: misread(&metadata), name: metadata.name, labels: metadata.labels, mode, node_selector }
    }
}

impl Namespace {
    pub fn enforces(&self) -> bool {
        self.mode == Some(Mode::Enforce)
    }

    /// Whether it asks for rebalancing. Unless it enforces too, moves are only reported.
    pub fn rebalances(&self) -> bool {
        self.mode.is_some() && self.labels.value(REBALANCE_LABEL) == Some("true")
    }

    /// Whether it asks for drain protection. Unless it enforces too, holds are only reported.
    pub fn protects_drains(&self) -> bool {
        self.mode.is_some() && self.labels.value(PROTECT_DRAINS_LABEL) == Some("true")
    }

    pub fn holds_evictions(&self) -> bool {
        self.enforces() && self.protects_drains()
    }
}

fn misread(metadata: &Metadata) -> Vec<Invalid> {
    let fields = [("labels", &metadata.labels), ("annotations", &metadata.annotations)];
    let all = fields.into_iter().flat_map(|(field, map)| map.iter().map(move |(key, value)| (field, key, value)));
    let faults = all.filter(|(_, key, _)| key.starts_with(PREFIX)).filter_map(|(field, key, value)| {
        let cause = match (field, key.as_str(), value.as_str()) {
            ("labels", MODE_LABEL, "enforce" | "preview")
            | ("labels", REBALANCE_LABEL | PROTECT_DRAINS_LABEL, "true" | "false") => {
                return None;
            }
            ("labels", MODE_LABEL, _) => {
                format!("{key}: {value:?} is neither enforce nor preview, and acts as preview")
            }
            ("labels", REBALANCE_LABEL | PROTECT_DRAINS_LABEL, _) => {
                format!("{key}: {value:?} is neither true nor false, and acts as false")
            }
            (_, MODE_LABEL | REBALANCE_LABEL | PROTECT_DRAINS_LABEL, _) => {
                format!("{key} does nothing as an annotation; make it a label")
            }
            (_, SKIP, _) => {
                format!("{key} does nothing on a Namespace; annotate a pod template, or use the policy's `namespaces`")
            }
            (_, MERGE_TERMS, _) => format!("{key} does nothing on a Namespace; annotate a pod template"),
            _ => format!("{key} does nothing on a Namespace; settings for one go in the policy's `namespaces`"),
        };
        Some(Invalid::new(&["metadata", field, key], cause))
    });
    faults.take(MOST_REMARKS).collect()
}

/// `a=b, c=` is all that the admission plugins accept.
fn equalities(text: &str) -> Option<Labels> {
    let pairs = text.split(',').map(|pair| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim(), value.trim())).filter(|(key, value)| is_label_key(key) && is_label_value(value))
    });
    pairs.collect()
}
