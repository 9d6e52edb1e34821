//! The writes that take a pod out of service: detaching it, so that its ReplicaSet replaces it while it serves, giving it
//! back, marking it as held or let go, and evicting it.

use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use serde_json::json;

use crate::cluster::{ApiError, Cluster, resource};
use crate::names::{HELD_SINCE, LET_GO_AT};
use crate::server::events::{EventTarget, Events};
use crate::snapshot::{ResourceKind, unix_time};
use crate::workload::{Labels, OwnerRef, TEMPLATE_HASH_LABEL};

pub struct Mover<'a> {
    /// Its client tries nothing again by itself, so that no write is made late.
    pub cluster: &'a Cluster,
    pub events: &'a Events,
}

/// One version of a pod.
pub struct PodVersion {
    pub namespace: String,
    pub name: String,
    pub resource_version: String,
    pub owner: OwnerRef,
    pub is_detached: bool,
}

/// What drain protection has written on a pod. Both are Unix times.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DrainMarks {
    pub held_since: Option<i64>,
    pub let_go_at: Option<i64>,
}

impl DrainMarks {
    /// `None` for a pod that has neither annotation.
    pub fn read(annotations: &Labels) -> Option<Self> {
        let [held_since, let_go_at] = [HELD_SINCE, LET_GO_AT].map(|key| annotations.value(key).map(unix_time));
        held_since.or(let_go_at).map(|_| Self { held_since, let_go_at })
    }
}

/// A Deployment ends a ReplicaSet's name with it, so a pod that is detached need not remember it.
pub fn template_hash(replica_set: &OwnerRef) -> &str {
    replica_set.name.rsplit('-').next().unwrap_or_default()
}

impl Mover<'_> {
    pub async fn detach(&self, pod: &PodVersion, marks: DrainMarks, dry_run: bool) -> Result<(), ApiError> {
        self.patch(pod, marks, true, dry_run).await
    }

    pub async fn mark(&self, pod: &PodVersion, marks: DrainMarks) -> Result<(), ApiError> {
        self.patch(pod, marks, pod.is_detached, false).await
    }

    /// The ReplicaSet then has a pod too many, and removes one. If it has been rolled out meanwhile, that is this one.
    /// The pod is left with these `marks`.
    pub async fn take_back(&self, pod: &PodVersion, marks: DrainMarks) -> Result<(), ApiError> {
        let PodVersion { namespace, name, owner, .. } = pod;
        let outcome = self.patch(pod, marks, false, false).await;
        if let Err(error) = &outcome
            && pod.is_detached
            && !error.is_conflict()
            && !error.is_not_found()
        {
            let about = EventTarget::owner(namespace, owner);
            self.events.say(&about, "PodNotTakenBack", ("not taken back", name), || {
                format!("pod {name} is detached from its ReplicaSet and still serves; it will be tried again: {error}")
            });
        }
        outcome
    }

    /// For a pod that neither a move nor a held eviction is about any more.
    pub async fn take_back_forgotten(&self, pod: &PodVersion) -> Result<(), ApiError> {
        self.take_back(pod, DrainMarks::default()).await?;
        let PodVersion { namespace, name, resource_version, owner, is_detached } = pod;
        if *is_detached {
            self.events.say(&EventTarget::owner(namespace, owner), "PodTakenBack", ("taken back", name, resource_version), || {
                format!("pod {name} was detached for a move or a drain that has ended, and belongs to its ReplicaSet again")
            });
        }
        Ok(())
    }

    /// The only code that evicts a pod.
    pub async fn evict(&self, namespace: &str, pod: &str, uid: &str, dry_run: bool) -> Result<(), ApiError> {
        // A StatefulSet's next pod has the same name. A resource version would fail on any change, and spend the PDB.
        let same = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(same)),
            post_options: PostParams { dry_run, field_manager: None },
        };
        let pods = self.cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(namespace));
        let evicting = async {
            let request = Request::new(pods.resource_url()).evict(pod, &params);
            self.cluster.client.request_text(request.map_err(kube::Error::BuildRequest)?).await
        };
        self.cluster.send("evict pods", evicting).await.map(drop)
    }

    /// It fails if the pod has changed since this version.
    async fn patch(
        &self,
        pod: &PodVersion,
        marks: DrainMarks,
        is_detached: bool,
        dry_run: bool,
    ) -> Result<(), ApiError> {
        let text = |time: Option<i64>| Some(Timestamp::from_second(time?).ok()?.to_string());
        let mut metadata = json!({
            "resourceVersion": pod.resource_version,
            "annotations": {HELD_SINCE: text(marks.held_since), LET_GO_AT: text(marks.let_go_at)},
        });
        if is_detached != pod.is_detached {
            metadata["labels"] = json!({TEMPLATE_HASH_LABEL: (!is_detached).then(|| template_hash(&pod.owner))});
            metadata["ownerReferences"] = json!([{"uid": pod.owner.uid, "controller": !is_detached}]);
        }
        let patch = Patch::Strategic(json!({"metadata": metadata}));
        let pods = self.cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(&pod.namespace));
        let params = PatchParams { dry_run, ..PatchParams::default() };
        self.cluster.send("patch pods", pods.patch(&pod.name, &params, &patch)).await.map(drop)
    }
}
