//! What a controller says about its pods: how many, which, and how they are replaced.

use serde::{Deserialize, Serialize};

use super::field;
use super::kind::Kind;
use super::object::{Metadata, Object, Owner};
use super::read::Invalid;
use super::selector::Selector;

/// Argo keeps the Rollout's count on its ReplicaSets, so reading it needs no permission on Rollouts.
const DESIRED_REPLICAS: [&str; 2] =
    ["deployment.kubernetes.io/desired-replicas", "rollout.argoproj.io/desired-replicas"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Controller {
    /// The object that people know: the Deployment, not its ReplicaSet.
    pub workload: Owner,
    /// The Deployment's count, not a surging ReplicaSet's.
    pub replicas: usize,
    /// Selects the pod's siblings: for a Deployment, those of one revision.
    pub selector: Option<Selector>,
    /// Whether a rollout has to start a new pod before it may stop an old one.
    pub must_surge: bool,
}

impl Controller {
    pub fn read(kind: Kind, object: &Object) -> Result<Self, Invalid> {
        let unnamed = Metadata::default();
        let metadata = object.metadata.as_ref().unwrap_or(&unnamed);
        let parent = metadata.controller().filter(|parent| {
            kind == Kind::ReplicaSet && matches!(Kind::of(parent), Some(Kind::Deployment | Kind::Rollout))
        });
        let desired = parent.and_then(|_| DESIRED_REPLICAS.iter().find_map(|key| metadata.annotations.get(*key)));
        let own = object.spec.replicas.or(object.spec.parallelism).unwrap_or(1);
        let replicas = desired.and_then(|count| count.parse().ok()).unwrap_or(own) as usize;
        let selector = field("selector", object.spec.selector)?;
        let must_surge = matches!(kind, Kind::Deployment | Kind::Rollout)
            && field::<Strategy>("strategy", object.spec.strategy)?.must_surge(replicas);
        let workload = parent.cloned().unwrap_or_else(|| kind.reference(&metadata.name, &metadata.uid));
        Ok(Self { workload, replicas, selector, must_surge })
    }

    /// A ReplicaSet's facts, completed by its Deployment's.
    #[must_use]
    pub fn under(self, deployment: &Self) -> Self {
        Self { replicas: deployment.replicas, must_surge: deployment.must_surge, ..self }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    r#type: Option<String>,
    #[serde(alias = "canary")]
    rolling_update: Option<Pace>,
    blue_green: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pace {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
}

/// A number of pods, as strategies and budgets give it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a percentage")]
pub enum Amount {
    Pods(usize),
    Percent(String),
}

impl Strategy {
    fn must_surge(self, replicas: usize) -> bool {
        let hundredths = |amount: Option<Amount>| match amount {
            Some(Amount::Pods(pods)) => pods.saturating_mul(100),
            Some(Amount::Percent(text)) => replicas.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(25)),
            None => replicas * 25,
        };
        let pace = self.rolling_update.unwrap_or_default();
        // maxUnavailable rounds down and maxSurge up. With both at 0, the controller lets one pod go.
        let rolls_by_surging = hundredths(pace.max_unavailable) < 100 && hundredths(pace.max_surge) > 0;
        self.blue_green.is_some() || (self.r#type.as_deref() != Some("Recreate") && rolls_by_surging)
    }
}
