//! The kinds of object that make pods, and the labels that their controllers add.

use super::object::Owner;

/// Stands for a label value that a controller chooses when it creates the pod.
pub const PLACEHOLDER: &str = "known-at-admission";
/// The same, in a workload whose own selectors hold the first.
pub const OTHER_PLACEHOLDER: &str = "chosen-at-admission";
/// The labels that tell a Deployment's or a Rollout's revisions apart.
pub const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];
/// Labels whose value differs between the pods of one workload.
pub const PER_POD_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Pod,
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
    CronJob,
    Rollout,
    /// Any custom resource that has placement fields.
    Resource,
}

impl Kind {
    /// Those that have a name in Kubernetes.
    pub const ALL: [Self; 8] = [
        Self::Pod,
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::ReplicaSet,
        Self::Job,
        Self::CronJob,
        Self::Rollout,
    ];

    /// The group matters: other projects have a `StatefulSet` or a `Job` of their own.
    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name && kind.group() == group)
    }

    pub fn of(owner: &Owner) -> Option<Self> {
        Self::find(owner.group(), &owner.kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicaSet => "ReplicaSet",
            Self::Job => "Job",
            Self::CronJob => "CronJob",
            Self::Rollout => "Rollout",
            Self::Resource => "Resource",
        }
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::Pod => "v1",
            Self::Deployment | Self::StatefulSet | Self::DaemonSet | Self::ReplicaSet => "apps/v1",
            Self::Job | Self::CronJob => "batch/v1",
            Self::Rollout => "argoproj.io/v1alpha1",
            Self::Resource => "",
        }
    }

    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn reference(self, name: &str, uid: &str) -> Owner {
        let (api_version, kind) = (self.api_version().to_owned(), self.name().to_owned());
        Owner { api_version, kind, name: name.to_owned(), uid: uid.to_owned(), controller: true }
    }

    /// Where the pod spec is in an object of this kind.
    pub fn pod_spec_path(self) -> &'static [&'static str] {
        match self {
            Self::Pod | Self::Resource => &["spec"],
            Self::CronJob => &["spec", "jobTemplate", "spec", "template", "spec"],
            _ => &["spec", "template", "spec"],
        }
    }

    /// The kind that owns this kind's pods directly.
    pub(super) fn pod_owner(self) -> Self {
        match self {
            Self::Deployment | Self::Rollout => Self::ReplicaSet,
            Self::CronJob => Self::Job,
            other => other,
        }
    }

    pub fn added_labels(self) -> &'static [&'static str] {
        match self {
            Self::Deployment => &REVISION_LABELS[..1],
            Self::Rollout => &REVISION_LABELS[1..],
            Self::StatefulSet => {
                &["controller-revision-hash", "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"]
            }
            Self::Job | Self::CronJob => {
                &["job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"]
            }
            Self::Pod | Self::DaemonSet | Self::ReplicaSet | Self::Resource => &[],
        }
    }
}
