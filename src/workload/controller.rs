//! What a controller says about its pods: how many, which, and how they are replaced.

use std::fmt;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::field;
use super::kind::Kind;
use super::labels::Labels;
use super::object::{Metadata, Object, OwnerRef};
use super::read::Invalid;
use super::selector::{Operator, Selector};

/// Argo keeps the Rollout's count on its ReplicaSets, so reading it needs no permission on Rollouts.
const DESIRED_REPLICAS: [&str; 3] = [
    "deployment.kubernetes.io/desired-replicas",
    "rollout.argoproj.io/desired-replicas",
    "kubectl.kubernetes.io/desired-replicas",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Controller {
    /// The object that people know: the Deployment, not its ReplicaSet.
    pub workload: OwnerRef,
    /// The Deployment's count, not a surging ReplicaSet's.
    pub replicas: usize,
    /// Selects the pod's siblings: for a Deployment, those of one revision.
    pub selector: Option<Selector>,
    /// Whether an autoscaler may raise `replicas`. Only `preview` knows.
    pub may_grow: bool,
    /// Whether it creates a member only once all those before it are ready.
    pub is_ordered: bool,
    /// Whether its update strategy is `OnDelete`, by which its owner chooses when each member restarts.
    pub updates_on_delete: bool,
    /// A StatefulSet recreates the members below this ordinal from their old revision.
    pub first_updated_ordinal: u32,
    pub min_ready_seconds: u32,
    /// `None` for a kind that never runs two revisions side by side.
    strategy: Option<Arc<Strategy>>,
}

impl Controller {
    pub fn read(kind: Kind, object: &Object) -> Result<Self, Invalid> {
        let unnamed = Metadata::default();
        let metadata = object.metadata.as_ref().unwrap_or(&unnamed);
        let is_parent = |parent: Kind| parent.has_revisions() && parent.pod_owner() == kind;
        let parent = metadata.controller().filter(|owner| Kind::of(owner).is_some_and(is_parent));
        let desired = parent.and_then(|_| DESIRED_REPLICAS.iter().find_map(|key| metadata.annotations.get(key)));
        let own = object.spec.replicas.or(object.spec.parallelism).unwrap_or(1);
        let replicas = desired.and_then(|count| count.parse().ok()).unwrap_or(own) as usize;
        let selector = if kind.selects_by_map() {
            let match_labels: Labels = field("selector", object.spec.selector)?;
            (!match_labels.is_empty()).then(|| Selector { match_labels, ..Selector::default() })
        } else {
            field("selector", object.spec.selector)?
        };
        let strategy = kind.has_revisions().then(|| field("strategy", object.spec.strategy)).transpose()?;
        let is_ordered = kind == Kind::StatefulSet && object.spec.pod_management_policy.as_deref() != Some("Parallel");
        let workload = parent.cloned().unwrap_or_else(|| kind.reference(&metadata.name, &metadata.uid));
        let first = object.spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        let partition = object.spec.update_strategy.as_ref().and_then(|one| one.rolling_update.as_ref()?.partition);
        let first_updated_ordinal = first.saturating_add(partition.unwrap_or(0));
        let updates_on_delete =
            object.spec.update_strategy.as_ref().and_then(|one| one.r#type.as_deref()) == Some("OnDelete");
        Ok(Self {
            workload,
            replicas,
            selector,
            may_grow: false,
            is_ordered,
            updates_on_delete,
            first_updated_ordinal,
            min_ready_seconds: object.spec.min_ready_seconds.unwrap_or(0),
            strategy,
        })
    }

    /// What its pods suggest, of an owner that was not read.
    pub fn assumed(owner: &OwnerRef, replicas: usize, selector: Selector) -> Self {
        let selector = Some(selector);
        Self {
            workload: owner.clone(),
            replicas,
            selector,
            may_grow: false,
            is_ordered: false,
            updates_on_delete: false,
            first_updated_ordinal: 0,
            min_ready_seconds: 0,
            strategy: None,
        }
    }

    /// A ReplicaSet's facts, completed by its Deployment's.
    #[must_use]
    pub fn under(self, deployment: &Self) -> Self {
        Self { replicas: deployment.replicas, strategy: deployment.strategy.clone(), ..self }
    }

    /// Whether every pod that `selector` can match is one of its own, of any revision. `labels` are those of its pods.
    pub fn selects_all_of(&self, selector: &Selector, labels: &Labels) -> bool {
        self.selector.clone().is_some_and(|own| own.across_revisions(labels).covers(selector))
    }

    /// Whether `selector` asks for a label whose value is the workload's name.
    pub fn is_named_by(&self, selector: &Selector) -> bool {
        let name = std::slice::from_ref(&self.workload.name);
        selector.clauses().any(|clause| clause.operator == Operator::In && clause.values == name)
    }

    pub fn allow_one_unavailable(&mut self) {
        let Strategy { rolling_update, rolling_params, .. } = Arc::make_mut(self.strategy.get_or_insert_default());
        rolling_params.as_mut().unwrap_or(rolling_update.get_or_insert_default()).max_unavailable =
            Some(IntOrPercent::Pods(1));
    }

    /// Whether it is a Deployment whose author allows more pods than replicas.
    pub fn may_surge(&self) -> bool {
        let strategy = self.strategy.clone().unwrap_or_default();
        let max_surge = strategy.rolling_update.as_ref().and_then(|pace| pace.max_surge.as_ref());
        Kind::of(&self.workload) == Some(Kind::Deployment)
            && strategy.r#type.as_deref() != Some("Recreate")
            && max_surge.is_none_or(|amount| amount.hundredths_of(self.replicas) != Some(0))
    }

    /// How many new pods a rollout has to start before it may stop an old one.
    pub fn surge(&self) -> usize {
        self.strategy.as_ref().map_or(0, |strategy| strategy.surge(self.replicas))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    r#type: Option<String>,
    #[serde(alias = "canary")]
    rolling_update: Option<RollingUpdate>,
    /// A DeploymentConfig's.
    rolling_params: Option<RollingUpdate>,
    blue_green: Option<Present>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrPercent>,
    max_unavailable: Option<IntOrPercent>,
    traffic_routing: Option<Present>,
    dynamic_stable_scale: Option<bool>,
}

/// A field of which only that is known.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "IgnoredAny")]
struct Present;

impl From<IgnoredAny> for Present {
    fn from(_: IgnoredAny) -> Self {
        Self
    }
}

/// A number of pods, as strategies and PDBs give it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a percentage")]
pub enum IntOrPercent {
    Pods(usize),
    Percent(String),
}

impl IntOrPercent {
    /// In hundredths of a pod, since strategies and PDBs round differently. `None` if it is no percentage.
    pub fn hundredths_of(&self, pods: usize) -> Option<usize> {
        match self {
            Self::Pods(number) => Some(number.saturating_mul(100)),
            Self::Percent(text) => Some(pods.saturating_mul(text.trim_end_matches('%').parse().ok()?)),
        }
    }
}

impl fmt::Display for IntOrPercent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pods(number) => number.fmt(out),
            Self::Percent(text) => text.fmt(out),
        }
    }
}

impl Strategy {
    fn surge(&self, replicas: usize) -> usize {
        let hundredths =
            |amount: Option<IntOrPercent>| amount.and_then(|one| one.hundredths_of(replicas)).unwrap_or(replicas * 25);
        let mut pace = self.rolling_params.as_ref().or(self.rolling_update.as_ref()).cloned().unwrap_or_default();
        // OpenShift leaves it at 0 beside a surge of the author's.
        if self.rolling_params.is_some() && pace.max_surge.is_some() {
            pace.max_unavailable.get_or_insert(IntOrPercent::Pods(0));
        }
        // Argo then keeps the stable set at full scale until the new one is.
        if self.blue_green.is_some() || (pace.traffic_routing.is_some() && pace.dynamic_stable_scale != Some(true)) {
            return replicas;
        }
        // maxUnavailable rounds down and maxSurge up. With both at 0, the controller lets one pod go.
        let rolls_by_surging = hundredths(pace.max_unavailable) < 100 && hundredths(pace.max_surge) > 0;
        let rolls = !matches!(self.r#type.as_deref(), Some("Recreate" | "Custom"));
        usize::from(pace.traffic_routing.is_some() || (rolls && rolls_by_surging))
    }
}
