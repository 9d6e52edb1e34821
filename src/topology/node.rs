//! All that is kept of a node: its name, its labels and the taints that last.

use std::sync::Arc;

use serde::Deserialize;

use crate::workload::read::{list, or_default};
use crate::workload::{Labels, Toleration};

/// States that pass. A drain or an outage must not change the diagnosis.
const PASSING_TAINTS: [&str; 12] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
];
/// A node with one of these has not been given its zone yet. Counting it would make a healthy key look partial.
const JOINING_TAINTS: [&str; 2] = ["node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered"];

/// A Node object, as far as it is read.
#[derive(Debug, Clone, Deserialize)]
pub struct NodeObject {
    pub metadata: NodeMetadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: NodeSpec,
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
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, deserialize_with = "or_default")]
    pub value: String,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub enum Effect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
}

impl Taint {
    pub(super) fn closes_the_node(&self) -> bool {
        let passes = PASSING_TAINTS.contains(&self.key.as_str())
            || self.key.ends_with("/agent-not-ready")
            || self.key.contains("-taint.cluster-autoscaler.kubernetes.io/");
        self.effect != Effect::PreferNoSchedule && !passes
    }

    pub(super) fn marks_a_joining_node(&self) -> bool {
        JOINING_TAINTS.contains(&self.key.as_str())
    }

    pub(super) fn is_tolerated_by(&self, toleration: &Toleration) -> bool {
        let effect = if self.effect == Effect::NoExecute { "NoExecute" } else { "NoSchedule" };
        let numbers = || Some((self.value.parse::<i64>().ok()?, toleration.value.parse::<i64>().ok()?));
        (toleration.key.is_empty() || toleration.key == self.key)
            && (toleration.effect.is_empty() || toleration.effect == effect)
            && match toleration.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => toleration.value == self.value,
                "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
                "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
                _ => false,
            }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub key: Box<str>,
    pub value: Box<str>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Node {
    pub name: Box<str>,
    /// Sorted by key. Nodes with the same label share one copy.
    pub(super) labels: Box<[Arc<Label>]>,
    pub(super) taints: Box<[Taint]>,
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        let position = self.labels.binary_search_by(|label| (*label.key).cmp(key)).ok()?;
        Some(&self.labels[position].value)
    }

    pub(super) fn is_virtual(&self) -> bool {
        self.label("type") == Some("virtual-kubelet")
            || self.label("eks.amazonaws.com/compute-type") == Some("fargate")
            || self.taints.iter().any(|taint| taint.key == "virtual-kubelet.io/provider")
    }
}
