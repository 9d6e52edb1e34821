//! The little that is kept of each pod. What siblings have in common is kept once.

use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use serde::Deserialize;
use tokio::time::Instant;

use crate::names::{self, OWN_COST};
use crate::server::moves::{DrainMarks, PodVersion, template_hash};
use crate::snapshot::{DoNotDisrupt, Pod, Status, unix_time};
use crate::workload::{
    Invalid, Kind, Labels, Metadata, Object, OwnerRef, PER_POD_LABELS, PodTemplate, Spec, TEMPLATE_HASH_LABEL, parse,
};

pub const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub struct CachedPod {
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub progress: PodProgress,
    /// A Unix time.
    pub created: i64,
    pub grace_seconds: u32,
    pub cost: Cost,
    pub is_unschedulable: bool,
    /// Whether the scheduler is preempting for it.
    pub is_nominated: bool,
    pub claims: Box<[String]>,
    /// With when its `let_go_at` was first seen. Every replica sees the marks of several pods in the same order.
    pub marks: Option<Box<(DrainMarks, Instant)>>,
    pub shared_spec: Rc<SharedSpec>,
}

/// A workload is still while this is, for each of its pods.
#[derive(PartialEq, Eq)]
pub struct PodProgress {
    pub node: Box<str>,
    pub is_ready: bool,
    pub is_terminating: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// Without the annotation it is 0.
    Ours(i32),
    Foreign,
}

/// A pod's requests are not here. They are read when it is about to be moved.
#[derive(PartialEq, Eq)]
pub struct SharedSpec {
    pub owner: Option<OwnerRef>,
    pub detached_from: Option<OwnerRef>,
    /// Whether it could be found again by its name, and given its label back, if it were detached.
    pub is_detachable: bool,
    /// `None` if it is over a limit. Such a pod is left alone here, as it is at admission.
    pub template: Option<PodTemplate>,
    priority: i32,
    do_not_disrupt: Option<Box<DoNotDisrupt>>,
}

impl Hash for SharedSpec {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.owner, self.template.as_ref().map(|template| (&template.labels, &template.placement))).hash(hasher);
    }
}

impl Cost {
    pub fn of(annotations: &Labels) -> Self {
        let Some(cost) = annotations.value(COST) else { return Self::Ours(0) };
        if annotations.value(OWN_COST) == Some(cost) {
            cost.parse().map_or(Self::Foreign, Self::Ours)
        } else {
            Self::Foreign
        }
    }
}

impl CachedPod {
    pub fn read(json: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Stored<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            spec: Spec<'a>,
            #[serde(default)]
            status: Status,
        }

        let Stored { metadata, mut spec, status } = parse(json)?;
        let node = std::mem::take(&mut spec.node_name).into();
        let is_terminating = metadata.deletion_timestamp.is_some();
        Ok(Self {
            uid: metadata.uid.as_str().into(),
            resource_version: metadata.resource_version.as_str().into(),
            progress: PodProgress { node, is_ready: status.is_ready(), is_terminating },
            created: unix_time(&metadata.creation_timestamp),
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(0).try_into().unwrap_or(u32::MAX),
            cost: Cost::of(&metadata.annotations),
            is_unschedulable: status.unschedulable_message().is_some(),
            is_nominated: !status.nominated_node_name.is_empty(),
            claims: spec.volumes.iter().filter_map(|volume| volume.claim(&metadata.name)).collect(),
            marks: DrainMarks::read(&metadata.annotations).map(|marks| Box::new((marks, Instant::now()))),
            shared_spec: Rc::new(SharedSpec::new(metadata, spec)),
        })
    }

    pub fn is_of(&self, owner: &OwnerRef) -> bool {
        self.shared_spec.owner.as_ref().is_some_and(|own| own.uid == owner.uid)
    }

    pub fn version(&self, namespace: &str, name: &str, owner: &OwnerRef) -> PodVersion {
        PodVersion {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            resource_version: self.resource_version.to_string(),
            owner: owner.clone(),
            is_detached: self.shared_spec.detached_from.is_some(),
        }
    }

    /// `alike` is from [`SharedSpec::as_pod`].
    pub fn as_pod(&self, name: &str, alike: &Pod) -> Pod {
        Pod {
            name: name.to_owned(),
            uid: (*self.uid).into(),
            node: (*self.progress.node).into(),
            is_ready: self.progress.is_ready,
            is_terminating: self.progress.is_terminating,
            started: self.created,
            claims: self.claims.to_vec(),
            ..alike.clone()
        }
    }
}

impl SharedSpec {
    fn new(mut metadata: Metadata, mut spec: Spec) -> Self {
        let owner = metadata.controller().cloned();
        let detached_from = metadata.detached_from().cloned();
        let do_not_disrupt = DoNotDisrupt::of_pod(&metadata.annotations).map(Box::new);
        let is_detachable = owner.as_ref().is_some_and(|owner| {
            metadata.labels.value(TEMPLATE_HASH_LABEL) == Some(template_hash(owner))
                && metadata.generate_name.strip_suffix('-') == Some(&owner.name)
        });
        let priority = spec.priority.unwrap_or(0);
        metadata.name.clear();
        metadata.labels.retain(|key, _| !PER_POD_LABELS.contains(&key.as_str()));
        let kept =
            [names::APPLIED, names::SKIP, names::MERGE_TERMS, do_not_disrupt.as_ref().map_or("", |one| one.annotation)];
        metadata.annotations.retain(|key, _| kept.contains(&key.as_str()));
        spec.volumes.clear();
        // Each daemon names its own node.
        spec.affinity.take_if(|_| owner.as_ref().and_then(Kind::of) == Some(Kind::DaemonSet));
        let template = PodTemplate::read(Kind::Pod, &Object { metadata: Some(metadata), spec }, "").ok();
        // A detached pod still serves as one of its Deployment's replicas.
        let template =
            template.map(|template| PodTemplate { owner: template.owner.or(detached_from.clone()), ..template });
        Self { owner, detached_from, is_detachable, template, priority, do_not_disrupt }
    }

    /// A pod with no name and no node.
    pub fn as_pod(&self, template: &PodTemplate) -> Pod {
        Pod {
            namespace: template.namespace.as_str().into(),
            labels: template.labels.clone(),
            has_started: true,
            priority: self.priority,
            preempts_below: template.preempts_below,
            do_not_disrupt: self.do_not_disrupt.clone(),
            requests: Some(Arc::default()),
            ..Pod::default()
        }
    }
}
