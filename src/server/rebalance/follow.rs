//! Driving the move in the journal through its lifecycle, whichever leader began it.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::costs::{Write, write_cost};
use super::ending::end;
use super::leader::Leader;
use crate::analysis::rebalance::Crowding;
use crate::cluster::{ApiError, optional, resource};
use crate::scheduler::SimulatedCluster;
use crate::server::clock::{AGAIN_IF_FAILED, TICK};
use crate::server::moves::{
    DrainMarks, Journal, MoveAction, MoveLifecycle, MoveRecord, Observation, OldPod, Placement, PodVersion, Replacement,
};
use crate::server::pods::NamespaceCache;
use crate::snapshot::{LabelIndex, Node, NodeAbsence, ResourceKind, Snapshot};
use crate::workload::{Kind, Metadata, parse};

/// How often a workload's controller is read, or a refused write tried again.
const ASK_EVERY: Duration = Duration::from_secs(1);

/// One move, and what the leader remembers of it besides the journal.
struct Follower<'a> {
    leader: &'a Leader<'a>,
    /// That of the old pod.
    uid: String,
    lifecycle: MoveLifecycle,
    next_request: Instant,
    has_changed: bool,
    /// The one that has the lowest deletion cost. If it is deleted, the next one needs that too.
    marked_replacement: Option<String>,
    /// Where the replacement was last seen on a node. Judging that takes a snapshot.
    placement: Placement,
}

/// A journal of version 1 may hold several moves, which then end in turn. Never returns.
pub async fn run(leader: &Leader<'_>) {
    let mut follower: Option<Follower> = None;
    let mut next_sweep = Instant::now();
    loop {
        sleep(TICK).await;
        let journal = leader.state.journal.load_full();
        follower.take_if(|follower| journal.moves.first().is_none_or(|entry| entry.uid != follower.uid));
        leader.state.metrics.moves_paused.set(journal.is_paused(leader.now()).into());
        if leader.is_stale() {
            continue;
        }
        if let Some(entry) = journal.moves.first()
            && let Err(error) = follower.get_or_insert_with(|| Follower::new(leader, entry)).step(entry).await
        {
            warn!(error = format!("{error:#}"), namespace = entry.namespace, pod = entry.pod, "move held up");
            sleep(AGAIN_IF_FAILED).await;
        }
        if Instant::now() >= next_sweep {
            next_sweep = Instant::now() + ASK_EVERY;
            for pod in forgotten_pods(leader) {
                // It has its own Event, and the next round tries again.
                drop(leader.mover.take_back_forgotten(&pod).await);
            }
        }
    }
}

/// The pods that are detached with no move in the journal, as when that was deleted.
fn forgotten_pods(leader: &Leader) -> Vec<PodVersion> {
    let journal = leader.state.journal.load();
    let caches = leader.caches.0.borrow();
    let mut forgotten = Vec::new();
    for (namespace, cache) in caches.iter() {
        for (name, pod, replica_set) in cache.detached_pods() {
            if journal.moves.iter().all(|one| one.uid != *pod.uid) && !leader.is_drain_protections(namespace, pod) {
                forgotten.push(pod.version(namespace, name, replica_set));
            }
        }
    }
    forgotten
}

impl<'a> Follower<'a> {
    fn new(leader: &'a Leader<'a>, entry: &MoveRecord) -> Self {
        Self {
            leader,
            uid: entry.uid.clone(),
            lifecycle: MoveLifecycle::new(entry, leader.now()),
            next_request: Instant::now(),
            has_changed: false,
            marked_replacement: None,
            placement: Placement::Pending,
        }
    }

    async fn step(&mut self, entry: &MoveRecord) -> anyhow::Result<()> {
        let leader = self.leader;
        let mut was_just_read = false;
        if self.next_request <= Instant::now() {
            self.next_request = Instant::now() + ASK_EVERY;
            match self.has_workload_changed(entry).await {
                Ok(has_changed) => {
                    self.has_changed |= has_changed;
                    was_just_read = true;
                }
                // The move can still be taken back, and its deadlines see to that.
                Err(error) => warn!(%error, namespace = entry.namespace, pod = entry.pod, "move held up"),
            }
        }
        let Some(seen) = self.observe(entry) else { return Ok(()) };
        if let Some(new) = &seen.replacement {
            self.mark_replacement(entry, &new.name).await;
        }
        match self.lifecycle.step(&seen) {
            MoveAction::End(outcome) => return end(leader, entry, &outcome).await,
            // Only right after the controller was read, so that no change of it is missed.
            MoveAction::Evict if was_just_read => {
                drop(leader.evict(&entry.namespace, &entry.pod, &entry.uid, false).await);
            }
            MoveAction::TakeBack => {
                if let Some(pod) = leader.old_pod(entry)
                    && let Err(error) = leader.mover.take_back(&pod, DrainMarks::default()).await
                    && !error.is_conflict()
                {
                    return Err(error.into());
                }
            }
            MoveAction::Evict | MoveAction::Wait => {}
        }
        // Any further pod is no replacement, and keeps its author's rules.
        if seen.replacement.is_some() && entry.steering.is_some() {
            let stop_steering = |journal: &mut Journal| {
                for one in journal.moves.iter_mut().filter(|one| one.uid == entry.uid) {
                    one.steering = None;
                }
            };
            leader.journal.change(stop_steering).await?;
        }
        Ok(())
    }

    async fn mark_replacement(&mut self, entry: &MoveRecord, name: &str) {
        if entry.surge.is_none() || self.marked_replacement.as_deref() == Some(name) {
            return;
        }
        let cache = self.leader.caches.get(&entry.namespace);
        let write = cache.and_then(|cache| Write::lowest(name, cache.pods.get(name)?, &entry.owner.uid));
        if let Some(write) = write
            && write_cost(self.leader, &entry.namespace, &write).await
        {
            self.marked_replacement = Some(name.to_owned());
        }
    }

    /// `None` while its namespace is still being listed.
    fn observe(&mut self, entry: &MoveRecord) -> Option<Observation> {
        let switched_off = Some("rebalancing was switched off");
        if !self.leader.state.view.rebalancing.borrow().contains(&entry.namespace) {
            // Its pods are no longer watched, and the sweep takes back any that is detached.
            return Some(Observation {
                old_pod: OldPod::Gone,
                replacement: None,
                is_cordoned: false,
                interruption: switched_off,
            });
        }
        let cache = self.leader.caches.get(&entry.namespace)?;
        let old = cache.pods.get(&*entry.pod).filter(|old| *old.uid == entry.uid && !old.progress.is_terminating);
        let old_pod = match old {
            None => OldPod::Gone,
            Some(old) if old.shared_spec.detached_from.is_none() => OldPod::InPlace,
            Some(old) if self.leader.is_drain_protections(&entry.namespace, old) => OldPod::HeldForADrain,
            Some(_) => OldPod::Detached,
        };
        let replacement = self.replacement(entry, &cache);
        let absence = self.leader.state.view.topology.load().node(&entry.node).and_then(Node::absence);
        let interruption = if !self.leader.enforces_in(&entry.namespace) {
            switched_off
        } else if self.has_changed && (old_pod == OldPod::Detached || replacement.is_none()) {
            Some("the workload was scaled or rolled out meanwhile")
        } else {
            None
        };
        Some(Observation { old_pod, replacement, is_cordoned: absence == Some(NodeAbsence::Cordoned), interruption })
    }

    /// Of several new pods, one that is not ready stands for all: any of them may be the one that has to serve.
    fn replacement(&mut self, entry: &MoveRecord, cache: &NamespaceCache) -> Option<Replacement> {
        let new = cache.pods_of(&entry.owner).filter(|(name, pod)| {
            pod.created > entry.newest && !pod.progress.is_terminating && entry.may_be_replaced_by(name)
        });
        let (name, pod) = new.min_by_key(|(_, pod)| (pod.progress.is_ready, pod.created))?;
        let node = pod.progress.node.to_string();
        let is_down = self
            .leader
            .state
            .view
            .topology
            .load()
            .node(&node)
            .is_some_and(|node| node.absence() == Some(NodeAbsence::Down));
        let placement = if node.is_empty() && pod.is_unschedulable {
            Placement::Unschedulable
        } else if node.is_empty() {
            Placement::Pending
        } else {
            self.judge(entry, cache, node)
        };
        Some(Replacement {
            name: name.to_owned(),
            uid: pod.uid.to_string(),
            placement,
            is_ready: pod.progress.is_ready && !is_down,
        })
    }

    fn judge(&mut self, entry: &MoveRecord, cache: &NamespaceCache, node: String) -> Placement {
        if !matches!(&self.placement, Placement::Better(known) | Placement::NoBetter(known) if *known == node) {
            let has_gained =
                has_gained(entry, &cache.cached_snapshot(&entry.namespace, &self.leader.state.view), &node);
            self.placement = if has_gained { Placement::Better(node) } else { Placement::NoBetter(node) };
        }
        self.placement.clone()
    }

    /// Any change of a Deployment whose pod is detached counts. Otherwise only wanting fewer pods does.
    async fn has_workload_changed(&self, entry: &MoveRecord) -> Result<bool, ApiError> {
        #[derive(Deserialize)]
        struct Stored {
            metadata: Metadata,
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            replicas: usize,
        }

        let (kind, name) = match (&entry.surge, Kind::of(&entry.owner)) {
            (Some(surge), _) => (Kind::Deployment, &surge.deployment),
            (None, Some(kind)) if kind.counts_replicas() => (kind, &entry.owner.name),
            (None, _) => return Ok(false),
        };
        let controllers = resource(ResourceKind::Controller(kind).type_names());
        let found =
            optional(self.leader.cluster.get(&controllers, Some(&entry.namespace), name, |json| parse(json)).await)?;
        Ok(found.is_none_or(|Stored { metadata, spec }| match &entry.surge {
            Some(surge) => metadata.generation != surge.generation,
            None => spec.replicas < entry.replicas,
        }))
    }
}

/// Whether the replacement on `node` is better placed than the old pod was.
fn has_gained(entry: &MoveRecord, snapshot: &Snapshot, node: &str) -> bool {
    let simulation = SimulatedCluster::new(LabelIndex::of_pods(snapshot), &snapshot.topology);
    let domains = simulation.failure_domains_of(&entry.key);
    let [old, new] = [&*entry.node, node].map(|name| snapshot.topology.id_of(name));
    let Some(new) = new else { return false };
    let mut pods = simulation.select(&entry.namespace, &entry.counted.selector);
    pods.retain(|pod| !snapshot.pods[*pod].is_terminating && snapshot.pods[*pod].uid != entry.uid);
    // The replacement is among those pods, as the old pod is in `crowd`.
    old.is_none_or(|old| domains.of(old) != domains.of(new))
        && Crowding::new(&simulation, [(&domains, &pods[..])]).is_better(new, &[entry.crowd])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::mock::{self, Call, Reply};
    use crate::cluster::{ByNamespace, Mirror};
    use crate::names::{MODE_LABEL, REBALANCE_LABEL};
    use crate::policy::Policy;
    use crate::server::clock::Clock;
    use crate::server::moves::JournalStore;
    use crate::server::state::State;

    /// The old pod is detached on node `a`, and its replacement is on `b`. The replacement has 100 seconds to become ready,
    /// and then soaks for 30. Returns the second and the request of the first write to the old pod.
    async fn first_write(is_ready: bool, reading_the_deployment: fn(&Call) -> Reply) -> (u64, &'static str) {
        let (cluster, calls) = mock::cluster(move |call| match call.uri.split('?').next().unwrap() {
            _ if call.uri.contains("watch=") => Reply::failure(500).after(3600),
            "/api/v1/nodes" => Reply::list("1", &["a", "b"].map(|name| json!({"metadata": {"name": name}}))),
            "/api/v1/namespaces" => {
                let labels = json!({MODE_LABEL: "enforce", REBALANCE_LABEL: "true"});
                Reply::list("1", &[json!({"metadata": {"name": "shop", "labels": labels}})])
            }
            path if path.contains("deployments") => reading_the_deployment(call),
            _ => Reply::list("1", &[]),
        });
        let state = State::new(cluster, Clock::paused(), Policy::default(), Duration::from_hours(1)).unwrap();
        let journal = JournalStore::new(&state.cluster, "spreadguard", "moves", &state.journal);
        let leader = Leader::new(&state, &journal);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "api-1", "uid": "api-1"});
        let mut caches = &leader.caches;
        caches.begin("shop");
        for (name, node, is_new) in [("old", "a", false), ("new", "b", true)] {
            let mut owner = owner.clone();
            owner["controller"] = is_new.into();
            let metadata = json!({"name": name, "namespace": "shop", "uid": name, "generateName": "api-1-", "ownerReferences": [owner],
                "creationTimestamp": "1970-01-01T00:00:01Z"});
            let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
            let pod = json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"conditions": [ready]}});
            caches.apply(&format!("shop/{name}"), &pod.to_string()).unwrap();
        }
        caches.keep_only(&["shop".to_owned()].into());
        let entry = json!({"namespace": "shop", "owner": owner, "pod": "old", "uid": "old", "node": "a", "why": "", "key": "rack",
            "counted": {"selector": {}, "ready": 2}, "crowd": 2, "replicas": 2, "newest": 0, "began": 0, "deadline": 100, "soak": 30,
            "surge": {"deployment": "api", "generation": 1}});
        let entry = MoveRecord::deserialize(entry).unwrap();

        let mut follower = Follower::new(&leader, &entry);
        let following = Box::pin(async {
            loop {
                sleep(TICK).await;
                drop(follower.step(&entry).await);
                if let Some(Call { at, body, .. }) = calls().into_iter().find(|call| call.uri.contains("pods/old")) {
                    return (
                        at.as_secs(),
                        if body["metadata"]["labels"] == Value::Null { "evict" } else { "take back" },
                    );
                }
            }
        });
        tokio::select! { write = following => write, () = Box::pin(state.view.run(&state.cluster)) => unreachable!() }
    }

    fn deployment(generation: u64) -> Reply {
        Reply::ok(&json!({"metadata": {"name": "api", "generation": generation}, "spec": {"replicas": 2}}))
    }

    #[tokio::test(start_paused = true)]
    async fn the_old_pod_is_evicted_after_the_soak_or_taken_back_at_the_deadline() {
        assert_eq!(first_write(true, |_| deployment(1)).await, (30, "evict"));
        assert_eq!(first_write(false, |_| deployment(1)).await, (100, "take back"));
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_taken_back_if_the_deployment_changes_or_cannot_be_read() {
        assert_eq!(first_write(true, |call| deployment(1 + call.at.as_secs() / 20)).await, (20, "take back"));
        assert_eq!(first_write(true, |_| Reply::failure(403)).await, (90, "take back"));
    }
}
