//! All that is kept of a node: its name, labels, taints and version, and whether it is cordoned.

use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::keys::ZONES;
use super::taint::{Taint, TaintReason};
use crate::workload::Labels;
use crate::workload::read::{list, or_default};

/// A Node object, as far as it is read.
#[derive(Debug, Clone, Deserialize)]
pub struct NodeObject {
    pub metadata: NodeMetadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: NodeSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: NodeStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    node_info: Option<NodeInfo>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: Option<String>,
}

impl NodeObject {
    pub fn is_being_drained(&self) -> bool {
        self.spec.unschedulable || is_being_removed(&self.spec.taints)
    }

    /// 34 for a kubelet of `v1.34.3`, and 0 if it is not known.
    pub(super) fn minor_version(&self) -> u16 {
        let version = self.status.node_info.as_ref().and_then(|info| info.kubelet_version.as_ref());
        version.and_then(|version| version.split('.').nth(1)?.parse().ok()).unwrap_or(0)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct NodeMetadata {
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct NodeSpec {
    #[serde(default, deserialize_with = "list")]
    pub taints: Vec<Taint>,
    #[serde(default, deserialize_with = "or_default")]
    pub unschedulable: bool,
    #[serde(default, rename = "providerID", deserialize_with = "or_default")]
    pub provider_id: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub key: Box<str>,
    pub value: Box<str>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Node {
    pub name: ArcStr,
    /// Sorted by key. Nodes with the same label share one copy.
    pub(super) labels: Box<[Arc<Label>]>,
    pub(super) taints: Box<[Taint]>,
    pub(super) is_cordoned: bool,
    pub(super) minor_version: u16,
}

/// Where a node is at one level: in the domain that its label names, or else in one of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureDomain<'a> {
    Labelled(&'a str),
    Node(&'a str),
}

/// Why a node takes no pods just now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeAbsence {
    Cordoned,
    Down,
}

impl NodeAbsence {
    pub fn word(self) -> &'static str {
        if self == Self::Cordoned { "cordoned" } else { "down" }
    }
}

impl Node {
    pub fn absence(&self) -> Option<NodeAbsence> {
        let is_down = self.taints.iter().any(|taint| taint.absence() == Some(NodeAbsence::Down));
        is_down.then_some(NodeAbsence::Down).or(self.is_cordoned.then_some(NodeAbsence::Cordoned))
    }

    /// Karpenter drains a node without cordoning it.
    pub fn is_being_drained(&self) -> bool {
        self.is_cordoned || self.is_being_removed()
    }

    /// Whether an autoscaler or a spot handler has tainted it for that.
    pub fn is_being_removed(&self) -> bool {
        is_being_removed(&self.taints)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let position = self.labels.binary_search_by(|label| (*label.key).cmp(key)).ok()?;
        Some(&self.labels[position].value)
    }

    pub fn failure_domain(&self, key: &str) -> FailureDomain<'_> {
        self.label(key).map_or(FailureDomain::Node(&self.name), FailureDomain::Labelled)
    }

    pub(super) fn has_zone(&self) -> bool {
        ZONES.iter().any(|key| self.label(key).is_some())
    }

    pub(super) fn is_virtual(&self) -> bool {
        self.label("type") == Some("virtual-kubelet")
            || self.label("eks.amazonaws.com/compute-type") == Some("fargate")
            || self.taints.iter().any(|taint| taint.key == "virtual-kubelet.io/provider")
    }
}

fn is_being_removed(taints: &[Taint]) -> bool {
    taints.iter().any(|taint| taint.cause() == TaintReason::Leaving)
}
