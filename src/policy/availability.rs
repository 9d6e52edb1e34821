//! Whether a service stays up. `audit`, `drill`, rebalancing, drain protection and rescue all ask here.

use std::collections::HashSet;

use serde::Serialize;

use super::{Settings, quorum};
use crate::snapshot::{Component, Pod, SharedPodSpec, Snapshot};
use crate::workload::Kind;

/// With fewer members, a majority is all of them.
const FEWEST_WITH_A_QUORUM: usize = 3;

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    /// No replica is ready.
    Down,
    /// A workload that needs a quorum has half of its replicas ready, or fewer.
    NoQuorum,
    /// Some replicas are not ready, and the rest serve.
    Reduced,
    Up,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are separate facts about a service")]
pub struct Availability {
    /// The replicas that the controller asks for.
    pub desired: usize,
    pub ready: usize,
    #[serde(skip)]
    is_stateful: bool,
    #[serde(skip)]
    needs_a_quorum: bool,
    /// Whether it is taken to need one only because it is stateful.
    #[serde(skip)]
    pub is_quorum_assumed: bool,
    /// Whether the whole cluster depends on it, so that the loss of even a lone replica is an outage.
    #[serde(skip)]
    pub is_essential: bool,
}

impl Availability {
    /// `pods` are made from `spec`, or count as its replicas. `None` for what is no service: a Job, a daemon, or a pod
    /// with no owner.
    pub fn of(
        snapshot: &Snapshot,
        spec: &SharedPodSpec,
        pods: &[&Pod],
        desired: usize,
        settings: &Settings,
    ) -> Option<Self> {
        let template = &spec.template;
        let owner = template.owner.as_ref()?;
        if Kind::of(owner) == Some(Kind::Job) || spec.stays_with_its_node() {
            return None;
        }
        let is_stateful = if owner.is(Kind::is_replica_set) {
            each_has_its_own_claim(pods)
        } else {
            // An unknown operator's pods are members if it keeps them apart, or gives them disks.
            settings.recreates(owner)
                || template.spreading_rules(&template.placement).next().is_some()
                || each_has_its_own_claim(pods)
        };
        let ready = pods.iter().filter(|pod| snapshot.is_serving(pod)).count();
        let usual = Self::new(desired, ready, is_stateful);
        Some(match (settings.quorum_of(&spec.workload), quorum::is_needed_by(template)) {
            (Some(needs_one), _) => Self { needs_a_quorum: needs_one && desired > 1, ..usual },
            (None, Some(needs_one)) => Self { needs_a_quorum: needs_one && usual.needs_a_quorum, ..usual },
            (None, None) => Self { is_quorum_assumed: usual.needs_a_quorum, ..usual },
        })
    }

    pub fn of_stateful_set(desired: usize, ready: usize) -> Self {
        Self::new(desired, ready, true)
    }

    /// etcd needs a majority even of two members.
    pub fn of_control_plane(component: &Component) -> Self {
        let desired = component.members.len();
        let needs_a_quorum = component.is_etcd() && desired > 1;
        Self { needs_a_quorum, ..Self::new(desired, component.serving_nodes().count(), component.is_etcd()) }
    }

    fn new(desired: usize, ready: usize, is_stateful: bool) -> Self {
        let needs_a_quorum = is_stateful && desired >= FEWEST_WITH_A_QUORUM;
        Self { desired, ready, is_stateful, needs_a_quorum, is_quorum_assumed: false, is_essential: false }
    }

    pub fn is_stateful(self) -> bool {
        self.is_stateful
    }

    pub fn needs_a_quorum(self) -> bool {
        self.needs_a_quorum
    }

    pub fn service(self) -> Service {
        if self.ready >= self.desired {
            Service::Up
        } else if self.ready == 0 {
            Service::Down
        } else if self.needs_a_quorum() && self.ready * 2 <= self.desired {
            Service::NoQuorum
        } else {
            Service::Reduced
        }
    }

    #[must_use]
    pub fn with_ready(self, ready: usize) -> Self {
        Self { ready, ..self }
    }

    #[must_use]
    pub fn without(self, lost: usize) -> Self {
        self.with_ready(self.ready.saturating_sub(lost))
    }

    /// What losing so many ready replicas leaves, if that is an outage. A workload of one replica has none, as it
    /// was never meant to survive a loss, unless it is essential.
    pub fn outage_without(self, lost: usize) -> Option<Service> {
        let service = self.without(lost).service();
        let is_outage = lost > 0 && (self.desired > 1 || self.is_essential) && service <= Service::NoQuorum;
        is_outage.then_some(service)
    }

    /// Whether it has an outage without one replica even while all are ready, as a workload of one replica has.
    pub fn can_never_spare_one(self) -> bool {
        self.with_ready(self.desired).without(1).service() <= Service::NoQuorum
    }

    /// How many of its ready replicas it can lose without an outage.
    pub fn spare(self) -> usize {
        (1..=self.ready).take_while(|lost| self.without(*lost).service() > Service::NoQuorum).count()
    }

    /// Whether the member that is not ready may wait for its node: it is the only one, and the others are a majority.
    pub fn lets_a_member_wait(self) -> bool {
        self.is_stateful && self.desired >= FEWEST_WITH_A_QUORUM && self.ready + 1 >= self.desired
    }
}

/// The claim of a generic ephemeral volume is named after its pod, and holds no state.
fn each_has_its_own_claim(pods: &[&Pod]) -> bool {
    let mut seen = HashSet::new();
    pods.len() > 1
        && pods.iter().all(|pod| {
            let is_ephemeral = |claim: &str| claim.strip_prefix(&pod.name).is_some_and(|rest| rest.starts_with('-'));
            let lasting: Vec<&String> = pod.claims.iter().filter(|claim| !is_ephemeral(claim)).collect();
            !lasting.is_empty() && seen.insert(lasting)
        })
}
