//! What planning needs to know beyond the pod and the nodes.

use std::sync::Arc;

use super::Steering;
use crate::snapshot::{Claim, Pdb, Snapshot};
use crate::workload::{Controller, Labels, Namespace, NamespaceSelector, PodTemplate, Selector};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    pub controller: Lookup<Arc<Controller>>,
    /// Those of its claims that exist.
    pub volumes: Lookup<Vec<Claim>>,
    /// Its namespace's. Not asked for where there is a workload set, and nor are `pods`.
    pub pdbs: Lookup<Vec<Pdb>>,
    /// For each selector that was asked about, the labels of the pods that it matches.
    pub pods: Lookup<Vec<(Selector, Vec<Labels>)>>,
    pub namespace_selector: Option<NamespaceSelector>,
    /// Whether drain protection acts in its namespace.
    pub holds_evictions: bool,
    /// The lowest that any pod can have. It is 0 unless a PriorityClass is below that.
    pub lowest_priority: i32,
    /// Whether a hard remedy has just kept this pod's predecessor down.
    pub replaces_rescued: bool,
    /// Where its predecessor is being moved.
    pub steering: Option<Arc<Steering>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Lookup<T> {
    #[default]
    NotAsked,
    Failed,
    Known(T),
}

/// A fact that planning lacks. The caller fetches it, or records the failure, and asks again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Need {
    Controller,
    Volumes,
    Pdbs,
    /// Those of its namespace that this matches.
    Pods(Selector),
}

impl Facts {
    /// With no cluster to ask: no claim exists yet, and all else is out of reach.
    pub fn offline() -> Self {
        let (controller, pdbs, pods) = (Lookup::Failed, Lookup::Failed, Lookup::Failed);
        Self { controller, volumes: Lookup::Known(Vec::new()), pdbs, pods, ..Self::default() }
    }

    /// What a namespace says. The rest has yet to be asked for.
    pub fn in_namespace(namespace: &Namespace) -> Self {
        Self {
            namespace_selector: namespace.node_selector.clone(),
            holds_evictions: namespace.holds_evictions(),
            ..Self::default()
        }
    }

    /// What a snapshot knows. None is left to ask for.
    pub fn in_snapshot(snapshot: &Snapshot, pod: &PodTemplate, controller: Option<Arc<Controller>>) -> Self {
        Self {
            controller: controller.into(),
            volumes: snapshot.claims(&pod.namespace, &pod.claims).into(),
            namespace_selector: snapshot.namespaces.get(&pod.namespace).and_then(|known| known.node_selector.clone()),
            holds_evictions: snapshot.holds_evictions_in(&pod.namespace),
            lowest_priority: snapshot.lowest_priority,
            ..Self::offline()
        }
    }
}

impl<T> Lookup<T> {
    pub(super) fn get(&self, need: Need) -> Result<Option<&T>, Need> {
        match self {
            Self::NotAsked => Err(need),
            Self::Failed => Ok(None),
            Self::Known(fact) => Ok(Some(fact)),
        }
    }
}

impl<T> From<Option<T>> for Lookup<T> {
    fn from(answer: Option<T>) -> Self {
        answer.map_or(Self::Failed, Self::Known)
    }
}
