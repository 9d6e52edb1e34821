//! What a workload would lose with one node or one zone, given where its replicas are now.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{Running, Settings};
use crate::snapshot::keys::{HOSTNAME, Level, ZONES};
use crate::snapshot::{Nodes, Pod};
use crate::workload::{Kind, Workload};

/// Worst first. A node fails far more often than a zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Node,
    Zone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    Everything,
    Quorum,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not the states of one thing")]
pub struct Risk {
    pub with: Scope,
    pub loses: Loss,
    /// The node or the zone.
    pub domain: String,
    pub replicas_there: usize,
    /// Whether some placement on the usable nodes would lose less.
    pub is_avoidable: bool,
    pub is_pinned_by_volumes: bool,
    #[serde(skip)]
    pub key: &'static str,
    #[serde(skip)]
    pub usable_domains: usize,
    /// Whether a rule of the pod asks for its replicas to part at this level.
    #[serde(skip)]
    pub is_against_its_rules: bool,
    /// Whether it counts as a finding. A workload that is placed as its author chose is not at fault.
    #[serde(skip)]
    pub is_a_fault: bool,
}

/// `pod` is one of those that are running, as its author wrote it.
pub fn of(running: Running, pod: &Workload, usable: &Nodes, settings: &Settings) -> Vec<Risk> {
    let Running { snapshot, pods } = running;
    let terms = pod
        .placement
        .affinity
        .apart
        .terms()
        .filter(|(term, _)| pod.is_selected_by(term))
        .map(|(term, _)| &term.topology_key);
    let constraints =
        pod.placement.constraints.iter().filter(|one| one.selects(&pod.labels)).map(|one| &one.topology_key);
    let parting_keys: Vec<&String> = terms.chain(constraints).collect();
    let has_replicas = pod.owner.as_ref().is_some_and(|owner| settings.recreates(owner)) || !parting_keys.is_empty();
    if pods.len() < 2 || !has_replicas || pod.owner_kind() == Some(Kind::Job) {
        return Vec::new();
    }
    // A stateless service that never asked to be spread has no quorum to lose.
    let has_quorum = pods.len() > 2 && (pod.owner_kind() != Some(Kind::ReplicaSet) || !parting_keys.is_empty());
    let placed: Vec<&Pod> = pods.iter().copied().filter(|pod| !pod.node.is_empty()).collect();
    let cost_of_losing = |lost: usize| match placed.len() - lost {
        0 => Some(Loss::Everything),
        left => (has_quorum && left <= pods.len() / 2).then_some(Loss::Quorum),
    };
    let affinity = &pod.placement.affinity;
    let packs_on_purpose = !affinity.nodes.preferred.is_empty() || affinity.near.terms().next().is_some();

    let zone_key = ZONES.into_iter().find(|key| snapshot.topology.all().coverage(key).domains > 1);
    let levels = [(Scope::Node, Some(HOSTNAME)), (Scope::Zone, zone_key)].into_iter();
    let risks = levels.filter_map(|(with, key)| {
        let key = key?;
        let mut by_domain: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
        for live in &placed {
            let domain = if with == Scope::Node {
                Some(&*live.node)
            } else {
                snapshot.topology.node(&live.node).and_then(|node| node.label(key))
            };
            if let Some(domain) = domain {
                by_domain.entry(domain).or_default().push(live);
            }
        }
        let (domain, there) = by_domain.into_iter().rev().max_by_key(|(_, pods)| pods.len())?;
        let loses = cost_of_losing(there.len())?;
        let usable_domains = if with == Scope::Node { usable.len() } else { usable.coverage(key).domains };
        let is_avoidable = usable_domains > 1
            && cost_of_losing(placed.len().div_ceil(usable_domains)).is_none_or(|at_best| at_best > loses);
        let is_pinned = |live: &&&Pod| {
            let volumes = snapshot.volumes(&pod.namespace, &live.claims).unwrap_or_default();
            !volumes.is_empty()
                && volumes
                    .iter()
                    .fold(usable.clone(), |nodes, volume| nodes.matching_any(&volume.terms))
                    .coverage(key)
                    .domains
                    < 2
        };
        let is_against_its_rules =
            parting_keys.iter().any(|key| with == Scope::Node || Level::of(key) == Some(Level::Zone));
        Some(Risk {
            with,
            loses,
            domain: domain.to_owned(),
            replicas_there: there.len(),
            is_avoidable,
            is_pinned_by_volumes: there.iter().filter(is_pinned).count() > 1,
            key,
            usable_domains,
            is_against_its_rules,
            is_a_fault: is_avoidable && (is_against_its_rules || (with == Scope::Node && !packs_on_purpose)),
        })
    });
    risks.collect()
}

impl Scope {
    pub fn word(self) -> &'static str {
        if self == Self::Node { "node" } else { "zone" }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let what = if self.loses == Loss::Everything { "every replica" } else { "its quorum" };
        write!(out, "it would lose {what} with {} {}", self.with.word(), self.domain)
    }
}
