//! A pod that exists: where it is, whether it is ready, and the resources that it requests.

use std::sync::Arc;

use arcstr::ArcStr;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::condition::Condition;
use super::do_not_disrupt::{DoNotDisrupt, unix_time};
use super::keys::{REGION, ZONE};
use super::operators::OperatorPod;
use super::resources::{ContainerStatus, PodResources, Resources};
use crate::names::{ANTI_AFFINITY_LABEL, REMEDY_LABEL};
use crate::workload::read::{list, or_default};
use crate::workload::{Invalid, Kind, Labels, Metadata, Object, PodTemplate, Selector, Spec, parse, revision_labels};

const VPA_ANNOTATION: &str = "vpaUpdates";
/// Our own marks, and the labels that a pod gets from its node when it is bound, from Kubernetes 1.35.
const ADDED_LATER: [&str; 4] = [REMEDY_LABEL, ANTI_AFFINITY_LABEL, ZONE, REGION];

#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are separate facts about a pod")]
pub struct Pod {
    pub namespace: ArcStr,
    pub name: String,
    pub uid: ArcStr,
    pub labels: Labels,
    /// Empty while it is Pending.
    pub node: ArcStr,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// When its grace period ends, as a Unix time.
    pub deleted_by: i64,
    /// Whether its phase is past Pending. Until then no PDB protects it.
    pub has_started: bool,
    /// The scheduler's reasons, if it has found no node for the pod.
    pub unschedulable_message: Option<ArcStr>,
    /// The node on which the scheduler is preempting for it.
    pub nominated_node: Option<ArcStr>,
    pub priority: i32,
    /// The scheduler may evict pods of a priority below this for it.
    pub preempts_below: i32,
    /// When it started, or else was created, as a Unix time.
    pub started: i64,
    pub do_not_disrupt: Option<Box<DoNotDisrupt>>,
    /// Its position in [`super::Snapshot::specs`].
    pub spec: usize,
    pub claims: Vec<String>,
    /// `None` if a quantity is unreadable.
    pub requests: Option<Arc<Resources>>,
    /// Container by container.
    pub resources: Option<Arc<PodResources>>,
    pub has_empty_dir: bool,
    /// Whether a scheduling gate keeps it out of the scheduler's queue.
    pub is_gated: bool,
    /// Whether it has yet to be created, in place of another.
    pub is_replacement: bool,
    /// Whether its spec has been changed since it was created, as by an in-place resize.
    pub is_edited: bool,
    /// Kept only where its owner has no revisions to tell by whether its template has changed.
    pub spec_json: Option<ArcStr>,
}

impl Pod {
    /// With its rules. `None` for one that has finished, and so takes no capacity. `namespace` applies if the object names none.
    pub fn read(json: &str, namespace: &str) -> Result<Option<(Self, PodTemplate)>, Invalid> {
        let PodObject { metadata, spec, mut status } = parse(json)?;
        if status.has_finished() {
            return Ok(None);
        }
        let object = Object { metadata: Some(metadata), spec };
        let mut template = PodTemplate::read(Kind::Pod, &object, namespace)?;
        let metadata = object.metadata.unwrap_or_default();
        if template.owner.is_none() {
            let operator = || metadata.owner_references.iter().find(|owner| OperatorPod::is_replaced_by(owner));
            // A detached pod still serves as one of its Deployment's replicas.
            template.owner = metadata.detached_from().or_else(operator).cloned();
        }
        let spec = object.spec;
        let mut resources = PodResources::of(&spec).ok();
        let Spec { node_name, volumes, priority, preemption_policy, scheduling_gates, .. } = spec;
        let priority = priority.unwrap_or(0);
        let mut allocations = std::mem::take(&mut status.container_statuses);
        allocations.append(&mut status.init_container_statuses);
        if let Some(resources) = &mut resources {
            resources.is_autoscaled = metadata.annotations.contains_key(VPA_ANNOTATION);
            if status.is_resize_infeasible() {
                resources.undo_resize(&allocations);
            }
        }
        let is_of_a_replica_set = metadata.controller().is_some_and(|owner| owner.is(Kind::is_replica_set));
        let has_a_revision = revision_labels(&metadata.labels).iter().any(|key| metadata.labels.contains_key(key));
        let is_nominated = node_name.is_empty() && !status.nominated_node_name.is_empty();
        let spec_json = if is_of_a_replica_set && !has_a_revision {
            Some(parse::<WholeSpec>(json)?.spec.get().into())
        } else {
            None
        };
        let pod = Self {
            spec_json,
            is_gated: !scheduling_gates.is_empty(),
            is_edited: metadata.generation > 1,
            nominated_node: is_nominated.then(|| status.nominated_node_name.as_str().into()),
            has_empty_dir: volumes.iter().any(|volume| volume.empty_dir.is_some()),
            claims: volumes.iter().filter_map(|volume| volume.claim(&metadata.name)).collect(),
            namespace: metadata.namespace_or(namespace).into(),
            started: unix_time(status.start_time.as_ref().unwrap_or(&metadata.creation_timestamp)),
            do_not_disrupt: DoNotDisrupt::of_pod(&metadata.annotations).map(Box::new),
            name: metadata.name,
            uid: metadata.uid.into(),
            labels: metadata.labels,
            unschedulable_message: if node_name.is_empty() {
                status.unschedulable_message().map(ArcStr::from)
            } else {
                None
            },
            node: node_name.into(),
            has_started: status.phase != "Pending",
            priority,
            preempts_below: if preemption_policy == "Never" { i32::MIN } else { priority },
            spec: 0,
            is_ready: status.is_ready(),
            is_terminating: metadata.deletion_timestamp.is_some(),
            deleted_by: metadata.deletion_timestamp.as_deref().map_or(0, unix_time),
            requests: resources.as_ref().map(|resources| Arc::new(resources.requests(&allocations))),
            resources: resources.map(Arc::new),
            is_replacement: false,
        };
        Ok(Some((pod, template)))
    }

    /// The labels that they all have, and that a new pod will have at admission.
    pub fn selector_of(pods: &[&Self]) -> Selector {
        let mut match_labels = pods.first().map(|pod| pod.labels.clone()).unwrap_or_default();
        match_labels.retain(|key, value| {
            !ADDED_LATER.contains(&key.as_str()) && pods.iter().all(|pod| pod.labels.get(key) == Some(value))
        });
        Selector { match_labels, ..Selector::default() }
    }

    /// Siblings are listed one after the other, and one copy of their labels will do.
    pub(super) fn share_with(&mut self, previous: &Self) {
        if self.labels == previous.labels {
            self.labels = previous.labels.clone();
        }
    }
}

#[derive(Deserialize)]
struct PodObject<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Deserialize)]
struct WholeSpec<'a> {
    #[serde(borrow)]
    spec: &'a RawValue,
}

/// A pod's status, as far as it is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    /// Before Kubernetes 1.33, which has a condition for it.
    resize: String,
    start_time: Option<String>,
    #[serde(deserialize_with = "list")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "list")]
    container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "list")]
    init_container_statuses: Vec<ContainerStatus>,
    pub nominated_node_name: String,
}

impl Status {
    pub fn has_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    fn is_resize_infeasible(&self) -> bool {
        self.resize == "Infeasible"
            || self.conditions.iter().any(|one| one.r#type == "PodResizePending" && one.reason == "Infeasible")
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|one| one.r#type == "Ready" && one.status == "True")
    }

    /// The scheduler's reasons, if it has found no node for the pod.
    pub fn unschedulable_message(&self) -> Option<&str> {
        let is_refusal =
            |one: &&Condition| one.r#type == "PodScheduled" && one.status == "False" && one.reason == "Unschedulable";
        self.conditions.iter().find(is_refusal).map(|condition| condition.message.as_str())
    }
}
