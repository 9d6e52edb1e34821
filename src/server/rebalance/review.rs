//! Looking at each workload again when its pods have settled, or the nodes, the policy or its namespace have changed.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::costs::{self, Write, write_cost};
use super::leader::Leader;
use crate::analysis::LiveCluster;
use crate::analysis::rebalance::MovePlanner;
use crate::analysis::running::RunningWorkload;
use crate::server::clock::TICK;
use crate::server::pods::{NamespaceCache, OwnerState};
use crate::workload::Kind;

const SETTLED: Duration = Duration::from_millis(800);
/// A workload that never settles is still looked at.
const LONGEST_UNREVIEWED: Duration = Duration::from_secs(10);
/// A round over every namespace takes a tenth of the time at most.
const REST: u32 = 9;
const WRITES_AT_ONCE: usize = 4;

/// Never returns.
pub async fn run(leader: &Leader<'_>) {
    let mut round = 0;
    let mut next_round = Instant::now();
    let mut spent = Duration::ZERO;
    let (mut topology, mut policy) = (Weak::new(), Weak::new());
    loop {
        if let Some(namespace) = next_to_review(leader, round)
            && !leader.is_stale()
        {
            let started = Instant::now();
            let writes = review(leader, &namespace, round);
            spent += started.elapsed();
            stream::iter(&writes)
                .for_each_concurrent(WRITES_AT_ONCE, |write| write_or_retry(leader, &namespace, write))
                .await;
            tokio::task::yield_now().await;
            continue;
        }
        count_the_stacked(leader);
        let current = (Arc::downgrade(&leader.state.view.topology.load()), Arc::downgrade(&leader.state.policy.load()));
        next_round = next_round.max(Instant::now() + std::mem::take(&mut spent) * REST);
        if Instant::now() >= next_round && !(current.0.ptr_eq(&topology) && current.1.ptr_eq(&policy)) {
            (round, (topology, policy)) = (round + 1, current);
        }
        sleep(TICK).await;
    }
}

/// The latest change first, so that it need not wait behind a cluster's first costs.
fn next_to_review(leader: &Leader<'_>, round: u64) -> Option<String> {
    let all = leader.caches.0.borrow();
    let due = all.iter().filter(|(_, cache)| cache.is_listed).filter_map(|(name, cache)| {
        let settled = cache.owners.values().filter(|one| has_settled(one)).filter_map(|one| one.unreviewed);
        let latest = settled.map(|(_, last)| last).max();
        (latest.is_some() || cache.reviewed != Some((round, leader.state.view.namespace(name))))
            .then_some((latest, name))
    });
    due.max().map(|(_, name)| name.clone())
}

fn review(leader: &Leader<'_>, namespace: &str, round: u64) -> Vec<Write> {
    let Some(mut cache) = leader.caches.get(namespace) else { return Vec::new() };
    let enforces = leader.enforces_in(namespace);
    let current = Some((round, leader.state.view.namespace(namespace)));
    let is_all_due = cache.reviewed != current;
    cache.reviewed = current;
    cache.tidy();
    let snapshot = cache.cached_snapshot(namespace, &leader.state.view);
    let policy = leader.state.policy.load();
    let live = LiveCluster::new(&snapshot, &policy, leader.now());
    let mut simulation = live.simulation();
    let mut writes = Vec::new();
    let mut sizes = Vec::new();
    let mut due: HashMap<String, bool> = due(&cache, is_all_due).map(|uid| (uid.clone(), false)).collect();
    for group in snapshot.workloads.values() {
        let Some(owner) = &snapshot.specs[group.main_spec()].template.owner else { continue };
        if let Some(is_stacked) = due.get_mut(&owner.uid)
            && let Some(workload) = RunningWorkload::new(&live, &simulation, group)
        {
            let planner = MovePlanner::new(&workload, &mut simulation);
            *is_stacked = planner.stacking().is_some();
            sizes.push((&owner.uid, group.members.len()));
            // During a move, the replacement has the lowest cost.
            let is_moving = leader.state.journal.load().move_of(namespace, &owner.uid).is_some();
            if enforces && !is_moving && owner.is(Kind::is_replica_set) {
                writes.extend(costs::writes(&planner, &cache, &owner.uid));
            }
        }
    }
    for (uid, pods) in sizes {
        if let Some(owner_state) = cache.owners.get_mut(uid) {
            owner_state.most_pods = owner_state.most_pods.max(pods);
        }
    }
    for (uid, is_stacked) in due {
        cache.owners.entry(uid).and_modify(|owner_state| owner_state.reviewed(is_stacked));
    }
    writes
}

async fn write_or_retry(leader: &Leader<'_>, namespace: &str, write: &Write) {
    if !write_cost(leader, namespace, write).await
        && let Some(mut owner_state) = leader.caches.owner_state(namespace, &write.owner)
    {
        owner_state.unreviewed.get_or_insert((Instant::now(), Instant::now()));
    }
}

fn count_the_stacked(leader: &Leader<'_>) {
    let all = leader.caches.0.borrow();
    let stacked = all
        .values()
        .flat_map(|cache| cache.owners.values())
        .filter(|one| one.stacked_since.is_some() && !one.is_cleared);
    leader.state.metrics.stacked_workloads.set(stacked.count().try_into().unwrap_or(i64::MAX));
}

/// In a sibling group, one workload's change stacks or spreads the others too. So those with a single pod go along.
fn due(cache: &NamespaceCache, is_all_due: bool) -> impl Iterator<Item = &String> {
    let mut pods: HashMap<&str, usize> = HashMap::new();
    cache
        .pods
        .values()
        .filter_map(|cached_pod| cached_pod.shared_spec.owner.as_ref())
        .for_each(|owner| *pods.entry(&owner.uid).or_default() += 1);
    let goes_along = move |uid: &str| is_all_due || pods.get(uid) == Some(&1);
    cache
        .owners
        .iter()
        .filter(move |(uid, one)| has_settled(one) || (one.unreviewed.is_none() && goes_along(uid)))
        .map(|(uid, _)| uid)
}

fn has_settled(owner_state: &OwnerState) -> bool {
    owner_state
        .unreviewed
        .is_some_and(|(first, last)| last.elapsed() >= SETTLED || first.elapsed() >= LONGEST_UNREVIEWED)
}
