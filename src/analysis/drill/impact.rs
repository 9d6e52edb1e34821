//! What became of each workload in a drill.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Verdict;
use super::causes::{MAY_GET_A_NODE, cause, doubts};
use super::evictions::Recreation;
use super::outcomes::Moment;
use super::run::{DrillRun, PodState};
use crate::analysis::drains::Protection;
use crate::analysis::{ClusterService, LiveCluster, ReplicasByNode, SiblingGroup, pdb_steps};
use crate::policy::{Acceptance, Availability, Service, Step};
use crate::snapshot::{Nodes, PodId, Snapshot, WorkloadRef};
use crate::text::Statement;

const MOST_CAUSES: usize = 3;
const BY_ORDER_OF_NODES: &str = "it depends on which nodes are upgraded together";
const BY_ORDER: &str = "it depends on the order in which pods are placed, and on the nodes that they are given";

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "they are separate facts about a workload")]
pub struct WorkloadImpact {
    #[serde(flatten)]
    pub identity: WorkloadRef,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_service: Option<ClusterService>,
    /// At the worst moment. A Job and a pod with no owner are no service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Availability>,
    /// Whether the event takes a service of two replicas or more down, or takes its quorum.
    pub is_outage: bool,
    /// Why that outage does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Box<Acceptance>>,
    /// What drain protection does for its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_protection: Option<Protection>,
    /// Its pods that have a node afterwards.
    pub running: usize,
    /// Those of them that are on nodes which an autoscaler is taken to add.
    pub on_new_nodes: usize,
    /// Those that the event leaves Pending.
    pub pending: usize,
    /// Pods that a webhook refuses, and members that a StatefulSet does not create as it waits for an earlier one.
    pub not_created: usize,
    /// Pods that stay on a lost node, since Kubernetes does not evict them.
    pub not_evicted: usize,
    /// Pods that no owner replaces.
    pub lost: usize,
    /// The names of PDBs.
    pub blocked_by: BTreeSet<String>,
    /// Whether there is a moment at which none of its pods is ready.
    pub is_down_meanwhile: bool,
    /// Whether a drain deletes data that its pods have in an emptyDir.
    pub loses_empty_dir: bool,
    pub causes: BTreeSet<Statement>,
    pub doubts: BTreeSet<&'static str>,
    /// What would help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// The same as data, where it is an edit that has been tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// The operator or the platform that manages it, where there is advice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
    /// The runs in which it lacked a pod for good, blocked a drain or lost its quorum.
    pub failed_runs: usize,
    /// In an upgrade, the nodes whose drain is its worst moment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drained_nodes: Vec<String>,
    /// Whether it fails only once those nodes are replaced.
    #[serde(skip)]
    pub fails_on_replacement: bool,
    /// Whether it failed in the run that its counts are from.
    #[serde(skip)]
    pub has_failed: bool,
    #[serde(skip)]
    pub why_blocked: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<ReplicasByNode>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Box<ReplicasByNode>>,
    /// In an upgrade, where its pods are when the drain of `drained_nodes` begins.
    #[serde(skip)]
    pub at_that_drain: Option<Box<ReplicasByNode>>,
}

impl WorkloadImpact {
    /// The pods that it is left without.
    pub fn missing(&self) -> usize {
        self.pending + self.not_created + self.not_evicted
    }

    /// Whether it is left with no pod until somebody acts.
    pub fn stays_down(&self) -> bool {
        self.running == 0 && self.missing() > 0
    }

    /// Whether it has an outage, or may not recover by itself. One that is only restarted is not at risk.
    pub fn is_at_risk(&self) -> bool {
        self.is_outage || self.verdict <= Verdict::Uncertain
    }

    pub fn has_an_outage_that_counts(&self) -> bool {
        self.is_outage && self.accepted.is_none()
    }

    pub fn is_the_control_plane(&self) -> bool {
        self.cluster_service == Some(ClusterService::ControlPlane)
    }

    /// The lower, the worse.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (
            !self.has_an_outage_that_counts(),
            !(self.is_outage && self.is_the_control_plane()),
            !(self.is_outage && self.cluster_service.is_some()),
            !self.is_outage,
            !self.stays_down(),
            self.verdict,
            self.service.unwrap_or(Service::Up),
            std::cmp::Reverse(self.missing()),
        )
    }

    pub fn loses_its_quorum(&self) -> bool {
        self.is_outage && self.replicas.is_some_and(Availability::needs_a_quorum)
    }

    /// Whether its service fares worse here than in `other`.
    pub(super) fn is_worse_than(&self, other: &Self) -> bool {
        let key = |impact: &Self| (!impact.is_outage, impact.service, impact.replicas.map(|replicas| replicas.ready));
        key(self) < key(other)
    }

    /// Takes in what another moment, or another run, has done to the same workload.
    pub(super) fn absorb(&mut self, other: Self) {
        if other.is_worse_than(self) {
            self.service = other.service;
            self.replicas = other.replicas;
            self.is_outage = other.is_outage;
        }
        self.is_down_meanwhile |= other.is_down_meanwhile;
        self.loses_empty_dir |= other.loses_empty_dir;
        self.lost = self.lost.max(other.lost);
        self.on_new_nodes = self.on_new_nodes.max(other.on_new_nodes);
        self.failed_runs += other.failed_runs;
        self.doubts.extend(other.doubts);
    }

    /// The drill was played `runs` times.
    pub(super) fn conclude(&mut self, runs: usize, has_every_run_failed: bool) {
        if (1..runs).contains(&self.failed_runs) {
            self.doubts.insert(if self.is_the_control_plane() { BY_ORDER_OF_NODES } else { BY_ORDER });
        }
        let may_be_saved = self.doubts.contains(MAY_GET_A_NODE) && !self.loses_its_quorum();
        self.verdict = if self.has_failed && has_every_run_failed && !may_be_saved {
            Verdict::Unsafe
        } else if !self.doubts.is_empty() {
            Verdict::Uncertain
        } else if self.is_down_meanwhile || self.is_outage || self.lost > 0 {
            Verdict::Disruptive
        } else {
            Verdict::Safe
        };
    }

    pub(super) fn add_causes(&mut self, run: &DrillRun, workload: usize, moment: Moment, live: &LiveCluster) {
        let evicted_pods = &run.evictions.evicted_pods;
        let own = run.evictions.pods_of[workload].clone();
        let mut faults: Vec<usize> = own.clone().filter(|position| moment.is_fault(run, *position)).collect();
        if moment != Moment::AfterOneEvent {
            let staying: Vec<usize> =
                faults.iter().copied().filter(|position| run.steps[*position] == PodState::Staying).collect();
            let pods =
                [staying, faults.clone(), own.collect()].into_iter().find(|pods| !pods.is_empty()).unwrap_or_default();
            let nodes =
                run.simulation.topology.none().with(pods.into_iter().map(|position| evicted_pods[position].node));
            self.drained_nodes = nodes.iter().map(|node| node.name.to_string()).collect();
            self.fails_on_replacement = moment == Moment::NodesReplaced;
            self.add_drawing_of_the_drain(run);
        }
        faults.dedup_by(|next, first| {
            evicted_pods[*first].is_like(&evicted_pods[*next]) && run.steps[*first] == run.steps[*next]
        });
        let mut is_about_nodes = false;
        for position in faults {
            if self.causes.len() < MOST_CAUSES
                && let Some(cause) = cause(run, position, live)
            {
                self.causes.insert(cause.reason);
                if self.advice.is_none() {
                    (self.advice, self.steps) = (cause.advice, cause.steps);
                    is_about_nodes = cause.is_about_nodes && self.advice.is_some();
                }
                self.why_blocked = self.why_blocked.take().or(cause.why_blocked);
            }
        }
        if self.advice.is_none() && self.is_outage {
            let is_lost = evicted_pods[run.evictions.pods_of[workload].clone()].iter().any(|evicted| evicted.is_lost);
            let snapshot = live.snapshot;
            let pods = &snapshot.workloads[&self.identity];
            let now = live.availability(pods, SiblingGroup::alone(pods));
            let advice = if now.is_some_and(|replicas| replicas.service() != Service::Up) {
                "get all of its pods ready first"
            } else if now.is_some_and(|replicas| replicas.desired == 1 && replicas.is_essential) {
                "run two replicas on different nodes, with a PodDisruptionBudget of maxUnavailable: 1"
            } else if is_lost {
                "spread its replicas (`spreadguard audit` says how)"
            } else {
                let (advice, steps) = pdb_steps::to_protect(live, &self.identity, pods).unzip();
                self.steps = steps.unwrap_or_default();
                &advice
                    .unwrap_or_else(|| "give it a PodDisruptionBudget with which it keeps enough replicas".to_owned())
            };
            self.advice = Some(advice.to_owned());
        }
        self.managed_by = self
            .advice
            .as_ref()
            .filter(|_| !is_about_nodes)
            .and_then(|_| live.snapshot.managers.get(&self.identity))
            .cloned();
    }

    /// Each evicted pod is drawn on the node that it left.
    fn add_drawing_of_the_drain(&mut self, run: &DrillRun) {
        let simulation = &*run.simulation;
        let members = simulation.snapshot.workloads.get(&self.identity).into_iter().flat_map(|pods| &pods.members);
        let nodes = members.map(|member| {
            let evicted = run.evictions.evicted_pods.iter().find(|evicted| evicted.pod == *member);
            let node = evicted.map(|evicted| evicted.node).or(simulation.node_of(*member));
            node.map_or("", |node| &simulation.topology.node_at(node).name)
        });
        let usable = self.usable_nodes(simulation.snapshot);
        self.at_that_drain = Some(Box::new(ReplicasByNode::of_pods(nodes, &usable, simulation.topology)));
    }

    /// Where its pods are in the cluster as it was read.
    pub(super) fn add_placement(&mut self, snapshot: &Snapshot) {
        let Some(workload) = snapshot.workloads.get(&self.identity) else { return };
        let nodes = workload.members.iter().map(|member| &*snapshot.pods[*member].node);
        self.before = Some(Box::new(ReplicasByNode::of_pods(nodes, &self.usable_nodes(snapshot), &snapshot.topology)));
    }

    /// Where its pods were before the event, and where they are.
    pub(super) fn add_drawings(&mut self, run: &DrillRun) {
        let simulation = &*run.simulation;
        let snapshot = simulation.snapshot;
        let members = &snapshot.workloads[&self.identity].members;
        let has_an_owner = snapshot.spec_of(&snapshot.pods[members[0]]).template.owner.is_some();
        let node_of = |pod: &PodId| match simulation.node_of(*pod) {
            _ if simulation.is_on_a_new_node(*pod) => "(new nodes)",
            node => node.map_or("", |node| &simulation.topology.node_at(node).name),
        };
        let after = members.iter().map(node_of).filter(|node| !node.is_empty() || has_an_owner);
        self.add_placement(snapshot);
        self.after = Some(Box::new(marked(run, after, &self.usable_nodes(snapshot))));
    }

    fn usable_nodes<'s>(&self, snapshot: &'s Snapshot) -> Nodes<'s> {
        let rules = &snapshot.specs[snapshot.workloads[&self.identity].main_spec()].template;
        snapshot.topology.usable(&rules.placement, &rules.tolerations)
    }
}

/// `workload` is a position in [`super::evictions::Evictions::workloads`].
pub(super) fn of(run: &DrillRun, workload: usize, moment: Moment, live: &LiveCluster) -> WorkloadImpact {
    let mut impact = outline(run, workload, live);
    for position in run.evictions.pods_of[workload].clone() {
        let evicted = &run.evictions.evicted_pods[position];
        let is_fault = moment.is_fault(run, position);
        match (run.steps[position], &evicted.recreation) {
            (PodState::Staying, _) if is_fault => {
                match evicted.hold.as_ref().filter(|hold| !hold.is_released(run.simulation)) {
                    Some(hold) => _ = impact.blocked_by.insert(hold.pdb.name.clone()),
                    None => impact.blocked_by.extend(evicted.pdbs.iter().map(|status| status.pdb.name.clone())),
                }
            }
            (PodState::Staying | PodState::Placed(_), _) | (_, Recreation::WasPending) => {}
            (PodState::Gone, _) if evicted.ends_for_good() => impact.lost += 1,
            // It only waits for its node to come back.
            (PodState::Gone, _) if !is_fault => impact.running += usize::from(moment != Moment::AfterOneEvent),
            (PodState::Gone, Recreation::NotEvicted { .. }) => impact.not_evicted += 1,
            (PodState::Gone, Recreation::VolumeStaysAttached(_)) => impact.pending += 1,
            (PodState::Gone, _) if run.is_pending(position) => impact.pending += 1,
            (PodState::Gone, _) => impact.not_created += 1,
        }
        impact.doubts.extend(doubts(run, position, is_fault, live));
        impact.drain_protection = impact.drain_protection.or(evicted.protection);
        impact.loses_empty_dir |= !evicted.is_lost && run.pod(evicted).has_empty_dir;
    }
    impact.has_failed = impact.loses_its_quorum() || impact.missing() > 0 || !impact.blocked_by.is_empty();
    impact
}

/// Workloads of one replica each that count as one have their outage together.
fn availability_at_worst(run: &DrillRun, workload: usize, live: &LiveCluster) -> Option<(Availability, bool)> {
    let snapshot = live.snapshot;
    let pods = &snapshot.workloads[run.evictions.workloads[workload]];
    let siblings = live.sibling_groups.of(snapshot, pods);
    if siblings.selector.is_some() {
        let lacking = run.most_lacking_among(siblings.members);
        let together = live.availability(pods, siblings)?;
        if together.outage_without(lacking).is_some() {
            return Some((together.without(lacking), true));
        }
    }
    let own = live.availability(pods, SiblingGroup::alone(pods))?;
    let lacking = run.most_lacking[workload];
    Some((own.without(lacking), own.outage_without(lacking).is_some()))
}

fn outline(run: &DrillRun, workload: usize, live: &LiveCluster) -> WorkloadImpact {
    let simulation = &*run.simulation;
    let identity = run.evictions.workloads[workload];
    let snapshot = simulation.snapshot;
    let members: &[PodId] = snapshot.workloads.get(identity).map_or(&[], |group| &group.members);
    let pods = || members.iter().map(|member| &snapshot.pods[*member]);
    let (replicas, is_outage) = availability_at_worst(run, workload, live).unzip();
    let lacking = run.most_lacking[workload];
    WorkloadImpact {
        identity: identity.clone(),
        service: replicas.map(Availability::service),
        replicas,
        is_outage: is_outage == Some(true),
        cluster_service: pods().next().and_then(|pod| live.cluster_services.role_of(&snapshot.spec_of(pod).template)),
        running: members.iter().filter(|member| simulation.is_running(**member)).count(),
        on_new_nodes: members.iter().filter(|member| simulation.is_on_a_new_node(**member)).count(),
        is_down_meanwhile: replicas.is_some()
            && lacking > 0
            && pods().filter(|pod| snapshot.is_serving(pod)).nth(lacking).is_none(),
        ..WorkloadImpact::default()
    }
}

/// With the nodes that the event has taken away marked too.
fn marked<'n>(run: &DrillRun, nodes: impl Iterator<Item = &'n str>, usable: &Nodes) -> ReplicasByNode {
    let mut tally = ReplicasByNode::of_pods(nodes, usable, run.simulation.topology);
    tally.nodes.iter_mut().for_each(|load| load.away = run.simulation.absence_of(&load.name).or(load.away));
    tally
}
