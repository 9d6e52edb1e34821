//! What the leader has for as long as it leads, and what all its tasks ask of that.

use std::fmt::Display;
use std::time::Duration;

use crate::analysis::rebalance::MoveBlocker;
use crate::cluster::{ApiError, Cluster, Freshness};
use crate::server::moves::{DrainMarks, JournalStore, MoveRecord, Mover, PodVersion};
use crate::server::pods::{CachedPod, NamespaceCaches};
use crate::server::state::State;
use crate::snapshot::ResourceKind;

const TOO_MANY_REQUESTS: u16 = 429;

pub struct Leader<'a> {
    pub state: &'a State,
    /// Its client tries nothing again by itself.
    pub cluster: &'a Cluster,
    pub mover: Mover<'a>,
    pub journal: &'a JournalStore<'a>,
    pub caches: NamespaceCaches,
    pods_seen: Freshness,
}

impl<'a> Leader<'a> {
    pub fn new(state: &'a State, journal: &'a JournalStore<'a>) -> Self {
        let mover = state.mover();
        Self {
            state,
            cluster: mover.cluster,
            mover,
            journal,
            caches: NamespaceCaches::default(),
            pods_seen: Freshness::new(),
        }
    }

    /// Never returns.
    pub async fn watch_pods(&self) {
        let pods = self.state.view.watch(&self.state.cluster, ResourceKind::Pod, &self.pods_seen);
        pods.run_among(self.state.view.rebalancing.subscribe(), &self.caches).await;
    }

    pub fn is_stale(&self) -> bool {
        let own = [&self.pods_seen, &self.journal.seen];
        self.state.view.lags(&own) || own.iter().any(|seen| !seen.is_listed())
    }

    /// A Unix time.
    pub fn now(&self) -> i64 {
        self.state.clock.now()
    }

    /// The namespace's `rebalance.after`.
    pub fn rebalance_after(&self, namespace: &str) -> Option<Duration> {
        self.state.settings(namespace, |settings| settings.rebalance.after.0)
    }

    pub fn enforces_in(&self, namespace: &str) -> bool {
        self.state.view.namespace(namespace).is_some_and(|known| known.enforces() && known.rebalances())
    }

    /// Whether drain protection looks after this pod, if it is detached. Its replacement is then the drain's.
    pub fn is_drain_protections(&self, namespace: &str, pod: &CachedPod) -> bool {
        let is_drained = || self.state.view.topology.load().is_being_drained(&pod.progress.node);
        self.state.holds_evictions_in(namespace) && (pod.marks.is_some() || is_drained())
    }

    pub fn old_pod(&self, entry: &MoveRecord) -> Option<PodVersion> {
        let cache = self.caches.get(&entry.namespace)?;
        let pod = cache.pods.get(&*entry.pod).filter(|pod| *pod.uid == entry.uid)?;
        Some(pod.version(&entry.namespace, &entry.pod, &entry.owner))
    }

    pub async fn detach(&self, pod: Option<PodVersion>, dry_run: bool) -> Result<(), MoveBlocker> {
        let detached = self.mover.detach(&pod.ok_or_else(MoveBlocker::changing)?, DrainMarks::default(), dry_run).await;
        detached.map_err(|error| self.refused("its pod cannot be detached from its ReplicaSet", error))
    }

    /// A passing blocker means that the pod is certain not to have been evicted.
    pub async fn evict(&self, namespace: &str, pod: &str, uid: &str, dry_run: bool) -> Result<(), MoveBlocker> {
        match self.mover.evict(namespace, pod, uid, dry_run).await {
            Ok(()) => Ok(()),
            Err(error) if error.is_not_found() || error.is_conflict() => Err(MoveBlocker::changing()),
            Err(error @ ApiError { code: Some(TOO_MANY_REQUESTS), .. }) => {
                self.state.metrics.moves.count("refused");
                Err(MoveBlocker::passing("the eviction is refused for now, and will be tried again").because(error))
            }
            Err(error) => {
                Err(MoveBlocker { is_passing: error.code.is_some_and(|code| code < 500), ..self.failed(error) })
            }
        }
    }

    pub fn refused(&self, reason: &str, error: ApiError) -> MoveBlocker {
        if error.is_conflict() || error.is_not_found() {
            MoveBlocker::changing()
        } else if error.code.is_some_and(|code| code < TOO_MANY_REQUESTS) {
            self.state.metrics.moves.count("refused");
            MoveBlocker::new(reason).because(error)
        } else {
            self.failed(error)
        }
    }

    pub fn failed(&self, error: impl Display) -> MoveBlocker {
        self.state.metrics.moves.count("failed");
        MoveBlocker::new("a request failed").because(error)
    }
}
