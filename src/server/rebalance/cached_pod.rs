//! The little that the leader keeps of each pod. What siblings have in common is kept once, as text.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::costs::Cost;
use super::detach::PodVersion;
use crate::names;
use crate::snapshot::{DoNotDisrupt, Pod, Status, unix_time};
use crate::workload::{Invalid, Kind, Labels, Metadata, OwnerRef, PER_POD_LABELS, parse};
use arcstr::ArcStr;

pub struct CachedPod {
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub progress: PodProgress,
    /// A Unix time.
    pub created: i64,
    pub grace_seconds: u32,
    pub cost: Cost,
    pub is_unschedulable: bool,
    pub shared_spec: Rc<SharedSpecJson>,
}

/// A workload is still while this is, for each of its pods.
#[derive(PartialEq, Eq)]
pub struct PodProgress {
    pub node: Box<str>,
    pub is_ready: bool,
    pub is_terminating: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub struct SharedSpecJson {
    pub owner: Option<OwnerRef>,
    pub detached_from: Option<OwnerRef>,
    /// A pod with only its rules. Its requests, ports and claims are read when it is about to be moved.
    pub json: Box<str>,
}

impl CachedPod {
    pub fn read(json: &str) -> Result<Self, Invalid> {
        let Stored { mut metadata, mut spec, status } = parse(json)?;
        let owner = metadata.controller().cloned();
        let detached_from = metadata.detached_from().cloned();
        let cost = Cost::of(&metadata.annotations);
        metadata.labels.retain(|key, _| !PER_POD_LABELS.contains(&key.as_str()));
        metadata.annotations.retain(|key, _| {
            [names::APPLIED, names::SKIP, names::MERGE_TERMS]
                .iter()
                .chain(&DoNotDisrupt::ANNOTATIONS)
                .any(|kept| kept == key)
        });
        // Each daemon names its own node.
        spec.affinity.take_if(|_| owner.as_ref().and_then(Kind::of) == Some(Kind::DaemonSet));
        let shared =
            Shared { labels: &metadata.labels, annotations: &metadata.annotations, owner_references: owner.as_slice() };
        let json = crate::text::json(&Alike { metadata: shared, spec: &spec }).as_str().into();
        let is_terminating = metadata.deletion_timestamp.is_some();
        Ok(Self {
            uid: metadata.uid.into(),
            resource_version: metadata.resource_version.into(),
            progress: PodProgress { node: spec.node_name.into(), is_ready: status.is_ready(), is_terminating },
            created: unix_time(&metadata.creation_timestamp),
            grace_seconds: spec.termination_grace_period_seconds.try_into().unwrap_or(u32::MAX),
            cost,
            is_unschedulable: status.unschedulable_message().is_some(),
            shared_spec: Rc::new(SharedSpecJson { owner, detached_from, json }),
        })
    }

    pub fn is_of(&self, owner: &OwnerRef) -> bool {
        self.shared_spec.owner.as_ref().is_some_and(|own| own.uid == owner.uid)
    }

    pub fn version(&self, namespace: &str, name: &str, replica_set: &OwnerRef) -> PodVersion {
        PodVersion {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            resource_version: self.resource_version.to_string(),
            replica_set: replica_set.clone(),
        }
    }

    /// `alike` is what its shared spec reads as.
    pub fn as_pod(&self, name: &str, alike: &Pod) -> Pod {
        let PodProgress { ref node, is_ready, is_terminating } = self.progress;
        let name = name.to_owned();
        let uid = ArcStr::from(&*self.uid);
        let node = ArcStr::from(&**node);
        Pod { name, uid, node, is_ready, is_terminating, started: self.created, ..alike.clone() }
    }
}

#[derive(Deserialize)]
struct Stored<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    affinity: Option<&'a RawValue>,
    #[serde(borrow)]
    topology_spread_constraints: Option<&'a RawValue>,
    #[serde(borrow)]
    node_selector: Option<&'a RawValue>,
    #[serde(borrow)]
    tolerations: Option<&'a RawValue>,
    #[serde(borrow, alias = "workloadRef")]
    scheduling_group: Option<&'a RawValue>,
    scheduler_name: String,
    priority: i32,
    preemption_policy: String,
    #[serde(skip_serializing)]
    node_name: String,
    #[serde(skip_serializing)]
    termination_grace_period_seconds: u64,
}

#[derive(Serialize)]
struct Alike<'a> {
    metadata: Shared<'a>,
    spec: &'a Spec<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shared<'a> {
    labels: &'a Labels,
    annotations: &'a Labels,
    owner_references: &'a [OwnerRef],
}
