//! What planning needs to know beyond the pod and the nodes.

use std::sync::Arc;

use crate::workload::{Controller, NamespaceSelector, NodeTerms};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    pub controller: Lookup<Arc<Controller>>,
    /// The node affinity of each bound volume.
    pub volumes: Lookup<Vec<NodeTerms>>,
    pub namespace_selector: Option<NamespaceSelector>,
    /// Whether a hard remedy has just kept this pod's predecessor down.
    pub replaces_rescued: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Lookup<T> {
    #[default]
    NotAsked,
    Failed,
    Known(T),
}

/// A fact that planning lacks. The caller fetches it, or records the failure, and asks again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Controller,
    Volumes,
}

impl Facts {
    /// With no cluster to ask: volumes are unbound, and a pod's controller is out of reach.
    pub fn offline() -> Self {
        Self { controller: Lookup::Failed, volumes: Lookup::Known(Vec::new()), ..Self::default() }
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
