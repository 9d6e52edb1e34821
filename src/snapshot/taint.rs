//! Taints, and which of them pass. A drain or an outage must not change the diagnosis.

use std::fmt;

use serde::Deserialize;

use super::NodeAbsence;
use crate::workload::Toleration;
use crate::workload::read::or_default;

/// What a cordon amounts to, whether or not the node controller has added it yet.
const CORDON: &str = "node.kubernetes.io/unschedulable";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const OF_A_DEAD_NODE: [&str; 4] = [
    UNREACHABLE,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
];

/// A `*` stands for any beginning or end.
const PASSING: [(&str, TaintReason); 20] = [
    (CORDON, TaintReason::Outage),
    ("node.kubernetes.io/not-ready", TaintReason::Outage),
    (UNREACHABLE, TaintReason::Outage),
    ("node.kubernetes.io/memory-pressure", TaintReason::Outage),
    ("node.kubernetes.io/disk-pressure", TaintReason::Outage),
    ("node.kubernetes.io/pid-pressure", TaintReason::Outage),
    ("node.kubernetes.io/network-unavailable", TaintReason::Outage),
    ("*/agent-not-ready", TaintReason::Outage),
    ("*-taint.cluster-autoscaler.kubernetes.io/*", TaintReason::Outage),
    ("node.cloudprovider.kubernetes.io/uninitialized", TaintReason::Joining),
    ("node.cluster.x-k8s.io/uninitialized", TaintReason::Joining),
    ("karpenter.sh/unregistered", TaintReason::Joining),
    ("readiness.k8s.io/*", TaintReason::Joining),
    ("node.kubernetes.io/out-of-service", TaintReason::Leaving),
    ("node.cloudprovider.kubernetes.io/shutdown", TaintReason::Leaving),
    ("ToBeDeletedByClusterAutoscaler", TaintReason::Leaving),
    ("karpenter.sh/disrupted", TaintReason::Leaving),
    ("karpenter.sh/disruption", TaintReason::Leaving),
    ("cloud.google.com/impending-node-termination", TaintReason::Leaving),
    ("aws-node-termination-handler/*", TaintReason::Leaving),
];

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

/// Why a node has a taint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaintReason {
    /// Somebody has set the node aside.
    Lasting,
    Outage,
    Joining,
    Leaving,
}

impl Taint {
    /// The one that the node controller gives such a node.
    pub fn of(absence: NodeAbsence) -> Self {
        let key = if absence == NodeAbsence::Cordoned { CORDON } else { UNREACHABLE };
        Self { key: key.to_owned(), value: String::new(), effect: Effect::NoSchedule }
    }

    pub fn absence(&self) -> Option<NodeAbsence> {
        let is_down = OF_A_DEAD_NODE.contains(&self.key.as_str());
        is_down.then_some(NodeAbsence::Down).or((self.key == CORDON).then_some(NodeAbsence::Cordoned))
    }

    pub(super) fn cause(&self) -> TaintReason {
        let matches = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(_), Some(_)) => self.key.contains(pattern.trim_matches('*')),
            (Some(end), None) => self.key.ends_with(end),
            (None, Some(start)) => self.key.starts_with(start),
            (None, None) => self.key == pattern,
        };
        PASSING.iter().find(|(pattern, _)| matches(pattern)).map_or(TaintReason::Lasting, |(_, cause)| *cause)
    }

    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        !tolerations.iter().any(|toleration| self.is_tolerated_by(toleration))
    }

    /// Whether the pod stays on a node that has stopped answering. The first toleration that matches decides.
    pub fn is_outage_tolerated_for_ever(tolerations: &[Toleration]) -> bool {
        let unreachable = Self { effect: Effect::NoExecute, ..Self::of(NodeAbsence::Down) };
        tolerations.iter().find(|one| unreachable.is_tolerated_by(one)).is_some_and(|one| one.seconds.is_none())
    }

    fn is_tolerated_by(&self, toleration: &Toleration) -> bool {
        let effect = match self.effect {
            Effect::NoSchedule => "NoSchedule",
            Effect::NoExecute => "NoExecute",
            Effect::PreferNoSchedule => "PreferNoSchedule",
        };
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

/// As `kubectl taint` takes it.
impl fmt::Display for Taint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}{}:{:?}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value, self.effect)
    }
}
