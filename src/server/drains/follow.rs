//! Seeing each held or detached pod to its end, whether or not its drain asks again. Every replica does.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::answer::{STUCK_TIME, hold, try_to_answer};
use super::protector::{KnownPod, Outlook, Protector};
use crate::cluster::ApiError;
use crate::server::evictions::{Eviction, EvictionAnswer};
use crate::server::moves::{DrainMarks, PodVersion};

const EVERY: Duration = Duration::from_millis(500);
const STEP_TIME: Duration = Duration::from_secs(10);
/// A drain that is still running asks again within this time. If none does, a detached pod is given back.
const NEXT_ATTEMPT: Duration = Duration::from_secs(12);
/// For so long after its service could spare a pod, a further hold counts as part of the same one.
const KEPT_AFTER_A_WAIT: Duration = Duration::from_mins(1);
/// Some tools pause for minutes between attempts, and must not be held anew each time.
const KEPT_AFTER_THE_LIMIT: Duration = Duration::from_mins(10);
const NOTES_KEPT: Duration = Duration::from_secs(30);

/// Never returns.
pub async fn run(protector: &Protector<'_>) {
    loop {
        sleep(EVERY).await;
        protector.notes.borrow_mut().retain(|_, notes| notes.last_used.elapsed() < NOTES_KEPT);
        if protector.mirror.is_stale(&protector.state.view) {
            continue;
        }
        let pods = marked_or_detached(protector);
        let held = pods.iter().filter(|pod| pod.is_still_held() && !protector.is_past_the_limit(pod));
        protector.state.metrics.held_pods.set(held.count().try_into().unwrap_or(i64::MAX));
        let step = async |pod: &KnownPod| {
            // A PDB that refuses has the last word, and is asked again.
            if let Ok(Err(error)) = timeout(STEP_TIME, Box::pin(follow(protector, pod))).await
                && !matches!(error.code, Some(404 | 409 | 429))
            {
                warn!(%error, namespace = pod.version.namespace, pod = pod.version.name, "held pod not followed");
                sleep(STEP_TIME / 2).await;
            }
        };
        join_all(pods.iter().map(step)).await;
    }
}

fn marked_or_detached(protector: &Protector) -> Vec<KnownPod> {
    let mut names = Vec::new();
    for (namespace, cache) in protector.mirror.pods.0.borrow_mut().iter_mut() {
        cache.tidy();
        let pods = cache.pods.iter().filter(|(_, pod)| pod.marks.is_some() || pod.shared_spec.detached_from.is_some());
        names.extend(pods.map(|(name, _)| (namespace.clone(), name.clone())));
    }
    names.retain(|(namespace, _)| protector.mirror.is_listed(namespace));
    names.iter().filter_map(|(namespace, name)| protector.pod(namespace, name)).collect()
}

async fn follow(protector: &Protector<'_>, pod: &KnownPod) -> Result<(), ApiError> {
    let state = protector.state;
    let namespace = &pod.version.namespace;
    let is_enforced = state.holds_evictions_in(namespace);
    if pod.marks == DrainMarks::default() {
        // A move has detached it.
        return if is_enforced && state.view.topology.load().is_being_drained(&pod.node) {
            hold(protector, pod, true, "until the replacement that a move has begun is ready").await
        } else if state.view.rebalancing.borrow().contains(namespace) {
            Ok(())
        } else {
            state.mover().take_back_forgotten(&pod.version).await
        };
    }
    let why_over = if !is_enforced {
        "its namespace no longer enforces"
    } else if !protector.is_being_drained(&pod.node).await? {
        "its node is no longer being drained"
    } else if pod.marks.held_since.is_none() && !pod.version.is_detached {
        "it was let go, and its eviction was refused"
    } else {
        return follow_a_hold(protector, pod).await;
    };
    // Its eviction may be on its way. To give the pod back now would cost the replacement too.
    if pod.let_go.is_some() { Ok(()) } else { call_off(protector, pod, why_over).await }
}

async fn follow_a_hold(protector: &Protector<'_>, pod: &KnownPod) -> Result<(), ApiError> {
    let (outlook, age) = protector.outlook(pod);
    let is_spared = matches!(outlook, Outlook::Spared { .. } | Outlook::NothingToProtect);
    if matches!(outlook, Outlook::Waiting(_)) {
        return Ok(());
    }
    if !pod.version.is_detached {
        let kept = if is_spared { KEPT_AFTER_A_WAIT } else { KEPT_AFTER_THE_LIMIT };
        return if age < kept { Ok(()) } else { call_off(protector, pod, "no drain has asked again").await };
    }
    let let_go_after = if matches!(outlook, Outlook::Stuck(..)) { STUCK_TIME } else { Duration::ZERO };
    let has_been_left = age >= let_go_after + NEXT_ATTEMPT;
    if is_spared && !(has_been_left && protector.is_past_the_limit(pod)) {
        evict(protector, pod).await
    } else if has_been_left {
        give_back(protector, pod).await
    } else {
        Ok(())
    }
}

/// In case the drain has given up. The pod is let go as for any eviction, so that no other replica gives it back meanwhile.
async fn evict(protector: &Protector<'_>, pod: &KnownPod) -> Result<(), ApiError> {
    let PodVersion { namespace, name, .. } = &pod.version;
    let eviction =
        Eviction { namespace: namespace.clone(), pod: name.clone(), uid: Some(pod.uid.to_string()), is_dry_run: false };
    let is_allowed = try_to_answer(protector, &eviction).await? == EvictionAnswer::Allowed;
    if is_allowed && protector.pod(namespace, name).is_some_and(|now| now.let_go.is_some() && now.version.is_detached) {
        let _turn = protector.evictions.acquire().await;
        protector.state.mover().evict(namespace, name, &pod.uid, false).await?;
    }
    Ok(())
}

/// It stays marked as held, so that a drain which asks again is not held for all that time anew.
async fn give_back(protector: &Protector<'_>, pod: &KnownPod) -> Result<(), ApiError> {
    if protector.write(pod, protector.state.mover().take_back(&pod.version, pod.marks)).await? {
        let name = &pod.version.name;
        let why = "it was let go, and no drain has asked again, or its PodDisruptionBudget refuses";
        protector.say(pod, "PodTakenBack", format!("pod {name} belongs to its ReplicaSet again: {why}"));
    }
    Ok(())
}

/// Leaves the pod as it was before the drain.
async fn call_off(protector: &Protector<'_>, pod: &KnownPod, why: &str) -> Result<(), ApiError> {
    let is_ours = protector.write(pod, protector.state.mover().take_back(&pod.version, DrainMarks::default())).await?;
    if is_ours && pod.is_still_held() {
        let name = &pod.version.name;
        let returned = if pod.version.is_detached { ", and it belongs to its ReplicaSet again" } else { "" };
        protector.count_the_end_of_a_hold(pod, "called_off");
        protector.say(pod, "DrainCalledOff", format!("pod {name} is no longer held{returned}: {why}"));
    }
    Ok(())
}
