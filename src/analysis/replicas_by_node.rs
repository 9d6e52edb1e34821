//! Replicas by node, as they are or as they could be.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arcstr::ArcStr;
use serde::Serialize;

use crate::snapshot::{DomainCounts, Node, NodeAbsence, Nodes, Topology};

/// Enough to name every node of a small cluster.
const EMPTY_NODES_NAMED: usize = 6;

/// Replicas by node, fullest first.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicasByNode {
    /// Every node that has a replica, and a few that have none.
    pub nodes: Vec<NodeReplicas>,
    pub usable_nodes: usize,
    pub pending: usize,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct NodeReplicas {
    pub name: ArcStr,
    pub replicas: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub away: Option<NodeAbsence>,
}

impl ReplicasByNode {
    pub fn new(occupied: &BTreeMap<&str, usize>, usable: &Nodes, pending: usize) -> Self {
        let empty =
            usable.iter().map(|node| &*node.name).filter(|name| !occupied.contains_key(name)).take(EMPTY_NODES_NAMED);
        let all = occupied.iter().map(|(name, replicas)| (*name, *replicas)).chain(empty.map(|name| (name, 0)));
        let mut nodes: Vec<NodeReplicas> =
            all.map(|(name, replicas)| NodeReplicas { name: usable.shared_name(name), replicas, away: None }).collect();
        nodes.shrink_to_fit();
        nodes.sort_by_key(|node| Reverse(node.replicas));
        Self { usable_nodes: usable.len().max(nodes.len()), nodes, pending }
    }

    /// Of pods that are on these nodes, or Pending for an empty name. Nodes that are away are marked.
    pub fn of_pods<'a>(nodes: impl Iterator<Item = &'a str>, usable: &Nodes, topology: &Topology) -> Self {
        let DomainCounts(mut occupied) = nodes.collect();
        let pending = occupied.remove("").unwrap_or(0);
        let mut tally = Self::new(&occupied, usable, pending);
        tally.nodes.iter_mut().for_each(|load| load.away = topology.node(&load.name).and_then(Node::absence));
        tally
    }
}
