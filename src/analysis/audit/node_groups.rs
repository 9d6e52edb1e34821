//! All that stands between one pod and each group of nodes.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::scheduler::FailedFilter;
use crate::snapshot::Topology;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// Such as "pod api-0", or "one more replica".
    pub subject: String,
    /// The nearest to fitting first.
    pub node_groups: Vec<NodeGroup>,
}

/// Nodes that the same filters rule out.
#[derive(Debug, Serialize)]
pub struct NodeGroup {
    pub nodes: Vec<String>,
    /// Empty where it fits.
    pub reasons: Vec<String>,
}

impl Explanation {
    pub fn new(subject: String, failed_filters: &[FailedFilter], topology: &Topology) -> Self {
        let mut by_filters: BTreeMap<(usize, Vec<usize>), Vec<String>> = BTreeMap::new();
        for node in topology.all().iter() {
            let closing: Vec<usize> =
                (0..failed_filters.len()).filter(|at| failed_filters[*at].nodes.contains(&node.name)).collect();
            by_filters.entry((closing.len(), closing)).or_default().push(node.name.to_string());
        }
        let groups = by_filters.into_iter().map(|((_, closing), nodes)| NodeGroup {
            nodes,
            reasons: closing.into_iter().map(|at| failed_filters[at].reason.clone()).collect(),
        });
        Self { subject, node_groups: groups.collect() }
    }
}
