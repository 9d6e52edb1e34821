//! Beginning a move, with every guard and limit on that. They run in the order that they stand in.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::inspect::{Inspection, InspectionResult, MovePlan};
use super::leader::Leader;
use crate::analysis::rebalance::MoveBlocker;
use crate::cluster::LookupTarget;
use crate::policy::Settings;
use crate::server::clock::TICK;
use crate::server::events::EventTarget;
use crate::server::moves::{Journal, LATEST_START, MoveRecord, later};
use crate::server::pods::OwnerState;
use crate::server::probe::{ProbeAnswer, probe};
use crate::workload::{Kind, OwnerRef};

/// Between the journal and the start, so that every replica has seen the move.
const LEAD: Duration = Duration::from_secs(1);
/// The least that a replacement is given to become ready.
const SHORTEST_WAIT: Duration = Duration::from_mins(1);
const SOONEST_RETRY: Duration = Duration::from_secs(1);
/// A workload's share of the journal.
const ENTRY_BYTES: usize = 16 * crate::limits::KIB;

pub struct Starter<'a> {
    pub leader: &'a Leader<'a>,
}

impl Starter<'_> {
    /// Never returns.
    pub async fn run(&self) {
        loop {
            if !self.leader.is_stale()
                && let Some((namespace, owner, after)) = self.next_due()
            {
                Box::pin(self.attempt(&namespace, &owner, after)).await;
            }
            sleep(TICK).await;
        }
    }

    /// The workload that has waited longest, with its namespace's `rebalance.after`.
    fn next_due(&self) -> Option<(String, OwnerRef, Duration)> {
        let journal = self.leader.state.journal.load();
        let all = self.leader.caches.0.borrow();
        let moving = all.iter().filter_map(|(name, cache)| Some((name, cache, self.leader.rebalance_after(name)?)));
        let each = moving.flat_map(|(name, cache, after)| cache.owners.values().map(move |one| (name, one, after)));
        let due = each.filter(|&(namespace, one, after)| {
            one.stacked_since.is_some_and(|since| since.elapsed() >= after)
                && is_unchanged_for(one, after)
                && one.next_try <= Instant::now()
                && has_a_turn(&journal, namespace, &one.owner, self.leader.now())
        });
        due.min_by_key(|(_, one, _)| one.next_try).map(|(name, one, after)| (name.clone(), one.owner.clone(), after))
    }

    async fn attempt(&self, namespace: &str, owner: &OwnerRef, after: Duration) {
        let started = Instant::now();
        let finding = Inspection::new(self.leader, namespace, owner).run().await;
        if let Some(mut owner_state) = self.leader.caches.owner_state(namespace, &owner.uid) {
            owner_state.next_try = Instant::now() + after.max(SOONEST_RETRY);
            owner_state.is_cleared = matches!(finding, Ok(InspectionResult::Apart));
        }
        let (stacking, blocker) = match finding {
            Ok(InspectionResult::Apart) => return,
            Ok(InspectionResult::Blocked { stacking, blocker }) => (stacking, blocker),
            Ok(InspectionResult::Move(plan)) if !self.leader.enforces_in(namespace) => return self.say_withheld(&plan),
            Ok(InspectionResult::Move(plan)) => {
                let stacking = plan.entry.why.clone();
                let Err(blocker) = self.make(*plan, started, after).await else { return };
                (stacking, blocker)
            }
            Err(error) => {
                self.leader.state.metrics.moves.count("failed");
                return warn!(%error, namespace, kind = owner.kind, name = owner.name, "no move planned");
            }
        };
        let may_pass = blocker.is_passing
            && self.leader.caches.owner_state(namespace, &owner.uid).is_none_or(|one| one.changed > started);
        if !may_pass {
            let message = format!("stacked-replicas: {stacking}; not moved: {}", blocker.statement());
            self.say_once(namespace, owner, "ReplicasStacked", blocker.reason, message);
        }
    }

    /// `since` is when the plan's facts began to be read.
    async fn make(&self, plan: MovePlan, since: Instant, after: Duration) -> Result<(), MoveBlocker> {
        let MoveRecord { namespace, owner, .. } = &plan.entry;
        self.check_undisturbed(&plan, since, after)?;
        check_journal(&self.leader.state.journal.load(), &plan, self.leader.now())?;
        if probe(self.leader.cluster, namespace, &owner.uid).await.map_err(|error| self.leader.failed(error))?
            == ProbeAnswer::No
        {
            return Err(MoveBlocker::new(
                "the API server does not call the webhook for its pods, so a replacement could land where the old pod was",
            ));
        }

        let entry = self.entry_for(&plan, after)?;
        let noted = Instant::now();
        let noting = self.leader.journal.change(|journal| {
            check_journal(journal, &plan, self.leader.now()).map(|()| journal.moves.push(entry.clone()))
        });
        noting.await.map_err(|error| self.leader.failed(format!("{error:#}")))??;
        if let Err(blocker) = self.check_at_the_last(&plan, since, after, noted).await {
            self.leader.state.metrics.moves.count("abandoned");
            self.withdraw(&entry).await;
            return Err(blocker);
        }
        let started = if entry.surge.is_some() {
            self.leader.detach(self.leader.old_pod(&entry), false).await
        } else {
            self.leader.evict(namespace, &entry.pod, &entry.uid, false).await
        };
        match &started {
            Ok(()) => self.say_begun(&entry),
            Err(blocker) if blocker.is_passing => self.withdraw(&entry).await,
            // If no answer came, the write may have been made, and `follow` will see which.
            Err(_) => {}
        }
        started
    }

    /// Whether nothing that the plan rests on has changed, as far as the watches know.
    fn check_undisturbed(&self, plan: &MovePlan, since: Instant, after: Duration) -> Result<(), MoveBlocker> {
        let MoveRecord { namespace, node, .. } = &plan.entry;
        let is_calm = |owner: &String| {
            self.leader
                .caches
                .owner_state(namespace, owner)
                .is_some_and(|one| one.changed <= since && is_unchanged_for(&one, after))
        };
        let topology = self.leader.state.view.topology.load();
        let is_there = |name: &String| topology.node(name).is_some_and(|node| node.absence().is_none());
        if self.leader.is_stale() {
            Err(MoveBlocker::passing("the view of the cluster is out of date"))
        } else if !self.leader.enforces_in(namespace)
            || self.leader.rebalance_after(namespace).is_none()
            || self.leader.state.settings(namespace, Settings::against_steering).is_some()
        {
            Err(MoveBlocker::passing("rebalancing has been switched off"))
        } else if !plan.owners.iter().all(is_calm) {
            Err(MoveBlocker::passing("the pods that it is counted with have changed lately"))
        } else if !is_there(node) || !plan.feasible_nodes.iter().any(is_there) {
            Err(MoveBlocker::passing("a node has just been cordoned or lost"))
        } else {
            Ok(())
        }
    }

    async fn check_at_the_last(
        &self,
        plan: &MovePlan,
        since: Instant,
        after: Duration,
        noted: Instant,
    ) -> Result<(), MoveBlocker> {
        let MoveRecord { namespace, owner, .. } = &plan.entry;
        let deadline = noted + LATEST_START;
        sleep(LEAD).await;
        let heard =
            probe(self.leader.cluster, namespace, &owner.uid).await.map_err(|error| self.leader.failed(error))?;
        let subject = LookupTarget { namespace, kind: &owner.kind, name: &owner.name };
        let stored = self.leader.state.lookups.namespace(subject, deadline).await;
        if heard != ProbeAnswer::Steering || self.leader.state.journal.load().move_of(namespace, &owner.uid).is_none() {
            Err(MoveBlocker::new(
                "a replica of the webhook has not seen the move, and would not direct the replacement to a better node",
            ))
        } else if !stored.is_some_and(|stored| stored.enforces() && stored.rebalances()) {
            Err(MoveBlocker::passing("rebalancing has been switched off"))
        } else if Instant::now() > deadline {
            Err(MoveBlocker::passing("the API server is slow"))
        } else {
            self.check_undisturbed(plan, since, after)
        }
    }

    fn entry_for(&self, plan: &MovePlan, after: Duration) -> Result<MoveRecord, MoveBlocker> {
        let mut entry = plan.entry.clone();
        let gone = MoveBlocker::changing;
        let cache = self.leader.caches.get(&entry.namespace).ok_or_else(gone)?;
        let grace = Duration::from_secs(cache.pods.get(&*entry.pod).ok_or_else(gone)?.grace_seconds.into());
        let created: Vec<i64> = cache.pods_of(&entry.owner).map(|(_, cached_pod)| cached_pod.created).collect();
        (entry.replicas, entry.newest) = (created.len(), created.into_iter().max().unwrap_or_default());
        // Only a ReplicaSet is known to make the new pod before the old has gone.
        let stopping = if entry.owner.is(Kind::is_replica_set) { Duration::ZERO } else { grace };
        entry.began = self.leader.now();
        entry.deadline = later(entry.began, stopping.saturating_add(after.max(SHORTEST_WAIT)));
        if crate::text::json(&entry).len() > ENTRY_BYTES {
            return Err(MoveBlocker::new("its selectors are too large to note"));
        }
        Ok(entry)
    }

    /// If this fails, `follow` does it.
    async fn withdraw(&self, entry: &MoveRecord) {
        drop(self.leader.journal.change(|journal| journal.end(entry)).await);
    }

    fn say_begun(&self, MoveRecord { namespace, owner, pod, uid, node, why, surge, began, .. }: &MoveRecord) {
        let (verb, meanwhile) = match surge {
            Some(_) => ("replacing", "; it serves until its replacement has stayed ready"),
            None => ("evicted", ""),
        };
        let message = || format!("{verb} pod {pod} from node {node}, because {why}{meanwhile}");
        self.leader.state.events.say(
            &EventTarget::owner(namespace, owner),
            "MovingPod",
            (uid, "begun", began),
            message,
        );
    }

    fn say_withheld(&self, MovePlan { entry, feasible_nodes, .. }: &MovePlan) {
        let MoveRecord { namespace, owner, pod, node, why, .. } = entry;
        let target = &feasible_nodes[0];
        let message =
            format!("would move pod {pod} from node {node} to a node such as {target}, because {why} (preview mode)");
        self.say_once(namespace, owner, "MoveWithheld", why.clone(), message);
    }

    fn say_once(&self, namespace: &str, owner: &OwnerRef, reason: &'static str, gist: String, message: String) {
        if let Some(mut owner_state) =
            self.leader.caches.owner_state(namespace, &owner.uid).filter(|one| !one.said.contains(&gist))
        {
            self.leader.state.events.say(&EventTarget::owner(namespace, owner), reason, (reason, &gist), || message);
            owner_state.said.push(gist);
        }
    }
}

fn is_unchanged_for(owner_state: &OwnerState, after: Duration) -> bool {
    owner_state.changed.elapsed() >= after
}

/// One move at a time in the cluster, so that two never count on the same capacity, or try the same broken node.
fn has_a_turn(journal: &Journal, namespace: &str, owner: &OwnerRef, now: i64) -> bool {
    journal.moves.is_empty()
        && !journal.is_paused(now)
        && journal.backoff_of(namespace, &owner.uid).is_none_or(|backoff| backoff.until <= now)
}

/// No pod is moved while an earlier move has left one missing that it is counted with.
fn check_journal(
    journal: &Journal,
    MovePlan { entry, labels, snapshot, .. }: &MovePlan,
    now: i64,
) -> Result<(), MoveBlocker> {
    if !has_a_turn(journal, &entry.namespace, &entry.owner, now) {
        return Err(MoveBlocker::passing("another move is under way"));
    }
    // A controller that counts its replicas has been asked whether it has them all, and may since want fewer.
    let is_counted = entry.owner.is(Kind::counts_replicas);
    let near = journal.backoffs.iter().filter(|one| one.namespace == entry.namespace && one.is_remembered(now));
    let awaited = near.filter(|one| !is_counted || one.owner != entry.owner.uid).filter_map(|one| one.awaited.as_ref());
    let ready = snapshot.pods.iter().filter(|pod| pod.namespace == entry.namespace && pod.is_ready);
    let mut ours = awaited.filter(|ready_count| ready_count.selector.matches(labels));
    if ours.any(|ready_count| {
        ready.clone().filter(|pod| ready_count.selector.matches(&pod.labels)).count() < ready_count.ready
    }) {
        return Err(MoveBlocker::new("the replacement of a pod that was moved earlier is still missing"));
    }
    Ok(())
}
