//! Replicas by node, as they are or as they could be.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::snapshot::Nodes;

/// Enough to fill a line of the drawing.
const EMPTY_NODES_NAMED: usize = 6;

/// Replicas by node, fullest first.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// Every node that has a replica, and a few that have none.
    pub nodes: Vec<Load>,
    pub usable_nodes: usize,
    pub pending: usize,
}

#[derive(Debug, Serialize)]
pub struct Load {
    pub name: String,
    pub replicas: usize,
}

impl Tally {
    pub fn new(occupied: &BTreeMap<&str, usize>, usable: &Nodes, pending: usize) -> Self {
        let empty =
            usable.iter().map(|node| &*node.name).filter(|name| !occupied.contains_key(name)).take(EMPTY_NODES_NAMED);
        let all = occupied.iter().map(|(name, replicas)| (*name, *replicas)).chain(empty.map(|name| (name, 0)));
        let mut nodes: Vec<Load> = all.map(|(name, replicas)| Load { name: name.to_owned(), replicas }).collect();
        nodes.sort_by_key(|node| Reverse(node.replicas));
        Self { usable_nodes: usable.len().max(nodes.len()), nodes, pending }
    }
}
