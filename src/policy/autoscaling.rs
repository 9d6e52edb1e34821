//! Whether a Pending pod can bring a node. Where it can, Pending is no fault, and a fix for it may do harm.

use super::settings::{Elastic, Settings};
use crate::snapshot::Nodes;
use crate::snapshot::keys::{HOSTNAME, StandardKey};

const KARPENTER_LABELS: [&str; 2] = ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"];
const CLOUD_POOL_LABELS: [&str; 6] = [
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeAutoscaling {
    Fixed,
    /// A cloud's node pool. Its label does not say whether an autoscaler is on.
    Possible,
    /// The policy says that there is an autoscaler.
    Declared,
    /// It can open a zone that has no node today, and it takes soft rules as hard.
    Karpenter,
}

impl NodeAutoscaling {
    pub fn of(nodes: &Nodes, settings: &Settings) -> Self {
        let any_has = |labels: &[&str]| labels.iter().any(|label| nodes.any_has(label));
        match settings.topology.elastic {
            Elastic::No => Self::Fixed,
            _ if any_has(&KARPENTER_LABELS) => Self::Karpenter,
            Elastic::Yes => Self::Declared,
            Elastic::Auto if any_has(&CLOUD_POOL_LABELS) => Self::Possible,
            Elastic::Auto => Self::Fixed,
        }
    }

    /// Whether a pod that needs one more domain of `key` can count on getting it.
    pub fn brings_domains_of(self, key: &str) -> bool {
        match self {
            Self::Fixed | Self::Possible => false,
            Self::Declared => key == HOSTNAME,
            Self::Karpenter => key == HOSTNAME || StandardKey::of(key) == Some(StandardKey::Zone),
        }
    }
}
