//! Reading and writing pods' deletion costs.

use kube::api::{Patch, PatchParams};
use serde_json::json;
use tracing::warn;

use super::leader::Leader;
use crate::analysis::rebalance::MovePlanner;
use crate::cluster::resource;
use crate::names::OWN_COST;
use crate::server::events::EventTarget;
use crate::server::pods::{COST, CachedPod, Cost, NamespaceCache};
use crate::snapshot::{PodId, ResourceKind};

const LOWEST: i32 = -1_000_000;

pub struct Write {
    pod: String,
    resource_version: String,
    pub owner: String,
    cost: i32,
}

impl Write {
    /// Makes a replacement the pod that its ReplicaSet removes if the old one is taken back. `None` if there is no need.
    pub fn lowest(name: &str, pod: &CachedPod, owner: &str) -> Option<Self> {
        if pod.cost == Cost::Foreign || pod.cost == Cost::Ours(LOWEST) {
            return None;
        }
        Some(Self {
            pod: name.to_owned(),
            resource_version: pod.resource_version.to_string(),
            owner: owner.to_owned(),
            cost: LOWEST,
        })
    }
}

/// Where someone else sets a cost, ours are taken back: they would outweigh it.
pub fn writes(planner: &MovePlanner, cache: &NamespaceCache, owner: &str) -> Vec<Write> {
    let pods = &planner.workload.live.snapshot.pods;
    let members = planner.workload.pods.members.iter().filter_map(|at| Some((*at, cache.pods.get(&*pods[*at].name)?)));
    let mut ours: Vec<(PodId, i32, &CachedPod)> = Vec::new();
    let mut is_shared = false;
    for (id, cached_pod) in members {
        match cached_pod.cost {
            Cost::Ours(cost) => ours.push((id, cost, cached_pod)),
            Cost::Foreign => is_shared = true,
        }
    }
    ours.sort_by_key(|(id, _, cached_pod)| (cached_pod.created, &pods[*id].name));
    // A ReplicaSet removes the others first, whatever they cost.
    let ready: Vec<_> = ours.iter().copied().filter(|(id, ..)| pods[*id].is_ready).collect();
    let now: Vec<(PodId, i32)> = ready.iter().map(|(id, cost, _)| (*id, *cost)).collect();
    let (affected, costs) = match planner.deletion_costs(&now) {
        Some(costs) if !is_shared => (ready, costs),
        _ => (ours.clone(), vec![0; ours.len()]),
    };
    let changed = affected.into_iter().zip(costs).filter(|((_, old, _), new)| old != new);
    let each = changed.map(|((id, _, cached_pod), cost)| Write {
        pod: pods[id].name.clone(),
        resource_version: cached_pod.resource_version.to_string(),
        owner: owner.to_owned(),
        cost,
    });
    each.collect()
}

/// Returns whether there is nothing more to do for this pod.
pub async fn write_cost(
    leader: &Leader<'_>,
    namespace: &str,
    Write { pod, resource_version, cost, owner }: &Write,
) -> bool {
    if !leader.enforces_in(namespace) {
        return true;
    }
    let value = (*cost != 0).then(|| cost.to_string());
    // With the version, a cost that someone has set a moment ago is not overwritten.
    let metadata = json!({"resourceVersion": resource_version, "annotations": {COST: value, OWN_COST: value}});
    let cluster = &leader.state.cluster;
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let pods = cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(namespace));
    let params = PatchParams::default();
    match cluster.send("patch pods", pods.patch(pod, &params, &patch)).await {
        Ok(_) => leader.state.metrics.deletion_costs.count("written"),
        Err(error) if error.is_not_found() => {}
        Err(error) if error.is_conflict() => return false,
        Err(error) => {
            // Whatever refuses it would do so again. The workload's next change brings another try.
            leader.state.metrics.deletion_costs.count("failed");
            warn!(%error, namespace, pod, "deletion cost not written");
            let is_refused = error.code.is_some_and(|code| code < 429);
            if is_refused && let Some(owner_state) = leader.caches.owner_state(namespace, owner) {
                let target = EventTarget::owner(namespace, &owner_state.owner);
                let cause = "perhaps because another webhook changes its pods on update";
                leader.state.events.say(&target, "DeletionCostRefused", "deletion cost", || {
                    format!("its scale-downs are not ordered, {cause}: {error}")
                });
            }
            return is_refused;
        }
    }
    true
}
