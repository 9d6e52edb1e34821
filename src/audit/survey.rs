//! Reading a cluster, in pages. What cannot be read is noted, and the rest is kept.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indicatif::ProgressBar;
use kube::api::ListParams;

use crate::cluster::{Api, ApiError, Resource, VolumeObject};
use crate::names;
use crate::topology::{NodeStore, Topology};
use crate::workload::{Controller, Invalid, Kind, Namespace, NodeTerms, Object, Owner, Workload, parse};

const PAGE: u32 = 250;

/// Namespace, kind and name.
type Key = (String, String, String);

#[derive(Default)]
pub struct Survey {
    pub topology: Topology,
    pub namespaces: HashMap<String, Namespace>,
    pub daemon_sets: Vec<Workload>,
    pub groups: BTreeMap<Key, Group>,
    pub errors: Vec<String>,
    controllers: HashMap<Key, Stored>,
    /// By namespace and claim. `None` if they could not be read.
    volumes: Option<HashMap<(String, String), NodeTerms>>,
}

struct Stored {
    controller: Arc<Controller>,
    names_its_node: bool,
    restarts_on_request: bool,
}

/// The live pods of one workload.
#[derive(Default)]
pub struct Group {
    /// One pod for each set of placement rules among them, as it was before it was scheduled.
    pub variants: Vec<(Workload, Option<Arc<Controller>>)>,
    pub pods: Vec<LivePod>,
    /// Whether `kubectl rollout restart` replaces them.
    pub restarts_on_request: bool,
}

pub struct LivePod {
    pub name: String,
    /// Empty while it is Pending.
    pub node: String,
    pub claims: Vec<String>,
}

struct Reader<'a> {
    api: &'a Api,
    progress: &'a ProgressBar,
    errors: Vec<String>,
}

impl Survey {
    /// Fails only if the API server cannot be talked to at all. Without a namespace, it reads them all.
    pub async fn take(api: &Api, namespace: Option<&str>, progress: &ProgressBar) -> Result<Self, ApiError> {
        let (mut survey, mut reader) = (Self::default(), Reader { api, progress, errors: Vec::new() });
        let mut nodes = NodeStore::default();
        match reader.list(Resource::NODES, None, |json| parse(json).map(|node| _ = nodes.apply(node))).await {
            Ok(()) => survey.topology = nodes.index(),
            Err(error) if matches!(error.code, None | Some(401)) => return Err(error),
            Err(_) => {}
        }
        survey.read_namespaces(&mut reader, namespace).await;
        for kind in [Kind::Deployment, Kind::StatefulSet, Kind::ReplicaSet, Kind::DaemonSet] {
            let _ = reader.list(Resource::of(kind), namespace, |json| survey.add_controller(kind, json)).await;
        }
        let _ = reader.list(Resource::PODS, namespace, |json| survey.add_pod(json)).await;
        survey.volumes = survey.read_volumes(&mut reader, namespace).await.ok();
        Ok(Self { errors: reader.errors, ..survey })
    }

    /// The node affinity of those of `claims` that are bound.
    pub fn volumes(&self, namespace: &str, claims: &[String]) -> Option<Vec<NodeTerms>> {
        let known = self.volumes.as_ref()?;
        Some(claims.iter().filter_map(|claim| known.get(&(namespace.to_owned(), claim.clone())).cloned()).collect())
    }

    async fn read_namespaces(&mut self, reader: &mut Reader<'_>, only: Option<&str>) {
        let mut add = |namespace: Namespace| _ = self.namespaces.insert(namespace.name.clone(), namespace);
        match only {
            None => _ = reader.list(Resource::NAMESPACES, None, |json| parse(json).map(&mut add)).await,
            Some(name) => match reader.api.get(Resource::NAMESPACES, None, name).await {
                Ok(Some(namespace)) => add(namespace),
                Ok(None) => reader.errors.push(format!("there is no namespace {name}")),
                Err(error) => reader.errors.push(error.to_string()),
            },
        }
    }

    /// Deployments have to come before their ReplicaSets.
    fn add_controller(&mut self, kind: Kind, json: &str) -> Result<(), Invalid> {
        let object: Object = parse(json)?;
        let template = Workload::read(kind, &object, "")?;
        if kind == Kind::DaemonSet {
            self.daemon_sets.push(template);
            return Ok(());
        }
        let mut controller = Controller::read(kind, &object)?;
        let parent =
            self.controllers.get(&key(&template.namespace, &controller.workload)).filter(|_| kind == Kind::ReplicaSet);
        if let Some(deployment) = parent {
            controller = controller.under(&deployment.controller);
        }
        let restarts_on_request = match kind {
            Kind::ReplicaSet => Kind::of(&controller.workload) == Some(Kind::Deployment),
            _ => object.spec.update_strategy.and_then(|strategy| strategy.r#type).is_none_or(|name| name != "OnDelete"),
        };
        let stored = Stored {
            controller: Arc::new(controller),
            names_its_node: !template.node_name.is_empty(),
            restarts_on_request,
        };
        self.controllers.insert((template.namespace, kind.name().to_owned(), template.name), stored);
        Ok(())
    }

    fn add_pod(&mut self, json: &str) -> Result<(), Invalid> {
        let object: Object = parse(json)?;
        let mut pod = Workload::read(Kind::Pod, &object, "")?;
        let is_leaving = object.metadata.is_some_and(|metadata| metadata.deletion_timestamp.is_some());
        let owner = pod.owner.clone().unwrap_or_else(|| Kind::Pod.reference(&pod.name, ""));
        // A DaemonSet is judged by its template, and a mirror pod is its node's.
        if is_leaving || matches!(owner.kind.as_str(), "DaemonSet" | "Node") {
            return Ok(());
        }
        let stored = self.controllers.get(&key(&pod.namespace, &owner)).filter(|_| Kind::of(&owner).is_some());
        let workload = stored.map_or(&owner, |stored| &stored.controller.workload);
        let group = self.groups.entry(key(&pod.namespace, workload)).or_default();
        group.restarts_on_request = stored.is_some_and(|stored| stored.restarts_on_request);
        group.pods.push(LivePod { name: pod.name.clone(), node: pod.node_name.clone(), claims: pod.claims.clone() });
        if !stored.is_some_and(|stored| stored.names_its_node) {
            pod.node_name.clear();
        }
        let is_alike = |(known, _): &(Workload, _)| {
            (&known.owner, &known.placement, &known.skip) == (&pod.owner, &pod.placement, &pod.skip)
                && known.annotations.contains_key(names::APPLIED) == pod.annotations.contains_key(names::APPLIED)
        };
        if !group.variants.iter().any(is_alike) {
            group.variants.push((pod, stored.map(|stored| stored.controller.clone())));
        }
        Ok(())
    }

    async fn read_volumes(
        &self,
        reader: &mut Reader<'_>,
        namespace: Option<&str>,
    ) -> Result<HashMap<(String, String), NodeTerms>, ApiError> {
        let (mut claims, mut found) = (HashMap::new(), HashMap::new());
        if self.groups.values().flat_map(|group| &group.pods).all(|pod| pod.claims.is_empty()) {
            return Ok(found);
        }
        let add_claim = |claim: VolumeObject| {
            _ = claims.insert(claim.spec.volume_name, (claim.metadata.namespace, claim.metadata.name));
        };
        reader.list_of(Resource::CLAIMS, namespace, add_claim).await?;
        let add_volume =
            |volume: VolumeObject| found.extend(claims.remove(&volume.metadata.name).zip(volume.node_affinity()));
        reader.list_of(Resource::VOLUMES, None, add_volume).await?;
        Ok(found)
    }
}

impl Reader<'_> {
    async fn list_of(
        &mut self,
        resource: Resource,
        namespace: Option<&str>,
        mut add: impl FnMut(VolumeObject),
    ) -> Result<(), ApiError> {
        self.list(resource, namespace, |json| parse(json).map(&mut add)).await
    }

    /// A failure is noted here, so callers may ignore it.
    async fn list(
        &mut self,
        resource: Resource,
        namespace: Option<&str>,
        mut add: impl FnMut(&str) -> Result<(), Invalid>,
    ) -> Result<(), ApiError> {
        self.progress.reset();
        self.progress.set_message(resource.plural);
        let field_selector =
            (resource == Resource::PODS).then(|| "status.phase!=Succeeded,status.phase!=Failed".to_owned());
        let params = ListParams { limit: Some(PAGE), field_selector, ..ListParams::default() };
        let each = |json: &str, remaining: u64| {
            if let Err(fault) = add(json) {
                let name = parse::<Namespace>(json).map(|named| named.name).unwrap_or_default();
                self.errors.push(format!("{}/{name} left out: {fault}", resource.plural));
            }
            self.progress.set_length(self.progress.position() + 1 + remaining);
            self.progress.inc(1);
        };
        let listed = self.api.list(resource, namespace, params, each).await;
        listed.map(drop).inspect_err(|error| self.errors.push(error.to_string()))
    }
}

fn key(namespace: &str, owner: &Owner) -> Key {
    (namespace.to_owned(), owner.kind.clone(), owner.name.clone())
}
