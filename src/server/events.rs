//! Events on the workload that people know. They are queued at admission, and written later.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ListParams, PostParams};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::admission::ReviewReport;
use super::metrics::Metrics;
use crate::cluster::{ApiError, Cluster, Lookups, RawObject, Recent, optional, resource};
use crate::policy::Outcome;
use crate::snapshot::ResourceKind;
use crate::text::{printable, shorten};
use crate::workload::{Kind, Labels, Metadata, OwnerRef};

const QUEUE: usize = 1024;
const QUIET_FOR: Duration = Duration::from_mins(10);
/// An object under review does not exist yet, and `kubectl describe` finds Events by its UID.
const UNTIL_STORED: Duration = Duration::from_millis(500);
const MESSAGE_BYTES: usize = 1024;
const PAGE: u32 = 250;
const GOOD_NEWS: [&str; 7] =
    ["PlacementFixed", "PodTakenBack", "MovingPod", "PodMoved", "EvictionHeld", "EvictionLetGo", "DrainCalledOff"];

pub struct Events {
    queue: mpsc::Sender<QueuedEvent>,
    notices: Mutex<mpsc::Receiver<QueuedEvent>>,
    said: Recent<()>,
    metrics: Arc<Metrics>,
}

/// The object that an Event is on.
#[derive(Clone)]
pub struct EventTarget {
    namespace: String,
    /// Its UID is empty if it is not stored yet.
    object: OwnerRef,
    /// The labels of a pod whose name is only a prefix as yet.
    unnamed_pod: Option<Labels>,
}

impl EventTarget {
    pub fn owner(namespace: &str, owner: &OwnerRef) -> Self {
        Self { namespace: namespace.to_owned(), object: owner.clone(), unnamed_pod: None }
    }

    /// The Event is kept in the namespace itself, where its users look.
    pub fn namespace(name: &str) -> Self {
        Self::owner(
            name,
            &OwnerRef { api_version: "v1".into(), kind: "Namespace".into(), name: name.into(), ..OwnerRef::default() },
        )
    }
}

struct QueuedEvent {
    about: EventTarget,
    reason: &'static str,
    message: String,
    /// The same in every replica, and for every pod of the workload.
    identity: u64,
    due: Instant,
}

impl Events {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        let (queue, notices) = mpsc::channel(QUEUE);
        Self { queue, notices: Mutex::new(notices), said: Recent::new(QUIET_FOR), metrics }
    }

    pub fn report(&self, report: &ReviewReport) {
        let workload = &report.assessment.written;
        let notes = &report.assessment.plan.notes;
        if notes.is_empty() && report.findings().next().is_none() {
            return;
        }
        let about = match (workload.kind, &workload.owner) {
            (Kind::Pod, Some(owner)) => EventTarget::owner(&workload.namespace, owner),
            (kind, _) => EventTarget {
                namespace: workload.namespace.clone(),
                object: kind.reference(&workload.name, report.uid),
                unnamed_pod: (kind == Kind::Pod && report.is_unnamed).then(|| workload.labels.clone()),
            },
        };
        for finding in report.findings() {
            let reason = match finding.outcome {
                Outcome::Fixed(_) | Outcome::InPlace(_) => "PlacementFixed",
                Outcome::Withheld(_) => "PlacementFixWithheld",
                Outcome::Covered(_) | Outcome::Advice(_) => "PlacementFault",
            };
            let identity = (finding.fault.code, &finding.fault.about, finding.outcome.parts());
            self.say(&about, reason, identity, || finding.to_string());
        }
        notes.iter().for_each(|note| self.say(&about, "PlacementNote", note, || note.clone()));
    }

    /// Never waits. What has been said lately is not said again.
    pub fn say(
        &self,
        about: &EventTarget,
        reason: &'static str,
        identity: impl Hash,
        message: impl FnOnce() -> String,
    ) {
        let identity = stable_hash(identity);
        let key = (&about.namespace, &about.object, identity);
        if self.said.get(key).is_some() {
            return;
        }
        let message = shorten(printable(&message()).into_owned(), MESSAGE_BYTES);
        let due = Instant::now() + UNTIL_STORED;
        match self.queue.try_send(QueuedEvent { about: about.clone(), reason, message, identity, due }) {
            Ok(()) => self.said.put(key, ()),
            Err(_) => self.metrics.events.count("dropped"),
        }
    }

    /// Never returns.
    pub async fn write_all(&self, cluster: &Cluster, lookups: &Lookups) {
        let mut notices = self.notices.lock().await;
        while let Some(notice) = notices.recv().await {
            sleep_until(notice.due).await;
            match write(notice, cluster, lookups).await {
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

async fn write(notice: QueuedEvent, cluster: &Cluster, lookups: &Lookups) -> Result<(), ApiError> {
    let QueuedEvent { about, reason, message, identity, .. } = notice;
    let namespace = &about.namespace;
    let mut subject = about.object.clone();
    if subject.is(Kind::is_replica_set) {
        let controller = lookups.controller(namespace, &subject, Instant::now() + Duration::from_secs(5)).await;
        subject = controller.map_or(subject, |controller| controller.workload.clone());
    }
    info!(namespace, kind = subject.kind, name = subject.name, reason, detail = message, "placement");
    if let Some(kind) = Kind::of(&subject)
        && subject.uid.is_empty()
    {
        let stored = if kind == Kind::Pod {
            find_pod(cluster, &about).await
        } else {
            let resource = resource(ResourceKind::Controller(kind).type_names());
            optional(cluster.get(&resource, Some(namespace), &subject.name, Metadata::read).await)?
        };
        subject = stored.map_or(subject, |stored| kind.reference(&stored.name, &stored.uid));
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
        type_: Some(if GOOD_NEWS.contains(&reason) { "Normal" } else { "Warning" }.into()),
        reason: Some(reason.into()),
        message: Some(message),
        source: Some(EventSource { component: Some("spreadguard".into()), host: None }),
        reporting_component: Some("spreadguard".into()),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Event::default()
    };
    let events: Api<Event> = Api::namespaced(cluster.client.clone(), namespace);
    cluster.send("create events", events.create(&PostParams::default(), &event)).await.map(drop)
}

/// By a list, which is all that rescue's permissions allow. Without them, the Event goes without a UID.
async fn find_pod(cluster: &Cluster, about: &EventTarget) -> Option<Metadata> {
    let name = &about.object.name;
    let params = ListParams::default().limit(PAGE);
    let params = match &about.unnamed_pod {
        None => params.fields(&format!("metadata.name={name}")),
        Some(labels) => {
            params.labels(&labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","))
        }
    };
    let mut newest: Option<Metadata> = None;
    let each = |pod: &RawObject, _| {
        let Ok(pod) = Metadata::read(pod.json()) else { return };
        let is_newer = newest.as_ref().is_none_or(|other| other.creation_timestamp <= pod.creation_timestamp);
        if is_newer && pod.controller().is_none() && (pod.name == *name || pod.generate_name == *name) {
            newest = Some(pod);
        }
    };
    cluster.list(&resource(ResourceKind::Pod.type_names()), Some(&about.namespace), params, each).await.ok()?;
    newest
}

fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::mock::{self, Reply};

    /// The name and UID that the Event on a bare pod is written with.
    async fn involved(name: &str, is_unnamed: bool, may_list: bool) -> Value {
        let pod = |name: &str, prefix: &str, created: &str| json!({"metadata": {"name": name, "generateName": prefix, "uid": format!("uid-of-{name}"), "creationTimestamp": created}});
        let pods =
            [pod("alone", "", "1"), pod("job-new", "job-", "2"), pod("job-old", "job-", "1"), pod("other", "", "3")];
        let (cluster, calls) = mock::cluster(move |call| match call.body {
            Value::Null if may_list => Reply::list("1", &pods),
            Value::Null => Reply::failure(403),
            _ => Reply::ok(&call.body),
        });
        let events = Events::new(Arc::new(Metrics::new()));
        let lookups = Lookups::new(cluster.clone(), |_, _| {});
        let about = EventTarget {
            namespace: "shop".into(),
            object: Kind::Pod.reference(name, ""),
            unnamed_pod: is_unnamed.then(Labels::default),
        };
        events.say(&about, "PlacementNote", (), String::new);
        let _ = tokio::time::timeout(Duration::from_secs(1), events.write_all(&cluster, &lookups)).await;
        let involved = &calls()[1].body["involvedObject"];
        json!([involved["name"], involved["uid"]])
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_on_a_bare_pod_has_its_uid_where_pods_may_be_listed() {
        assert_eq!(involved("alone", false, true).await, json!(["alone", "uid-of-alone"]));
        assert_eq!(involved("job-", true, true).await, json!(["job-new", "uid-of-job-new"]));
        assert_eq!(involved("alone", false, false).await, json!(["alone", ""]));
    }
}
