//! Events on the workload that people know. They are queued at admission, and written later.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::recent::Recent;
use super::{Api, ApiError, Lookups, Resource};
use crate::metrics::Metrics;
use crate::policy::{Finding, Outcome};
use crate::text::{printable, shorten};
use crate::workload::{Kind, Metadata, Owner};

const QUEUE: usize = 1024;
const QUIET_FOR: Duration = Duration::from_mins(10);
/// An object under review does not exist yet, and `kubectl describe` finds Events by its UID.
const UNTIL_STORED: Duration = Duration::from_millis(500);
const MESSAGE_BYTES: usize = 1024;

pub struct Events {
    queue: mpsc::Sender<Notice>,
    said: Recent<()>,
    metrics: Arc<Metrics>,
}

pub struct Notice {
    namespace: String,
    subject: Owner,
    reason: &'static str,
    message: String,
    /// The same in every replica, and for every pod of the workload.
    identity: u64,
    due: Instant,
}

impl Events {
    pub fn new(metrics: Arc<Metrics>) -> (Self, mpsc::Receiver<Notice>) {
        let (queue, notices) = mpsc::channel(QUEUE);
        (Self { queue, said: Recent::new(QUIET_FOR), metrics }, notices)
    }

    pub fn finding(&self, namespace: &str, subject: &Owner, finding: &Finding) {
        let reason = match finding.outcome {
            Outcome::Fixed(_) | Outcome::InPlace(_) => "PlacementFixed",
            Outcome::Withheld(_) => "PlacementFixWithheld",
            Outcome::Covered(_) | Outcome::Advice(_) => "PlacementFault",
        };
        let identity = (finding.fault.rule, &finding.fault.problem, finding.outcome.parts());
        self.say(namespace, subject, reason, identity, || finding.to_string());
    }

    /// Never waits. What has been said lately is not said again.
    pub fn say(
        &self,
        namespace: &str,
        subject: &Owner,
        reason: &'static str,
        identity: impl Hash,
        message: impl FnOnce() -> String,
    ) {
        let identity = stable_hash(identity);
        if self.said.get((namespace, subject, identity)).is_some() {
            return;
        }
        let message = shorten(printable(&message()).into_owned(), MESSAGE_BYTES);
        let due = Instant::now() + UNTIL_STORED;
        match self.queue.try_send(Notice {
            namespace: namespace.to_owned(),
            subject: subject.clone(),
            reason,
            message,
            identity,
            due,
        }) {
            Ok(()) => self.said.put((namespace, subject, identity), ()),
            Err(_) => self.metrics.events.count("dropped"),
        }
    }

    pub async fn write_all(&self, mut notices: mpsc::Receiver<Notice>, api: &Api, lookups: &Lookups) {
        while let Some(notice) = notices.recv().await {
            sleep_until(notice.due).await;
            match write(notice, api, lookups).await {
                Ok(()) => self.metrics.events.count("written"),
                // Another replica has said it, or the object was never stored.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => {
                    self.metrics.events.count("failed");
                    warn!(%error, "Event not written");
                }
            }
        }
    }
}

async fn write(notice: Notice, api: &Api, lookups: &Lookups) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Metadata,
    }

    let Notice { namespace, mut subject, reason, message, identity, .. } = notice;
    if Kind::of(&subject) == Some(Kind::ReplicaSet) {
        let controller = lookups.controller(&namespace, &subject, Instant::now() + Duration::from_secs(5)).await;
        subject = controller.map_or(subject, |controller| controller.workload.clone());
    }
    info!(namespace, kind = subject.kind, name = subject.name, reason, detail = message, "placement");
    if let Some(kind) = Kind::of(&subject).filter(|kind| *kind != Kind::Pod && subject.uid.is_empty()) {
        let stored: Option<Stored> = api.get(Resource::of(kind), Some(&namespace), &subject.name).await?;
        subject.uid = stored.map(|stored| stored.metadata.uid).unwrap_or_default();
    }

    // With a name that every replica arrives at, the API server keeps one Event an hour, which is how long they last.
    let now = Timestamp::now();
    let suffix = stable_hash((&subject.kind, &subject.uid, identity, now.as_second() / 3600));
    let prefix = subject.name[..subject.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let event = Event {
        metadata: ObjectMeta { name: Some(format!("{prefix}.{suffix:016x}")), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(subject.api_version),
            kind: Some(subject.kind),
            namespace: Some(namespace.clone()),
            name: Some(subject.name),
            uid: Some(subject.uid),
            ..ObjectReference::default()
        },
        type_: Some(if reason == "PlacementFixed" { "Normal" } else { "Warning" }.into()),
        reason: Some(reason.into()),
        message: Some(message),
        source: Some(EventSource { component: Some("spreadguard".into()), host: None }),
        reporting_component: Some("spreadguard".into()),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Event::default()
    };
    api.create(Resource::EVENTS, &namespace, &event).await
}

fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
