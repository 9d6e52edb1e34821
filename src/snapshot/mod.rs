//! What is there: nodes, pods, PDBs and volumes, whether they were read from the API server or from files.
//!
//! Admission holds only the [`Topology`], the index of the nodes' labels and taints.

mod autoscaler;
mod builder;
mod condition;
mod control_plane;
mod controller_status;
mod csi;
mod do_not_disrupt;
mod domains;
mod gaps;
mod ids;
mod job;
pub mod keys;
mod known_keys;
mod label_index;
mod levels;
mod members;
mod new_nodes;
mod node;
mod nodes;
mod operators;
mod pdb;
mod platform;
mod pod;
mod priority_class;
mod registration;
mod replacement;
mod resource_kind;
mod resources;
mod store;
mod taint;
mod topology;
mod volume;
mod webhook;
mod workload_set;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use typed_index_collections::TiVec;

use self::autoscaler::Autoscaler;
pub use self::builder::Builder;
pub use self::control_plane::Component;
pub use self::csi::CsiDrivers;
pub use self::do_not_disrupt::{DoNotDisrupt, unix_time};
pub use self::domains::{DomainCounts, DomainKind, Domains};
pub use self::gaps::{Gaps, Unchecked};
pub use self::ids::{NodeId, PdbId, PodId};
#[cfg(feature = "internals")]
pub use self::known_keys::hypervisor_keys;
pub use self::known_keys::{LevelKind, is_no_place};
pub use self::label_index::{Index, LabelIndex};
pub use self::levels::{Discovery, Level, LevelSource};
pub use self::members::{Members, NodeSet};
pub use self::node::{Node, NodeAbsence, NodeObject};
pub use self::nodes::{Coverage, KeyState, Nodes};
pub use self::operators::OperatorPod;
pub use self::pdb::Pdb;
pub use self::platform::{Platform, UNKNOWN_HOSTS};
pub use self::pod::{Pod, Status};
pub use self::priority_class::PriorityClass;
pub use self::resource_kind::ResourceKind;
use self::resources::PodResources;
pub use self::resources::{Resources, quantity};
pub use self::store::{NodeLabels, NodeStore};
pub use self::taint::Taint;
pub use self::topology::Topology;
use self::volume::PersistentVolume;
pub use self::volume::{AccessMode, Claim, ClaimLifetime, UnreplicatedVolume, VolumeObject};
pub use self::webhook::{IsCalled, Webhook, read_service};
pub use self::workload_set::{Peer, WorkloadSet};
use crate::workload::{Controller, Namespace, PodTemplate, Selector, TEMPLATE_HASH_LABEL};

pub const DNS_NAMESPACE: &str = "kube-system";

#[derive(Clone, Default)]
pub struct Snapshot {
    pub topology: Arc<Topology>,
    /// Where the nodes are VMs of a private one.
    pub platform: Option<Platform>,
    /// The nodes that ask not to be disturbed, by name.
    pub protected_nodes: HashMap<String, DoNotDisrupt>,
    /// The names of the nodes that have each `PreferNoSchedule` taint. The [`Topology`] leaves those taints out.
    pub soft_taints: HashMap<Taint, Vec<String>>,
    /// The names of the nodes that do not exist, and were added for a drill.
    pub added_nodes: Vec<String>,
    /// What pods may request of each node that says so, by its name. Empty unless every namespace's pods were read.
    pub allocatable: BTreeMap<String, Resources>,
    pub namespaces: HashMap<String, Namespace>,
    /// All that take capacity, DaemonSets' pods and terminating ones too.
    pub pods: TiVec<PodId, Pod>,
    pub specs: Vec<SharedPodSpec>,
    pub pdbs: Vec<Pdb>,
    /// Of the PriorityClasses and the pods that were read, and 0 at most.
    pub lowest_priority: i32,
    /// By namespace and name. `None` if they were not read.
    claims: Option<BTreeMap<String, BTreeMap<String, Claim>>>,
    pub workloads: BTreeMap<WorkloadRef, WorkloadPods>,
    /// Those that no claim has, and that were not made on demand.
    available_volumes: Vec<PersistentVolume>,
    /// By the UID of a pod, what the API server says that its replacement would request.
    pub admitted_requests: HashMap<String, Arc<Resources>>,
    /// For each Job that was read and can fail, how many more of its pods may be removed.
    pub job_retries: HashMap<WorkloadRef, usize>,
    /// For each workload that an operator or the platform manages, the name of that.
    pub managers: HashMap<WorkloadRef, String>,
    pub daemon_sets: Vec<PodTemplate>,
    /// By their target.
    pub autoscalers: HashMap<WorkloadRef, Autoscaler>,
    /// The namespace selector of each of our webhooks. `None` if they were not read.
    registrations: Option<Vec<Selector>>,
    /// The same for our webhooks on evictions.
    eviction_registrations: Option<Vec<Selector>>,
    /// Those that refuse new pods while their Service has no ready pod, by name.
    pub webhooks: Vec<Webhook>,
    /// For the pods in [`DNS_NAMESPACE`] that serve cluster DNS.
    pub dns_selector: Selector,
    /// By namespace and hash, the name of each Service that was read and selects on a `pod-template-hash`.
    services_of_one_revision: HashMap<(String, String), String>,
    pub control_plane: Vec<Component>,
    pub csi_drivers: CsiDrivers,
    pub unreplicated_volumes: Vec<UnreplicatedVolume>,
    /// The names of the nodes that do not say what pods may request of them.
    pub nodes_of_unknown_capacity: BTreeSet<String>,
    /// Each distinct `status.declaredFeatures` that a node has.
    pub declared_features: BTreeSet<Vec<String>>,
    /// What an answer depends on and was not read, each in a few words.
    pub unseen: BTreeSet<&'static str>,
}

/// An object as people know it: the Deployment, not its ReplicaSet.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct WorkloadRef {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

/// What the pods of one owner that have the same rules share.
#[derive(Clone)]
pub struct SharedPodSpec {
    /// One of them, as it was before it was scheduled.
    pub template: PodTemplate,
    pub controller: Option<Arc<Controller>>,
    pub workload: WorkloadRef,
    /// If the owner's template has changed since, the position of the spec that a new pod would have.
    successor: Option<usize>,
    template_resources: Option<Arc<PodResources>>,
    /// The template of an owner that keeps no revisions.
    template_json: Option<Arc<str>>,
}

/// The pods of one workload that are not terminating. Of a DaemonSet's, only those that have no node.
#[derive(Clone, Default)]
pub struct WorkloadPods {
    /// Positions in [`Snapshot::specs`], oldest revision first. A workload with no pod has its template's.
    pub specs: Vec<usize>,
    pub members: Vec<PodId>,
    /// Whether `kubectl rollout restart` replaces them.
    pub restarts_on_request: bool,
    /// Whether its controller is rolling out or scaling, or has replicas that are not yet available.
    pub is_changing: bool,
    /// Why the API server refuses its new pods, if its controller says so.
    pub create_failure: Option<String>,
}

impl WorkloadPods {
    /// The newest revision stands for all.
    pub fn main_spec(&self) -> usize {
        self.specs.last().copied().unwrap_or_default()
    }
}

impl Snapshot {
    pub fn pods_of(&self, group: &WorkloadPods) -> Vec<&Pod> {
        group.members.iter().map(|pod| &self.pods[*pod]).collect()
    }

    /// The replicas that its controller asks for, or else the pods that it has.
    pub fn desired_replicas(&self, workload: &WorkloadPods) -> usize {
        self.specs[workload.main_spec()]
            .controller
            .as_ref()
            .map_or(workload.members.len(), |controller| controller.replicas)
    }

    pub fn spec_of(&self, pod: &Pod) -> &SharedPodSpec {
        &self.specs[pod.spec]
    }

    /// Those of `names` that exist.
    pub fn claims(&self, namespace: &str, names: &[String]) -> Option<Vec<Claim>> {
        let known = self.claims.as_ref()?.get(namespace);
        Some(names.iter().filter_map(|name| known?.get(name).cloned()).collect())
    }

    /// The CSI driver of each of its volumes that has one.
    pub fn drivers_of<'s>(&'s self, pod: &'s Pod) -> impl Iterator<Item = &'s str> {
        pod.claims.iter().filter_map(|name| self.claims.as_ref()?.get(&*pod.namespace)?.get(name)?.driver.as_deref())
    }

    /// The name of a Service that would lose the pod if it were detached.
    pub fn service_of_its_revision(&self, pod: &PodTemplate) -> Option<&str> {
        let hash = pod.labels.get(TEMPLATE_HASH_LABEL)?;
        self.services_of_one_revision.get(&(pod.namespace.clone(), hash.clone())).map(String::as_str)
    }

    pub fn serves_dns(&self, pod: &PodTemplate) -> bool {
        pod.namespace == DNS_NAMESPACE && self.dns_selector.matches(&pod.labels)
    }

    /// Whether it is Ready, on a node that still answers.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        pod.is_ready && !self.is_on_a_dead_node(pod)
    }

    pub fn is_on_a_dead_node(&self, pod: &Pod) -> bool {
        self.topology.is_down(&pod.node)
    }
}

impl WorkloadRef {
    /// Of the object itself, whoever owns it.
    pub fn of(workload: &PodTemplate) -> Self {
        Self { namespace: workload.namespace.clone(), kind: workload.kind.name().into(), name: workload.name.clone() }
    }
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
