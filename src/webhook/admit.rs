//! One review, from its bytes to its answer. Whatever goes wrong, the object is allowed.

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;
use tracing::{debug, error, warn};

use super::body::Body;
use super::burst::Inputs;
use super::review::{self, Request, Response};
use super::{State, verdict, warnings};
use crate::patch::{Decision, Patch};
use crate::policy::{Case, Facts};
use crate::workload::{Invalid, Kind, Namespace, Workload};

/// For all of a review's look-ups together. The shipped configuration gives a review three seconds.
const LOOKUP_TIME: Duration = Duration::from_secs(1);

pub struct Reply {
    /// For the metric.
    pub result: &'static str,
    /// An AdmissionReview, or why this was none.
    pub body: Result<Vec<u8>, String>,
}

impl Reply {
    fn unchanged(result: &'static str, uid: &str, why: Option<&str>) -> Self {
        let warnings: Vec<String> = why.iter().map(|why| warnings::line(&format!("left alone: {why}"))).collect();
        Self { result, body: Ok(Response::allow(&Patch::default(), &warnings).to(uid)) }
    }
}

pub async fn review(state: &State, body: &Body<'_>) -> Reply {
    if let Some(why) = body.cut_short {
        warn!(why, "review not read");
        let rejected = || Reply { result: "rejected", body: Err(why.to_owned()) };
        return review::find_uid(&body.bytes, true)
            .map_or_else(rejected, |uid| Reply::unchanged("too_large", &uid, Some(why)));
    }
    guarded(&body.bytes, async { admit(state, &Request::read(&body.bytes)?).await }).await
}

async fn guarded(body: &[u8], admitting: impl Future<Output = Result<Reply, Invalid>>) -> Reply {
    let (result, why) = match AssertUnwindSafe(admitting).catch_unwind().await {
        Ok(Ok(reply)) => return reply,
        Ok(Err(fault)) => {
            // The cause may quote the object, so only the sender is told it.
            warn!(field = crate::text::shorten(fault.path.join("."), 200), "review not understood");
            ("unreadable", crate::text::shorten(fault.to_string(), 1000))
        }
        Err(_) => {
            error!("panic during a review");
            ("panicked", "an internal error".to_owned())
        }
    };
    match review::find_uid(body, false) {
        Some(uid) => Reply::unchanged(result, &uid, Some(&why)),
        None => Reply { result: "rejected", body: Err(format!("not an AdmissionReview with a request.uid: {why}")) },
    }
}

async fn admit(state: &State, request: &Request<'_>) -> Result<Reply, Invalid> {
    let Some(kind) = request.kind() else { return Ok(Reply::unchanged("ignored", &request.uid, None)) };
    let object = request.object.as_ref().ok_or_else(|| Invalid::new(&["request"], "missing field `object`"))?;
    if state.view.is_stale() {
        return Ok(Reply::unchanged("stale", &request.uid, Some("the view of the nodes is out of date")));
    }
    let deadline = Instant::now() + LOOKUP_TIME;
    let workload = Rc::new(Workload::read(kind, object, request.namespace)?);
    let namespace = namespace(state, &workload, deadline).await;
    let Some(mode) = &namespace.mode else { return Ok(Reply::unchanged("ignored", &request.uid, None)) };

    let (topology, settings) = (state.view.topology.load_full(), state.settings.load_full());
    let facts = Facts {
        namespace_selector: namespace.node_selector.clone(),
        replaces_rescued: state.softened.includes(&workload),
        ..Facts::default()
    };
    let decide = |facts: &Facts| {
        let case = Case { workload: &workload, topology: &topology, facts, settings: &settings };
        let inputs = Inputs { workload: &workload, facts, mode, topology: &topology, settings: &settings };
        inputs.recall_or(|| verdict::decide(case, mode, request))
    };
    let verdict = state.lookups.settle(&workload, facts, deadline, decide).await;
    let decision = &verdict.decision;

    let result = match (decision.patch.is_empty(), namespace.enforces()) {
        (true, _) => "unchanged",
        (false, true) => "patched",
        (false, false) => "previewed",
    };
    debug!(
        uid = &*request.uid,
        namespace = request.namespace,
        kind = kind.name(),
        name = workload.name,
        result,
        "reviewed"
    );
    // A reinvocation finds what the first call has reported.
    let is_repeat = decision.was_patched && decision.patch.is_empty();
    if !is_repeat {
        let uid =
            object.metadata.as_ref().filter(|_| request.operation == "UPDATE").map_or("", |metadata| &metadata.uid);
        report(state, &workload, uid, decision, request.dry_run);
    }
    Ok(Reply { result, body: Ok(verdict.response.to(&request.uid)) })
}

/// The watch may lag behind a label set a moment ago, so only `enforce` is taken from it unchecked.
async fn namespace(state: &State, workload: &Workload, deadline: Instant) -> Arc<Namespace> {
    match state.view.namespace(&workload.namespace) {
        Some(known) if known.enforces() => known,
        known => state.lookups.namespace(workload.into(), deadline).await.map(Arc::new).or(known).unwrap_or_default(),
    }
}

fn report(state: &State, workload: &Workload, uid: &str, decision: &Decision, is_dry_run: bool) {
    let plan = &decision.plan;
    // A template's fixes are made, and reported, when its pods are created.
    let is_patchable = matches!(workload.kind, Kind::Pod | Kind::DaemonSet);
    let findings = plan.findings.iter().filter(|finding| is_patchable || !finding.is_fixed());
    findings.clone().for_each(|finding| state.metrics.count_finding(finding));
    if is_dry_run {
        return;
    }
    let itself;
    let subject = if let (Kind::Pod, Some(owner)) = (workload.kind, &workload.owner) {
        owner
    } else {
        itself = workload.kind.reference(&workload.name, uid);
        &itself
    };
    findings.for_each(|finding| state.events.finding(&workload.namespace, subject, finding));
    for note in &plan.notes {
        state.events.say(&workload.namespace, subject, "PlacementNote", note, || note.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_allows_the_object_unchanged() {
        let reply = guarded(br#"{"request": {"uid": "7"}}"#, async { panic!("a rule went wrong") }).await;
        let answer: serde_json::Value = serde_json::from_slice(&reply.body.unwrap()).unwrap();
        assert_eq!(reply.result, "panicked");
        let warning = "spreadguard: left alone: an internal error";
        assert_eq!(answer["response"], serde_json::json!({"uid": "7", "allowed": true, "warnings": [warning]}));
    }
}
