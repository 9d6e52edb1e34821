//! Working out which pods an event evicts, and the rules that their replacements have.

use std::rc::Rc;

use typed_index_collections::{TiVec, ti_vec};

use super::evictions::{EvictedPod, Evictions, PendingPod, Recreation, Replacement};
use super::node_lifecycle::nodes_not_evicted;
use super::{Disruption, control_plane};
use crate::analysis::cluster_services::ServedWebhook;
use crate::analysis::drains::ProtectedPod;
use crate::analysis::{LiveCluster, SiblingGroup};
use crate::policy::NodeAutoscaling;
use crate::scheduler::{Hold, SimulatedCluster};
use crate::snapshot::keys::HOSTNAME;
use crate::snapshot::{Claim, ClaimLifetime, IsCalled, NodeId, Nodes, OperatorPod, Pod, PodId, Taint, WorkloadRef};
use crate::workload::{Kind, ordinal};

const DELETE_THE_NODES: &str = "delete the lost nodes, or taint them node.kubernetes.io/out-of-service";

/// What decides whether a pod is replaced, apart from the pod itself.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are separate facts about an event")]
struct Circumstances<'a> {
    is_api_down: bool,
    is_lost: bool,
    is_eviction_paused: bool,
    job_fails: bool,
    /// Only of a StatefulSet that creates its members in order.
    first_member_down: Option<&'a Pod>,
    /// Whether it is the only pod of its workload to go, and goes now.
    goes_alone: bool,
}

/// What all events share.
pub(super) struct EvictionPlanner<'a> {
    live: &'a LiveCluster<'a>,
    /// Whether drained nodes come back, or are replaced.
    is_upgrade: bool,
    nodes_with_daemons: Nodes<'a>,
    /// By spec, one for each request among the pods that have its labels and no claim.
    typical_replacements: Vec<Vec<Rc<Replacement<'a>>>>,
    replacements: TiVec<PodId, Option<Rc<Replacement<'a>>>>,
    pending_pods: Rc<[PendingPod<'a>]>,
    lowest_priority: i32,
}

impl<'a> EvictionPlanner<'a> {
    /// The terminating pods leave `simulation`.
    pub fn new(live: &'a LiveCluster<'a>, simulation: &mut SimulatedCluster<'a>, is_upgrade: bool) -> Self {
        let snapshot = live.snapshot;
        let topology = simulation.topology;
        let is_real = |node: &NodeId| !snapshot.added_nodes.iter().any(|name| **name == *topology.node_at(*node).name);
        let mut pending_pods = Vec::new();
        for (id, pod) in snapshot
            .pods
            .iter_enumerated()
            .filter(|(_, pod)| !pod.is_terminating && !pod.is_gated && pod.node.is_empty())
        {
            let state = simulation.pre_score(simulation.to_place(pod, &snapshot.spec_of(pod).template.placement));
            let becomes_ready =
                pod.unschedulable_message.is_some() && !simulation.feasible_nodes(&state).iter().any(is_real);
            pending_pods.push(PendingPod { pod: id, state, becomes_ready, pdbs: live.pdbs.of_pod(id) });
        }
        live.leaving_pods().into_iter().for_each(|pod| simulation.remove(pod));
        if !is_upgrade {
            // No event frees resources on a node that stays, so a pod that finds none now never will.
            pending_pods.retain(|PendingPod { state, .. }| {
                state.selectable.ids().any(|node| simulation.has_resources(&state.request, node))
            });
        }
        let daemons = snapshot.pods.iter().filter(|pod| snapshot.spec_of(pod).workload.kind == Kind::DaemonSet.name());
        Self {
            live,
            is_upgrade,
            nodes_with_daemons: topology.none().with(daemons.filter_map(|pod| topology.id_of(&pod.node))),
            typical_replacements: vec![Vec::new(); snapshot.specs.len()],
            replacements: ti_vec![None; snapshot.pods.len()],
            pending_pods: pending_pods.into(),
            lowest_priority: snapshot.pods.iter().map(|pod| pod.priority).min().unwrap_or(0),
        }
    }

    /// The pods that have to leave these nodes, each with its node.
    pub fn pods_to_evict(&self, nodes: &Nodes, simulation: &SimulatedCluster) -> Vec<(PodId, NodeId)> {
        let snapshot = self.live.snapshot;
        let all = nodes.ids().flat_map(|node| simulation.pods_on(node).iter().map(move |pod| (*pod, node)));
        let leaving = all.filter(|(id, _)| {
            let pod = &snapshot.pods[*id];
            let spec = snapshot.spec_of(pod);
            let stays = spec.stays_with_its_node()
                || OperatorPod::of(&spec.template).is_some_and(OperatorPod::stays_with_its_node);
            !pod.is_terminating && !stays && !simulation.is_on_a_new_node(*id)
        });
        leaving.collect()
    }

    /// A pod that was Pending is ready once it has a node.
    fn is_ready(&self, id: PodId, simulation: &SimulatedCluster) -> bool {
        let pod = &self.live.snapshot.pods[id];
        let has_started = |pending: &PendingPod| pending.pod == id && pending.becomes_ready;
        pod.is_ready || (simulation.node_of(id).is_some() && self.pending_pods.iter().any(has_started))
    }

    /// The earliest member of a StatefulSet that is not ready.
    fn first_member_down(&self, name: &WorkloadRef, simulation: &SimulatedCluster) -> Option<&'a Pod> {
        if name.kind != Kind::StatefulSet.name() {
            return None;
        }
        let snapshot = self.live.snapshot;
        let down = snapshot.workloads.get(name)?.members.iter().filter(|member| !self.is_ready(**member, simulation));
        down.map(|member| &snapshot.pods[*member]).min_by_key(|pod| ordinal(&pod.name))
    }

    /// Whether rescue would leave this pod to wait for its node, if it were the only one of its workload to go.
    fn lets_wait(&self, pod: &Pod) -> bool {
        let snapshot = self.live.snapshot;
        let workload = &snapshot.workloads[&snapshot.spec_of(pod).workload];
        let availability = self.live.availability(workload, SiblingGroup::alone(workload));
        availability.is_some_and(|now| now.without(usize::from(snapshot.is_serving(pod))).lets_a_member_wait())
    }

    /// `waiting` are the pods that earlier drains have left without a node, each with the node that it had.
    pub fn evictions(
        &mut self,
        event: &Disruption<'a>,
        waiting: &[(PodId, NodeId)],
        simulation: &SimulatedCluster<'a>,
    ) -> Evictions<'a> {
        let snapshot = self.live.snapshot;
        let is_api_down = control_plane::stops_without(snapshot, &event.lost);
        let away = if is_api_down { event.lost.clone() } else { event.drained.clone().or(&event.lost) };
        let mut leaving = self.pods_to_evict(&away, simulation);
        let webhooks = self.webhooks_that_may_stop(&leaving, simulation);
        leaving.extend(waiting);
        leaving.sort_by_cached_key(|(id, _)| {
            let pod = &snapshot.pods[*id];
            let spec = snapshot.spec_of(pod);
            (spec.template.owner.is_some(), &spec.workload, ordinal(&pod.name), *id)
        });

        let mut evicted_pods: Vec<EvictedPod> = Vec::with_capacity(leaving.len());
        let mut workloads: Vec<&WorkloadRef> = Vec::new();
        let mut pods_of = Vec::new();
        let not_evicted = nodes_not_evicted(simulation.topology, &event.lost);
        let name_of = |id: PodId| &snapshot.spec_of(&snapshot.pods[id]).workload;
        for siblings in leaving.chunk_by(|a, b| name_of(a.0) == name_of(b.0)) {
            let name = name_of(siblings[0].0);
            let down = self.first_member_down(name, simulation);
            let job_fails = snapshot.job_retries.get(name).is_some_and(|retries| siblings.len() > *retries);
            let is_protected = self.live.holds_evictions_in(&name.namespace);
            let protected = is_protected.then(|| ProtectedPod::new(self.live, siblings[0].0, None)).flatten();
            pods_of.push(evicted_pods.len()..evicted_pods.len() + siblings.len());
            for (rank, (id, node)) in siblings.iter().copied().enumerate() {
                let pod = &snapshot.pods[id];
                let spec = snapshot.spec_of(pod);
                let is_ordered = spec.controller.as_ref().is_some_and(|owner| owner.is_ordered);
                let is_lost = event.lost.has(node);
                let is_eviction_paused = not_evicted.has(node);
                let pdbs = self.live.pdbs.during_a_drain(snapshot, id);
                let was_evicted = simulation.node_of(id).is_none();
                let circumstances = Circumstances {
                    is_api_down,
                    is_lost,
                    is_eviction_paused,
                    job_fails,
                    first_member_down: down.filter(|_| is_ordered),
                    goes_alone: siblings.len() == 1 && !was_evicted,
                };
                let recreation = self.recreation(id, circumstances, simulation);
                let calls =
                    webhooks.iter().map(|served| (*served, served.webhook.is_called_for(&spec.template, snapshot)));
                let users = |claim: &'a str| {
                    simulation.users_of(&pod.namespace, claim).iter().map(move |other| (*other, claim))
                };
                let others = self
                    .attached_claims(pod)
                    .flat_map(users)
                    .filter(|(other, _)| *other != id && snapshot.pods[*other].has_started);
                let is_an_osd = OperatorPod::of(&spec.template) == Some(OperatorPod::CephOsd);
                evicted_pods.push(EvictedPod {
                    pod: id,
                    node,
                    workload: workloads.len(),
                    pdbs,
                    hold: Hold::on(id, &self.live.pdbs.of_pod(id), simulation),
                    protection: protected
                        .as_ref()
                        .filter(|_| !is_lost)
                        .and_then(|one| one.protection.as_ref().ok().copied()),
                    spare: protected.as_ref().map_or(0, |one| one.availability.spare()),
                    webhooks: calls.filter(|(_, is_called)| *is_called != IsCalled::No).collect(),
                    sharing_a_volume: others.collect(),
                    is_meant_to_wait: is_an_osd
                        && !is_api_down
                        && spec.template.placement.node_selector.contains_key(HOSTNAME),
                    is_ready: self.is_ready(id, simulation),
                    was_evicted,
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
            pods_of,
            pending_pods: self.pending_pods.clone(),
            lowest_priority: self.lowest_priority,
            lost_with_their_domain: event.lost_with_their_domain.clone(),
        }
    }

    fn recreation(
        &mut self,
        id: PodId,
        circumstances: Circumstances<'a>,
        simulation: &SimulatedCluster<'a>,
    ) -> Recreation<'a> {
        let Circumstances { is_api_down, is_lost, is_eviction_paused, job_fails, first_member_down, goes_alone } =
            circumstances;
        let snapshot = self.live.snapshot;
        let pod = &snapshot.pods[id];
        let spec = snapshot.spec_of(pod);
        // A member is replaced only once its node is deleted, whether or not anything was evicted. That frees its volumes.
        let is_member = spec.template.owner_kind() == Some(Kind::StatefulSet);
        let is_replaced_at_once = spec.template.owner_kind().is_some() && !is_member;
        if pod.node.is_empty() {
            Recreation::WasPending
        } else if spec.template.owner.is_none() {
            if self.is_upgrade && !self.live.pdbs.during_a_drain(snapshot, id).is_empty() {
                Recreation::WithItsNode
            } else {
                Recreation::NoOwner
            }
        } else if is_api_down {
            Recreation::NotEvicted { why: "the control plane is back", advice: None }
        } else if is_eviction_paused && !is_member {
            let why = "its node is deleted: most nodes of its zone are down, so Kubernetes evicts nothing there";
            Recreation::NotEvicted { why, advice: Some(DELETE_THE_NODES) }
        } else if is_lost && Taint::is_outage_tolerated_for_ever(&spec.template.tolerations) {
            let why =
                "its node is deleted: it tolerates node.kubernetes.io/unreachable:NoExecute with no tolerationSeconds";
            Recreation::NotEvicted { why, advice: Some(DELETE_THE_NODES) }
        } else if job_fails {
            Recreation::JobFails
        } else if !spec.template.node_name.is_empty() {
            Recreation::Pinned
        } else if let Some(claim) = self.attached_claims(pod).next().filter(|_| is_lost && is_replaced_at_once) {
            Recreation::VolumeStaysAttached(claim)
        } else if let Some(first) = first_member_down
            && ordinal(&first.name) < ordinal(&pod.name)
        {
            Recreation::Awaits(&first.name)
        } else {
            let by = self.replacement(id, simulation);
            let may_wait = by.has_own_domain && goes_alone && self.lets_wait(pod);
            Recreation::Replaced { by, may_wait }
        }
    }

    /// The claims of a pod that its replacement would have too, and whose volumes attach to one node.
    fn attached_claims(&self, pod: &'a Pod) -> impl Iterator<Item = &'a str> + use<'a> {
        let mut claims = self.live.snapshot.claims(&pod.namespace, &pod.claims).unwrap_or_default();
        claims.retain(|claim| {
            claim.attaches_to_one_node && !claim.volume.is_empty() && claim.lifetime == ClaimLifetime::Lasting
        });
        pod.claims.iter().map(String::as_str).filter(move |name| claims.iter().any(|claim: &Claim| claim.name == *name))
    }

    /// Those of which no ready pod stays on its node.
    fn webhooks_that_may_stop(
        &self,
        leaving: &[(PodId, NodeId)],
        simulation: &SimulatedCluster,
    ) -> Vec<&'a ServedWebhook<'a>> {
        let snapshot = self.live.snapshot;
        let stays = |pod: &PodId| {
            snapshot.is_serving(&snapshot.pods[*pod])
                && simulation.is_running(*pod)
                && leaving.iter().all(|(other, _)| other != pod)
        };
        self.live.cluster_services.webhooks.iter().filter(|served| !served.pods.iter().any(stays)).collect()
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
        let owner_of =
            |evicted: &EvictedPod| &self.live.snapshot.spec_of(&self.live.snapshot.pods[evicted.pod]).template.owner;
        if drained().any(|evicted| !owner_of(evicted).as_ref().is_some_and(|owner| owner.controller)) {
            flags.push("--force");
        }
        flags
    }

    fn replacement(&mut self, id: PodId, simulation: &SimulatedCluster<'a>) -> Rc<Replacement<'a>> {
        if let Some(known) = &self.replacements[id] {
            return known.clone();
        }
        let live = self.live;
        let snapshot = self.live.snapshot;
        let pod = &snapshot.replacement_of(&snapshot.pods[id]);
        let make = || {
            let rules = live.admit(pod, live.enforces_in(&pod.namespace));
            let state = |placement| simulation.pre_score(simulation.to_place(pod, placement));
            let after_rescue = rules.after_rescue.as_ref().map(state);
            let to_place = simulation.to_place(pod, rules.after_rescue.as_ref().unwrap_or(&rules.placement));
            let usable = simulation.topology.usable(to_place.placement, to_place.tolerations);
            let autoscaling = NodeAutoscaling::of(&usable, live.settings(&pod.namespace));
            let pool = autoscaling.pool(&usable);
            Rc::new(Replacement {
                pool: (!pool.is_empty())
                    .then(|| simulation.share(pool.and(&simulation.whose_copy_is_usable(to_place)))),
                is_autoscaled: autoscaling.brings_domains_of(HOSTNAME),
                admitted: state(&rules.placement),
                after_rescue,
                has_own_domain: rules.has_own_domain,
            })
        };
        let is_typical = pod.claims.is_empty() && pod.labels == snapshot.spec_of(pod).template.labels;
        let request = simulation.request_for(pod);
        let typical = &mut self.typical_replacements[pod.spec];
        let known = typical.iter().find(|known| is_typical && known.admitted.request == request).cloned();
        let replacement = known.unwrap_or_else(|| {
            let new = make();
            typical.extend(is_typical.then(|| new.clone()));
            new
        });
        self.replacements[id].insert(replacement).clone()
    }
}
