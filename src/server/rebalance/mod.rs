//! Keeping replicas apart in the namespaces that ask for it. What to do is `analysis::rebalance`'s to say.
//!
//! ```text
//! every replica:  access ─> journal ─> admission steers the replacement
//!                 detach: takes back pods where the label has gone
//! the leader:     mirror ─> review ─> deletion costs
//!                             └─> begin: inspect, preflight, probe ─> journal ─> follow: moves ─> ending
//! ```

mod access;
mod begin;
mod cached_pod;
mod costs;
mod detach;
mod election;
mod ending;
mod follow;
mod inspect;
mod journal;
mod mirror;
mod moves;
mod preflight;
mod probe;
mod review;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;
use tracing::warn;

pub use self::access::is_allowed;
use self::election::Election;
use self::follow::Followed;
pub use self::journal::Journal;
use self::journal::JournalStore;
use self::mirror::NamespaceCaches;
pub use self::probe::{ProbeAnswer, probe};
use super::state::State;
use crate::cluster::{Cluster, Freshness, UNFINISHED, Watch};
use crate::snapshot::ResourceKind;

const TICK: Duration = Duration::from_millis(200);
const AGAIN_IF_FAILED: Duration = Duration::from_secs(2);

/// Where the replicas agree on a leader, and on the moves that are under way.
pub struct LeaderConfig {
    namespace: String,
    lease: String,
    journal: String,
    identity: String,
}

impl LeaderConfig {
    pub fn new(namespace: String, lease: String) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| "spreadguard".to_owned());
        let identity = format!("{}_{:08x}", &pod[..pod.floor_char_boundary(64)], fastrand::u32(..));
        Self { namespace, journal: format!("{lease}-moves"), lease, identity }
    }
}

/// What the leader has, for as long as it leads.
struct Leader<'a> {
    state: &'a State,
    /// Its client tries nothing again by itself.
    cluster: &'a Cluster,
    journal: &'a JournalStore<'a>,
    caches: NamespaceCaches,
    pods_seen: Freshness,
    /// By the old pod's UID.
    followed: RefCell<HashMap<String, Followed>>,
    /// The namespaces that have been told of a permission that moves lack.
    told_of_permissions: RefCell<HashSet<String>>,
}

/// Never returns.
pub async fn run(state: &State, leader_config: &LeaderConfig) {
    tokio::join!(detach::sweep_unlabelled(state), Box::pin(while_asked(state, leader_config)));
}

/// While no namespace asks for rebalancing it makes no request, and so needs no permission.
async fn while_asked(state: &State, leader_config: &LeaderConfig) {
    let mut labelled = state.view.rebalancing.subscribe();
    let mut told = HashSet::new();
    loop {
        drop(labelled.wait_for(|names| !names.is_empty()).await);
        if !access::is_granted(state, leader_config, &mut told).await {
            continue;
        }
        let election = Election::new(state, leader_config);
        tokio::select! {
            _ = labelled.wait_for(BTreeSet::is_empty) => {}
            Err(error) = take_part(state, leader_config, &election) => warn!(error = format!("{error:#}"), "rebalancing interrupted"),
        }
        election.resign().await;
        state.journal.store(Arc::default());
        sleep(AGAIN_IF_FAILED).await;
    }
}

async fn take_part(state: &State, leader_config: &LeaderConfig, election: &Election<'_>) -> anyhow::Result<()> {
    let cluster = &state.cluster.without_retries()?;
    let journal = &JournalStore::new(state, leader_config);
    let lead = async || {
        Leader {
            state,
            cluster,
            journal,
            caches: NamespaceCaches::default(),
            pods_seen: Freshness::new(),
            followed: RefCell::default(),
            told_of_permissions: RefCell::default(),
        }
        .run()
        .await;
    };
    let stopping = async {
        while !state.is_stopping.load(Ordering::Relaxed) {
            sleep(TICK).await;
        }
    };
    let campaigning = async {
        tokio::select! { failed = election.stand(lead) => failed?, () = stopping => {} }
        // It steers for as long as it is called.
        election.resign().await;
        std::future::pending().await
    };
    tokio::select! { () = journal.watch() => Ok(()), failed = campaigning => failed }
}

impl Leader<'_> {
    /// Never returns.
    async fn run(&self) {
        let pods = Watch {
            cluster: &self.state.cluster,
            kind: ResourceKind::Pod.type_names(),
            namespace: None,
            labels: None,
            fields: Some(UNFINISHED.to_owned()),
            heartbeat: self.state.view.heartbeat(),
            freshness: &self.pods_seen,
        };
        let mirroring = pods.run_among(self.state.view.rebalancing.subscribe(), &self.caches);
        tokio::join!(mirroring, self.keep_reviewing(), self.keep_moving(), self.keep_following());
    }

    /// Admission puts up with minutes. Running pods are touched only while every watch is in time.
    fn is_stale(&self) -> bool {
        let view = &self.state.view;
        let age = view.age().max(self.pods_seen.age()).max(self.journal.seen.age());
        view.is_stale() || !self.pods_seen.is_listed() || !self.journal.seen.is_listed() || age > view.heartbeat() * 2
    }

    /// The namespace's `rebalance.after`.
    fn rebalance_after(&self, namespace: &str) -> Option<Duration> {
        self.state.settings(namespace, |settings| settings.rebalance.after.0)
    }

    fn enforces_in(&self, namespace: &str) -> bool {
        self.state.view.namespace(namespace).is_some_and(|known| known.enforces() && known.rebalances())
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}
