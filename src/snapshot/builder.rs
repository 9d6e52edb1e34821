//! Filling a snapshot with objects as JSON, in any order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde::Deserialize;

use super::{Budget, Identity, NodeObject, NodeStore, Pod, Resources, Snapshot, VolumeObject};
use crate::names;
use crate::workload::{Controller, Invalid, Kind, Namespace, NodeTerms, Object, Owner, Workload, parse};

/// The kinds of object that a snapshot is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Node,
    Namespace,
    Controller(Kind),
    Pod,
    Claim,
    Volume,
    Budget,
}

impl Part {
    pub const ALL: [Self; 10] = [
        Self::Node,
        Self::Namespace,
        Self::Controller(Kind::Deployment),
        Self::Controller(Kind::StatefulSet),
        Self::Controller(Kind::ReplicaSet),
        Self::Controller(Kind::DaemonSet),
        Self::Pod,
        Self::Claim,
        Self::Volume,
        Self::Budget,
    ];

    /// Its `apiVersion` and `kind`.
    pub fn type_names(self) -> (&'static str, &'static str) {
        match self {
            Self::Node => ("v1", "Node"),
            Self::Namespace => ("v1", "Namespace"),
            Self::Controller(kind) => (kind.api_version(), kind.name()),
            Self::Pod => ("v1", "Pod"),
            Self::Claim => ("v1", "PersistentVolumeClaim"),
            Self::Volume => ("v1", "PersistentVolume"),
            Self::Budget => ("policy/v1", "PodDisruptionBudget"),
        }
    }
}

#[derive(Default)]
pub struct Builder {
    snapshot: Snapshot,
    nodes: NodeStore,
    controllers: HashMap<Identity, Stored>,
    /// Each pod that belongs in a group, by its position, with its direct owner.
    members: Vec<(usize, Identity)>,
    variants: Vec<(Identity, Workload)>,
    /// A keyed hash of each variant, which spares a second copy of it.
    variants_seen: HashSet<u64>,
    hasher: RandomState,
    /// By volume, the namespace and name of its claim.
    claims: HashMap<String, (String, String)>,
    volumes: HashMap<String, NodeTerms>,
    budgets: Vec<Budget>,
    lacking: HashSet<Part>,
}

struct Stored {
    controller: Arc<Controller>,
    names_its_node: bool,
    restarts_on_request: bool,
}

impl Builder {
    /// `namespace` applies if the object names none.
    pub fn add(&mut self, part: Part, json: &str, namespace: &str) -> Result<(), Invalid> {
        match part {
            Part::Node => _ = self.add_node(json)?,
            Part::Namespace => self.add_namespace(parse(json)?),
            Part::Controller(kind) => self.add_controller(kind, json, namespace)?,
            Part::Pod => self.add_pod(json, namespace)?,
            Part::Claim => {
                let VolumeObject { metadata, spec } = parse(json)?;
                self.claims.insert(spec.volume_name, (metadata.namespace_or(namespace).to_owned(), metadata.name));
            }
            Part::Volume => {
                let volume: VolumeObject = parse(json)?;
                self.volumes.extend(Some(volume.metadata.name.clone()).zip(volume.node_affinity()));
            }
            Part::Budget => self.budgets.push(Budget::read(json, namespace)?),
        }
        Ok(())
    }

    /// Returns whether its labels or taints differ from those of a node that was added under that name, if any was.
    pub fn add_node(&mut self, json: &str) -> Result<bool, Invalid> {
        #[derive(Deserialize)]
        struct WithRoom {
            status: Room,
        }
        #[derive(Deserialize)]
        struct Room {
            allocatable: Resources,
        }

        let node: NodeObject = parse(json)?;
        if let Ok(WithRoom { status }) = parse(json) {
            self.snapshot.room.insert(node.metadata.name.clone(), status.allocatable);
        }
        Ok(self.nodes.apply(node))
    }

    pub fn add_namespace(&mut self, namespace: Namespace) {
        self.snapshot.namespaces.insert(namespace.name.clone(), namespace);
    }

    /// Says that some objects of this kind were not read, so that none is taken for all.
    pub fn lacks(&mut self, part: Part) {
        self.lacking.insert(part);
    }

    pub fn has_claims(&self) -> bool {
        self.snapshot.pods.iter().any(|pod| !pod.claims.is_empty())
    }

    pub fn finish(mut self) -> Snapshot {
        self.complete_replica_sets();
        self.form_groups();
        let mut volumes: BTreeMap<String, BTreeMap<String, NodeTerms>> = BTreeMap::new();
        for (volume, (namespace, claim)) in self.claims {
            if let Some(affinity) = self.volumes.remove(&volume) {
                volumes.entry(namespace).or_default().insert(claim, affinity);
            }
        }
        let has = |part: Part| !self.lacking.contains(&part);
        Snapshot {
            topology: self.nodes.index(),
            volumes: (has(Part::Claim) && has(Part::Volume)).then_some(volumes),
            budgets: has(Part::Budget).then_some(self.budgets),
            ..self.snapshot
        }
    }

    fn add_controller(&mut self, kind: Kind, json: &str, namespace: &str) -> Result<(), Invalid> {
        let object: Object = parse(json)?;
        let template = Workload::read(kind, &object, namespace)?;
        if kind == Kind::DaemonSet {
            self.snapshot.daemon_sets.push(template);
            return Ok(());
        }
        let controller = Arc::new(Controller::read(kind, &object)?);
        let restarts_on_request = match kind {
            Kind::ReplicaSet => Kind::of(&controller.workload) == Some(Kind::Deployment),
            _ => object.spec.update_strategy.and_then(|strategy| strategy.r#type).is_none_or(|name| name != "OnDelete"),
        };
        let stored = Stored { controller, names_its_node: !template.node_name.is_empty(), restarts_on_request };
        self.controllers
            .insert(Identity { namespace: template.namespace, kind: kind.name().into(), name: template.name }, stored);
        Ok(())
    }

    fn add_pod(&mut self, json: &str, namespace: &str) -> Result<(), Invalid> {
        let Some(mut pod) = Pod::read(json, namespace)? else { return Ok(()) };
        let workload = Workload::read(Kind::Pod, &parse(json)?, namespace)?;
        let owner = identity_of(&pod.namespace, workload.owner.as_ref().unwrap_or(&Kind::Pod.reference(&pod.name, "")));
        // A DaemonSet is judged by its template, and a mirror pod is its node's.
        if !pod.is_terminating && !matches!(owner.kind.as_str(), "DaemonSet" | "Node") {
            self.members.push((self.snapshot.pods.len(), owner.clone()));
            let has_record = workload.annotations.contains_key(names::APPLIED);
            let likeness = (&owner, &workload.owner, &workload.placement, &workload.skip, has_record);
            if self.variants_seen.insert(self.hasher.hash_one(likeness)) {
                self.variants.push((owner, workload));
            }
        }
        if let Some(previous) = self.snapshot.pods.last() {
            pod.share_with(previous);
        }
        self.snapshot.pods.push(pod);
        Ok(())
    }

    /// A ReplicaSet's count and strategy are its Deployment's.
    fn complete_replica_sets(&mut self) {
        let replica_sets = self.controllers.iter().filter(|(name, _)| name.kind == Kind::ReplicaSet.name());
        let completed = replica_sets.filter_map(|(name, own)| {
            let parent = self.controllers.get(&identity_of(&name.namespace, &own.controller.workload))?;
            Some((name.clone(), Controller::clone(&own.controller).under(&parent.controller)))
        });
        for (name, controller) in completed.collect::<Vec<_>>() {
            self.controllers.entry(name).and_modify(|stored| stored.controller = Arc::new(controller));
        }
    }

    fn form_groups(&mut self) {
        let mut group_names: HashMap<Identity, Identity> = HashMap::new();
        for (owner, mut pod) in std::mem::take(&mut self.variants) {
            // Other projects have a `StatefulSet` of their own.
            let stored = self.controllers.get(&owner).filter(|_| pod.owner_kind().is_some());
            if !stored.is_some_and(|stored| stored.names_its_node) {
                pod.node_name.clear();
            }
            let name = stored
                .map_or_else(|| owner.clone(), |stored| identity_of(&owner.namespace, &stored.controller.workload));
            let group = self.snapshot.groups.entry(name.clone()).or_default();
            group.restarts_on_request = stored.is_some_and(|stored| stored.restarts_on_request);
            group.variants.push((pod, stored.map(|stored| stored.controller.clone())));
            group_names.insert(owner, name);
        }
        for (position, owner) in &self.members {
            if let Some(group) = group_names.get(owner).and_then(|name| self.snapshot.groups.get_mut(name)) {
                group.members.push(*position);
            }
        }
    }
}

fn identity_of(namespace: &str, object: &Owner) -> Identity {
    Identity { namespace: namespace.to_owned(), kind: object.kind.clone(), name: object.name.clone() }
}
