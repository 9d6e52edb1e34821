//! Answering one eviction. Each round either answers, or writes on the pod and judges it again.

use std::time::Duration;

use humantime::format_duration;
use tokio::time::{Instant, sleep_until};

use super::protector::{KnownPod, LET_GO_TIME, Outlook, Protector, until};
use crate::analysis::drains::Hold;
use crate::cluster::ApiError;
use crate::policy::{can_be_held, why_claims_allow_no_surge};
use crate::server::admission::PROBE_HEARD;
use crate::server::evictions::{EVICTION_PROBE, Eviction, EvictionAnswer};
use crate::server::moves::{DrainMarks, PodVersion, members_by_ordinal, members_wanted, why_not_detachable};
use crate::text::sentence;

/// A replacement that is refused or unschedulable for so long is given up on.
pub const STUCK_TIME: Duration = Duration::from_secs(10);
/// A replica that has yet to see a cordon lets pods go without marking them. By then, those show as terminating.
const AFTER_A_CORDON: Duration = Duration::from_secs(1);

/// The end of a hold.
struct Release {
    /// For the metric.
    result: &'static str,
    reason: &'static str,
    why: String,
}

enum Decision {
    /// No other eviction can make this one harmful.
    Allow,
    /// The pod is marked first, so that the other replicas count it as gone.
    LetGo(Release),
    Hold(Hold),
    Unprotected(String),
}

/// The caller has a deadline.
pub async fn answer(protector: &Protector<'_>, eviction: &Eviction) -> EvictionAnswer {
    until(|| protector.mirror.is_listed(&eviction.namespace)).await;
    if protector.mirror.is_stale(&protector.state.view) {
        return EvictionAnswer::unsure("its view of the cluster is out of date");
    }
    if eviction.is_dry_run && eviction.pod.starts_with(EVICTION_PROBE) {
        let warning = PROBE_HEARD.trim_start_matches("spreadguard: ").to_owned();
        return EvictionAnswer::Warned { result: "allowed", warning };
    }
    try_to_answer(protector, eviction).await.unwrap_or_else(EvictionAnswer::unsure)
}

pub async fn try_to_answer(protector: &Protector<'_>, eviction: &Eviction) -> Result<EvictionAnswer, ApiError> {
    let state = protector.state;
    let Eviction { namespace, pod: name, uid, is_dry_run } = eviction;
    let find = || protector.pod(namespace, name).filter(|pod| uid.as_ref().is_none_or(|uid| **uid == *pod.uid));
    let may_be_held = |pod: &KnownPod| {
        let template = pod.spec.template.as_ref();
        template.is_some_and(|template| state.settings(namespace, |settings| can_be_held(template, settings)))
    };
    let Some(first) = find().filter(may_be_held) else { return Ok(EvictionAnswer::Allowed) };
    let is_enforced = state.holds_evictions_in(namespace);
    // `kubectl drain --dry-run=server` does not cordon the node.
    if !is_dry_run && !protector.is_being_drained(&first.node).await? {
        let is_returning = first.version.is_detached && first.marks.held_since.is_some() && is_enforced;
        return Ok(if is_returning && !protector.is_past_the_limit(&first) {
            held(protector, &first, "the drain of its node was called off", "it belongs to its ReplicaSet again")
        } else {
            EvictionAnswer::Allowed
        });
    }
    look_up_its_owner(protector, &first).await?;

    let mut has_ended_a_hold = false;
    let mut has_checked_the_surge = false;
    let settled = **state.view.nodes_changed.load() + AFTER_A_CORDON;
    loop {
        let Some(pod) = find() else { return Ok(EvictionAnswer::Allowed) };
        match decide(protector, &pod) {
            Decision::Allow => return Ok(EvictionAnswer::Allowed),
            Decision::Hold(Hold { surges: true, .. }) if !pod.version.is_detached && !has_checked_the_surge => {
                let obstacle = surge_obstacle(protector, &pod).await?;
                protector.note(&pod, |notes| notes.surge_obstacle = obstacle);
                has_checked_the_surge = true;
            }
            decision if *is_dry_run || !is_enforced => return Ok(preview(protector, &pod, decision, *is_dry_run)),
            Decision::Unprotected(why) => {
                protector.say(&pod, "EvictionNotHeld", format!("the eviction of pod {name} was not held: {why}"));
                return Ok(EvictionAnswer::Warned { result: "unprotected", warning: format!("not held: {why}") });
            }
            // An older mark could run out while the eviction is on its way, and is written again.
            Decision::LetGo(Release { result, reason, why })
                if pod.let_go.is_some_and(|since| since.elapsed() < LET_GO_TIME / 2) =>
            {
                if has_ended_a_hold {
                    let time = format_duration(protector.time_held(&pod));
                    protector.count_the_end_of_a_hold(&pod, result);
                    protector.say(&pod, reason, format!("the eviction of pod {name} was let go after {time}: {why}"));
                }
                return Ok(EvictionAnswer::Allowed);
            }
            Decision::LetGo(_) if pod.marks.held_since.is_none() && Instant::now() < settled => {
                sleep_until(settled).await;
            }
            Decision::LetGo(_) => {
                // It has to differ from an earlier one, whatever that replica's clock said.
                let let_go_at =
                    state.clock.now().max(pod.marks.let_go_at.map_or(0, |earlier| earlier.saturating_add(1)));
                let marks = DrainMarks { let_go_at: Some(let_go_at), ..pod.marks };
                let is_ours = protector.write(&pod, state.mover().mark(&pod.version, marks)).await?;
                has_ended_a_hold |= is_ours && pod.is_still_held();
            }
            Decision::Hold(Hold { harm, awaited, surges }) => {
                if pod.is_still_held() && (pod.version.is_detached || !surges) {
                    return Ok(held(protector, &pod, &harm, &awaited));
                }
                hold(protector, &pod, surges, &format!("until {awaited}: {harm}")).await?;
            }
        }
    }
}

fn decide(protector: &Protector, pod: &KnownPod) -> Decision {
    let is_held = pod.marks.held_since.is_some() || pod.version.is_detached;
    let release = |result, reason, why: String| Decision::LetGo(Release { result, reason, why });
    let spared = |why: &str| release("spared", "EvictionLetGo", why.to_owned());
    let (outlook, age) = protector.outlook(pod);
    match outlook {
        Outlook::NothingToProtect if is_held => spared("it no longer serves"),
        Outlook::NothingToProtect => Decision::Allow,
        Outlook::Spared { is_contended: false, .. } if !is_held => Decision::Allow,
        Outlook::Spared { soak, .. }
            if is_held && age < soak && pod.let_go.is_none() && !protector.is_past_the_limit(pod) =>
        {
            let awaited = format!("the other replicas have stayed ready for {}", format_duration(soak));
            let harm = "its service has only just become able to spare this pod".to_owned();
            Decision::Hold(Hold { harm, awaited, surges: false })
        }
        Outlook::Spared { .. } => spared("its service can spare it"),
        Outlook::Unprotected(why) if is_held => release("futile", "EvictionNotHeld", why),
        Outlook::Unprotected(why) => Decision::Unprotected(why),
        Outlook::AtTheLimit(why) => release("limit", "EvictionLimitReached", why),
        Outlook::Stuck(Hold { harm, .. }, why) if is_held && (age >= STUCK_TIME || pod.let_go.is_some()) => {
            release("futile", "EvictionNotHeld", format!("{harm}, and {why}"))
        }
        Outlook::Stuck(hold, _) | Outlook::Waiting(hold) => Decision::Hold(hold),
    }
}

/// Marks the pod as held, and detaches it if it `surges`.
pub async fn hold(protector: &Protector<'_>, pod: &KnownPod, surges: bool, until_when: &str) -> Result<(), ApiError> {
    let state = protector.state;
    let marks = DrainMarks { held_since: pod.marks.held_since.or(Some(state.clock.now())), let_go_at: None };
    let mover = state.mover();
    let writing = async {
        if surges { mover.detach(&pod.version, marks, false).await } else { mover.mark(&pod.version, marks).await }
    };
    if protector.write(pod, writing).await? && pod.marks.held_since.is_none() {
        let KnownPod { version: PodVersion { name, .. }, node, .. } = pod;
        protector.say(pod, "EvictionHeld", format!("the eviction of pod {name} from node {node} is held {until_when}"));
    }
    Ok(())
}

fn held(protector: &Protector, pod: &KnownPod, harm: &str, awaited: &str) -> EvictionAnswer {
    let limit = match protector.time_left(pod) {
        Some(left) => format!("for {} more at most", format_duration(left)),
        None => "with no limit, since protectDrains.maxWait is never".to_owned(),
    };
    EvictionAnswer::Held(format!("{} The eviction is held until {awaited}, {limit}.", sentence(harm)))
}

/// Nothing is marked here, so pods that are evicted together do not count each other as gone.
fn preview(protector: &Protector, pod: &KnownPod, decision: Decision, is_dry_run: bool) -> EvictionAnswer {
    let name = &pod.version.name;
    let warning = match decision {
        Decision::Hold(Hold { harm, awaited, .. }) => {
            format!("the eviction of pod {name} would be held until {awaited}: {harm}")
        }
        Decision::Unprotected(why) => format!("the eviction of pod {name} would not be held: {why}"),
        Decision::LetGo(_) if pod.marks.held_since.is_none() => format!(
            "the eviction of pod {name}, or of a sibling, would be held: its service cannot spare all its pods that are on nodes being drained"
        ),
        Decision::Allow | Decision::LetGo(_) => return EvictionAnswer::Allowed,
    };
    if !is_dry_run {
        protector.say(pod, "EvictionHoldWithheld", format!("{warning} (preview mode)"));
    }
    EvictionAnswer::Warned { result: "previewed", warning }
}

/// The mirror has only Deployments and StatefulSets, and a missing pod leaves no other trace.
async fn look_up_its_owner(protector: &Protector<'_>, pod: &KnownPod) -> Result<(), ApiError> {
    let PodVersion { namespace, owner, .. } = &pod.version;
    if protector.mirror.controller_of(namespace, &pod.spec).is_some() {
        protector.note(pod, |notes| notes.members_wanted = None);
        return Ok(());
    }
    let _turn = protector.requests.acquire().await;
    let wanted = members_wanted(&protector.state.cluster, namespace, owner).await?.or_else(|| {
        let cache = protector.mirror.pods.get(namespace)?;
        let names = || cache.pods_of(owner).map(|(name, _)| name);
        Some(members_by_ordinal(names()).max(names().count()))
    });
    protector.note(pod, |notes| notes.members_wanted = wanted);
    Ok(())
}

/// What keeps its replacement from starting first, of the things that the mirror does not show.
async fn surge_obstacle(protector: &Protector<'_>, pod: &KnownPod) -> Result<Option<String>, ApiError> {
    let PodVersion { namespace, owner, .. } = &pod.version;
    let lookups = &protector.state.lookups;
    let _turn = protector.requests.acquire().await;
    match why_claims_allow_no_surge(&lookups.claims(namespace, &pod.claims).await?) {
        None => why_not_detachable(lookups, namespace, owner, pod.spec.is_detachable).await,
        obstacle => Ok(obstacle),
    }
}
