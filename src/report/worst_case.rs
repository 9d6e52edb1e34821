//! The worst placement that a pod's hard rules allow: the most replicas on one node, and the most left Pending.
//!
//! It plays the scheduler's filters against an adversary who picks the node. Nodes that the rules cannot tell apart
//! are one class, so the work depends on the rules and the replicas, and hardly on the size of the cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::topology::{Nodes, Topology};
use crate::workload::{Placement, Workload};

const MOST_REPLICAS: usize = 10_000;
/// Units of work that the search over every order of placement may take.
const SEARCH_BUDGET: usize = 300_000;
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

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorstCase {
    #[serde(flatten)]
    pub tally: Tally,
    /// False if there were too many orders to try. This is then the worst that was found, and no bound.
    pub is_bound: bool,
}

impl WorstCase {
    /// `None` for more replicas than are worth drawing.
    pub fn of(workload: &Workload, placement: &Placement, topology: &Topology, replicas: usize) -> Option<Self> {
        if replicas > MOST_REPLICAS {
            return None;
        }
        let usable = topology.usable(placement, &workload.tolerations);
        let game = Game::new(workload, placement, topology, &usable);
        // Against one rule, stacking whenever it is allowed is the worst that can be done.
        let searched = (game.limits.len() > 1).then(|| game.search(replicas));
        let is_bound = !matches!(searched, Some(None));
        let (state, pending) = searched.flatten().unwrap_or_else(|| game.greedy(replicas));
        let by_node = game.classes.iter().zip(&state).flat_map(|(class, counts)| class.nodes.iter().zip(counts));
        let occupied = by_node.map(|(node, count)| (&*node.name, *count)).collect();
        Some(Self { tally: Tally::new(&occupied, &usable, pending), is_bound })
    }
}

/// A hard rule among the replicas. Anti-affinity is a spread with a skew of 1 whose minimum stays at 0.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Limit<'a> {
    key: &'a str,
    skew: usize,
    /// The domains that pods can reach.
    domains: usize,
    /// False where a domain that no pod can reach is counted, or `minDomains` is not met.
    can_rise: bool,
}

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

struct Game<'a> {
    limits: Vec<Limit<'a>>,
    classes: Vec<Class<'a>>,
}

impl<'a> Game<'a> {
    fn new(workload: &Workload, placement: &'a Placement, topology: &Topology, usable: &Nodes<'a>) -> Self {
        let near_keys = placement.affinity.near.required.iter().map(|term| &term.topology_key);
        let needed = placement.hard_constraints().map(|hard| &hard.topology_key).chain(near_keys);
        let open = needed.fold(usable.clone(), |nodes, key| nodes.having(key));

        let spreads =
            placement.hard_constraints().filter(|hard| workload.shares(hard.selector(&workload.labels))).map(|hard| {
                let key = hard.topology_key.as_str();
                let domains = open.coverage(key).domains;
                let counted = topology.counted(hard, placement, &workload.tolerations).coverage(key).domains;
                Limit {
                    key,
                    skew: hard.max_skew as usize,
                    domains,
                    can_rise: counted == domains && counted >= hard.min_domains.unwrap_or(1) as usize,
                }
            });
        let terms = placement.affinity.apart.required.iter().filter(|term| {
            workload.is_selected_by(term)
                && workload.shares(term.selector(&workload.labels))
                && open.any_has(&term.topology_key)
        });
        let apart = terms.map(|term| Limit { key: &term.topology_key, skew: 1, domains: 0, can_rise: false });
        let limits: Vec<Limit> = spreads.chain(apart).collect::<BTreeSet<_>>().into_iter().collect();

        let mut classes = vec![Class { size: open.len(), nodes: open, domains: Vec::new() }];
        for limit in &limits {
            classes = classes.iter().flat_map(|class| class.split_by(limit.key)).collect();
        }
        Self { limits, classes }
    }

    fn moves(&self, state: &State) -> Vec<Move> {
        let censuses: Vec<_> = (0..self.limits.len()).map(|limit| self.census(state, limit)).collect();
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
    fn census(&self, state: &State, limit: usize) -> (BTreeMap<&'a str, usize>, usize) {
        let (mut shared, mut own) = (BTreeMap::new(), Vec::new());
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
    fn greedy(&self, replicas: usize) -> (State, usize) {
        let (mut state, mut most) = (vec![Vec::new(); self.classes.len()], 0);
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

    /// Tries every order of placement: rules that each leave room can jam together, in some orders only.
    fn search(&self, replicas: usize) -> Option<(State, usize)> {
        let mut layer = BTreeSet::from([vec![Vec::new(); self.classes.len()]]);
        let (mut ends, mut pending, mut budget) = (Vec::new(), 0, SEARCH_BUDGET);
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
