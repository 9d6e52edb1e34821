//! Fetching the facts that a plan asks for, within a deadline. A failure is a fact too, never an error.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, try_join_all};
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::recent::{Answers, Recent};
use super::{ApiError, Cluster, RawObject, optional, resource};
use crate::policy::{Facts, Lookup, Need};
use crate::snapshot::{Builder, Claim, CsiDrivers, Pdb, ResourceKind, Snapshot, VolumeObject, read_service};
use crate::workload::{
    Controller, Kind, Labels, Metadata, Namespace, OwnerRef, PodTemplate, Selector, TEMPLATE_HASH_LABEL, parse,
};

/// Long enough for one burst of pods, and short enough that a change of scale is soon seen.
const BRIEFLY: Duration = Duration::from_secs(2);
const MOST_CLAIMS: usize = 64;
const MOST_SELECTORS: usize = 4;
const MOST_LABEL_SETS: usize = 16;
const PAGE: u32 = 250;
pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

type Answer<T> = Result<T, ApiError>;

type Observer = dyn Fn(LookupTarget, Option<Failure>) + Send + Sync;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error(transparent)]
    Refused(ApiError),
}

pub struct Lookups {
    cluster: Cluster,
    observer: Box<Observer>,
    controllers: Answers<Answer<Arc<Controller>>>,
    /// By owner, the pods in its present burst.
    bursts: Recent<usize>,
    claims: Answers<Answer<Option<Claim>>>,
    selected: Answers<Answer<Vec<Labels>>>,
    services: Answers<Answer<HashMap<String, String>>>,
}

/// Whom a look-up is for, as the log names it.
#[derive(Clone, Copy)]
pub struct LookupTarget<'a> {
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> From<&'a PodTemplate> for LookupTarget<'a> {
    /// A controller's pod has no name yet, so its owner stands for it.
    fn from(workload: &'a PodTemplate) -> Self {
        let owner = if workload.kind == Kind::Pod { workload.owner.as_ref() } else { None };
        let (kind, name) = owner.map_or((workload.kind.name(), &workload.name), |owner| (&owner.kind, &owner.name));
        Self { namespace: &workload.namespace, kind, name }
    }
}

impl Lookups {
    /// `observer` is told how each look-up ends.
    pub fn new(cluster: Cluster, observer: impl Fn(LookupTarget, Option<Failure>) + Send + Sync + 'static) -> Self {
        Self {
            cluster,
            observer: Box::new(observer),
            controllers: Answers::new(BRIEFLY),
            bursts: Recent::new(BRIEFLY),
            claims: Answers::new(BRIEFLY),
            selected: Answers::new(BRIEFLY),
            services: Answers::new(BRIEFLY),
        }
    }

    /// Calls `decide` until it lacks nothing.
    pub async fn settle<T>(
        &self,
        workload: &PodTemplate,
        mut facts: Facts,
        deadline: Instant,
        decide: impl Fn(&Facts) -> Result<T, Need>,
    ) -> T {
        let owner = workload.owner.as_ref();
        if let Some(known) = owner.and_then(|owner| self.controller_of_next_pod(&workload.namespace, owner)) {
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
                    let volumes =
                        self.bounded(workload.into(), deadline, self.claims(&workload.namespace, &workload.claims));
                    facts.volumes = Box::pin(volumes).await.into();
                }
                (Err(Need::Pdbs), _) => {
                    let pdbs = self.bounded(workload.into(), deadline, self.pdbs(&workload.namespace));
                    facts.pdbs = Box::pin(pdbs).await.into();
                }
                (Err(Need::Pods(selector)), _) => {
                    let mut answers = if let Lookup::Known(earlier) = facts.pods { earlier } else { Vec::new() };
                    let has_time = answers.len() < MOST_SELECTORS;
                    let found =
                        OptionFuture::from(has_time.then(|| Box::pin(self.selected(workload, &selector, deadline))));
                    facts.pods = match found.await.flatten() {
                        Some(labels) => {
                            answers.push((selector, labels));
                            Lookup::Known(answers)
                        }
                        None => Lookup::Failed,
                    };
                }
            }
        }
    }

    /// The one that was read for an earlier pod of this burst, unless the burst has outgrown its replica count. That
    /// means a scale-up or pods that keep failing, so the count is read again, and ever less often.
    fn controller_of_next_pod(&self, namespace: &str, owner: &OwnerRef) -> Option<Arc<Controller>> {
        let pods = self.bursts.count((namespace, owner));
        let known = self.controllers.known((namespace, owner))?.ok()?;
        if pods.saturating_sub(known.replicas).is_power_of_two() {
            self.controllers.forget((namespace, owner));
            return None;
        }
        Some(known)
    }

    /// Never shared: a fetch that is under way may have begun before the label was set.
    pub async fn namespace(&self, subject: LookupTarget<'_>, deadline: Instant) -> Option<Namespace> {
        let fetching = self.find(ResourceKind::Namespace, None, subject.namespace);
        Box::pin(self.bounded(subject, deadline, fetching)).await.map(Option::unwrap_or_default)
    }

    pub async fn controller(&self, namespace: &str, owner: &OwnerRef, deadline: Instant) -> Option<Arc<Controller>> {
        let fetching = async {
            let own = self.read_controller(Kind::of(owner).unwrap_or(Kind::ReplicaSet), namespace, &owner.name).await?;
            let Some(parent) = Kind::of(&own.workload).filter(|kind| kind.is_deployment()) else {
                return Ok(Arc::new(own));
            };
            let deployment = self.read_controller(parent, namespace, &own.workload.name).await?;
            Ok(Arc::new(own.under(&deployment)))
        };
        // The next pod after a single replica, and a StatefulSet's next member, usually mean that the count has changed.
        let lasts = |found: &Answer<Arc<Controller>>| {
            owner.is(Kind::is_replica_set) && found.as_ref().is_ok_and(|controller| controller.replicas > 1)
        };
        let subject = LookupTarget { namespace, kind: &owner.kind, name: &owner.name };
        self.bounded(subject, deadline, self.controllers.get((namespace, owner), Box::pin(fetching), lasts)).await
    }

    /// How many members a pod's StatefulSet asks for, and how many are ready.
    pub async fn members(&self, member: &PodTemplate, deadline: Instant) -> Option<(usize, usize)> {
        let subject = LookupTarget::from(member);
        let fetching = self.find(ResourceKind::Controller(Kind::StatefulSet), Some(subject.namespace), subject.name);
        let StatefulSet { spec, status } = self.bounded(subject, deadline, fetching).await??;
        Some((spec.replicas as usize, status.ready_replicas as usize))
    }

    /// The pods of `pod`'s namespace that have these labels and a node.
    pub async fn neighbours(&self, pod: &PodTemplate, labels: &str, deadline: Instant) -> Option<Snapshot> {
        let placed = ListParams::default().fields(&format!("spec.nodeName!=,{UNFINISHED}"));
        // The API server's cache spares etcd, but comes in one piece, which a whole namespace might be too large for.
        let params = if labels.is_empty() { placed.limit(PAGE) } else { placed.labels(labels).match_any() };
        let pods = resource(ResourceKind::Pod.type_names());
        let mut neighbours = Builder::default();
        let add = |object: &RawObject, _| _ = neighbours.add(ResourceKind::Pod, object.json(), "");
        self.bounded(pod.into(), deadline, self.cluster.list(&pods, Some(&pod.namespace), params, add)).await?;
        Some(neighbours.finish())
    }

    /// The labels of a few of the pods that a selector matches in `pod`'s namespace. Copies are left out.
    async fn selected(&self, pod: &PodTemplate, selector: &Selector, deadline: Instant) -> Option<Vec<Labels>> {
        let fetching = async {
            let params = ListParams::default().labels(&selector.to_query()).fields(UNFINISHED).match_any();
            let pods = resource(ResourceKind::Pod.type_names());
            let mut found = Vec::new();
            let add =
                |object: &RawObject, _| found.extend(parse(object.json()).map(|Labelled { metadata }| metadata.labels));
            self.cluster.list(&pods, Some(&pod.namespace), params, add).await?;
            found.dedup();
            found.truncate(MOST_LABEL_SETS);
            Ok(found)
        };
        // Two workloads of one chart are created within a moment, so "none" soon stops being true.
        let lasts = |found: &Answer<Vec<Labels>>| found.as_ref().is_ok_and(|labels| !labels.is_empty());
        self.bounded(pod.into(), deadline, self.selected.get((&pod.namespace, selector), Box::pin(fetching), lasts))
            .await
    }

    /// The names of the Services that select on a `pod-template-hash`, by that hash.
    pub async fn services_of_one_revision(&self, namespace: &str) -> Answer<HashMap<String, String>> {
        let fetching = async {
            let mut found = HashMap::new();
            let add = |object: &RawObject, _| {
                if let Ok(Some((service, selector))) = read_service(object.json(), namespace) {
                    found.extend(selector.get(TEMPLATE_HASH_LABEL).map(|hash| (hash.clone(), service.name)));
                }
            };
            let services = resource(ResourceKind::Service.type_names());
            self.cluster.list(&services, Some(namespace), ListParams::default().limit(PAGE), add).await?;
            Ok(found)
        };
        self.services.get(namespace, Box::pin(fetching), Result::is_ok).await
    }

    async fn pdbs(&self, namespace: &str) -> Answer<Vec<Pdb>> {
        let pdbs = resource(ResourceKind::Pdb.type_names());
        let mut found = Vec::new();
        let add = |object: &RawObject, _| found.extend(Pdb::read(object.json(), namespace));
        self.cluster.list(&pdbs, Some(namespace), ListParams::default().match_any(), add).await?;
        Ok(found)
    }

    async fn read_controller(&self, kind: Kind, namespace: &str, name: &str) -> Answer<Controller> {
        let read = |json: &str| Controller::read(kind, &parse(json)?);
        self.cluster.get(&resource(ResourceKind::Controller(kind).type_names()), Some(namespace), name, read).await
    }

    async fn find<T: DeserializeOwned>(
        &self,
        resource_kind: ResourceKind,
        namespace: Option<&str>,
        name: &str,
    ) -> Answer<Option<T>> {
        optional(self.cluster.get(&resource(resource_kind.type_names()), namespace, name, |json| parse(json)).await)
    }

    /// Those of them that exist.
    pub async fn claims(&self, namespace: &str, names: &[String]) -> Answer<Vec<Claim>> {
        if names.len() > MOST_CLAIMS {
            return Err(ApiError::new("get persistentvolumeclaims", None, format!("a pod has over {MOST_CLAIMS}")));
        }
        // "Unbound" is never kept: it stops being true the moment that the pod is scheduled.
        let lasts = |found: &Answer<Option<Claim>>| matches!(found, Ok(Some(claim)) if !claim.volume.is_empty());
        let each = names.iter().map(|name| self.claims.get((namespace, name), self.claim(namespace, name), lasts));
        Ok(try_join_all(each).await?.into_iter().flatten().collect())
    }

    async fn claim(&self, namespace: &str, name: &str) -> Answer<Option<Claim>> {
        let mut claim = self.find(ResourceKind::Claim, Some(namespace), name).await?.map(VolumeObject::into_claim);
        if let Some(bound) = claim.as_mut().filter(|claim| !claim.volume.is_empty())
            && let Some(volume) = self.find::<VolumeObject>(ResourceKind::Volume, None, &bound.volume).await?
        {
            bound.bind(volume.into_volume(), &CsiDrivers::default());
        }
        Ok(claim)
    }

    async fn bounded<T>(
        &self,
        subject: LookupTarget<'_>,
        deadline: Instant,
        fetching: impl Future<Output = Answer<T>>,
    ) -> Option<T> {
        let (found, failure) = match timeout_at(deadline, fetching).await {
            Ok(Ok(found)) => (Some(found), None),
            Ok(Err(error)) => (None, Some(Failure::Refused(error))),
            Err(_) => (None, Some(Failure::TimedOut)),
        };
        (self.observer)(subject, failure);
        found
    }
}

#[derive(Deserialize)]
struct Labelled {
    metadata: Metadata,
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
