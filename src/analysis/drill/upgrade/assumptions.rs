//! What a rehearsal takes for granted, and the workloads for which nothing makes sure of it.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::analysis::drains::ProtectedPod;
use crate::analysis::drill::unknowns;
use crate::analysis::{LiveCluster, pdb_steps};
use crate::policy::{Availability, Step};
use crate::snapshot::{NodeAbsence, Nodes, Pod, PodId, WorkloadRef};
use crate::text::listing;

/// The services with a pod on these nodes whose PDBs, if they have any, allow an outage. Each comes with the pods that
/// count as its replicas.
pub(super) fn unprotected<'l>(
    live: &'l LiveCluster,
    nodes: &Nodes,
) -> impl Iterator<Item = (&'l WorkloadRef, &'l [PodId], Availability)> {
    let snapshot = live.snapshot;
    snapshot.workloads.iter().filter_map(move |(name, workload)| {
        let pod = workload.members.iter().find(|pod| nodes.contains(&snapshot.pods[**pod].node))?;
        let siblings = live.sibling_groups.of(snapshot, workload);
        let availability = live.availability(workload, siblings)?;
        // An operator that lifts a PDB waits until its service can spare the pod.
        if workload.members.iter().flat_map(|pod| live.pdbs.of_pod(*pod)).any(|status| status.is_lifted) {
            return None;
        }
        let pdbs = live.pdbs.of_pod(*pod);
        let allowed = pdbs.iter().map(|status| {
            status.desired_healthy().map_or(0, |least| status.selected.unwrap_or(status.expected).saturating_sub(least))
        });
        let most_evicted = allowed.min().unwrap_or(availability.desired);
        availability.with_ready(availability.desired).outage_without(most_evicted)?;
        Some((name, siblings.members, availability))
    })
}

/// A service with state or a quorum, for which no PDB makes a drain wait until the last one's pods are ready.
#[derive(Serialize)]
pub struct Unprotected {
    #[serde(flatten)]
    pub identity: WorkloadRef,
    #[serde(skip)]
    pub needs_a_quorum: bool,
    #[serde(skip)]
    pub advice: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

/// Those that need a quorum come first.
pub(super) fn stateful_without_a_pdb(live: &LiveCluster, nodes: &Nodes) -> Vec<Unprotected> {
    let stateful = unprotected(live, nodes).filter(|(name, pods, availability)| {
        let is_held = || live.holds_evictions_in(&name.namespace) && ProtectedPod::can_protect(live, pods[0]);
        availability.desired > 1 && (availability.is_stateful() || availability.needs_a_quorum()) && !is_held()
    });
    let each = stateful.map(|(name, _, availability)| {
        let (advice, steps) = pdb_steps::to_protect(live, name, &live.snapshot.workloads[name]).unzip();
        let manager =
            live.snapshot.managers.get(name).map(|manager| format!(", by way of {manager}, which manages it"));
        Unprotected {
            identity: name.clone(),
            needs_a_quorum: availability.needs_a_quorum(),
            advice: advice.map(|advice| advice + &manager.unwrap_or_default()),
            steps: steps.unwrap_or_default(),
        }
    });
    let mut all: Vec<Unprotected> = each.collect();
    all.sort_by_key(|one| !one.needs_a_quorum);
    all
}

/// Whole sentences. `nodes` are upgraded, and those that are `down` are not.
pub(super) fn all(live: &LiveCluster, nodes: &Nodes, down: &Nodes, rolling_out: &[WorkloadRef]) -> Vec<String> {
    let snapshot = live.snapshot;
    let names_of = |test: &dyn Fn(PodId, &Pod) -> bool| {
        let pods = snapshot.pods.iter_enumerated().filter(|(id, pod)| test(*id, pod) && nodes.contains(&pod.node));
        let names: BTreeSet<String> = pods.map(|(_, pod)| format!("{}/{}", pod.namespace, pod.name)).collect();
        (!names.is_empty()).then(|| listing(&names, names.len()))
    };

    let mut sentences = vec!["Replacements are ready before the next drain begins.".to_owned()];
    if !rolling_out.is_empty() {
        sentences
            .push(format!("Rollouts that are under way finish first: {}.", listing(rolling_out, rolling_out.len())));
    }
    let is_a_guard = |id: PodId, pod: &Pod| {
        !pod.is_terminating && snapshot.spec_of(pod).template.owner.is_none() && !live.pdbs.of_pod(id).is_empty()
    };
    if let Some(names) = names_of(&is_a_guard) {
        sentences
            .push(format!("Pods that have a PodDisruptionBudget and no owner come back with their node: {names}."));
    }
    let leaving = live.leaving_pods();
    if let Some(names) = names_of(&|id, pod| pod.is_terminating && leaving.binary_search(&id).is_err()) {
        sentences.push(format!(
            "Pods that are stuck in Terminating are removed first, since a drain waits for them: {names}."
        ));
    }
    let cordoned: Vec<_> =
        nodes.iter().filter(|node| node.absence() == Some(NodeAbsence::Cordoned)).map(|node| &node.name).collect();
    if !cordoned.is_empty() {
        sentences
            .push(format!("Nodes that are cordoned now are not uncordoned: {}.", listing(&cordoned, cordoned.len())));
    }
    sentences.extend(unknowns::about_operators(snapshot, |node| nodes.contains(node)));
    let mut lone_members =
        snapshot.control_plane.iter().filter(|one| one.members.len() == 1).flat_map(|one| &one.members);
    if let Some(member) = lone_members.find(|member| nodes.contains(&member.node)) {
        sentences.push(format!("The control plane has one node, {}, and comes back with it.", member.node));
    }
    if !down.is_empty() {
        sentences.push(format!("Nodes that are down are left out: {}.", down.names()));
    }
    sentences
}
