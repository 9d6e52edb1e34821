//! Why an evicted pod is not replaced, and what could change that and is not modelled.

use super::blocks::of_a_block;
use super::evictions::{EvictedPod, Recreation};
use super::run::{DrillRun, PodState};
use crate::analysis::cluster_services::ServedWebhook;
use crate::analysis::{LiveCluster, SiblingGroup};
use crate::policy::Step;
use crate::scheduler::{advice, summary};
use crate::snapshot::{ClaimLifetime, IsCalled, Nodes, OperatorPod, Pod, PodId};
use crate::text::Statement;
use crate::workload::{Kind, OwnerRef, Placement};

pub(super) const MAY_GET_A_NODE: &str =
    "an autoscaler may bring a node for it (if its pool has one, set topology.elastic: true in the policy)";

/// Why a pod is left on its node or without a replacement.
#[derive(Default)]
pub(super) struct Cause {
    pub reason: Statement,
    /// For a PDB that blocks the drain, a clause that says why it does.
    pub why_blocked: Option<String>,
    pub advice: Option<String>,
    pub steps: Vec<Step>,
    /// Whether the advice leaves the workload as it is, so that it does not matter who manages that.
    pub is_about_nodes: bool,
}

/// What is not modelled, and could change this evicted pod's impact.
pub(super) fn doubts(run: &DrillRun, position: usize, is_fault: bool, live: &LiveCluster) -> Vec<&'static str> {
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
    if run.attempts[position].may_preempt {
        doubts.push("the scheduler may evict pods of lower priority to place it");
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
    if !pod.claims.is_empty() && snapshot.claims(&pod.namespace, &[]).is_none() {
        doubts.push("its volumes were not read, and they may tie it to a node");
    }
    if template.claims_devices {
        doubts.push("it claims devices, which are not modelled");
    }
    if snapshot.unlisted_resources(pod).next().is_some() {
        doubts.push("it uses a resource that its node does not list, so it is not known which nodes have it");
    }
    if !template.owner.iter().all(|owner| settings.recreates(owner) || replaces_its_pod(owner)) {
        doubts.push("its owner is not known to replace a pod (if it does, list it in the policy's owners.recreating)");
    }
    if needs_a_static_volume(run, position)
        && (0..run.steps.len()).any(|other| other != position && needs_a_static_volume(run, other))
    {
        doubts.push("several replacements need a free PersistentVolume, and there may not be one for each");
    }
    if is_fault && run.is_pending(position) && run.attempts[position].may_get_a_node {
        doubts.push(MAY_GET_A_NODE);
    }
    if let PodState::Placed(node) = run.steps[position]
        && pod.requests.as_ref().is_some_and(|requests| requests.iter().any(|(_, amount)| amount > 0))
        && !snapshot.nodes_of_unknown_capacity.is_empty()
        && !snapshot.allocatable.contains_key(&*run.simulation.topology.node_at(node).name)
    {
        doubts.push("it is placed on a node whose capacity is not known");
    }
    if evicted.webhooks.iter().any(|(served, is_called)| {
        *is_called == IsCalled::Perhaps && (!run.answers(served) || served.pods.contains(&evicted.pod))
    }) {
        doubts.push(
            "a webhook that is down may have to admit it: its matchConditions or the namespace's labels are not known",
        );
    }
    if is_drawn_to_evicted_pods(run, position) {
        doubts.push(
            "its affinity draws it to its old pods while they stop, and the scheduler may not try again for 5 minutes",
        );
    }
    doubts
}

fn replaces_its_pod(owner: &OwnerRef) -> bool {
    Kind::of(owner) == Some(Kind::Job) || OperatorPod::is_replaced_by(owner)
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

pub(super) fn cause(run: &DrillRun, position: usize, live: &LiveCluster) -> Option<Cause> {
    let evicted = &run.evictions.evicted_pods[position];
    let pod = run.pod(evicted);
    let (reason, advice) = match (run.steps[position], &evicted.recreation) {
        (PodState::Placed(_), _) | (PodState::Gone, Recreation::WasPending | Recreation::WithItsNode) => return None,
        (PodState::Staying, _) => return Some(of_a_block(run, evicted, live)),
        (_, Recreation::NoOwner) if evicted.is_lost => ("it has no owner, so it is gone for good".to_owned(), None),
        (_, Recreation::NoOwner) => {
            ("it has no owner: `kubectl drain` needs --force, and it is then gone for good".to_owned(), None)
        }
        (_, Recreation::JobFails) => {
            ("the Job fails: its backoffLimit or podFailurePolicy allows no retry for these pods".to_owned(), None)
        }
        (_, Recreation::NotEvicted { why, advice }) => {
            (format!("pod {} is not replaced until {why}", pod.name), *advice)
        }
        (_, Recreation::VolumeStaysAttached(claim)) => (
            format!(
                "the replacement of {} cannot start: the volume of its claim {claim} stays attached to the lost node",
                pod.name
            ),
            Some(
                "taint the node node.kubernetes.io/out-of-service=nodeshutdown:NoExecute, once you are sure that it is off",
            ),
        ),
        _ if let Some(served) = run.refusing_webhook(position) => return Some(of_a_refusal(pod, evicted, served)),
        (_, Recreation::Pinned) => {
            (format!("its template names the node {}", pod.node), Some("remove nodeName from its template"))
        }
        (_, Recreation::Awaits(member)) => {
            (format!("pod {} is not created until {member} is ready", pod.name), Some("get that member ready first"))
        }
        _ if !run.is_pending(position) => {
            (format!("pod {} is not created until the members before it run", pod.name), None)
        }
        _ if let Some(other) = run.attempts[position].multi_attach => return Some(of_a_shared_volume(run, pod, other)),
        (_, Recreation::Replaced { may_wait, .. }) => return Some(of_a_pending_pod(run, position, *may_wait, live)),
    };
    let is_about_nodes =
        matches!(evicted.recreation, Recreation::NotEvicted { .. } | Recreation::VolumeStaysAttached(_));
    Some(Cause { reason: reason.into(), advice: advice.map(str::to_owned), is_about_nodes, ..Cause::default() })
}

fn of_a_refusal(pod: &Pod, evicted: &EvictedPod, served: &ServedWebhook) -> Cause {
    let ServedWebhook { webhook, workload, pods } = served;
    let name = &webhook.name;
    let (whose, advice) = if pods.contains(&evicted.pod) {
        let advice = format!("leave the namespace {} out in the webhook's namespaceSelector", pod.namespace);
        ("this workload serves it".to_owned(), advice)
    } else {
        (format!("{workload}, which serves it, has no pod"), format!("keep {workload} up"))
    };
    let reason =
        format!("the replacement of {} is not created: the webhook {name} has to admit it, and {whose}", pod.name);
    Cause { reason: reason.into(), advice: Some(advice), ..Cause::default() }
}

fn of_a_shared_volume(run: &DrillRun, pod: &Pod, (other, claim): (PodId, &str)) -> Cause {
    let other = &run.simulation.snapshot.pods[other].name;
    let reason = format!(
        "the replacement of {} gets a Multi-Attach error: the ReadWriteOnce claim {claim} is in use on another node, by {other} or its replacement",
        pod.name
    );
    let advice = format!("give each pod a claim of its own, or move {claim} to storage that is ReadWriteMany");
    Cause { reason: reason.into(), advice: Some(advice), ..Cause::default() }
}

/// The replacement of an evicted pod, its last rules, and whether rescue would soften those after a wait.
pub(super) fn replacement(
    run: &DrillRun,
    position: usize,
    may_wait: bool,
    live: &LiveCluster,
) -> (Pod, Placement, bool) {
    let pod = live.snapshot.replacement_of(run.pod(&run.evictions.evicted_pods[position]));
    let rules = live.admit(&pod, live.enforces_in(&pod.namespace));
    match rules.after_rescue {
        Some(softened) if !may_wait => (pod, softened, false),
        softened => (pod, rules.placement, softened.is_some()),
    }
}

fn of_a_pending_pod(run: &DrillRun, position: usize, may_wait: bool, live: &LiveCluster) -> Cause {
    let simulation = &*run.simulation;
    let (pod, placement, is_rescued_later) = replacement(run, position, may_wait, live);
    let failed_filters = simulation.failed_filters(simulation.to_place(&pod, &placement));
    let why = summary(&failed_filters, simulation.existing_nodes());
    let waits_by_design = waits_by_design(run, position, live);
    let until = match (is_rescued_later, waits_by_design) {
        (true, _) => " until its node is back, or rescue.after has passed",
        (false, true) => " until its node is back",
        (false, false) => "",
    };
    let advice = if run.is_tied_to_a_deleted_node(position) {
        Some("upgrade that node in place, or first move the pod and its data off it".to_owned())
    } else if is_rescued_later {
        Some("bring the node back, or wait for rescue to place the pod elsewhere".to_owned())
    } else if waits_by_design {
        Some(
            "bring the node back: it runs one replica on each node of its pool, and the others serve meanwhile"
                .to_owned(),
        )
    } else if are_its_volumes_away(run, &pod) {
        Some("bring the node back, or use storage that other nodes can reach".to_owned())
    } else if are_its_usable_nodes_away(run, &pod, &placement) {
        Some("add another node that it can use, or widen its nodeSelector, node affinity or tolerations".to_owned())
    } else {
        advice(&failed_filters, simulation.existing_nodes())
    };
    let reason = why.under(format!("the replacement of {} stays Pending{until}", pod.name));
    Cause { reason, advice, is_about_nodes: is_rescued_later || waits_by_design, ..Cause::default() }
}

/// Whether its workload has one replica on each node of a pool that it selects, and does without this one. A further
/// node in that pool is then not what it lacks.
pub(super) fn waits_by_design(run: &DrillRun, position: usize, live: &LiveCluster) -> bool {
    let snapshot = live.snapshot;
    let evicted = &run.evictions.evicted_pods[position];
    let template = &snapshot.spec_of(run.pod(evicted)).template;
    let workload = &snapshot.workloads[run.evictions.workloads[evicted.workload]];
    let Some(availability) = live.availability(workload, SiblingGroup::alone(workload)) else { return false };
    if !template.takes_a_node_each() || availability.desired < 2 {
        return false;
    }
    let pool = snapshot.topology.usable(&template.placement, &template.tolerations);
    let is_a_pool = snapshot.topology.selected_nodes(&template.placement).len() < snapshot.topology.len()
        || pool.clone().without_the_control_plane().is_empty();
    is_a_pool
        && availability.desired == pool.len()
        && availability.outage_without(run.most_lacking[evicted.workload]).is_none()
        && !evicted.pdbs.iter().any(|status| run.is_blocked_by(status))
        && !run.simulation.absent.has(evicted.node)
}

/// Whether every node that can reach the pod's volumes is drained or down.
fn are_its_volumes_away(run: &DrillRun, pod: &Pod) -> bool {
    let simulation = &*run.simulation;
    let claims = simulation.snapshot.claims_of(pod);
    let nodes = simulation.existing_nodes().reaching(&claims);
    claims.iter().any(|claim| claim.affinity.is_some()) && are_all_away(run, &nodes)
}

/// Whether the drill takes every node that the pod could use. To undo the drill would be no advice.
fn are_its_usable_nodes_away(run: &DrillRun, pod: &Pod, placement: &Placement) -> bool {
    let simulation = &*run.simulation;
    let tolerations = &simulation.snapshot.spec_of(pod).template.tolerations;
    are_all_away(run, &simulation.topology.usable(placement, tolerations).without(&simulation.absent))
}

fn are_all_away(run: &DrillRun, nodes: &Nodes) -> bool {
    !nodes.is_empty() && nodes.iter().all(|node| run.simulation.absence_of(&node.name).is_some())
}
