//! Keeping replicas apart in the namespaces that ask for it. What to do is `analysis::rebalance`'s to say.
//!
//! ```text
//! every replica:  access ─> election; it watches the journal, by which admission steers a replacement
//! the leader:     mirror ─> review ─> deletion costs
//!                             └─> begin: inspect, preflight, probe ─> journal ─> follow ─> ending
//! ```

mod begin;
mod costs;
mod election;
mod ending;
mod follow;
mod inspect;
mod leader;
mod preflight;
mod review;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::sleep;
use tracing::warn;

use self::begin::Starter;
use self::election::Election;
pub use self::election::LeaderConfig;
use self::leader::Leader;
use super::access::{Access, Feature, Permission};
use super::clock::{AGAIN_IF_FAILED, TICK};
use super::moves::JournalStore;
use super::state::State;

/// While no namespace asks for rebalancing it makes no request, and so needs no permission. Never returns.
pub async fn run(state: &State, leader_config: &LeaderConfig) {
    let mut labelled = state.view.rebalancing.subscribe();
    let mut access = Access::new(Feature::Rebalancing, needs(leader_config));
    loop {
        drop(labelled.wait_for(|names| !names.is_empty()).await);
        if !access.is_granted(state).await {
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

fn needs(LeaderConfig { namespace, lease, journal, .. }: &LeaderConfig) -> Vec<Permission<'_>> {
    let own = |verbs, resource, name| Permission { verbs, resource, namespace: Some(namespace), name };
    let leases = ("coordination.k8s.io", "leases");
    vec![
        own(&["create"], leases, None),
        own(&["get", "patch"], leases, Some(lease)),
        own(&["create"], ("", "configmaps"), None),
        own(&["get", "list", "watch", "update"], ("", "configmaps"), Some(journal)),
    ]
}

async fn take_part(state: &State, leader_config: &LeaderConfig, election: &Election<'_>) -> anyhow::Result<()> {
    let journal = &JournalStore::new(&state.cluster, &leader_config.namespace, &leader_config.journal, &state.journal);
    let lead = async || {
        let leader = &Leader::new(state, journal);
        let starter = Starter { leader };
        tokio::join!(leader.watch_pods(), review::run(leader), starter.run(), follow::run(leader));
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
    tokio::select! { () = journal.watch(state.view.heartbeat()) => Ok(()), failed = campaigning => failed }
}
