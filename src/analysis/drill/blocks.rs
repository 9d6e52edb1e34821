//! Why a PDB blocks a drain, and what would let it finish.

use super::causes::Cause;
use super::evictions::EvictedPod;
use super::run::{DrillRun, PodState};
use crate::analysis::drains::Protection;
use crate::analysis::{LiveCluster, pdb_steps};
use crate::policy::{Code, PdbEdit, Step};
use crate::scheduler::PdbStatus;
use crate::snapshot::Pod;

const GET_PODS_READY: &str = "get its other pods ready first (`spreadguard audit` says why they are not)";

pub(super) fn of_a_block(run: &DrillRun, evicted: &EvictedPod, live: &LiveCluster) -> Cause {
    if let Some(hold) = evicted.hold.as_ref().filter(|hold| !hold.is_released(run.simulation)) {
        let [why, advice] = hold.cause();
        let reason = format!("the PodDisruptionBudget {} blocks the drain: {why}", hold.pdb.name);
        return Cause {
            reason: reason.into(),
            why_blocked: Some(why.to_owned()),
            advice: Some(advice.to_owned()),
            ..Cause::default()
        };
    }
    let [status] = evicted.pdbs[..] else {
        return Cause {
            reason: "two PodDisruptionBudgets cover its pods, so the Eviction API refuses them".into(),
            why_blocked: Some("the Eviction API refuses a pod that two of them cover".to_owned()),
            advice: Some("change their selectors, so that only one covers each pod".to_owned()),
            ..Cause::default()
        };
    };
    let ready = run.ready_under(status);
    let demand = status.pdb.demand();
    let effect = match status.desired_healthy() {
        Some(least) => format!("{least} must stay ready, and no more than {ready} are"),
        None => "it allows no eviction at all".to_owned(),
    };
    let mut evicted_pods = run.evictions.evicted_pods.iter().enumerate();
    let is_waiting = |position: usize| {
        run.is_pending(position) || (run.steps[position] == PodState::Gone && run.refusing_webhook(position).is_some())
    };
    let waiting = evicted_pods.find(|(position, evicted)| is_waiting(*position) && evicted.is_under(status));
    let surges = evicted.protection == Some(Protection::Surge) && status.allows_evicting(true, ready + 1);
    let (why_blocked, advice, steps) = if surges && status.never_allows() {
        let why = "the replacement that drain protection starts first finds no node";
        (why.to_owned(), Some("add a node that can take it beside the old pod".to_owned()), Vec::new())
    } else if status.never_allows() {
        let (mut advice, mut steps) = of_the_finding(run.pod(evicted), &status.pdb.name, live)
            .unwrap_or_else(|| (format!("let {} allow an eviction", status.pdb.title()), Vec::new()));
        let edited = PdbEdit::AllowOneEviction.apply(status.pdb).0;
        let edited = status.with_spec_of(&edited);
        if !steps.is_empty() && !edited.allows_evicting(true, ready) {
            let (further, step) = while_pods_are_unready(&edited, ready);
            advice = format!("{advice}; also {further}");
            steps.extend(step);
        }
        (format!("with {demand} it has no pod to spare"), Some(advice), steps)
    } else if let Some((position, evicted)) = waiting {
        let fate = match (run.refusing_webhook(position), run.attempts[position].multi_attach) {
            (Some(served), _) => format!("is refused by the webhook {}", served.webhook.name),
            (None, Some((_, claim))) => format!("cannot attach the volume of {claim}"),
            (None, None) => "finds no node".to_owned(),
        };
        // That pod's own cause has the advice.
        (format!("the replacement of {} {fate}", run.pod(evicted).name), None, Vec::new())
    } else {
        let (advice, step) = while_pods_are_unready(status, ready);
        let why = if ready == 0 {
            "none of its pods is ready".to_owned()
        } else {
            format!("only {ready} of its pods are ready")
        };
        (why, Some(advice), step.into_iter().collect())
    };
    Cause {
        reason: format!("the PodDisruptionBudget {} ({demand}) blocks the drain: {effect}", status.pdb.name).into(),
        why_blocked: Some(why_blocked),
        advice,
        steps,
        is_about_nodes: false,
    }
}

/// No edit of the PDB lets a ready pod go safely while others are not ready.
fn while_pods_are_unready(status: &PdbStatus, ready: usize) -> (String, Option<Step>) {
    match pdb_steps::to_let_unready_pods_go(status, ready) {
        Some((advice, step)) if ready == 0 => (advice, Some(step)),
        Some((advice, step)) => (format!("{GET_PODS_READY}, and {advice}"), Some(step)),
        None => (GET_PODS_READY.to_owned(), None),
    }
}

/// What `audit` advises for a PDB that allows no eviction of this pod.
fn of_the_finding(pod: &Pod, pdb: &str, live: &LiveCluster) -> Option<(String, Vec<Step>)> {
    let finding =
        live.findings(live.snapshot.spec_of(pod), Code::PdbAllowsNoEviction).find(|one| one.fault.about == [pdb])?;
    Some((finding.outcome.parts().1.to_owned(), finding.fault.steps))
}
