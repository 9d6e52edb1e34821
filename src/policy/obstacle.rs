//! The reasons for which a required rule gets the soft remedy.

use super::rules::dead_spread;
use super::settings::RemedyStyle;
use super::{Action, Case, Need, Rule, skew};
use crate::topology::{KeyState, Nodes};
use crate::workload::{Constraint, Placement, Strength};

/// Why `wanted` must not be hard, if there is a reason. `dead` is the constraint that it replaces.
pub(super) fn to_hard_remedy(
    case: Case,
    nodes: &Nodes,
    placement: &Placement,
    wanted: &Constraint,
    dead: Option<&Constraint>,
) -> Result<Option<&'static str>, Need> {
    let (workload, key) = (case.workload, wanted.topology_key.as_str());
    let (affinity, open) = (&workload.placement.affinity, open_nodes(case, nodes, placement));
    let coverage = open.coverage(key);
    let is_closed_by_others = |term| !workload.is_sole_subject_of(term) && nodes.any_has(&term.topology_key);

    // Those that need no look-up come first.
    let reason = if case.settings.remedy == RemedyStyle::Soft {
        "the policy's remedy is soft"
    } else if !wanted.selects(&workload.labels) {
        "the rule is about other pods"
    } else if let Some(reason) = case.beyond_rescue() {
        reason
    } else if placement.constraint(key, Strength::Hard).is_some_and(|taken| Some(taken) != dead) {
        "that key has a hard constraint already"
    } else if coverage.domains < 2 {
        "there is only one domain"
    } else if coverage.labelled < coverage.nodes {
        "some nodes lack that label"
    } else if !affinity.near.required.is_empty() || affinity.apart.required.iter().any(is_closed_by_others) {
        "its own pod affinity rules close nodes"
    } else if case.is_replicated() && case.controller()?.is_none() {
        "its owner could not be read"
    } else if could_jam(case, &open, placement, &skew::fitted(case, &open, wanted.clone())?, dead)? {
        "it could block the pod's other hard rules"
    } else {
        return held_by_volumes(case, &open, key);
    };
    Ok(Some(reason))
}

/// The constraints that will still be there once `dead-spread` has finished.
pub(super) fn lasting_constraints<'a>(
    case: Case<'a>,
    nodes: &'a Nodes,
    placement: &'a Placement,
) -> impl Iterator<Item = &'a Constraint> {
    let goes = move |one| dead_spread::is_replaceable(case, nodes, one) && case.action(Rule::DeadSpread) == Action::Fix;
    placement.constraints.iter().filter(move |one| !goes(one))
}

/// A node must have the key of every hard constraint.
pub(super) fn open_nodes<'a>(case: Case, nodes: &Nodes<'a>, placement: &Placement) -> Nodes<'a> {
    let hard = lasting_constraints(case, nodes, placement).filter(|one| one.is_hard());
    hard.fold(nodes.clone(), |open, one| open.having(&one.topology_key))
}

fn held_by_volumes(case: Case, open: &Nodes, key: &str) -> Result<Option<&'static str>, Need> {
    if case.workload.claims.is_empty() {
        return Ok(None);
    }
    let Some(volumes) = case.facts.volumes.get(Need::Volumes)? else {
        return Ok(Some("its volumes could not be read"));
    };
    let reachable = volumes.iter().fold(open.clone(), |nodes, volume| nodes.matching_any(&volume.terms));
    let domains = reachable.coverage(key).domains;
    let is_cramped = domains < open.coverage(key).domains && case.replicas()?.is_none_or(|replicas| replicas > domains);
    Ok((domains < 2 || is_cramped).then_some("a bound volume holds it in place"))
}

/// Whether `wanted` and another hard rule of the pod could each rule out the nodes that the other allows.
fn could_jam(
    case: Case,
    open: &Nodes,
    placement: &Placement,
    wanted: &Constraint,
    dead: Option<&Constraint>,
) -> Result<bool, Need> {
    let ours = (wanted.topology_key.as_str(), wanted.max_skew);
    let constraints = lasting_constraints(case, open, placement).filter(|one| one.is_hard() && Some(*one) != dead);
    let mut rooms: Vec<Option<usize>> =
        constraints.map(|one| room_in_step(open, ours, (&one.topology_key, one.max_skew))).collect();
    for term in &case.workload.placement.affinity.apart.required {
        let coverage = open.coverage(&term.topology_key);
        rooms.push(match coverage.state() {
            KeyState::Missing | KeyState::Uniform => None,
            KeyState::Works => {
                room_in_step(open, ours, (&term.topology_key, 1)).filter(|room| *room < coverage.domains)
            }
            // The term still holds on the labelled nodes. Each takes one replica at most, which caps all the others.
            KeyState::Partial => {
                let unlabelled = coverage.nodes - coverage.labelled;
                Some(
                    coverage.domains
                        + unlabelled * (wanted.max_skew as usize + usize::from(coverage.domains == coverage.labelled)),
                )
            }
        });
    }
    match rooms.into_iter().flatten().min() {
        Some(room) => Ok(case.replicas()?.is_some_and(|replicas| replicas > room)),
        None => Ok(false),
    }
}

/// How many replicas can be even over two keys, each with its skew: until the smallest wide domain is full.
fn room_in_step(open: &Nodes, a: (&str, u32), b: (&str, u32)) -> Option<usize> {
    let ((wide, _), (narrow, skew)) =
        if open.coverage(a.0).domains <= open.coverage(b.0).domains { (a, b) } else { (b, a) };
    if open.is_unique(wide) {
        return None;
    }
    let sizes: Vec<usize> = open.domains(wide).map(|(_, domain)| domain.coverage(narrow).domains).collect();
    let smallest = sizes.iter().copied().min()?;
    let larger = sizes.iter().filter(|size| **size > smallest).count();
    (larger > 0).then_some((sizes.len() * smallest).saturating_mul(skew as usize).saturating_add(larger))
}
