//! `nodeSelectorTerms` that were meant as AND. Most are deliberate, and a wrong merge takes running daemons off their
//! nodes, so only a term that makes no sense as an alternative is merged unasked.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::edit::{Edit, Fix};
use crate::policy::{Case, Fault, Plan, Rule};
use crate::topology::Nodes;
use crate::topology::keys::{self, Level};
use crate::workload::{NodeTerm, Operator, Requirement};
use crate::{limits, names};

pub fn check(case: Case, plan: &mut Plan) {
    let workload = case.workload;
    let written = workload.placement.node_terms().unwrap_or_default();
    let terms: Vec<&NodeTerm> = written.iter().filter(|term| !term.is_empty()).collect();
    let is_forced = match workload.merge_terms.as_deref() {
        _ if terms.len() < 2 => return,
        None => false,
        Some("always") => true,
        Some(_) => return,
    };
    let selected = case.topology.all().labelled(&workload.placement.node_selector);
    let candidates = selected.clone().tolerated(&workload.tolerations);
    let before = candidates.matching_any(written).len();
    let users = users_by_subject(&terms);
    let is_alone = |term: &NodeTerm| term.requirements().all(|one| users[&subject(one)] == 1);
    let (strays, others): (Vec<&NodeTerm>, Vec<&NodeTerm>) =
        terms.iter().partition(|term| term.requirements().all(is_fence) && is_alone(term));

    let may_merge_strays = !strays.is_empty() && (is_forced || !is_for_shared_roles(&selected, &strays, &terms));
    let merges = [is_forced.then(|| merge(&terms, &[])), may_merge_strays.then(|| merge(&strays, &others))];
    let fitting = merges.into_iter().flatten().flatten().map(|merged| (candidates.matching_any(&merged).len(), merged));
    let fault = |evidence: String| Fault::new(Rule::SplitTerms, "nodeSelectorTerms are ORed", evidence);

    if let Some((after, merged)) = fitting.into_iter().find(|(after, _)| *after > 0) {
        let why = if is_forced { "the annotation asks for AND" } else { "one only fences nodes off" };
        let evidence = format!("{why}; as written they admit {before} usable nodes, and merged {after}");
        let edit = Edit::MergeNodeTerms { old: written.to_vec(), new: merged };
        plan.repair(case, fault(evidence), Fix::new("AND the terms", [edit]));
    } else if is_forced && before > 0 {
        plan.advise(
            fault("merged, they would admit no node".into()),
            format!("correct them, or remove {}", names::MERGE_TERMS),
        );
    } else if (strays.is_empty() && are_unrelated(&terms, is_alone)) || cancel_out(&terms) {
        let all = terms.iter().fold(candidates, |nodes, term| nodes.matching_term(term)).len();
        if (1..before).contains(&all) {
            let advice =
                format!("if AND was meant, annotate the pod template {}: always; if not, never", names::MERGE_TERMS);
            plan.advise(fault(format!("{before} usable nodes match some, and only {all} match all")), advice);
        }
    }
}

/// A condition that nearly every node meets. As an alternative, it admits them all.
fn is_fence(requirement: &Requirement) -> bool {
    !requirement.operator.is_positive()
        || keys::is_platform(&requirement.key)
        || (requirement.operator == Operator::Exists && Level::of(&requirement.key) == Some(Level::Zone))
}

/// The same for every spelling of a key. A node's name and its hostname label are one thing.
fn subject(requirement: &Requirement) -> String {
    keys::subject(if requirement.key == "metadata.name" { keys::HOSTNAME } else { &requirement.key })
}

fn users_by_subject(terms: &[&NodeTerm]) -> BTreeMap<String, usize> {
    let mut users = BTreeMap::new();
    for subject in terms.iter().flat_map(|term| term.requirements().map(subject).collect::<BTreeSet<_>>()) {
        *users.entry(subject).or_default() += 1;
    }
    users
}

/// "Not a master, or a worker" is written for the node that is both.
fn is_for_shared_roles(nodes: &Nodes, strays: &[&NodeTerm], terms: &[&NodeTerm]) -> bool {
    let roles = |term: &NodeTerm| -> Vec<Nodes> {
        let holders = term.match_expressions.iter().filter(|one| keys::is_role(&one.key)).map(|role| {
            let matching = nodes.clone().matching(role.clause());
            if role.operator.is_positive() { matching } else { nodes.clone().without(&matching) }
        });
        holders.filter(|holders| !holders.is_empty()).collect()
    };
    let with_roles: Vec<(&NodeTerm, Vec<Nodes>)> = terms.iter().map(|term| (*term, roles(term))).collect();
    strays.iter().any(|stray| {
        roles(stray).into_iter().any(|fenced| {
            let mut others =
                with_roles.iter().filter(|(term, _)| !std::ptr::eq(*term, *stray)).flat_map(|(_, roles)| roles);
            others.any(|holders| !holders.clone().and(&fenced).is_empty())
        })
    })
}

/// Lists of roles, and of vendors' labels for one value, are alternatives by nature.
fn are_unrelated(terms: &[&NodeTerm], is_alone: impl Fn(&NodeTerm) -> bool) -> bool {
    let requirements = || terms.iter().flat_map(|term| term.requirements());
    let is_flag = |one: &Requirement| one.values.iter().all(|value| value.is_empty() || value == "true");
    let names_a_role = |one: &Requirement| keys::is_role(&one.key) && is_flag(one);
    let values: Vec<String> =
        requirements().filter(|one| !is_flag(one)).map(|one| one.values.join(",").to_lowercase()).collect();
    let repeats_values = values.iter().collect::<BTreeSet<_>>().len() < values.len();
    terms.iter().all(|term| is_alone(term)) && !requirements().all(names_a_role) && !repeats_values
}

/// "Not this one, or not that one" holds on every node.
fn cancel_out(terms: &[&NodeTerm]) -> bool {
    let only = |term: &NodeTerm| term.requirements().count() == 1;
    let mut requirements = terms.iter().flat_map(|term| term.requirements());
    terms.iter().all(|term| only(term))
        && requirements.all(|one| one.operator == Operator::NotIn)
        && users_by_subject(terms).len() == 1
        && terms.iter().flat_map(|term| term.requirements()).map(|one| &one.values).collect::<BTreeSet<_>>().len() > 1
}

/// ANDs all of `common` into each of `alternatives`. `None` if the result would be absurdly large.
fn merge(common: &[&NodeTerm], alternatives: &[&NodeTerm]) -> Option<Vec<NodeTerm>> {
    let size: usize = common.iter().flat_map(|term| term.requirements()).map(|one| 1 + one.values.len()).sum();
    let nothing = NodeTerm::default();
    let alternatives = if alternatives.is_empty() { &[&nothing] } else { alternatives };
    let extended = alternatives.iter().map(|alternative| {
        let mut merged = (*alternative).clone();
        for term in common {
            merged.match_expressions.extend_from_slice(&term.match_expressions);
            merged.match_fields.extend_from_slice(&term.match_fields);
            merged.unknown.extend(term.unknown.clone());
        }
        merged
    });
    (size * alternatives.len() <= limits::ITEMS).then(|| extended.collect())
}
