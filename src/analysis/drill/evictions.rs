//! The pods that an event moves, and the rules that their replacements have.

use std::rc::Rc;

use super::Disruption;
use super::node_lifecycle::nodes_not_evicted;
use crate::analysis::{LiveCluster, SiblingGroup};
use crate::scheduler::{PdbStatus, PreFilterState, SimulatedCluster, is_instance_manager};
use crate::snapshot::{Nodes, Pod, Snapshot, Taint, WorkloadRef};
use crate::workload::{Kind, ordinal};

pub(super) struct Evictions<'a> {
    /// Those that are not replaced come first: that is the worst order for a PDB.
    pub evicted_pods: Vec<EvictedPod<'a>>,
    pub workloads: Vec<&'a WorkloadRef>,
    pub pending_pods: Rc<[PendingPod<'a>]>,
    pub lowest_priority: i32,
}

/// A pod that is Pending already, and could take the room that a replacement needs.
pub(super) struct PendingPod<'a> {
    pub pod: usize,
    pub state: PreFilterState<'a>,
    /// Whether it only waits for a terminating pod, and so will become ready.
    pub only_waits: bool,
    pub pdbs: Vec<&'a PdbStatus<'a>>,
}

pub(super) struct EvictedPod<'a> {
    /// Its position in the snapshot, which its replacement takes over.
    pub pod: usize,
    pub node: usize,
    /// A position in [`Evictions::workloads`].
    pub workload: usize,
    pub pdbs: Vec<&'a PdbStatus<'a>>,
    /// Whether it goes with its node, whatever its PDBs say.
    pub is_lost: bool,
    /// Whether so many nodes of its zone are down that Kubernetes evicts nothing there.
    pub is_eviction_paused: bool,
    pub recreation: Recreation<'a>,
    /// The evicted pod that its StatefulSet creates before it.
    pub follows: Option<usize>,
}

pub(super) enum Recreation<'a> {
    /// It has no owner.
    NoOwner,
    /// Its Job fails with it.
    JobFails,
    /// It stays on its lost node, for this reason, and so nothing replaces it.
    NotEvicted(&'static str),
    /// Its template names its node.
    Pinned,
    /// Its StatefulSet waits for this earlier member, which is not ready.
    Awaits(&'a str),
    /// With `may_wait`, it is the one member that rescue leaves to wait for its own node.
    Replaced { by: Rc<Replacement<'a>>, may_wait: bool },
}

pub(super) struct Replacement<'a> {
    admitted: PreFilterState<'a>,
    after_rescue: Option<PreFilterState<'a>>,
    has_own_domain: bool,
}

impl<'a> EvictedPod<'a> {
    /// Whether nothing is meant to take its place.
    pub fn ends_for_good(&self) -> bool {
        matches!(self.recreation, Recreation::NoOwner | Recreation::JobFails)
    }

    /// The rules that its replacement has, and those of the next if that is rescued.
    pub fn states(&self) -> impl Iterator<Item = &PreFilterState<'a>> {
        let both = match &self.recreation {
            Recreation::Replaced { by, may_wait } => {
                [Some(&by.admitted), by.after_rescue.as_ref().filter(|_| !may_wait)]
            }
            _ => [None, None],
        };
        both.into_iter().flatten()
    }

    /// Whether the two fit on the same nodes, whatever the other pods do.
    pub fn is_like(&self, other: &Self) -> bool {
        match (&self.recreation, &other.recreation) {
            (Recreation::Replaced { by: own, .. }, Recreation::Replaced { by: theirs, .. }) => Rc::ptr_eq(own, theirs),
            _ => false,
        }
    }
}

/// What all events share.
pub(super) struct EvictionPlanner<'a> {
    live: &'a LiveCluster<'a>,
    by_node: Vec<Vec<usize>>,
    nodes_with_daemons: Nodes<'a>,
    /// By spec, for pods that have its labels and no claim.
    replacements: Vec<Option<Rc<Replacement<'a>>>>,
    pending_pods: Rc<[PendingPod<'a>]>,
    lowest_priority: i32,
}

impl<'a> EvictionPlanner<'a> {
    pub fn new(live: &'a LiveCluster<'a>, simulation: &mut SimulatedCluster<'a>) -> Self {
        let snapshot = live.snapshot;
        let waiting = live.let_terminating_pods_leave(simulation);
        let mut by_node = vec![Vec::new(); simulation.topology.len()];
        let mut pending_pods = Vec::new();
        for (position, pod) in snapshot.pods.iter().enumerate().filter(|(_, pod)| !pod.is_terminating) {
            let spec = snapshot.spec_of(pod);
            if let Some(node) = simulation.node_of(position)
                && !spec.stays_with_its_node()
                && !is_instance_manager(&spec.template)
            {
                by_node[node].push(position);
            } else if pod.node.is_empty() {
                // No event frees room on a node that stays, so one that has none now never will.
                let state = simulation.pre_filter(simulation.to_place(pod, &spec.template.placement));
                let has_resources =
                    state.selectable.positions().any(|node| simulation.has_resources(&state.request, node));
                if has_resources {
                    let pdbs = live.pdbs.of_pod(position);
                    pending_pods.push(PendingPod {
                        pod: position,
                        state,
                        only_waits: waiting.contains(&position),
                        pdbs,
                    });
                }
            }
        }
        let lowest_priority = snapshot.pods.iter().map(|pod| pod.priority).min().unwrap_or(0);
        let replacements = vec![None; snapshot.specs.len()];
        let daemons = snapshot.pods.iter().filter(|pod| snapshot.spec_of(pod).workload.kind == Kind::DaemonSet.name());
        let nodes_with_daemons =
            simulation.topology.none().with(daemons.filter_map(|pod| simulation.topology.position(&pod.node)));
        Self { live, by_node, nodes_with_daemons, replacements, pending_pods: pending_pods.into(), lowest_priority }
    }

    pub fn evictions(&mut self, event: &Disruption<'a>, simulation: &SimulatedCluster<'a>) -> Evictions<'a> {
        let snapshot = self.live.snapshot;
        let away = event.drained.clone().or(&event.lost);
        let on_nodes = away.positions().flat_map(|node| self.by_node[node].iter().map(move |pod| (*pod, node)));
        let mut leaving: Vec<(usize, usize)> = on_nodes.collect();
        leaving.sort_by_cached_key(|(position, _)| {
            let pod = &snapshot.pods[*position];
            let spec = snapshot.spec_of(pod);
            (spec.template.owner.is_some(), &spec.workload, ordinal(&pod.name), *position)
        });

        let mut evicted_pods: Vec<EvictedPod> = Vec::with_capacity(leaving.len());
        let mut workloads: Vec<&WorkloadRef> = Vec::new();
        let not_evicted = nodes_not_evicted(simulation.topology, &event.lost);
        let name_of = |position: usize| &snapshot.spec_of(&snapshot.pods[position]).workload;
        for siblings in leaving.chunk_by(|a, b| name_of(a.0) == name_of(b.0)) {
            let name = name_of(siblings[0].0);
            let down = first_member_down(snapshot, name);
            let job_fails = snapshot.job_retries.get(name).is_some_and(|retries| siblings.len() > *retries);
            let workload = &snapshot.workloads[name];
            let availability = self.live.availability(workload, SiblingGroup::alone(workload));
            let lets_one_wait = siblings.len() == 1
                && availability.is_some_and(|now| {
                    now.without(usize::from(snapshot.is_serving(&snapshot.pods[siblings[0].0]))).lets_a_member_wait()
                });
            for (rank, (position, node)) in siblings.iter().copied().enumerate() {
                let pod = &snapshot.pods[position];
                let spec = snapshot.spec_of(pod);
                let is_ordered = spec.controller.as_ref().is_some_and(|owner| owner.is_ordered);
                let is_lost = event.lost.set.contains(node);
                let is_eviction_paused = not_evicted.set.contains(node);
                // A member is replaced only once its node is deleted, whether or not anything was evicted.
                let is_member = spec.template.owner_kind() == Some(Kind::StatefulSet);
                let recreation = if spec.template.owner.is_none() {
                    Recreation::NoOwner
                } else if is_eviction_paused && !is_member {
                    Recreation::NotEvicted("most nodes of its zone are down, so Kubernetes evicts nothing there")
                } else if is_lost && Taint::is_outage_tolerated_for_ever(&spec.template.tolerations) {
                    Recreation::NotEvicted(
                        "it tolerates node.kubernetes.io/unreachable:NoExecute with no tolerationSeconds",
                    )
                } else if job_fails {
                    Recreation::JobFails
                } else if !spec.template.node_name.is_empty() {
                    Recreation::Pinned
                } else if let Some(first) = down
                    && is_ordered
                    && ordinal(&first.name) < ordinal(&pod.name)
                {
                    Recreation::Awaits(&first.name)
                } else {
                    let by = self.replacement(pod, simulation);
                    Recreation::Replaced { may_wait: by.has_own_domain && lets_one_wait, by }
                };
                evicted_pods.push(EvictedPod {
                    pod: position,
                    node,
                    workload: workloads.len(),
                    pdbs: self.live.pdbs.during_a_drain(snapshot, position),
                    is_lost,
                    is_eviction_paused,
                    recreation,
                    follows: (is_ordered && rank > 0).then(|| evicted_pods.len() - 1),
                });
            }
            workloads.push(name);
        }
        Evictions {
            evicted_pods,
            workloads,
            pending_pods: self.pending_pods.clone(),
            lowest_priority: self.lowest_priority,
        }
    }

    pub fn drain_flags(&self, event: &Disruption<'a>, evictions: &Evictions) -> Vec<&'static str> {
        let drained = || evictions.evicted_pods.iter().filter(|evicted| !evicted.is_lost);
        let mut flags = Vec::new();
        if !event.drained.clone().and(&self.nodes_with_daemons).is_empty() {
            flags.push("--ignore-daemonsets");
        }
        if drained().any(|evicted| self.live.snapshot.pods[evicted.pod].has_empty_dir) {
            flags.push("--delete-emptydir-data");
        }
        if drained().any(|evicted| matches!(evicted.recreation, Recreation::NoOwner)) {
            flags.push("--force");
        }
        flags
    }

    fn replacement(&mut self, old: &Pod, simulation: &SimulatedCluster<'a>) -> Rc<Replacement<'a>> {
        let live = self.live;
        let snapshot = self.live.snapshot;
        let pod = &snapshot.replacement_of(old);
        let make = || {
            let rules = live.admit(pod, snapshot.enforces_in(&pod.namespace));
            let state = |placement| simulation.pre_filter(simulation.to_place(pod, placement));
            let after_rescue = rules.after_rescue.as_ref().map(state);
            Rc::new(Replacement {
                admitted: state(&rules.placement),
                after_rescue,
                has_own_domain: rules.has_own_domain,
            })
        };
        let is_typical = pod.claims.is_empty() && pod.labels == snapshot.spec_of(pod).template.labels;
        let request = simulation.request_for(pod);
        match &mut self.replacements[pod.spec] {
            Some(known) if is_typical && known.admitted.request == request => known.clone(),
            slot if is_typical => slot.insert(make()).clone(),
            _ => make(),
        }
    }
}

/// The earliest member of a StatefulSet that is not ready.
fn first_member_down<'a>(snapshot: &'a Snapshot, name: &WorkloadRef) -> Option<&'a Pod> {
    let group = snapshot.workloads.get(name).filter(|_| name.kind == Kind::StatefulSet.name())?;
    group
        .members
        .iter()
        .map(|member| &snapshot.pods[*member])
        .filter(|pod| !pod.is_ready)
        .min_by_key(|pod| ordinal(&pod.name))
}
