//! Fetching the facts that a plan asks for, within a deadline. A failure is a fact too, never an error.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::recent::Recent;
use super::{Api, ApiError, Resource};
use crate::metrics::Metrics;
use crate::policy::{Facts, Lookup, Need};
use crate::workload::read::or_default;
use crate::workload::{Controller, Kind, Namespace, NodeTerms, Owner, Workload, parse};

/// Long enough for one burst of pods, and short enough that a change of scale is soon seen.
const BRIEFLY: Duration = Duration::from_secs(2);
const MOST_CLAIMS: usize = 64;

pub struct Lookups {
    api: Api,
    metrics: Arc<Metrics>,
    controllers: Recent<Option<Arc<Controller>>>,
    bound_claims: Recent<Option<NodeTerms>>,
}

impl Lookups {
    pub fn new(api: Api, metrics: Arc<Metrics>) -> Self {
        Self { api, metrics, controllers: Recent::new(BRIEFLY), bound_claims: Recent::new(BRIEFLY) }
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
        if let Some(known) = owner.and_then(|owner| self.controllers.get((&workload.namespace, owner))) {
            facts.controller = known.into();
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
                    facts.volumes = Box::pin(self.bounded(deadline, self.volumes(workload))).await.into();
                }
            }
        }
    }

    pub async fn namespace(&self, name: &str, deadline: Instant) -> Option<Namespace> {
        Box::pin(self.bounded(deadline, self.api.get(Resource::NAMESPACES, None, name)))
            .await
            .map(Option::unwrap_or_default)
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
                return Ok(own);
            }
            let deployment = self.read_controller(Kind::Deployment, namespace, &own.workload.name).await?;
            Ok(own.under(&deployment))
        };
        let found = self.bounded(deadline, fetching).await.map(Arc::new);
        // The next pod after a single replica, and a StatefulSet's next member, usually mean that the count has changed.
        if Kind::of(owner) == Some(Kind::ReplicaSet) && found.as_ref().is_none_or(|controller| controller.replicas > 1)
        {
            self.controllers.put((namespace, owner), found.clone());
        }
        found
    }

    async fn read_controller(&self, kind: Kind, namespace: &str, name: &str) -> Result<Controller, ApiError> {
        let json = self.api.get_json(Resource::of(kind), Some(namespace), name).await?;
        let controller = parse(&json).and_then(|object| Controller::read(kind, &object));
        controller
            .map_err(|fault| ApiError::new("get", Resource::of(kind), format!("unreadable {}", fault.path.join("."))))
    }

    async fn volumes(&self, workload: &Workload) -> Result<Vec<NodeTerms>, ApiError> {
        if workload.claims.len() > MOST_CLAIMS {
            return Err(ApiError::new("get", Resource::CLAIMS, format!("a pod has over {MOST_CLAIMS}")));
        }
        let each = workload.claims.iter().map(|claim| self.volume(&workload.namespace, claim));
        Ok(try_join_all(each).await?.into_iter().flatten().collect())
    }

    async fn volume(&self, namespace: &str, claim: &str) -> Result<Option<NodeTerms>, ApiError> {
        if let Some(known) = self.bound_claims.get((namespace, claim)) {
            return Ok(known);
        }
        let found: Option<VolumeObject> = self.api.get(Resource::CLAIMS, Some(namespace), claim).await?;
        // "Unbound" is never kept: it stops being true the moment that the pod is scheduled.
        let Some(name) = found.map(|claim| claim.spec.volume_name).filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let affinity = self.api.get(Resource::VOLUMES, None, &name).await?.and_then(VolumeObject::node_affinity);
        self.bound_claims.put((namespace, claim), affinity.clone());
        Ok(affinity)
    }

    async fn bounded<T>(&self, deadline: Instant, fetching: impl Future<Output = Result<T, ApiError>>) -> Option<T> {
        let answer = timeout_at(deadline, fetching).await;
        match &answer {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => warn!(%error, "look-up failed"),
            Err(_) => warn!("look-up timed out"),
        }
        let found = answer.ok().and_then(Result::ok);
        self.metrics.lookups.count(if found.is_some() { "ok" } else { "failed" });
        found
    }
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
