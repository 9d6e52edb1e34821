//! What is there: nodes, pods, budgets and volumes, whether they were read from the API server or from files.
//!
//! Admission holds only the [`Topology`], the index of the nodes' labels and taints.

mod budget;
mod builder;
mod filters;
pub mod keys;
mod members;
mod node;
mod nodes;
mod pod;
mod resources;
mod store;
mod taint;
mod topology;
mod volume;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use self::budget::Budget;
pub use self::builder::{Builder, Part};
pub use self::node::{Node, NodeObject};
pub use self::nodes::{Coverage, KeyState, Nodes};
pub use self::pod::{Pod, Status};
use self::resources::Resources;
pub use self::store::NodeStore;
pub use self::topology::Topology;
pub use self::volume::VolumeObject;
use crate::workload::{Controller, Namespace, NodeTerms, Workload};

/// Its JSON form is for comparing two snapshots in a test, and is no format.
#[derive(Default, Serialize)]
pub struct Snapshot {
    #[serde(skip)]
    pub topology: Topology,
    /// What pods may request of each node that says so, by its name.
    pub room: BTreeMap<String, Resources>,
    #[serde(skip)]
    pub namespaces: HashMap<String, Namespace>,
    /// All that take room, DaemonSets' pods and terminating ones too.
    pub pods: Vec<Pod>,
    /// `None` if they were not read.
    pub budgets: Option<Vec<Budget>>,
    /// The node affinity of bound volumes, by namespace and claim. `None` if they were not read.
    volumes: Option<BTreeMap<String, BTreeMap<String, NodeTerms>>>,
    #[serde(skip)]
    pub groups: BTreeMap<Identity, Group>,
    #[serde(skip)]
    pub daemon_sets: Vec<Workload>,
}

/// An object as people know it: the Deployment, not its ReplicaSet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

/// The pods of one workload that are not terminating.
#[derive(Default)]
pub struct Group {
    /// One pod for each set of placement rules among them, as it was before it was scheduled.
    pub variants: Vec<(Workload, Option<Arc<Controller>>)>,
    /// Positions in [`Snapshot::pods`].
    members: Vec<usize>,
    /// Whether `kubectl rollout restart` replaces them.
    pub restarts_on_request: bool,
}

impl Snapshot {
    pub fn pods_of(&self, group: &Group) -> Vec<&Pod> {
        group.members.iter().map(|position| &self.pods[*position]).collect()
    }

    /// The node affinity of those of `claims` that are bound.
    pub fn volumes(&self, namespace: &str, claims: &[String]) -> Option<Vec<NodeTerms>> {
        let bound = self.volumes.as_ref()?.get(namespace);
        Some(claims.iter().filter_map(|claim| bound?.get(claim).cloned()).collect())
    }
}
