//! Filling a snapshot with objects as JSON, in any order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde::Deserialize;

use super::{
    Autoscaler, Budget, Claim, Identity, NodeObject, NodeStore, Pod, Resources, Shape, Snapshot, VolumeObject,
    registration,
};
use crate::names;
use crate::workload::{Controller, Invalid, Kind, Namespace, NodeTerms, Object, Owner, Selector, Workload, parse};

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
    Autoscaler,
    Registration,
}

impl Part {
    pub const ALL: [Self; 12] = [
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
        Self::Autoscaler,
        Self::Registration,
    ];

    pub const CONTROLLERS: [Self; 4] = [Self::ALL[2], Self::ALL[3], Self::ALL[4], Self::ALL[5]];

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
            Self::Autoscaler => ("autoscaling/v2", "HorizontalPodAutoscaler"),
            Self::Registration => ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
        }
    }

    /// Of an object in a file, where autoscalers come in several versions.
    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version.split('/').next(), kind) {
            (Some("autoscaling"), "HorizontalPodAutoscaler") | (Some("keda.sh"), "ScaledObject") => {
                Some(Self::Autoscaler)
            }
            _ => Self::ALL.into_iter().find(|part| part.type_names() == (api_version, kind)),
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Node | Self::Namespace | Self::Volume | Self::Registration)
    }
}

#[derive(Default)]
pub struct Builder {
    snapshot: Snapshot,
    nodes: NodeStore,
    controllers: HashMap<Identity, Stored>,
    /// The position of each shape by a keyed hash of it, which spares a second copy.
    shapes: HashMap<u64, usize>,
    hasher: RandomState,
    /// By namespace and name.
    claims: BTreeMap<String, BTreeMap<String, Claim>>,
    registrations: Vec<Selector>,
    volumes: HashMap<String, NodeTerms>,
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
                let object: VolumeObject = parse(json)?;
                let neighbours = self.claims.entry(object.metadata.namespace_or(namespace).to_owned()).or_default();
                neighbours.insert(object.metadata.name.clone(), object.into_claim());
            }
            Part::Volume => {
                let volume: VolumeObject = parse(json)?;
                self.volumes.extend(Some(volume.metadata.name.clone()).zip(volume.node_affinity()));
            }
            Part::Budget => self.snapshot.budgets.push(Budget::read(json, namespace)?),
            Part::Autoscaler => self.snapshot.autoscalers.extend([Autoscaler::read(json, namespace)?]),
            Part::Registration => self.registrations.extend(registration::read(json)?),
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

    /// For when a list has broken off, and the pods are to be read again.
    pub fn forget_pods(&mut self) {
        (self.snapshot.pods, self.snapshot.shapes, self.shapes) = Default::default();
    }

    pub fn has_claims(&self, namespace: Option<&str>) -> bool {
        self.snapshot
            .pods
            .iter()
            .any(|pod| !pod.claims.is_empty() && namespace.is_none_or(|only| only == pod.namespace))
    }

    pub fn finish(mut self) -> Snapshot {
        self.complete_replica_sets();
        self.form_groups();
        for claim in self.claims.values_mut().flat_map(BTreeMap::values_mut) {
            claim.affinity = self.volumes.remove(&claim.volume);
        }
        let has = |part: Part| !self.lacking.contains(&part);
        if !has(Part::Pod) {
            self.snapshot.room.clear();
        }
        Snapshot {
            topology: self.nodes.index(),
            claims: (has(Part::Claim) && has(Part::Volume)).then_some(self.claims),
            registrations: has(Part::Registration).then_some(self.registrations),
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
            _ if object.spec.paused => false,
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
        let mut rules = Workload::read(Kind::Pod, &parse(json)?, namespace)?;
        let owner = identity_of(&pod.namespace, rules.owner.as_ref().unwrap_or(&Kind::Pod.reference(&pod.name, "")));
        // Each daemon names its own node, which matters no more once it is there.
        if is_bound_to_its_node(&owner) && !pod.node.is_empty() {
            rules.placement.affinity.nodes.required = None;
        }
        let has_record = rules.annotations.contains_key(names::APPLIED);
        let likeness = (&owner, &rules.owner, &rules.placement, &rules.tolerations, &rules.host_ports, &rules.skip);
        let shapes = &mut self.snapshot.shapes;
        pod.shape = *self.shapes.entry(self.hasher.hash_one((likeness, has_record))).or_insert_with(|| {
            rules.labels.clone_from(&pod.labels);
            shapes.push(Shape { pod: rules, controller: None, workload: owner });
            shapes.len() - 1
        });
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
            let controller = Arc::new(Controller::clone(&own.controller).under(&parent.controller));
            Some((name.clone(), Stored { controller, restarts_on_request: parent.restarts_on_request, ..*own }))
        });
        self.controllers.extend(completed.collect::<Vec<_>>());
    }

    fn form_groups(&mut self) {
        let Snapshot { shapes, pods, groups, .. } = &mut self.snapshot;
        let mut members: Vec<Vec<usize>> = vec![Vec::new(); shapes.len()];
        for (position, pod) in pods.iter().enumerate().filter(|(_, pod)| !pod.is_terminating) {
            // A DaemonSet is judged by its template, and a mirror pod is its node's.
            if pod.node.is_empty() || !shapes[pod.shape].stays_with_its_node() {
                members[pod.shape].push(position);
            }
        }
        for (position, (shape, members)) in shapes.iter_mut().zip(members).enumerate() {
            // Other projects have a `StatefulSet` of their own.
            let stored = self.controllers.get(&shape.workload).filter(|_| shape.pod.owner_kind().is_some());
            if !stored.is_some_and(|stored| stored.names_its_node) {
                shape.pod.node_name.clear();
            }
            if let Some(Stored { controller, .. }) = stored {
                shape.workload = identity_of(&shape.workload.namespace, &controller.workload);
                shape.controller = Some(controller.clone());
            }
            if !members.is_empty() {
                let group = groups.entry(shape.workload.clone()).or_default();
                group.restarts_on_request = stored.is_some_and(|stored| stored.restarts_on_request);
                group.shapes.push(position);
                group.members.extend(members);
            }
        }
    }
}

impl Shape {
    /// Whether these are daemons or mirror pods, which no drain moves.
    pub fn stays_with_its_node(&self) -> bool {
        is_bound_to_its_node(&self.workload)
    }
}

fn is_bound_to_its_node(owner: &Identity) -> bool {
    matches!(owner.kind.as_str(), "DaemonSet" | "Node")
}

fn identity_of(namespace: &str, object: &Owner) -> Identity {
    Identity { namespace: namespace.to_owned(), kind: object.kind.clone(), name: object.name.clone() }
}
