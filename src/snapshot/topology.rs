//! An immutable index of the nodes: which of them a pod can use, and how a key is spread over those.

use std::sync::{Arc, RwLock};

use arcstr::ArcStr;
use foldhash::{HashMap, HashSet};

use super::keys::subject;
use super::levels::{Discovery, Levels};
use super::members::{Members, NodeSet};
use super::node::{Label, Node, NodeAbsence};
use super::taint::{Taint, TaintReason};
use super::{LevelKind, NodeId};
use crate::text::nearest;
use crate::workload::{Constraint, Labels, Selector};

#[derive(Debug, Default)]
pub struct Topology {
    /// Sorted by name.
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) columns: HashMap<Box<str>, LabelColumn>,
    /// The taints that make a node unusable.
    pub lasting_taints: Vec<(Taint, Members)>,
    /// Those that only keep pods off it for now.
    pub passing_taints: Vec<(Taint, Members)>,
    pub cordoned: NodeSet,
    /// Their names.
    down: HashSet<ArcStr>,
    pub(super) joining_or_leaving: NodeSet,
    pub(super) virtual_nodes: NodeSet,
    /// That of the newest kubelet. The scheduler is at least as new.
    minor_version: u16,
    pub(super) levels: RwLock<HashMap<Discovery, Levels>>,
}

/// A label, and the positions of the nodes that have it.
type Domain<'a> = (&'a Arc<Label>, Vec<usize>);

/// One label key across the cluster.
#[derive(Debug)]
pub(super) struct LabelColumn {
    pub(super) labelled: Members,
    /// Sorted by value.
    pub(super) domains: Vec<(Arc<Label>, Members)>,
    /// The first node of each, unless they are unique. Counting thousands of small domains mostly needs no more.
    pub(super) first_nodes: Box<[usize]>,
    /// Whether no two nodes share a value, so that counting domains is counting nodes.
    pub(super) is_unique: bool,
}

impl Topology {
    pub(super) fn new(nodes: Vec<Arc<Node>>) -> Self {
        let total = nodes.len();
        // Equal labels are one allocation, so an address is a cheap substitute for two strings.
        let mut by_label: HashMap<*const Label, Domain> = HashMap::default();
        let [mut lasting, mut passing]: [HashMap<&Taint, Vec<usize>>; 2] = Default::default();
        let [mut cordoned, mut joining_or_leaving, mut virtual_nodes] = [total; 3].map(NodeSet::with_capacity);
        for (position, node) in nodes.iter().enumerate() {
            for label in &node.labels {
                by_label.entry(Arc::as_ptr(label)).or_insert_with(|| (label, Vec::with_capacity(1))).1.push(position);
            }
            for taint in &node.taints {
                let cause = taint.cause();
                // A joining node may have yet to be given its zone. Counting it would make a healthy key look partial.
                let is_unusable = cause == TaintReason::Lasting || (cause == TaintReason::Joining && !node.has_zone());
                if is_unusable { &mut lasting } else { &mut passing }.entry(taint).or_default().push(position);
                if matches!(cause, TaintReason::Joining | TaintReason::Leaving) {
                    joining_or_leaving.insert(position);
                }
            }
            cordoned.set(position, node.is_cordoned);
            virtual_nodes.set(position, node.is_virtual());
        }
        let mut by_key: HashMap<&str, Vec<Domain>> = HashMap::default();
        for (label, positions) in by_label.into_values() {
            by_key.entry(&label.key).or_default().push((label, positions));
        }
        let columns = by_key.into_iter().map(|(key, domains)| (key.into(), LabelColumn::new(domains, total))).collect();
        let [lasting_taints, passing_taints] = [lasting, passing]
            .map(|taints| taints.into_iter().map(|(taint, on)| (taint.clone(), Members::new(on, total))).collect());
        let down = nodes.iter().filter(|node| node.absence() == Some(NodeAbsence::Down));
        Self {
            down: down.map(|node| node.name.clone()).collect(),
            minor_version: nodes.iter().map(|node| node.minor_version).max().unwrap_or(0),
            nodes,
            columns,
            lasting_taints,
            passing_taints,
            cordoned,
            joining_or_leaving,
            virtual_nodes,
            levels: RwLock::default(),
        }
    }

    /// Whether the scheduler's `BalancedAllocation` scores the change in a node's balance, and not the balance itself.
    pub fn scores_the_change_in_balance(&self) -> bool {
        self.minor_version >= 36
    }

    /// The pods that a spread constraint counts, if any. An empty selector counts none before Kubernetes 1.38, and
    /// the whole namespace from then on.
    pub fn counted_pods(&self, constraint: &Constraint, labels: &Labels) -> Option<Selector> {
        constraint.selector(labels).filter(|_| self.minor_version >= 38 || !constraint.counts_no_pods(labels))
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.id_of(name).map(|id| self.node_at(id))
    }

    /// Every label key on any node, in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(|key| &**key)
    }

    /// The key that was most likely meant. `zone` is nearest to `topology.kubernetes.io/zone`, however many letters lie
    /// between them.
    pub fn nearest_key(&self, key: &str) -> Option<&str> {
        let mut known: Vec<&str> = self.keys().collect();
        known.sort_unstable();
        let namesakes = known.iter().copied().filter(|other| subject(other) == subject(key));
        let of_its_kind = known
            .iter()
            .copied()
            .filter(|other| LevelKind::of(other).is_some_and(|kind| LevelKind::of(key) == Some(kind)));
        nearest(key, namesakes).or_else(|| nearest(key, of_its_kind)).or_else(|| nearest(key, known))
    }

    pub fn is_down(&self, name: &str) -> bool {
        self.down.contains(name)
    }

    /// A node that has been deleted counts too.
    pub fn is_being_drained(&self, name: &str) -> bool {
        self.node(name).is_none_or(Node::is_being_drained)
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.columns.contains_key(key)
    }

    pub fn node_at(&self, id: NodeId) -> &Node {
        &self.nodes[usize::from(id)]
    }

    pub fn id_of(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| (*node.name).cmp(name)).ok().map(NodeId::from)
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.len()).map(NodeId::from)
    }
}

impl LabelColumn {
    fn new(mut domains: Vec<Domain>, total: usize) -> Self {
        domains.sort_unstable_by(|(a, _), (b, _)| a.value.cmp(&b.value));
        let labelled: Vec<usize> = domains.iter().flat_map(|(_, positions)| positions).copied().collect();
        let is_unique = labelled.len() == domains.len();
        let first_nodes =
            if is_unique { Box::default() } else { domains.iter().map(|(_, positions)| positions[0]).collect() };
        Self {
            is_unique,
            first_nodes,
            labelled: Members::new(labelled, total),
            domains: domains.into_iter().map(|(label, on)| (label.clone(), Members::new(on, total))).collect(),
        }
    }

    pub(super) fn domain(&self, value: &str) -> Option<&Members> {
        let position = self.domains.binary_search_by(|(label, _)| (*label.value).cmp(value)).ok()?;
        Some(&self.domains[position].1)
    }
}
