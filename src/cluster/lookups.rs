//! Fetching the facts that a plan asks for, within a deadline. A failure is a fact too, never an error.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use kube::api::ListParams;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::recent::Answers;
use super::{Api, ApiError, Resource};
use crate::metrics::Metrics;
use crate::policy::{Facts, Lookup, Need};
use crate::topology::Neighbour;
use crate::workload::read::or_default;
use crate::workload::{Controller, Kind, Namespace, NodeTerms, Object, Owner, Workload, parse};

/// Long enough for one burst of pods, and short enough that a change of scale is soon seen.
const BRIEFLY: Duration = Duration::from_secs(2);
const MOST_CLAIMS: usize = 64;
const PAGE: u32 = 250;

type Answer<T> = Result<T, ApiError>;

pub struct Lookups {
    api: Api,
    metrics: Arc<Metrics>,
    controllers: Answers<Answer<Arc<Controller>>>,
    claims: Answers<Answer<Claim>>,
}

#[derive(Clone)]
enum Claim {
    Unbound,
    /// With its volume's node affinity.
    Bound(Option<NodeTerms>),
}

/// Whom a look-up is for, as the log names it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> From<&'a Workload> for Subject<'a> {
    /// A controller's pod has no name yet, so its owner stands for it.
    fn from(workload: &'a Workload) -> Self {
        let owner = workload.owner.as_ref().filter(|_| workload.kind == Kind::Pod);
        let (kind, name) = owner.map_or((workload.kind.name(), &workload.name), |owner| (&owner.kind, &owner.name));
        Self { namespace: &workload.namespace, kind, name }
    }
}

impl Lookups {
    pub fn new(api: Api, metrics: Arc<Metrics>) -> Self {
        Self { api, metrics, controllers: Answers::new(BRIEFLY), claims: Answers::new(BRIEFLY) }
    }

    /// Calls `decide` until it lacks nothing.
    pub async fn settle<T>(
        &self,
        workload: &Workload,
        mut facts: Facts,
        deadline: Instant,
        decide: impl Fn(&Facts) -> Result<T, Need>,
    ) -> T {
        let owner = workload.owner.as_ref();
        if let Some(Ok(known)) = owner.and_then(|owner| self.controllers.known((&workload.namespace, owner))) {
            facts.controller = Lookup::Known(known);
        }
        loop {
            match (decide(&facts), owner) {
                (Ok(decision), _) => return decision,
                (Err(Need::Controller), None) => facts.controller = Lookup::Failed,
                // Boxed, or every review would carry these futures' many kilobytes.
                (Err(Need::Controller), Some(owner)) => {
                    facts.controller = Box::pin(self.controller(&workload.namespace, owner, deadline)).await.into();
                }
                (Err(Need::Volumes), _) => {
                    let volumes = self.bounded(workload.into(), deadline, self.volumes(workload));
                    facts.volumes = Box::pin(volumes).await.into();
                }
            }
        }
    }

    /// Never shared: a fetch that is under way may have begun before the label was set.
    pub async fn namespace(&self, subject: Subject<'_>, deadline: Instant) -> Option<Namespace> {
        let fetching = self.api.get(Resource::NAMESPACES, None, subject.namespace);
        Box::pin(self.bounded(subject, deadline, fetching)).await.map(Option::unwrap_or_default)
    }

    pub(super) async fn controller(
        &self,
        namespace: &str,
        owner: &Owner,
        deadline: Instant,
    ) -> Option<Arc<Controller>> {
        let fetching = async {
            let own = self.read_controller(Kind::of(owner).unwrap_or(Kind::ReplicaSet), namespace, &owner.name).await?;
            if Kind::of(&own.workload) != Some(Kind::Deployment) {
                return Ok(Arc::new(own));
            }
            let deployment = self.read_controller(Kind::Deployment, namespace, &own.workload.name).await?;
            Ok(Arc::new(own.under(&deployment)))
        };
        // The next pod after a single replica, and a StatefulSet's next member, usually mean that the count has changed.
        let lasts = |found: &Answer<Arc<Controller>>| {
            Kind::of(owner) == Some(Kind::ReplicaSet) && found.as_ref().is_ok_and(|controller| controller.replicas > 1)
        };
        let subject = Subject { namespace, kind: &owner.kind, name: &owner.name };
        self.bounded(subject, deadline, self.controllers.get((namespace, owner), fetching, lasts)).await
    }

    /// How many members of a pod's StatefulSet are not ready.
    pub(super) async fn members_down(&self, member: &Workload, deadline: Instant) -> Option<u32> {
        let subject = Subject::from(member);
        let fetching = self.api.get(Resource::of(Kind::StatefulSet), Some(subject.namespace), subject.name);
        let StatefulSet { spec, status } = self.bounded(subject, deadline, fetching).await??;
        Some(spec.replicas.saturating_sub(status.ready_replicas))
    }

    /// The pods of `pod`'s namespace that have these labels and a node.
    pub(super) async fn neighbours(&self, pod: &Workload, labels: &str, deadline: Instant) -> Option<Vec<Neighbour>> {
        let placed = ListParams::default().fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
        // The API server's cache spares etcd, but comes in one piece, which a whole namespace might be too large for.
        let params = if labels.is_empty() { placed.limit(PAGE) } else { placed.labels(labels).match_any() };
        let mut neighbours = Vec::new();
        let add = |json: &str, _| {
            if let Ok(Object { metadata: Some(metadata), spec }) = parse(json) {
                let is_terminating = metadata.deletion_timestamp.is_some();
                neighbours.push(Neighbour { labels: metadata.labels, node: spec.node_name, is_terminating });
            }
        };
        self.bounded(pod.into(), deadline, self.api.list(Resource::PODS, Some(&pod.namespace), params, add)).await?;
        Some(neighbours)
    }

    async fn read_controller(&self, kind: Kind, namespace: &str, name: &str) -> Answer<Controller> {
        let json = self.api.get_json(Resource::of(kind), Some(namespace), name).await?;
        let controller = parse(&json).and_then(|object| Controller::read(kind, &object));
        controller
            .map_err(|fault| ApiError::new("get", Resource::of(kind), format!("unreadable {}", fault.path.join("."))))
    }

    async fn volumes(&self, workload: &Workload) -> Answer<Vec<NodeTerms>> {
        if workload.claims.len() > MOST_CLAIMS {
            return Err(ApiError::new("get", Resource::CLAIMS, format!("a pod has over {MOST_CLAIMS}")));
        }
        // "Unbound" is never kept: it stops being true the moment that the pod is scheduled.
        let lasts = |found: &Answer<Claim>| matches!(found, Ok(Claim::Bound(_)));
        let namespace = &workload.namespace;
        let each =
            workload.claims.iter().map(|name| self.claims.get((namespace, name), self.claim(namespace, name), lasts));
        let affinity = |claim: Claim| if let Claim::Bound(affinity) = claim { affinity } else { None };
        Ok(try_join_all(each).await?.into_iter().filter_map(affinity).collect())
    }

    async fn claim(&self, namespace: &str, name: &str) -> Answer<Claim> {
        let found: Option<VolumeObject> = self.api.get(Resource::CLAIMS, Some(namespace), name).await?;
        let Some(volume) = found.map(|claim| claim.spec.volume_name).filter(|volume| !volume.is_empty()) else {
            return Ok(Claim::Unbound);
        };
        Ok(Claim::Bound(self.api.get(Resource::VOLUMES, None, &volume).await?.and_then(VolumeObject::node_affinity)))
    }

    async fn bounded<T>(
        &self,
        subject: Subject<'_>,
        deadline: Instant,
        fetching: impl Future<Output = Answer<T>>,
    ) -> Option<T> {
        let answer = timeout_at(deadline, fetching).await;
        let Subject { namespace, kind, name } = subject;
        match &answer {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => warn!(namespace, kind, name, %error, "look-up failed"),
            Err(_) => warn!(namespace, kind, name, "look-up timed out"),
        }
        let found = answer.ok().and_then(Result::ok);
        self.metrics.lookups.count(if found.is_some() { "ok" } else { "failed" });
        found
    }
}

#[derive(Deserialize)]
struct StatefulSet {
    spec: Counts,
    #[serde(default)]
    status: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    replicas: u32,
    ready_replicas: u32,
}

/// A PersistentVolume or a claim.
#[derive(Deserialize)]
pub struct VolumeObject {
    #[serde(default)]
    pub metadata: crate::workload::Metadata,
    pub spec: VolumeSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    #[serde(default, deserialize_with = "or_default")]
    pub volume_name: String,
    node_affinity: Option<VolumeAffinity>,
}

#[derive(Deserialize)]
struct VolumeAffinity {
    required: Option<NodeTerms>,
}

impl VolumeObject {
    pub fn node_affinity(self) -> Option<NodeTerms> {
        self.spec.node_affinity?.required
    }
}
