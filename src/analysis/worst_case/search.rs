//! The worst case under several hard rules, which can jam together in some orders of placement only.
//!
//! It plays the scheduler's filters against an adversary who picks the node. Nodes that the rules cannot tell apart
//! are one class, so the work depends on the rules and the replicas, and hardly on the size of the cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Distribution, Limit};
use crate::limits;
use crate::snapshot::Nodes;

/// Units of work that the search over every order of placement may take.
const SEARCH_BUDGET: usize = 300_000;

struct Class<'a> {
    nodes: Nodes<'a>,
    size: usize,
    /// One for each limit.
    domains: Vec<Domain<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Domain<'a> {
    Unlabelled,
    OnePerNode,
    Shared(&'a str),
}

/// For each class, the replicas on its occupied nodes, most first.
type State = Vec<Vec<usize>>;

/// One more replica on the node at `position` in a class.
struct Move {
    class: usize,
    position: usize,
    held: usize,
    /// Replicas in its domains already.
    crowding: usize,
}

pub(super) struct Search<'a> {
    limits: &'a [Limit<'a>],
    classes: Vec<Class<'a>>,
    replicas: usize,
}

impl<'a> Search<'a> {
    /// `None` for too many replicas or classes: the work grows with their product.
    pub fn new(limits: &'a [Limit<'a>], open: &Nodes<'a>, replicas: usize) -> Option<Self> {
        let has_few_domains =
            |limit: &Limit| open.is_unique(limit.key) || open.coverage(limit.key).domains <= limits::SEARCHED_CLASSES;
        if replicas > limits::SEARCHED_REPLICAS || !limits.iter().all(has_few_domains) {
            return None;
        }
        let mut classes = vec![Class { size: open.len(), nodes: open.clone(), domains: Vec::new() }];
        for limit in limits {
            classes =
                classes.iter().flat_map(|class| class.split_by(limit.key)).take(limits::SEARCHED_CLASSES + 1).collect();
            if classes.len() > limits::SEARCHED_CLASSES {
                return None;
            }
        }
        Some(Self { limits, classes, replicas })
    }

    /// The worst that was found, and whether every order was tried.
    pub fn worst(&self) -> (Distribution<'a>, bool) {
        let searched = self.exhaustive();
        let is_bound = searched.is_some();
        let (state, pending) = searched.unwrap_or_else(|| self.greedy());
        let by_node = self.classes.iter().zip(&state).flat_map(|(class, counts)| class.nodes.iter().zip(counts));
        (Distribution { occupied: by_node.map(|(node, count)| (&*node.name, *count)).collect(), pending }, is_bound)
    }

    fn moves(&self, state: &State) -> Vec<Move> {
        let censuses: Vec<_> = (0..self.limits.len()).map(|limit| self.spread_counts(state, limit)).collect();
        let mut moves = Vec::new();
        for (index, (class, counts)) in self.classes.iter().zip(state).enumerate() {
            // Of nodes that hold the same number, the first stands for all, which keeps the counts sorted.
            let firsts =
                (0..class.size.min(counts.len() + 1)).filter(|at| *at == 0 || counts.get(*at) != counts.get(at - 1));
            for position in firsts {
                let held = counts.get(position).copied().unwrap_or(0);
                let mut rules = self.limits.iter().zip(&class.domains).zip(&censuses);
                let crowding = rules.try_fold(0, |sum, ((limit, domain), (shared, least))| {
                    let count = match domain {
                        Domain::Unlabelled => return Some(sum),
                        Domain::OnePerNode => held,
                        Domain::Shared(value) => shared.get(value).copied().unwrap_or(0),
                    };
                    (count < least + limit.skew).then_some(sum + count + 1)
                });
                moves.extend(crowding.map(|crowding| Move { class: index, position, held, crowding }));
            }
        }
        moves
    }

    /// The replicas in each shared domain of a limit, and the minimum that its skew is measured from.
    fn spread_counts(&self, state: &State, limit: usize) -> (BTreeMap<&'a str, usize>, usize) {
        let mut shared = BTreeMap::new();
        let mut own = Vec::new();
        for (class, counts) in self.classes.iter().zip(state).filter(|(_, counts)| !counts.is_empty()) {
            match class.domains[limit] {
                Domain::Unlabelled => {}
                Domain::OnePerNode => own.extend(counts),
                Domain::Shared(value) => *shared.entry(value).or_default() += counts.iter().sum::<usize>(),
            }
        }
        let Limit { domains, can_rise, .. } = self.limits[limit];
        let is_full = can_rise && shared.len() + own.len() == domains;
        let least = if is_full { shared.values().chain(&own).copied().min().unwrap_or(0) } else { 0 };
        (shared, least)
    }

    /// Stacks on the fullest node when it may, and otherwise fills the emptiest domain, which lets it stack again.
    fn greedy(&self) -> (State, usize) {
        let replicas = self.replicas;
        let mut state = vec![Vec::new(); self.classes.len()];
        let mut most = 0;
        for placed in 0..replicas {
            let moves = self.moves(&state).into_iter();
            let Some(chosen) = moves.min_by_key(|one| (one.held != most, one.crowding, Reverse(one.held))) else {
                return (state, replicas - placed);
            };
            most = most.max(chosen.held + 1);
            chosen.make(&mut state);
        }
        (state, 0)
    }

    /// Tries every order of placement: rules that each leave a node open can jam together, in some orders only.
    fn exhaustive(&self) -> Option<(State, usize)> {
        let replicas = self.replicas;
        let mut layer = BTreeSet::from([vec![Vec::new(); self.classes.len()]]);
        let mut ends = Vec::new();
        let mut pending = 0;
        let mut budget = SEARCH_BUDGET;
        for placed in 0..replicas {
            for state in std::mem::take(&mut layer) {
                let moves = self.moves(&state);
                budget = budget.checked_sub((moves.len() + self.limits.len()) * (self.classes.len() + placed))?;
                layer.extend(moves.iter().map(|one| {
                    let mut next = state.clone();
                    one.make(&mut next);
                    next
                }));
                if moves.is_empty() {
                    pending = pending.max(replicas - placed);
                    ends.push(state);
                }
            }
        }
        let fullest =
            layer.into_iter().chain(ends).max_by_key(|state: &State| state.iter().flatten().copied().max())?;
        Some((fullest, pending))
    }
}

impl Class<'_> {
    fn split_by(&self, key: &str) -> Vec<Self> {
        let labelled = self.nodes.clone().having(key);
        let mut parts = vec![(Domain::Unlabelled, self.nodes.clone().without(&labelled))];
        if labelled.is_unique(key) {
            parts.push((Domain::OnePerNode, labelled));
        } else {
            parts.extend(labelled.domains(key).map(|(value, nodes)| (Domain::Shared(value), nodes)));
        }
        let classes = parts.into_iter().map(|(domain, nodes)| Self {
            size: nodes.len(),
            nodes,
            domains: [&self.domains[..], &[domain]].concat(),
        });
        classes.filter(|class| class.size > 0).collect()
    }
}

impl Move {
    fn make(&self, state: &mut State) {
        match state[self.class].get_mut(self.position) {
            Some(count) => *count += 1,
            None => state[self.class].push(1),
        }
    }
}
