//! Showing that a pod finds a node wherever the other evicted pods go, without trying each way.
//!
//! Take every evicted pod off its node. Some nodes are then open to the pod, and the others can rule those out again in only
//! two ways: by filling them, and by a rule that counts them. If they are too few or too small to rule out all, the pod
//! is sure of a node. An evicted pod that still waits for its eviction rules out no more than one that has moved.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::evictions::EvictedPod;
use super::run::DrillRun;
use crate::analysis::drains::Protection;
use crate::scheduler::{PreFilterState, Request, SimulatedCluster, SpreadFilter};
use crate::snapshot::{Domains, Nodes, PodId};

/// Each can double the work.
const MOST_CONTESTED_RULES: usize = 8;
const ROUNDING: f64 = 1e-9;

/// Whether each evicted pod is either sure of a node, or has none even if it is alone.
pub(super) fn holds_for_every_order(run: &mut DrillRun) -> bool {
    if has_a_race(&run.evictions.evicted_pods) || run.evictions.evicted_pods.iter().any(may_block_its_replacement) {
        return false;
    }
    run.restart(|_| true);
    let simulation = &*run.simulation;
    let evictions = run.evictions;
    let pods = evictions
        .evicted_pods
        .iter()
        .map(|evicted| evicted.pod)
        .chain(evictions.pending_pods.iter().map(|pending| pending.pod));
    let replacements = evictions.evicted_pods.iter().filter_map(|evicted| evicted.states().next());
    let requests = replacements.chain(evictions.pending_pods.iter().map(|pending| &pending.state));
    let to_place = PodsToPlace::new(pods.collect(), &requests.map(|state| &state.request).collect::<Vec<_>>());

    evictions.evicted_pods.chunk_by(EvictedPod::is_like).all(|alike| {
        let evicted = &alike[0];
        let proof = |state| Proof { simulation, to_place: &to_place, state, pod: evicted.pod };
        // The scheduler preempts for a hard remedy before rescue can soften it.
        let can_preempt = run.can_preempt(evicted);
        let is_sure = evicted.states().take(if can_preempt { 1 } else { 2 }).any(|one| proof(one).holds());
        is_sure || !evicted.states().any(|one| proof(one).may_hold())
    })
}

/// Whether pods that share a volume have to land together, or a webhook's replacement has to be admitted before
/// another of its pods is evicted.
fn has_a_race(evicted_pods: &[EvictedPod]) -> bool {
    let serves_one = |pod: PodId| {
        evicted_pods.iter().flat_map(|other| &other.webhooks).any(|(served, _)| served.pods.contains(&pod))
    };
    let mut racing = evicted_pods
        .iter()
        .filter(|evicted| !evicted.is_lost && !evicted.webhooks.is_empty() && serves_one(evicted.pod));
    racing.nth(1).is_some()
        || evicted_pods.iter().any(|evicted| !evicted.is_lost && !evicted.sharing_a_volume.is_empty())
}

/// In a surge the old pod is still there, and its replacement's rules may count it.
fn may_block_its_replacement(evicted: &EvictedPod) -> bool {
    let counts_pods = |state: &PreFilterState| !state.pod_anti_affinity.is_empty() || !state.spreads.is_empty();
    evicted.protection == Some(Protection::Surge) && evicted.states().any(counts_pods)
}

/// All the pods that will ask for a node.
struct PodsToPlace {
    pods: HashSet<PodId>,
    size: usize,
    /// By resource: the largest request, and the mean.
    requests: Vec<(i64, f64)>,
    /// In mean pods, each pod counted by the resource that it takes most of.
    weight: f64,
}

#[expect(clippy::cast_precision_loss, reason = "a bound needs no more digits")]
impl PodsToPlace {
    fn new(pods: HashSet<PodId>, all: &[&Request]) -> Self {
        let mut requests: Vec<(i64, f64)> = Vec::new();
        for (resource, amount) in all.iter().flat_map(|request| &request.0) {
            requests.resize(requests.len().max(resource + 1), (0, 0.0));
            let (largest, mean) = &mut requests[*resource];
            (*largest, *mean) = (*amount.max(largest), *mean + *amount as f64 / all.len() as f64);
        }
        let mut to_place = Self { pods, size: all.len(), requests, weight: 0.0 };
        to_place.weight = all.iter().map(|request| to_place.weight_of(request)).sum();
        to_place
    }

    fn weight_of(&self, request: &Request) -> f64 {
        request.0.iter().map(|(resource, amount)| *amount as f64 / self.requests[*resource].1).fold(0.0, f64::max)
    }

    /// The fewest pods, and the least weight, that take more than is `left` of some resource.
    fn needed_to_fill(&self, mut left: impl Iterator<Item = (usize, i64)>) -> Option<(f64, f64)> {
        left.try_fold((self.size as f64, self.weight), |(pods, weight), (resource, left)| {
            let (largest, mean) = self.requests[resource];
            (left >= 0).then(|| (pods.min((left / largest + 1) as f64), weight.min(left as f64 / mean)))
        })
    }
}

/// A rule of the pod's that counts `rivals` of the other evicted pods.
enum ContestedRule<'a, 'c> {
    AntiAffinity { domains: &'c Domains, rivals: usize },
    Spread { spread: &'c SpreadFilter<'a>, rivals: usize },
}

struct Proof<'a, 'c> {
    simulation: &'c SimulatedCluster<'a>,
    to_place: &'c PodsToPlace,
    state: &'c PreFilterState<'a>,
    pod: PodId,
}

impl<'a> Proof<'a, '_> {
    fn holds(&self) -> bool {
        let simulation = self.simulation;
        let state = self.state;
        if self.follows_evicted_pods() {
            return false;
        }
        let mut open = simulation.passing_but_for_spreads(state);
        let mut contested = Vec::new();
        for pod_anti_affinity in &state.pod_anti_affinity {
            let rivals = self.rivals_among(&pod_anti_affinity.pods);
            if rivals > 0 {
                contested.push(ContestedRule::AntiAffinity { domains: &pod_anti_affinity.domains, rivals });
            }
        }
        for spread in &state.spreads {
            match self.rivals_among(&spread.pods) {
                0 => open = simulation.within_skew(open, state, spread),
                rivals => contested.push(ContestedRule::Spread { spread, rivals }),
            }
        }
        // Nodes lie within zones, and not the other way round.
        contested.sort_by_key(|rule| match rule {
            ContestedRule::AntiAffinity { domains, .. } => domains.is_unique,
            ContestedRule::Spread { spread, .. } => spread.domains.is_unique,
        });
        contested.len() <= MOST_CONTESTED_RULES && self.keeps_a_node(&open, &contested, 0)
    }

    /// Whether the other evicted pods make any difference: if it has a node without them, or one that they may open.
    fn may_hold(&self) -> bool {
        let simulation = self.simulation;
        let state = self.state;
        let is_contested = state.spreads.iter().any(|spread| self.rivals_among(&spread.pods) > 0);
        let open =
            if is_contested { simulation.passing_but_for_spreads(state) } else { simulation.passing_nodes(state) };
        self.follows_evicted_pods() || open.ids().any(|node| simulation.has_resources(&state.request, node))
    }

    /// Whether its pod affinity leads it wherever another evicted pod goes.
    fn follows_evicted_pods(&self) -> bool {
        self.state.pod_affinity.as_ref().is_some_and(|pod_affinity| {
            !self.simulation.has_matching_pod(pod_affinity) && self.rivals_among(&pod_affinity.pods) > 0
        })
    }

    fn rivals_among(&self, pods: &[PodId]) -> usize {
        pods.iter().filter(|pod| **pod != self.pod && self.to_place.pods.contains(pod)).count()
    }

    /// Whether one of `nodes` stays open, even if `closers` of the others each rule a node out just by being there.
    fn keeps_a_node(&self, nodes: &Nodes<'a>, contested: &[ContestedRule<'a, '_>], closers: usize) -> bool {
        match contested.split_first() {
            None => self.keeps_resources(nodes, closers),
            Some((ContestedRule::AntiAffinity { domains, rivals }, rest)) if domains.is_unique => {
                self.keeps_a_node(nodes, rest, closers + rivals)
            }
            Some((ContestedRule::AntiAffinity { domains, rivals }, rest)) => {
                let unlabelled = nodes.clone().without(&nodes.clone().having(&domains.key));
                let mut sure = domains.split(nodes).filter(|(_, domain)| self.keeps_a_node(domain, rest, closers));
                sure.nth(*rivals).is_some()
                    || (!domains.key.is_empty() && self.keeps_a_node(&unlabelled, rest, closers))
            }
            Some((ContestedRule::Spread { spread, rivals }, rest)) => {
                // The minimum only rises, so a rival rules out no node but its own.
                let allowed_now = || self.simulation.within_skew(nodes.clone(), self.state, spread);
                (spread.domains.is_unique && self.keeps_a_node(&allowed_now(), rest, closers + rivals))
                    || self.keeps_a_domain(nodes, spread, *rivals, |domain| self.keeps_a_node(domain, rest, closers))
            }
        }
    }

    /// A spread never rules out its emptiest domain. So the pod is stuck only if that is one where it is not sure of a
    /// node, and all the sure ones have reached the cap.
    ///
    /// With a lost zone at 0, a skew of 2, and sure zones at 1 and 0, that takes three rivals.
    fn keeps_a_domain(
        &self,
        nodes: &Nodes<'a>,
        spread: &SpreadFilter<'a>,
        rivals: usize,
        is_sure: impl Fn(&Nodes<'a>) -> bool,
    ) -> bool {
        let spread_counts = self.simulation.spread_counts(self.state, spread);
        let sure = spread.domains.split(nodes).filter(|(_, domain)| is_sure(domain));
        let sure: BTreeMap<usize, usize> = sure.map(|(domain, _)| (domain, spread_counts.counts.of(&domain))).collect();
        let others =
            spread_counts.counts.0.iter().filter(|(domain, _)| !sure.contains_key(domain)).map(|(_, count)| *count);
        let others: Vec<usize> = others.collect();
        let has_an_empty_other = spread_counts.lacks_domains || sure.len() + others.len() < spread_counts.domains;
        match if has_an_empty_other { Some(0) } else { others.into_iter().min() } {
            None => !sure.is_empty(),
            Some(least) => sure.values().map(|count| spread.cap(least).saturating_sub(*count)).sum::<usize>() > rivals,
        }
    }

    /// Whether it takes more pods, or more weight, than the others have, to fill all the nodes that are not ruled out.
    #[expect(clippy::cast_precision_loss, reason = "a bound needs no more digits")]
    fn keeps_resources(&self, nodes: &Nodes, closers: usize) -> bool {
        let to_place = self.to_place;
        let request = &self.state.request;
        let other_pods = (to_place.size - 1) as f64;
        let other_weight = to_place.weight - to_place.weight_of(request);
        let mut pods = 0.0;
        let mut most_pods = 0.0_f64;
        let mut weight = 0.0;
        let mut most_weight = 0.0_f64;
        let each = nodes.ids().filter_map(|node| to_place.needed_to_fill(self.simulation.left_after(request, node)));
        each.enumerate().any(|(earlier, (its_pods, its_weight))| {
            (pods, most_pods) = (pods + its_pods, most_pods.max(its_pods));
            (weight, most_weight) = (weight + its_weight, most_weight.max(its_weight));
            // The closers take the roomiest nodes, at the cost of one pod each.
            earlier >= closers
                && (pods - closers as f64 * (most_pods - 1.0) > other_pods
                    || weight - closers as f64 * most_weight > other_weight * (1.0 + ROUNDING))
        })
    }
}
