//! What forbids a move, wherever the pod might go.

use std::fmt;

use super::MovePlanner;
use super::balanced_keys::BalancedKey;
use crate::names::SKIP;
use crate::policy::why_claims_allow_no_surge;
use crate::scheduler::PdbStatus;
use crate::snapshot::{AccessMode, Pod, PodId};
use crate::text::Statement;
use crate::workload::Kind;

/// That of `system-cluster-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

#[derive(Debug, Clone)]
pub struct MoveBlocker {
    /// It stays the same while the cause does.
    pub reason: String,
    /// This may not. It can be empty.
    pub detail: Statement,
    /// Whether the workload is only between two states.
    pub is_passing: bool,
}

impl MoveBlocker {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), detail: Statement::default(), is_passing: false }
    }

    pub fn passing(reason: impl Into<String>) -> Self {
        Self { is_passing: true, ..Self::new(reason) }
    }

    pub fn changing() -> Self {
        Self::passing("its pods are changing")
    }

    #[must_use]
    pub fn because(self, detail: impl fmt::Display) -> Self {
        Self { detail: detail.to_string().into(), ..self }
    }

    pub fn statement(&self) -> Statement {
        self.detail.clone().under(&self.reason)
    }
}

impl MovePlanner<'_, '_> {
    /// What forbids the move of any of its pods.
    pub fn blocker_of_all(&self) -> Option<MoveBlocker> {
        let snapshot = self.live.snapshot;
        let settings = self.workload.settings();
        if settings.rebalance.after.0.is_none() {
            return Some(MoveBlocker::new("the policy's rebalance.after is never"));
        }
        if let Some(why) = settings.against_steering() {
            return Some(MoveBlocker::new(format!("{why}, so a replacement cannot be directed to a better node")));
        }
        let mut pods = self.workload.siblings.members.iter().map(|id| &snapshot.pods[*id]);
        if self.is_changing() {
            return Some(MoveBlocker::passing("a rollout or a change of scale is under way"));
        }
        if let Some(pod) = pods.clone().find(|pod| !snapshot.is_serving(pod)) {
            return Some(MoveBlocker::passing("not every replica is ready").because(&pod.name));
        }
        // A drain needs the PDB, and will move that pod itself.
        let topology = self.simulation.topology;
        let tolerated = topology.all().tolerated(&self.workload.written().tolerations);
        let staying = tolerated.clone().present(&self.workload.written().tolerations).settled();
        let is_leaving = |node: &str| {
            topology.node(node).is_none_or(|node| node.absence().is_some())
                || (tolerated.contains(node) && !staying.contains(node))
        };
        let pod = pods.find(|pod| is_leaving(&pod.node))?;
        Some(
            MoveBlocker::new("a replica's node is cordoned or leaving, and no pod is moved during a drain")
                .because(&pod.node),
        )
    }

    pub(super) fn blocker_of(&self, id: PodId, balanced_keys: &[BalancedKey]) -> Option<MoveBlocker> {
        let is_own = self.workload.pods.members.contains(&id);
        let snapshot = self.live.snapshot;
        let pod = &snapshot.pods[id];
        let rules = &snapshot.spec_of(pod).template;
        let annotated =
            pod.do_not_disrupt.as_deref().filter(|do_not_disrupt| do_not_disrupt.holds(pod.started, self.live.now));
        let reason = if !rules.owner.as_ref().is_some_and(|owner| self.workload.settings().recreates(owner)) {
            "no owner is known to replace its pods".to_owned()
        } else if snapshot.spec_of(pod).controller.as_ref().is_some_and(|controller| controller.updates_on_delete) {
            "its update strategy is OnDelete, so a member may need a person to come back".to_owned()
        } else if !is_own && rules.skip.is_some() {
            format!("pod {} is annotated {SKIP}", pod.name)
        } else if let Some(do_not_disrupt) = annotated {
            format!("its pods are annotated {}", do_not_disrupt.annotation)
        } else if let Some(do_not_disrupt) = snapshot.protected_nodes.get(pod.node.as_str()) {
            format!("node {} is annotated {}", pod.node, do_not_disrupt.annotation)
        } else if pod.priority >= CRITICAL_PRIORITY {
            "its pods are system-critical".to_owned()
        } else if rules.claims_devices || pod.requests.is_none() || snapshot.unlisted_resources(pod).next().is_some() {
            "it is not known which nodes have the resources that its pods request".to_owned()
        } else if let Some(why) = snapshot.why_replacement_differs(pod) {
            format!("a move would change what runs: {why}")
        } else {
            return self
                .by_pdbs(id)
                .or_else(|| self.by_claims(pod))
                .or_else(|| self.by_lack_of_a_spare(id, balanced_keys));
        };
        Some(MoveBlocker::new(reason))
    }

    /// A pod that is evicted first is missing for a while, so all the others have to be there.
    fn by_lack_of_a_spare(&self, id: PodId, balanced_keys: &[BalancedKey]) -> Option<MoveBlocker> {
        let snapshot = self.live.snapshot;
        let pod = &snapshot.pods[id];
        if self.surges(pod) {
            return None;
        }
        if snapshot.workloads[&snapshot.spec_of(pod).workload].members.len() < 2 {
            return Some(MoveBlocker::new(
                "it has one replica, which would have to stop before its replacement starts",
            ));
        }
        let written = self.workload.written();
        let by_rules = written
            .spreading_rules(&written.placement)
            .flat_map(|rule| self.simulation.select(&pod.namespace, rule.selector));
        let mut counted = balanced_keys
            .iter()
            .flat_map(|key| key.pods.iter().copied())
            .chain(by_rules)
            .map(|other| &snapshot.pods[other]);
        if let Some(other) = counted.find(|other| !snapshot.is_serving(other) || other.is_terminating) {
            return Some(MoveBlocker::passing("a pod that it is counted with is not ready").because(&other.name));
        }
        // The disruption controller knows the scale of an operator's set, which a missing member leaves no other trace of.
        let lacks_a_pod = |status: &&PdbStatus| status.selected.is_some_and(|selected| status.ready < selected);
        let status = self.live.pdbs.of_pod(id).into_iter().find(lacks_a_pod)?;
        Some(MoveBlocker::passing("not every pod of its PodDisruptionBudget is ready").because(&status.pdb.name))
    }

    fn by_pdbs(&self, pod: PodId) -> Option<MoveBlocker> {
        match self.live.pdbs.of_pod(pod)[..] {
            [first, second, ..] => Some(MoveBlocker::new(format!(
                "the PodDisruptionBudgets {} and {} both cover its pods, so none can be evicted",
                first.pdb.name, second.pdb.name
            ))),
            [only] if only.never_allows() => Some(
                MoveBlocker::new(format!("the PodDisruptionBudget {} allows no eviction", only.pdb.name))
                    .because(only.pdb.demand()),
            ),
            _ => None,
        }
    }

    fn by_claims(&self, pod: &Pod) -> Option<MoveBlocker> {
        let snapshot = self.live.snapshot;
        let claims = match snapshot.claims(&pod.namespace, &pod.claims) {
            _ if pod.claims.is_empty() => return None,
            Some(claims) if claims.len() == pod.claims.len() => claims,
            _ => return Some(MoveBlocker::new("its volumes could not be read")),
        };
        let neighbours =
            || snapshot.pods.iter().filter(|other| other.node == pod.node && other.namespace == pod.namespace);
        let is_shared = |name: &String| neighbours().any(|other| other.name != pod.name && other.claims.contains(name));
        if let Some(claim) =
            claims.iter().find(|claim| claim.access_mode != AccessMode::ManyNodes && is_shared(&claim.name))
        {
            return Some(MoveBlocker::new(format!("several pods share the ReadWriteOnce claim {}", claim.name)));
        }
        why_claims_allow_no_surge(&claims).filter(|_| self.surges(pod)).map(MoveBlocker::new)
    }

    fn is_changing(&self) -> bool {
        let snapshot = self.live.snapshot;
        let main = self.workload.spec;
        let controller = self.workload.controller();
        // An Argo Rollout is not read, and may keep two ReplicaSets at full scale.
        let rollout = controller.map(|own| &own.workload).filter(|parent| Kind::of(parent) == Some(Kind::Rollout));
        let is_astray = |pod: &Pod| match (&snapshot.spec_of(pod).template.owner, rollout) {
            (owner, _) if *owner == main.template.owner => pod.is_terminating,
            (Some(owner), Some(rollout)) => owner.name.rsplit_once('-').is_some_and(|(stem, _)| stem == rollout.name),
            _ => false,
        };
        let alike = self
            .simulation
            .select(&main.template.namespace, &self.own_selector().across_revisions(&main.template.labels));
        self.workload.pods.is_changing
            || controller.is_some_and(|own| own.replicas != self.workload.pods.members.len())
            || self.workload.pods.specs.iter().any(|spec| snapshot.specs[*spec].template.owner != main.template.owner)
            || alike.into_iter().any(|pod| is_astray(&snapshot.pods[pod]))
    }
}
