//! An eviction's AdmissionReview, in and out, and the queue that takes it to the thread which knows the pods.

use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::text::{printable, shorten};
use crate::workload::read::{list, or_default};
use crate::workload::{Invalid, parse};

/// How the name begins of a pod that does not exist, and whose eviction shows that the webhook is called.
pub const EVICTION_PROBE: &str = "spreadguard-probe-";
const QUEUE: usize = 1024;
const MESSAGE_BYTES: usize = 1024;

#[derive(Debug, Clone)]
pub struct Eviction {
    pub namespace: String,
    pub pod: String,
    /// Where only the pod with this UID is meant.
    pub uid: Option<String>,
    pub is_dry_run: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EvictionAnswer {
    Allowed,
    /// It is allowed with this warning, and counted as `result`.
    Warned {
        result: &'static str,
        warning: String,
    },
    Held(String),
}

pub type QueuedEviction = (Eviction, oneshot::Sender<EvictionAnswer>);

pub struct EvictionQueue {
    sender: mpsc::Sender<QueuedEviction>,
    pub receiver: Mutex<mpsc::Receiver<QueuedEviction>>,
}

impl EvictionQueue {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE);
        Self { sender, receiver: Mutex::new(receiver) }
    }

    /// `None` if the queue is full, or no answer will come.
    pub async fn ask(&self, eviction: Eviction) -> Option<EvictionAnswer> {
        let (sender, answer) = oneshot::channel();
        self.sender.try_send((eviction, sender)).ok()?;
        answer.await.ok()
    }
}

impl Eviction {
    /// `None` for the review of anything else.
    pub fn read(body: &[u8]) -> Result<Option<Self>, Invalid> {
        let Review { request } = parse(str::from_utf8(body).map_err(|_| Invalid::new(&[], "not UTF-8"))?)?;
        let Request { sub_resource, namespace, name, dry_run, object } = request;
        let DeleteOptions { dry_run: stages, preconditions } = object.delete_options;
        // `kubectl drain --dry-run=server` says so only inside the Eviction.
        let eviction = Self { namespace, pod: name, uid: preconditions.uid, is_dry_run: dry_run || !stages.is_empty() };
        Ok((sub_resource == "eviction").then_some(eviction))
    }
}

impl EvictionAnswer {
    pub fn unsure(why: impl std::fmt::Display) -> Self {
        Self::Warned { result: "unsure", warning: format!("not held: {why}") }
    }

    /// For the metric.
    pub fn result(&self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Warned { result, .. } => result,
            Self::Held(_) => "held",
        }
    }

    /// A whole AdmissionReview. Drain tools try a 429 again, and give up on any other refusal. With `retryAfterSeconds`,
    /// client-go would try again in silence.
    pub fn to_review(&self, uid: &str) -> Vec<u8> {
        let clean = |text: &str| shorten(printable(text).into_owned(), MESSAGE_BYTES);
        let response = match self {
            Self::Allowed => json!({"uid": uid, "allowed": true}),
            Self::Warned { warning, .. } => {
                json!({"uid": uid, "allowed": true, "warnings": [format!("spreadguard: {}", clean(warning))]})
            }
            Self::Held(message) => {
                let status = json!({"code": 429, "reason": "TooManyRequests", "message": clean(message)});
                json!({"uid": uid, "allowed": false, "status": status})
            }
        };
        json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "response": response}).to_string().into()
    }
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    sub_resource: String,
    namespace: String,
    name: String,
    #[serde(deserialize_with = "or_default")]
    dry_run: bool,
    #[serde(deserialize_with = "or_default")]
    object: Object,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    #[serde(deserialize_with = "or_default")]
    delete_options: DeleteOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    #[serde(deserialize_with = "list")]
    dry_run: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    preconditions: Preconditions,
}

#[derive(Default, Deserialize)]
struct Preconditions {
    uid: Option<String>,
}
