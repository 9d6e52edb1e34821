//! Recognising a pod that a hard remedy of ours keeps unscheduled.

use std::time::{Instant, SystemTime};

use serde::Deserialize;

use crate::workload::read::{list, or_default};
use crate::workload::{Invalid, Kind, Object, Owner, Workload, parse};
use crate::{names, patch};

/// The scheduler tests room, taints and volumes first, so it says this only of nodes that would otherwise do.
const BLAME: &str = "pod topology spread constraints";

#[derive(Debug, Clone)]
pub struct Stuck {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub owner: Owner,
    pub since: SystemTime,
    /// When it may be removed: a little after its replacement began to get the soft remedy.
    pub removable_at: Option<Instant>,
}

impl Stuck {
    pub fn read(json: &str) -> Result<Option<Self>, Invalid> {
        let Pod { status } = parse(json)?;
        let blamed = status.conditions.iter().find(|condition| {
            (condition.r#type.as_str(), condition.status.as_str(), condition.reason.as_str())
                == ("PodScheduled", "False", "Unschedulable")
                && condition.message.contains(BLAME)
        });
        // A nominated pod is about to take the place of pods that were preempted for it.
        let Some(condition) = blamed.filter(|_| status.nominated_node_name.is_empty()) else { return Ok(None) };
        let object: Object = parse(json)?;
        let pod = Workload::read(Kind::Pod, &object, "")?;
        let metadata = object.metadata.unwrap_or_default();
        // Anyone can copy a label. The record has to match the pod's rules too.
        let is_ours = pod.labels.value(names::REMEDY_LABEL) == Some(names::REMEDY_HARD)
            && patch::undo(&pod).is_some_and(|undone| undone.record.hard);
        let is_waiting = pod.node_name.is_empty() && metadata.deletion_timestamp.is_none();
        let since = humantime::parse_rfc3339(&condition.last_transition_time).ok();
        Ok(pod.owner.zip(since).filter(|_| is_ours && is_waiting).map(|(owner, since)| Self {
            namespace: pod.namespace,
            name: pod.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            owner,
            since,
            removable_at: None,
        }))
    }
}

#[derive(Deserialize)]
struct Pod {
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "list")]
    conditions: Vec<Condition>,
    nominated_node_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    #[serde(deserialize_with = "or_default")]
    last_transition_time: String,
}
