//! Why an evicted pod is not replaced, and what could change that and is not modelled.

use super::evictions::Recreation;
use super::run::{DrillRun, PodState};
use crate::analysis::LiveCluster;
use crate::policy::NodeAutoscaling;
use crate::scheduler::summary;
use crate::snapshot::ClaimLifetime;
use crate::workload::Kind;

/// What is not modelled, and could change this evicted pod's impact.
pub(super) fn doubts(run: &DrillRun, position: usize, live: &LiveCluster) -> Vec<&'static str> {
    let snapshot = live.snapshot;
    let evicted = &run.evictions.evicted_pods[position];
    let Some(state) = evicted.states().next() else { return Vec::new() };
    let pod = run.pod(evicted);
    let template = &snapshot.spec_of(pod).template;
    let settings = live.settings(&template.namespace);

    let mut doubts = Vec::new();
    if run.simulation.tolerates_the_absence(state) {
        doubts.push("it tolerates the node's taint, and may be put back there");
    }
    if !settings.is_kube_scheduler(&template.scheduler_name) {
        doubts.push("another scheduler places it");
    }
    if evicted.is_eviction_paused {
        doubts.push(
            "most nodes of its zone are down, so nothing is evicted until they are deleted or marked out of service",
        );
    }
    if template.has_scheduling_group {
        doubts.push("it has a schedulingGroup, which is placed as a whole");
    }
    if template.claims_devices {
        doubts.push("it claims devices, which are not modelled");
    }
    if snapshot.unlisted_resources(pod).next().is_some() {
        doubts.push("it uses a resource that its node does not list, so it is not known which nodes have it");
    }
    if !template.owner.iter().all(|owner| settings.recreates(owner) || Kind::of(owner) == Some(Kind::Job)) {
        doubts.push("its owner is not known to replace a pod; if it does, list it in the policy's owners.recreating");
    }
    if needs_a_static_volume(run, position)
        && (0..run.steps.len()).any(|other| other != position && needs_a_static_volume(run, other))
    {
        doubts.push("several replacements need a free PersistentVolume, and there may not be one for each");
    }
    if run.is_pending(position) {
        let usable = snapshot.topology.usable(&template.placement, &template.tolerations);
        if NodeAutoscaling::of(&usable, settings) != NodeAutoscaling::Fixed {
            doubts.push("an autoscaler may bring a node for it");
        }
    }
    if is_drawn_to_evicted_pods(run, position) {
        doubts.push(
            "its affinity draws it to its old pods while they stop, and the scheduler may not try again for 5 minutes",
        );
    }
    doubts
}

/// Whether its replacement gets a new claim, of a class whose volumes are made by hand.
fn needs_a_static_volume(run: &DrillRun, position: usize) -> bool {
    let snapshot = run.simulation.snapshot;
    let pod = run.pod(&run.evictions.evicted_pods[position]);
    !pod.claims.is_empty()
        && snapshot
            .claims_of(&snapshot.replacement_of(pod))
            .iter()
            .any(|claim| claim.lifetime == ClaimLifetime::New && claim.static_class.is_some())
}

/// A pod that must be beside its like goes anywhere only once the last of them is gone, and that wakes no Pending pod.
fn is_drawn_to_evicted_pods(run: &DrillRun, position: usize) -> bool {
    let snapshot = run.simulation.snapshot;
    let evicted = &run.evictions.evicted_pods[position];
    let rules = &snapshot.spec_of(run.pod(evicted)).template;
    rules.placement.affinity.pod_affinity.required.iter().any(|term| rules.is_selected_by(term)) && {
        let leaving = run.evictions.evicted_pods.iter().filter(|other| other.workload == evicted.workload).count();
        snapshot
            .workloads
            .get(run.evictions.workloads[evicted.workload])
            .is_some_and(|group| group.members.len() == leaving)
    }
}

pub(super) fn cause(run: &DrillRun, position: usize, live: &LiveCluster) -> Option<String> {
    let evicted = &run.evictions.evicted_pods[position];
    let pod = run.pod(evicted);
    Some(match (run.steps[position], &evicted.recreation, &evicted.pdbs[..]) {
        (PodState::Placed(_), ..) => return None,
        (PodState::Staying, _, [only]) => {
            let effect = match only.desired_healthy() {
                Some(least) => format!("{least} must stay ready, and no more than {} are", run.ready_under(only)),
                None => "it allows no eviction at all".to_owned(),
            };
            format!("the PodDisruptionBudget {} ({}) blocks the drain: {effect}", only.pdb.name, only.pdb.demand())
        }
        (PodState::Staying, ..) => {
            "two PodDisruptionBudgets cover its pods, so the Eviction API refuses them".to_owned()
        }
        (_, Recreation::NoOwner, _) if evicted.is_lost => "it has no owner, so it is gone for good".to_owned(),
        (_, Recreation::NoOwner, _) => {
            "it has no owner: `kubectl drain` needs --force, and it is then gone for good".to_owned()
        }
        (_, Recreation::JobFails, _) => {
            "the Job fails: its backoffLimit or podFailurePolicy allows no retry for these pods".to_owned()
        }
        (_, Recreation::NotEvicted(why), _) => format!("{} is not replaced until its node is deleted: {why}", pod.name),
        (_, Recreation::Pinned, _) => format!("its template names the node {}", pod.node),
        (_, Recreation::Awaits(member), _) => format!("{} is not created until {member} is ready", pod.name),
        _ if !run.is_pending(position) => format!("{} is not created until the members before it run", pod.name),
        (_, Recreation::Replaced { may_wait, .. }, _) => {
            let pod = &live.snapshot.replacement_of(pod);
            let rules = live.admit(pod, live.snapshot.enforces_in(&pod.namespace));
            let is_rescued_later = *may_wait && rules.after_rescue.is_some();
            let placement = rules.after_rescue.filter(|_| !may_wait).unwrap_or(rules.placement);
            let why = summary(
                &run.simulation.failed_filters(run.simulation.to_place(pod, &placement)),
                run.simulation.topology.all(),
            );
            let until = if is_rescued_later { " until its node is back, or rescue.after has passed" } else { "" };
            format!("the replacement of {} stays Pending{until}: {why}", pod.name)
        }
    })
}
