//! Filling a snapshot with objects as JSON, in any order.

mod controllers;
mod references;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use arcstr::ArcStr;
use serde::Deserialize;

use self::controllers::StoredController;
use super::taint::Effect;
use super::webhook::{ServiceRef, read_service};
use super::{
    Autoscaler, Claim, DoNotDisrupt, NodeObject, NodeStore, Pdb, PersistentVolume, Platform, Pod, PodResources,
    PriorityClass, ResourceKind, Resources, SharedPodSpec, Snapshot, Topology, VolumeObject, Webhook, WorkloadRef,
};
use crate::names;
use crate::workload::read::{list, or_default};
use crate::workload::{
    Controller, Invalid, Kind, Labels, MEMBER_REVISION_LABEL, Metadata, Namespace, OwnerRef, PodTemplate, Selector,
    Toleration, parse,
};

/// Twice the pods that Kubernetes supports.
const MOST_RESERVED: usize = 300_000;
const USUAL_POD_LIMIT: usize = 110;

#[derive(Clone, Default)]
pub struct Builder {
    snapshot: Snapshot,
    nodes: NodeStore,
    controllers: HashMap<WorkloadRef, StoredController>,
    /// The position of each spec by a hash of it, which spares a second copy.
    specs: HashMap<u64, usize>,
    hasher: BuildHasherDefault<DefaultHasher>,
    /// By namespace and name.
    claims: BTreeMap<String, BTreeMap<String, Claim>>,
    registrations: Vec<Selector>,
    eviction_registrations: Vec<Selector>,
    /// The selector of each Service that has one.
    services: HashMap<ServiceRef, Labels>,
    volumes: HashMap<String, PersistentVolume>,
    /// One copy of each, since most pods ask for what their template does.
    resources: HashSet<Arc<PodResources>>,
    requests: HashSet<Arc<Resources>>,
    tolerations: HashSet<Arc<[Toleration]>>,
    /// Of namespaces and nodes.
    names: HashSet<ArcStr>,
    /// Whether a list of pods has failed, so that a workload with none may well have some.
    has_unread_pods: bool,
    /// A hash of each owner whose pods came before it, as in a dump.
    awaited_owners: HashSet<u64>,
    lacking: HashSet<ResourceKind>,
    drops_uids: bool,
}

impl Builder {
    /// It keeps no pod's UID, which only the server needs.
    pub fn for_a_report() -> Self {
        Self { drops_uids: true, ..Self::default() }
    }

    /// `namespace` applies if the object names none.
    pub fn add(&mut self, resource_kind: ResourceKind, json: &str, namespace: &str) -> Result<(), Invalid> {
        match resource_kind {
            ResourceKind::Node => _ = self.add_node(json)?,
            ResourceKind::Namespace => self.add_namespace(parse(json)?),
            ResourceKind::Controller(kind) => self.add_controller(kind, json, namespace)?,
            ResourceKind::Pod => {
                if let Some((pod, rules)) = Pod::read(json, namespace)? {
                    self.add_pods(pod, rules, |pod| [pod]);
                }
            }
            ResourceKind::Claim => {
                let object: VolumeObject = parse(json)?;
                let neighbours = self.claims.entry(object.metadata.namespace_or(namespace).to_owned()).or_default();
                neighbours.insert(object.metadata.name.clone(), object.into_claim());
            }
            ResourceKind::Volume => {
                let volume: VolumeObject = parse(json)?;
                self.volumes.insert(volume.metadata.name.clone(), volume.into_volume());
            }
            ResourceKind::Pdb => self.snapshot.pdbs.push(Pdb::read(json, namespace)?),
            ResourceKind::Autoscaler => self.snapshot.autoscalers.extend([Autoscaler::read(json, namespace)?]),
            ResourceKind::MutatingWebhooks | ResourceKind::ValidatingWebhooks => {
                for webhook in Webhook::read_all(json)? {
                    if webhook.name.ends_with(names::WEBHOOK_SUFFIX) {
                        let is_mutating = resource_kind == ResourceKind::MutatingWebhooks;
                        let known =
                            if is_mutating { &mut self.registrations } else { &mut self.eviction_registrations };
                        known.push(webhook.namespace_selector.clone());
                    }
                    self.snapshot.webhooks.extend(webhook.can_refuse_pods().then_some(webhook));
                }
            }
            ResourceKind::Service => self.services.extend(read_service(json, namespace)?),
            ResourceKind::CsiDriver | ResourceKind::CsiNode => self.snapshot.csi_drivers.add(json)?,
            ResourceKind::PriorityClass => self.add_priority(parse::<PriorityClass>(json)?.value),
        }
        Ok(())
    }

    /// Returns whether its labels or taints differ from those of a node that was added under that name, if any was.
    pub fn add_node(&mut self, json: &str) -> Result<bool, Invalid> {
        #[derive(Deserialize)]
        struct NodeWithStatus {
            metadata: Metadata,
            #[serde(default, deserialize_with = "or_default")]
            status: NodeStatus,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct NodeStatus {
            allocatable: Resources,
            #[serde(deserialize_with = "list")]
            declared_features: Vec<String>,
        }

        let node: NodeObject = parse(json)?;
        let name = &node.metadata.name;
        if let Ok(NodeWithStatus { metadata, status }) = parse(json) {
            let protection = DoNotDisrupt::of_node(&metadata.annotations);
            self.snapshot.protected_nodes.extend(protection.map(|protection| (name.clone(), protection)));
            self.snapshot.declared_features.insert(status.declared_features);
            if status.allocatable != Resources::default() {
                self.snapshot.allocatable.insert(name.clone(), status.allocatable);
            }
        }
        if !self.snapshot.allocatable.contains_key(name) {
            self.snapshot.nodes_of_unknown_capacity.insert(name.clone());
        }
        for taint in node.spec.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule) {
            self.snapshot.soft_taints.entry(taint.clone()).or_default().push(node.metadata.name.clone());
        }
        self.snapshot.platform = self.snapshot.platform.or(Platform::of(&node.spec.provider_id));
        Ok(self.nodes.apply(node))
    }

    pub fn add_namespace(&mut self, namespace: Namespace) {
        self.snapshot.namespaces.insert(namespace.name.clone(), namespace);
    }

    /// Says what the Deployment or the StatefulSet behind these pods' owner asks for.
    pub fn add_controller_of(&mut self, namespace: &str, owner: &OwnerRef, controller: Arc<Controller>) {
        self.controllers.insert(reference_to(namespace, owner), StoredController::assumed(controller));
    }

    /// Says that pods can have this priority.
    pub fn add_priority(&mut self, priority: i32) {
        self.snapshot.lowest_priority = self.snapshot.lowest_priority.min(priority);
    }

    /// Says that some objects of this kind were not read, so that none is taken for all.
    pub fn lacks(&mut self, resource_kind: ResourceKind) {
        self.lacking.insert(resource_kind);
    }

    /// `what` goes into the answer, after "It could not see".
    pub fn cannot_see(&mut self, what: &'static str) {
        self.snapshot.unseen.insert(what);
    }

    /// Says that a list has failed.
    pub fn has_failed(&mut self, resource_kind: ResourceKind) {
        self.lacks(resource_kind);
        self.has_unread_pods |= resource_kind == ResourceKind::Pod;
    }

    /// For when a list has broken off, and the pods are to be read again.
    pub fn forget_pods(&mut self) {
        (self.snapshot.pods, self.snapshot.specs, self.specs, self.awaited_owners) = Default::default();
        self.has_unread_pods = false;
    }

    pub fn has_claims(&self, namespace: Option<&str>) -> bool {
        self.snapshot
            .pods
            .iter()
            .any(|pod| !pod.claims.is_empty() && namespace.is_none_or(|only| only == pod.namespace))
    }

    /// Whether an object of this kind owns a pod or a controller that has been added.
    pub fn has_heard_of(&self, kind: Kind) -> bool {
        let of_pods = self.snapshot.specs.iter().filter_map(|spec| spec.template.owner.as_ref());
        let of_controllers = self.controllers.values().map(|stored| &stored.controller.workload);
        of_pods.chain(of_controllers).any(|owner| Kind::of(owner) == Some(kind))
    }

    pub fn has_csi_volumes(&self) -> bool {
        self.volumes.values().any(|volume| volume.driver.is_some())
    }

    /// Those in which the webhooks that can refuse pods have their Services.
    pub fn namespaces_of_webhooks(&self) -> BTreeSet<String> {
        self.snapshot.webhooks.iter().filter_map(Webhook::service).map(|service| service.namespace.clone()).collect()
    }

    pub fn namespaces_that_protect_drains(&self) -> BTreeSet<String> {
        self.snapshot.namespaces.values().filter(|one| one.protects_drains()).map(|one| one.name.clone()).collect()
    }

    /// Where a controller says that it has pods, and none of its namespace's were read, the workloads there would all seem
    /// to be down. Returns those namespaces.
    pub fn forget_controllers_whose_pods_are_absent(&mut self, was_read: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let with_pods =
            self.controllers.iter().filter(|(name, stored)| stored.status.has_pods && !was_read(&name.namespace));
        let absent: BTreeSet<String> = with_pods.map(|(name, _)| name.namespace.clone()).collect();
        self.controllers.retain(|name, _| !absent.contains(&name.namespace));
        absent
    }

    /// By namespace and name, so that a report does not depend on the order in which the objects came. No pod may
    /// be added afterwards.
    pub fn sort(&mut self) {
        let Snapshot { pods, specs, pdbs, daemon_sets, .. } = &mut self.snapshot;
        pods.sort_unstable_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        pdbs.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        daemon_sets.sort_by_cached_key(WorkloadRef::of);
        let mut old_positions: Vec<usize> = (0..specs.len()).collect();
        old_positions.sort_by_cached_key(|position| WorkloadRef::of(&specs[*position].template));
        specs.sort_by_cached_key(|spec| WorkloadRef::of(&spec.template));
        let mut new_positions = vec![0; specs.len()];
        old_positions.into_iter().enumerate().for_each(|(new, old)| new_positions[old] = new);
        pods.iter_mut().for_each(|pod| pod.spec = new_positions[pod.spec]);
    }

    pub fn finish(mut self) -> Snapshot {
        let topology = Arc::new(self.nodes.index());
        let snapshot = self.finish_with(topology);
        Snapshot { control_plane: snapshot.find_control_plane(), ..snapshot }
    }

    /// For the server, which has an index of all the nodes, and reads few controllers. The rest are taken to want the
    /// pods that they have.
    pub fn finish_on(mut self, topology: Arc<Topology>) -> Snapshot {
        let mut owned: HashMap<&WorkloadRef, Vec<&Pod>> = HashMap::new();
        for pod in self.snapshot.pods.iter().filter(|pod| !pod.is_terminating) {
            owned.entry(&self.snapshot.spec_of(pod).workload).or_default().push(pod);
        }
        for (name, pods) in owned {
            let rules = &self.snapshot.spec_of(pods[0]).template;
            if let Some(owner) = rules.owner.as_ref().filter(|owner| owner.is(Kind::counts_replicas)) {
                let controller = Arc::new(Controller::assumed(owner, pods.len(), Pod::selector_of(&pods)));
                self.controllers.entry(name.clone()).or_insert_with(|| StoredController::assumed(controller));
            }
        }
        self.finish_with(topology)
    }

    fn finish_with(mut self, topology: Arc<Topology>) -> Snapshot {
        self.complete_replica_sets();
        self.group_by_workload();
        if !self.has_unread_pods {
            self.add_workloads_without_pods();
        }
        self.bind_claims(&topology);
        self.resolve_services();
        self.note_what_is_unseen();
        let has = |resource_kind: ResourceKind| !self.lacking.contains(&resource_kind);
        if !has(ResourceKind::Pod) {
            self.snapshot.allocatable.clear();
            self.snapshot.csi_drivers.limits.clear();
        }
        Snapshot {
            topology,
            claims: (has(ResourceKind::Claim) && has(ResourceKind::Volume)).then_some(self.claims),
            registrations: has(ResourceKind::MutatingWebhooks).then_some(self.registrations),
            eviction_registrations: has(ResourceKind::ValidatingWebhooks).then_some(self.eviction_registrations),
            ..self.snapshot
        }
    }

    /// A list that grows is held twice for a moment. Capacity that is never used takes no memory.
    fn reserve_for_pods(&mut self) {
        if self.controllers.is_empty() {
            let most = (self.snapshot.allocatable.len() * USUAL_POD_LIMIT).min(MOST_RESERVED);
            self.snapshot.pods.reserve(most);
            self.snapshot.specs.reserve(most / 4);
            return;
        }
        let of_controllers =
            self.controllers.values().filter(|stored| stored.status.has_pods || stored.template.is_some());
        let replicas: usize = of_controllers.map(|stored| stored.controller.replicas).sum();
        self.snapshot
            .pods
            .reserve((replicas + self.snapshot.daemon_sets.len() * self.snapshot.allocatable.len()).min(MOST_RESERVED));
        self.snapshot.specs.reserve(self.controllers.len());
    }

    /// Adds the pods that `copies` makes of this one.
    pub fn add_pods<Copies: IntoIterator<Item = Pod>>(
        &mut self,
        mut pod: Pod,
        mut rules: PodTemplate,
        copies: impl FnOnce(Pod) -> Copies,
    ) {
        let owner = reference_to(&pod.namespace, rules.owner.as_ref().unwrap_or(&Kind::Pod.reference(&pod.name, "")));
        self.add_priority(pod.priority);
        if self.snapshot.pods.is_empty() {
            self.reserve_for_pods();
        }
        match self.controllers.get_mut(&owner) {
            _ if pod.is_terminating => {}
            Some(stored) => stored.has_a_pod(&owner),
            None => _ = self.awaited_owners.insert(self.hasher.hash_one(&owner)),
        }
        // Each daemon names its own node, which matters no more once it is there.
        if is_bound_to_its_node(&owner) && !pod.node.is_empty() {
            rules.placement.affinity.nodes.required = None;
        }
        rules.placement.constraints.iter_mut().for_each(|constraint| constraint.unmerge(&pod.labels));
        let has_record = rules.annotations.contains_key(names::APPLIED);
        let revision = pod.labels.value(MEMBER_REVISION_LABEL);
        let shared = (&owner, &rules.owner, &rules.placement, &rules.tolerations, &rules.host_ports, &rules.skip);
        let specs = &mut self.snapshot.specs;
        pod.spec = *self.specs.entry(self.hasher.hash_one((shared, has_record, revision))).or_insert(specs.len());
        match specs.get_mut(pod.spec) {
            None => {
                // A clone's lists have no spare capacity.
                let tolerations = share(&mut self.tolerations, rules.tolerations.clone());
                specs.push(SharedPodSpec::new(
                    PodTemplate { tolerations, placement: rules.placement.clone(), ..rules },
                    owner,
                ));
            }
            // The first by name stands for all, in whichever order they come.
            Some(spec) if rules.name < spec.template.name => spec.template = rules,
            Some(_) => {}
        }
        pod.resources = pod.resources.map(|resources| share(&mut self.resources, resources));
        pod.requests = pod.requests.map(|requests| share(&mut self.requests, requests));
        pod.namespace = share(&mut self.names, pod.namespace);
        if self.drops_uids {
            pod.uid = ArcStr::new();
        }
        pod.node = share(&mut self.names, pod.node);
        if let Some(previous) = self.snapshot.pods.last() {
            pod.share_with(previous);
        }
        self.snapshot.pods.extend(copies(pod));
    }
}

impl SharedPodSpec {
    fn new(template: PodTemplate, workload: WorkloadRef) -> Self {
        Self { template, controller: None, workload, successor: None, template_resources: None, template_json: None }
    }

    /// Whether these are daemons or mirror pods, which no drain moves.
    pub fn stays_with_its_node(&self) -> bool {
        is_bound_to_its_node(&self.workload)
    }

    pub fn min_ready_seconds(&self) -> u64 {
        self.controller.as_ref().map_or(0, |controller| controller.min_ready_seconds.into())
    }
}

/// The one copy that is kept of all equal values.
fn share<T: Clone + Eq + Hash>(known: &mut HashSet<T>, value: T) -> T {
    if let Some(shared) = known.get(&value) {
        return shared.clone();
    }
    known.insert(value.clone());
    value
}

fn is_bound_to_its_node(owner: &WorkloadRef) -> bool {
    matches!(owner.kind.as_str(), "DaemonSet" | "Node")
}

fn reference_to(namespace: &str, object: &OwnerRef) -> WorkloadRef {
    WorkloadRef { namespace: namespace.to_owned(), kind: object.kind.clone(), name: object.name.clone() }
}
