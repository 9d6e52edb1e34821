//! One review, from its bytes to its answer. Whatever goes wrong, the object is allowed.

mod body;
mod budget;
mod review;
mod warnings;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use json_patch::Patch;
use tokio::time::Instant;
use tracing::{debug, error, warn};

pub use self::body::Body;
pub use self::budget::BodyBudget;
use self::review::Request;
pub use self::review::find_uid;
use crate::names::PROBE;
use crate::patch;
use crate::policy::{Assessment, Case, Facts, Finding, Need, Policy, assess};
use crate::snapshot::Topology;
use crate::text::shorten;
use crate::workload::{Invalid, Kind, Metadata, Mode, Namespace, PodTemplate};

/// For all of a review's look-ups together. The shipped configuration gives a review three seconds.
const LOOKUP_TIME: Duration = Duration::from_secs(1);
/// The warnings that answer rebalancing's probe.
pub const PROBE_HEARD: &str = "spreadguard: probe heard";
pub const PROBE_STEERING: &str = "spreadguard: probe heard, and ready to steer";

/// All that a review needs from outside. The server has one, and so have the tests that run without a cluster.
pub(crate) trait Context {
    /// `None` if it is too old to base a patch on.
    fn topology(&self) -> Option<Arc<Topology>>;
    fn policy(&self) -> Arc<Policy>;
    async fn namespace(&self, workload: &PodTemplate, deadline: Instant) -> Arc<Namespace>;
    /// Adds to `facts` until `assess` lacks none.
    async fn settle(
        &self,
        workload: &PodTemplate,
        facts: Facts,
        deadline: Instant,
        assess: impl Fn(&Facts) -> Result<Assessment, Need>,
    ) -> Assessment;
    /// Whether a pod of the owner with this UID is being moved.
    fn is_steering(&self, namespace: &str, owner: &str) -> bool;
    fn report(&self, report: &ReviewReport);
}

/// What a review has to say beyond its answer.
pub struct ReviewReport<'a> {
    pub assessment: &'a Assessment,
    /// Empty unless the object is stored already.
    pub uid: &'a str,
    /// Whether the API server has yet to make the object's name from a prefix.
    pub is_unnamed: bool,
    pub is_dry_run: bool,
}

impl ReviewReport<'_> {
    /// A template's fixes are made, and reported, when its pods are created.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let is_patchable = matches!(self.assessment.written.kind, Kind::Pod | Kind::DaemonSet);
        let harmful = self.assessment.plan.findings.iter().filter(|finding| !finding.is_harmless());
        harmful.filter(move |finding| is_patchable || !finding.is_fixed())
    }
}

pub struct Answer {
    /// For the metric.
    pub result: &'static str,
    /// An AdmissionReview, or why this was none.
    pub body: Result<Vec<u8>, String>,
}

impl Answer {
    fn unchanged(result: &'static str, uid: &str, why: Option<&str>) -> Self {
        let warnings: Vec<String> = why.iter().map(|why| warnings::line(&format!("left alone: {why}"))).collect();
        Self { result, body: Ok(review::allow(uid, &Patch::default(), &warnings)) }
    }
}

/// `cut_short` is why `body` is only the beginning.
pub(crate) async fn review(context: &impl Context, body: &[u8], cut_short: Option<&str>) -> Answer {
    if let Some(why) = cut_short {
        warn!(why, "review not read");
        let rejected = || Answer { result: "rejected", body: Err(why.to_owned()) };
        return review::find_uid(body, true)
            .map_or_else(rejected, |uid| Answer::unchanged("too_large", &uid, Some(why)));
    }
    guarded(body, async { admit(context, &Request::read(body)?).await }).await
}

async fn guarded(body: &[u8], admitting: impl Future<Output = Result<Answer, Invalid>>) -> Answer {
    let (result, why) = match AssertUnwindSafe(admitting).catch_unwind().await {
        Ok(Ok(answer)) => return answer,
        Ok(Err(fault)) => {
            // A long path must leave room for the cause. That may quote the object, so only the sender is told it.
            let field = shorten(fault.path.join("."), 150);
            warn!(field, "review not understood");
            let path = if field.is_empty() { Vec::new() } else { vec![field] };
            ("unreadable", shorten(Invalid { path, ..fault }.to_string(), 1000))
        }
        Err(_) => {
            error!("panic during a review");
            ("panicked", "an internal error".to_owned())
        }
    };
    match review::find_uid(body, false) {
        Some(uid) => Answer::unchanged(result, &uid, Some(&why)),
        None => Answer { result: "rejected", body: Err(format!("not an AdmissionReview with a request.uid: {why}")) },
    }
}

async fn admit(context: &impl Context, request: &Request<'_>) -> Result<Answer, Invalid> {
    let Some(kind) = request.kind() else { return Ok(Answer::unchanged("ignored", &request.uid, None)) };
    let object = request.object.as_ref().ok_or_else(|| Invalid::new(&["request"], "missing field `object`"))?;
    let Some(topology) = context.topology() else {
        return Ok(Answer::unchanged("stale", &request.uid, Some("the view of the nodes is out of date")));
    };
    let workload = PodTemplate::read(kind, object, request.namespace)?;
    let deadline = Instant::now() + LOOKUP_TIME;
    let namespace = context.namespace(&workload, deadline).await;
    let Some(mode) = &namespace.mode else { return Ok(Answer::unchanged("ignored", &request.uid, None)) };

    if let Some(owner) = workload.annotations.value(PROBE)
        && request.dry_run
        && namespace.enforces()
    {
        let said = if context.is_steering(&workload.namespace, owner) { PROBE_STEERING } else { PROBE_HEARD };
        return Ok(Answer {
            result: "ignored",
            body: Ok(review::allow(&request.uid, &Patch::default(), &[said.to_owned()])),
        });
    }

    let policy = context.policy();
    let settings = policy.of(&workload.namespace, Some(&namespace));
    let facts = Facts::in_namespace(&namespace);
    let assess = |facts: &Facts| assess(Case::new(&workload, &topology, facts, settings));
    let mut assessment = context.settle(&workload, facts, deadline, assess).await;
    let patch = patch_for(&workload, &mut assessment, mode, request);
    // The match conditions keep many other pods away, and it must make no difference whether they do.
    if kind != Kind::Pod || !patch.is_empty() || assessment.plan.findings.iter().any(|one| !one.is_harmless()) {
        assessment.plan.notes.extend(namespace.misread.iter().map(|fault| fault.cause.clone()));
    }

    let result = match (patch.is_empty(), namespace.enforces()) {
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
    let is_repeat = assessment.earlier.is_some() && patch.is_empty();
    if let Some(Metadata { name, uid, .. }) = object.metadata.as_ref()
        && !is_repeat
    {
        let uid = if request.operation == "UPDATE" { uid } else { "" };
        context.report(&ReviewReport {
            assessment: &assessment,
            uid,
            is_unnamed: name.is_empty(),
            is_dry_run: request.dry_run,
        });
    }
    Ok(Answer { result, body: Ok(review::allow(&request.uid, &patch, &warnings::of(&assessment))) })
}

/// What the namespace's mode, and the kind of request, make of an assessment.
fn patch_for(arrived: &PodTemplate, assessment: &mut Assessment, mode: &Mode, request: &Request) -> Patch {
    let patch =
        if *mode == Mode::Enforce { patch::enforce(arrived, assessment) } else { patch::preview(arrived, assessment) };
    match arrived.kind {
        Kind::DaemonSet if request.keeps_template() => {
            if !patch.is_empty() && assessment.earlier.is_none() {
                assessment.withhold("until the template next changes");
            }
            Patch::default()
        }
        Kind::Pod | Kind::DaemonSet => patch,
        // Its pods are patched instead, so GitOps sees no drift and nothing restarts.
        _ => Patch::default(),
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
