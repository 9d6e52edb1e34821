//! Holding evictions in the namespaces that ask for it. Whether a service can spare a pod is `analysis::drains`' to say.
//!
//! ```text
//! review ─> queue ─> answer ─┐
//!                            ├─> protector: outlook ─> marks on the pod ─> mirror
//! twice a second:    follow ─┘
//! ```
//!
//! There is no leader and no journal. All that the replicas have to agree on is written on the pods.

mod answer;
mod follow;
mod mirror;
mod protector;

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, timeout_at};
use tracing::{debug, warn};

use self::protector::Protector;
use super::access::{Access, Feature, Permission};
use super::admission::find_uid;
use super::evictions::{Eviction, EvictionAnswer, QueuedEviction};
use super::state::State;
use crate::cluster::LookupTarget;

/// The shipped configuration gives a review five seconds.
const ANSWER_TIME: Duration = Duration::from_secs(4);
/// More than a node has pods.
const ANSWERS_AT_ONCE: usize = 256;

/// An AdmissionReview, or why `body` was none. Whatever goes wrong, the eviction is allowed.
pub async fn review(state: &State, body: &[u8], is_cut_short: bool) -> Result<Vec<u8>, String> {
    let uid = find_uid(body, is_cut_short).ok_or("not an AdmissionReview with a request.uid")?;
    let answer = match Eviction::read(body) {
        Ok(Some(eviction)) => {
            let answer = decide(state, &eviction).await;
            let Eviction { namespace, pod, .. } = eviction;
            if let EvictionAnswer::Warned { result: "unsure", warning } = &answer {
                warn!(namespace, pod, warning, "eviction allowed unchecked");
            }
            debug!(namespace, pod, result = answer.result(), "eviction reviewed");
            answer
        }
        Ok(None) => EvictionAnswer::Allowed,
        Err(fault) => EvictionAnswer::unsure(fault),
    };
    state.metrics.evictions.count(answer.result());
    Ok(answer.to_review(&uid))
}

async fn decide(state: &State, eviction: &Eviction) -> EvictionAnswer {
    let deadline = Instant::now() + ANSWER_TIME;
    // The watch may lag behind a label that was set a moment ago.
    if !state.view.protected.borrow().contains(&eviction.namespace) {
        let subject = LookupTarget { namespace: &eviction.namespace, kind: "Pod", name: &eviction.pod };
        if !state.lookups.namespace(subject, deadline).await.is_some_and(|namespace| namespace.protects_drains()) {
            return EvictionAnswer::Allowed;
        }
    }
    if state.may_not_protect_drains.load(Ordering::Relaxed) {
        return EvictionAnswer::unsure("its permissions are not granted; set protectDrains.enabled=true in its chart");
    }
    let answer = timeout_at(deadline, state.evictions.ask(eviction.clone())).await;
    answer.ok().flatten().unwrap_or_else(|| EvictionAnswer::unsure("it could not decide in time"))
}

/// While no namespace asks for protection it makes no request, and so needs no permission. Never returns.
pub async fn run(state: &State) {
    let needs = [("apps", "deployments"), ("apps", "statefulsets"), ("policy", "poddisruptionbudgets")]
        .map(|resource| Permission::everywhere(&["list", "watch"], resource));
    let mut access = Access::new(Feature::DrainProtection, needs.into());
    let mut labelled = state.view.protected.subscribe();
    loop {
        drop(labelled.wait_for(|names| !names.is_empty()).await);
        if !access.is_granted(state).await {
            continue;
        }
        let protector = Protector::new(state);
        tokio::select! {
            _ = labelled.wait_for(BTreeSet::is_empty) => {}
            () = Box::pin(protector.mirror.watch(state)) => {}
            () = answer_all(&protector) => {}
            () = Box::pin(follow::run(&protector)) => {}
        }
        state.metrics.held_pods.set(0);
    }
}

async fn answer_all(protector: &Protector<'_>) {
    let mut queue = protector.state.evictions.receiver.lock().await;
    let answer_one = async |(eviction, mut asker): QueuedEviction| {
        let answering = AssertUnwindSafe(Box::pin(answer::answer(protector, &eviction))).catch_unwind();
        // Once the asker has given up, the eviction has gone ahead, and nothing more is to be written.
        let answer = tokio::select! { biased; () = asker.closed() => return, answer = answering => answer };
        drop(asker.send(answer.unwrap_or_else(|_| EvictionAnswer::unsure("an internal error"))));
    };
    stream::poll_fn(|context| queue.poll_recv(context)).for_each_concurrent(ANSWERS_AT_ONCE, answer_one).await;
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::mock::{self, Reply};
    use crate::names::{MODE_LABEL, PROTECT_DRAINS_LABEL};
    use crate::policy::Policy;
    use crate::server::clock::Clock;

    /// Nothing takes evictions off the queue here. Returns the response, and the seconds that it took.
    async fn response(request: Value, namespace: fn() -> Reply) -> (Result<Value, String>, u64) {
        let state =
            State::new(mock::cluster(move |_| namespace()).0, Clock::paused(), Policy::default(), Duration::MAX)
                .unwrap();
        let answer = review(&state, json!({"request": request}).to_string().as_bytes(), false).await;
        let response = answer.map(|body| serde_json::from_slice::<Value>(&body).unwrap()["response"].take());
        (response, state.clock.now().unsigned_abs())
    }

    #[tokio::test(start_paused = true)]
    async fn whatever_goes_wrong_the_eviction_is_allowed_within_four_seconds() {
        let protected = || {
            Reply::ok(
                &json!({"metadata": {"name": "shop", "labels": {MODE_LABEL: "enforce", PROTECT_DRAINS_LABEL: "true"}}}),
            )
        };
        let eviction = json!({"uid": "7", "subResource": "eviction", "namespace": "shop", "name": "api-0"});
        let allowed = json!({"uid": "7", "allowed": true});
        let too_slow =
            json!({"uid": "7", "allowed": true, "warnings": ["spreadguard: not held: it could not decide in time"]});
        assert_eq!(response(eviction.clone(), protected).await, (Ok(too_slow), 4));
        assert_eq!(response(eviction.clone(), || Reply::failure(500).after(60)).await, (Ok(allowed.clone()), 4));
        assert_eq!(response(eviction, || Reply::failure(404)).await, (Ok(allowed.clone()), 0));
        assert_eq!(
            response(json!({"uid": "7", "namespace": "shop", "name": "api-0"}), protected).await,
            (Ok(allowed), 0)
        );
        assert_eq!(response(json!({"uid": "7", "name": 1}), protected).await.0.unwrap()["allowed"], true);
        assert!(response(json!({}), protected).await.0.is_err());
    }
}
