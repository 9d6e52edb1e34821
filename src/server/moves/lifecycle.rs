//! The life of a move, as a state machine. It is told what has been seen, and says what to do.
//!
//! ```text
//! Announced ──> Creating ──> Starting ──> Soaking ──> Evicting ──> the end
//!     │             │            │           │  └───────────────> the end, if the old pod was evicted first
//!     └─────────────┴────────────┴───────────┴───────────┴──> TakingBack ──> the end
//! ```
//!
//! A move leaves `Announced` when the old pod has been detached or evicted. Only one that was detached is taken back.

use std::time::Duration;

use tokio::time::Instant;

use super::journal::MoveRecord;

/// No move starts any later than this after the journal was written.
pub const LATEST_START: Duration = Duration::from_secs(8);
/// A ReplicaSet that has made no pod by then is being refused.
const CREATION_TIME: Duration = Duration::from_secs(15);
/// For so long, a PodDisruptionBudget may refuse the old pod's eviction.
const EVICTION_TIME: Duration = Duration::from_mins(1);

pub struct MoveLifecycle {
    phase: Phase,
    since: Instant,
    /// For the old pod to be detached or evicted.
    start_by: Instant,
    /// For the replacement to become ready.
    ready_by: Instant,
    /// How long it then has to stay ready.
    soak: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Announced,
    Creating,
    Starting,
    /// With the replacement's UID, as in `Evicting`.
    Soaking(String),
    Evicting(String),
    TakingBack(Outcome),
}

pub struct Observation {
    pub old_pod: OldPod,
    pub replacement: Option<Replacement>,
    /// Whether the old pod's node is. `kubectl drain` refuses a node that has a detached pod.
    pub is_cordoned: bool,
    /// Why the move has to end early, if it has.
    pub interruption: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OldPod {
    InPlace,
    Detached,
    /// It is detached, and drain protection has taken it over.
    HeldForADrain,
    /// Or terminating.
    Gone,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replacement {
    pub name: String,
    pub uid: String,
    pub placement: Placement,
    pub is_ready: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Placement {
    Pending,
    Unschedulable,
    Better(String),
    NoBetter(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MoveAction {
    Wait,
    Evict,
    TakeBack,
    End(Outcome),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Moved(Replacement),
    Failed(Failure, Option<Replacement>),
    Abandoned(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    NotCreated,
    Unschedulable,
    NoBetter,
    NeverReady,
    NoLongerReady,
    EvictionRefused,
}

impl Replacement {
    pub fn node(&self) -> Option<&str> {
        match &self.placement {
            Placement::Better(node) | Placement::NoBetter(node) => Some(node),
            Placement::Pending | Placement::Unschedulable => None,
        }
    }
}

impl MoveLifecycle {
    /// `now` is a Unix time. A new leader starts here too, and catches up in one step. The soak then begins again.
    pub fn new(entry: &MoveRecord, now: i64) -> Self {
        let since = Instant::now();
        let at =
            |time: i64| since + Duration::from_secs(time.saturating_sub(now).clamp(0, i32::MAX.into()).unsigned_abs());
        Self {
            phase: Phase::Announced,
            since,
            start_by: at(entry.began) + LATEST_START * 2,
            ready_by: at(entry.deadline),
            soak: Duration::from_secs(entry.soak.unwrap_or(0)),
        }
    }

    /// An action is asked for again until it shows in the observation.
    pub fn step(&mut self, seen: &Observation) -> MoveAction {
        let next = self.next_phase(seen);
        if next != self.phase {
            self.phase = next;
            self.since = Instant::now();
        }
        match &self.phase {
            Phase::TakingBack(_) if seen.old_pod == OldPod::Detached => MoveAction::TakeBack,
            Phase::TakingBack(outcome) => MoveAction::End(outcome.clone()),
            Phase::Evicting(_) if seen.old_pod == OldPod::Detached => MoveAction::Evict,
            Phase::Evicting(_) => {
                seen.replacement.clone().map_or(MoveAction::Wait, |new| MoveAction::End(Outcome::Moved(new)))
            }
            Phase::Announced | Phase::Creating | Phase::Starting | Phase::Soaking(_) => MoveAction::Wait,
        }
    }

    fn next_phase(&self, seen: &Observation) -> Phase {
        let now = Instant::now();
        let abandon = |why| Phase::TakingBack(Outcome::Abandoned(why));
        match (&self.phase, seen.old_pod, seen.interruption) {
            (Phase::TakingBack(_), ..) => self.phase.clone(),
            (Phase::Evicting(_), OldPod::Gone, _) if seen.replacement.is_some() => self.phase.clone(),
            (_, OldPod::HeldForADrain, _) => {
                abandon("its node is being drained, and the replacement is now that drain's")
            }
            (_, _, Some(why)) => abandon(why),
            (Phase::Announced, OldPod::InPlace, _) if now <= self.start_by => Phase::Announced,
            (Phase::Announced, OldPod::InPlace, _) => abandon("the pod was left where it is"),
            (_, OldPod::InPlace, _) => abandon("the pod was given back to its ReplicaSet"),
            (_, OldPod::Detached, None) if seen.is_cordoned => self.make_way_for_a_drain(seen, now),
            (_, OldPod::Detached | OldPod::Gone, None) => self.follow_the_replacement(seen, now),
        }
    }

    /// Taking the old pod back makes the ReplicaSet delete the replacement, and no PodDisruptionBudget is asked. A drain
    /// that counted on both would then leave neither, so a ready replacement stays, and its soak is cut short.
    fn make_way_for_a_drain(&self, seen: &Observation, now: Instant) -> Phase {
        match (seen.replacement.as_ref().filter(|new| new.is_ready), &self.phase) {
            (None, _) => Phase::TakingBack(Outcome::Abandoned("its node was cordoned")),
            (Some(_), Phase::Evicting(_)) => self.follow_the_replacement(seen, now),
            (Some(new), _) => Phase::Evicting(new.uid.clone()),
        }
    }

    fn follow_the_replacement(&self, seen: &Observation, now: Instant) -> Phase {
        let fail = |failure| Phase::TakingBack(Outcome::Failed(failure, seen.replacement.clone()));
        // While the old pod can be taken back, there is no need to see how bad it gets.
        let has_a_fallback = seen.old_pod == OldPod::Detached;
        let is_late = now > self.ready_by;
        let elapsed = now - self.since;
        let Some(new) = &seen.replacement else {
            let is_refused = has_a_fallback && self.phase == Phase::Creating && elapsed > CREATION_TIME;
            return if is_refused || is_late { fail(Failure::NotCreated) } else { Phase::Creating };
        };
        let was_ready = matches!(&self.phase, Phase::Soaking(uid) | Phase::Evicting(uid) if *uid == new.uid);
        match (&new.placement, &self.phase) {
            (Placement::Unschedulable, _) if has_a_fallback => fail(Failure::Unschedulable),
            (Placement::NoBetter(_), _) if has_a_fallback || new.is_ready => fail(Failure::NoBetter),
            _ if was_ready && !new.is_ready => fail(Failure::NoLongerReady),
            _ if !new.is_ready && is_late => fail(Failure::NeverReady),
            _ if !new.is_ready => Phase::Starting,
            _ if !was_ready => Phase::Soaking(new.uid.clone()),
            (_, Phase::Soaking(_)) if elapsed >= self.soak => Phase::Evicting(new.uid.clone()),
            (_, Phase::Evicting(_)) if elapsed > EVICTION_TIME => fail(Failure::EvictionRefused),
            _ => self.phase.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::OldPod::{Detached, Gone, HeldForADrain, InPlace};
    use super::*;

    const CORDON: &str = "cordon";

    fn new(placement: Placement, is_ready: bool) -> Replacement {
        Replacement { name: "new".into(), uid: "1".into(), placement, is_ready }
    }

    fn elsewhere(is_ready: bool) -> Replacement {
        new(Placement::Better("b".into()), is_ready)
    }

    /// Steps once a second, with a soak of 30 s and 100 s to become ready. It does what it is told if `obeys`, and
    /// returns each action that differs from the last, with its time.
    async fn run(obeys: bool, world: impl Fn(u64) -> (OldPod, Option<Replacement>, Option<&'static str>)) -> String {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut life = MoveLifecycle::new(&MoveRecord { deadline: 100, soak: Some(30), ..MoveRecord::default() }, 0);
        let (mut log, mut last, mut done) = (Vec::new(), MoveAction::Wait, None);
        for second in 0..300 {
            tokio::time::sleep_until(after(second)).await;
            let (old_pod, replacement, interruption) = world(second);
            let (is_cordoned, interruption) = (interruption == Some(CORDON), interruption.filter(|why| *why != CORDON));
            let action =
                life.step(&Observation { old_pod: done.unwrap_or(old_pod), replacement, is_cordoned, interruption });
            match &action {
                MoveAction::End(Outcome::Moved(_)) => log.push(format!("{second} moved")),
                MoveAction::End(Outcome::Failed(failure, _)) => log.push(format!("{second} {failure:?}")),
                MoveAction::End(Outcome::Abandoned(why)) => log.push(format!("{second} {why}")),
                other if *other != last => log.push(format!("{second} {other:?}")),
                _ => {}
            }
            match action {
                MoveAction::End(_) => break,
                MoveAction::Evict if obeys => done = Some(Gone),
                MoveAction::TakeBack => done = Some(InPlace),
                _ => {}
            }
            last = action;
        }
        log.join(", ")
    }

    #[tokio::test(start_paused = true)]
    async fn the_old_pod_goes_only_after_the_soak() {
        assert_eq!(run(true, |at| (Detached, Some(elsewhere(at >= 5)), None)).await, "35 Evict, 36 moved");
        assert_eq!(run(true, |at| (Gone, Some(elsewhere(at >= 5)), None)).await, "35 moved");
        assert_eq!(run(true, |at| (Detached, Some(elsewhere(at >= 99)), None)).await, "129 Evict, 130 moved");
    }

    #[tokio::test(start_paused = true)]
    async fn another_replacement_starts_the_soak_again() {
        let second = |at: u64| Replacement { uid: u8::from(at >= 20).to_string(), ..elsewhere(true) };
        assert_eq!(run(true, |at| (Detached, Some(second(at)), None)).await, "50 Evict, 51 moved");
    }

    #[tokio::test(start_paused = true)]
    async fn each_failure_takes_the_old_pod_back() {
        let with = async |new: Option<Replacement>| run(true, |_| (Detached, new.clone(), None)).await;
        assert_eq!(with(None).await, "16 TakeBack, 17 NotCreated");
        assert_eq!(with(Some(elsewhere(false))).await, "101 TakeBack, 102 NeverReady");
        assert_eq!(with(Some(new(Placement::Unschedulable, false))).await, "0 TakeBack, 1 Unschedulable");
        assert_eq!(with(Some(new(Placement::NoBetter("a".into()), false))).await, "0 TakeBack, 1 NoBetter");
        let crashing = |at| (Detached, Some(elsewhere(at < 29)), None);
        assert_eq!(run(true, crashing).await, "29 TakeBack, 30 NoLongerReady");
        let refused = run(false, |_| (Detached, Some(elsewhere(true)), None)).await;
        assert_eq!(refused, "30 Evict, 91 TakeBack, 92 EvictionRefused");
    }

    #[tokio::test(start_paused = true)]
    async fn with_no_pod_to_take_back_a_replacement_has_until_the_deadline() {
        assert_eq!(run(true, |_| (Gone, None, None)).await, "101 NotCreated");
        let rescued = |at| {
            if at < 5 { new(Placement::Unschedulable, false) } else { new(Placement::NoBetter("a".into()), at >= 9) }
        };
        assert_eq!(run(true, |at| (Gone, Some(rescued(at)), None)).await, "9 NoBetter");
        assert_eq!(run(true, |at| (Gone, Some(elsewhere(at < 15)), None)).await, "15 NoLongerReady");
    }

    #[tokio::test(start_paused = true)]
    async fn a_cordon_finishes_the_move_only_if_the_replacement_is_ready() {
        let ready_from = |first: u64| move |at| (Detached, Some(elsewhere(at >= first)), (at >= 10).then_some(CORDON));
        assert_eq!(run(true, ready_from(5)).await, "10 Evict, 11 moved");
        assert_eq!(run(true, ready_from(20)).await, "10 TakeBack, 11 its node was cordoned");
        assert_eq!(run(false, ready_from(5)).await, "10 Evict, 71 TakeBack, 72 EvictionRefused");
    }

    #[tokio::test(start_paused = true)]
    async fn a_protected_drain_keeps_the_replacement() {
        let drained =
            |at| (if at < 10 { Detached } else { HeldForADrain }, Some(elsewhere(false)), (at >= 10).then_some(CORDON));
        assert_eq!(run(true, drained).await, "10 its node is being drained, and the replacement is now that drain's");
    }

    #[tokio::test(start_paused = true)]
    async fn it_can_end_early() {
        assert_eq!(run(true, |_| (InPlace, None, None)).await, "17 the pod was left where it is");
        let scaled = |at| (Detached, Some(elsewhere(true)), (at == 10).then_some("scaled"));
        assert_eq!(run(true, scaled).await, "10 TakeBack, 11 scaled");
        let by_hand = |at| (if at < 3 { Detached } else { InPlace }, None, None);
        assert_eq!(run(true, by_hand).await, "3 the pod was given back to its ReplicaSet");
    }
}
