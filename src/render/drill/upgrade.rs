//! The rehearsal of an upgrade as text.

use super::{manifests, names_of, short_name};
use crate::analysis::ClusterService;
use crate::analysis::drill::{Drill, Unprotected, UpgradeReport, Verdict, WorkloadImpact};
use crate::render::reason::by_cause;
use crate::render::{PLAIN, Page, STRONG, Shown, wording};
use crate::text::{count, listing};

const MOST_STACKED: usize = 5;
const MOST_PDBS: usize = 3;

pub(super) fn details(page: &mut Page, drill: &Drill, upgrade: &UpgradeReport, shown: Shown) {
    if let Some((failed, replays)) = upgrade.replays {
        page.line(0, PLAIN, format!("This order of the nodes worked in {} of {replays} more runs:", replays - failed));
        page.verbatim(1, PLAIN, upgrade.order.join(" "));
    }
    without_a_pdb(page, drill, &upgrade.without_pdb, shown);
    left_stacked(page, drill, upgrade, shown);
}

pub(super) fn answer(drill: &Drill, upgrade: &UpgradeReport) -> String {
    let subject = format!("The upgrade of {}", count(upgrade.nodes, "node"));
    // What the others depend on is ranked first, and their faults follow from it.
    let root_cause = drill.workloads.first().filter(|impact| impact.has_failed && stops_others(impact));
    let first = drill.workloads.iter().find(|impact| Some(&impact.identity) == drill.first_to_fail.as_ref());
    if let Some(impact) = root_cause.or(first) {
        return if drill.failed_runs == drill.runs {
            format!("{subject} would {}.", failure(impact))
        } else {
            format!("{subject} may {}. It failed in {} of {} runs.", failure(impact), drill.failed_runs, drill.runs)
        };
    }
    let workloads_that =
        |test: fn(&WorkloadImpact) -> bool| drill.workloads.iter().filter(|impact| test(impact)).count();
    let single = workloads_that(|impact| impact.is_down_meanwhile && !impact.is_outage);
    let services = if let Some(names) = names_of(drill, WorkloadImpact::has_an_outage_that_counts) {
        let has_dns =
            drill.workloads.iter().any(|one| one.is_outage && one.cluster_service == Some(ClusterService::Dns));
        format!("but {names} can be down for a while{}", if has_dns { ", and with that cluster DNS" } else { "" })
    } else if !upgrade.without_pdb.is_empty() {
        let names = listing(upgrade.without_pdb.iter().map(|one| short_name(&one.identity)), upgrade.without_pdb.len());
        let harm = if upgrade.without_pdb[0].needs_a_quorum { "cost a quorum" } else { "take a service down" };
        format!("but no PDB makes a drain wait for {names}, so drains in quick succession can {harm}")
    } else if drill.workloads.iter().any(|impact| impact.accepted.is_some()) {
        "with no outage that is not accepted".to_owned()
    } else if single > 0 {
        format!("and every service stays up except {single} with only one replica")
    } else {
        "and every service stays up".to_owned()
    };
    match workloads_that(|impact| !impact.doubts.is_empty()) {
        0 if drill.verdict == Verdict::Uncertain => {
            format!("{subject} would finish as far as the cluster could be read, {services}.")
        }
        0 => format!("{subject} would finish, {services}."),
        some => {
            format!("{subject} finished in every run, {services}. That is not certain for {}.", count(some, "workload"))
        }
    }
}

fn stops_others(impact: &WorkloadImpact) -> bool {
    impact.is_the_control_plane()
        || (impact.stays_down() && matches!(impact.cluster_service, Some(ClusterService::Webhook { .. })))
}

/// What follows "The upgrade would".
fn failure(impact: &WorkloadImpact) -> String {
    let nodes = listing(&impact.drained_nodes, impact.drained_nodes.len());
    if let Some(service) = impact.cluster_service.as_ref().filter(|_| stops_others(impact)) {
        let name = wording::cluster_service(service);
        if impact.is_the_control_plane() {
            format!("stop {name}, with the restart of {nodes}")
        } else {
            format!("leave {name} down after the drain of {nodes}, so that new pods are refused")
        }
    } else if let Some(why) = &impact.why_blocked {
        let names = impact.blocked_by.iter().map(|name| format!("{}/{name}", impact.identity.namespace));
        let pdbs = listing(names, impact.blocked_by.len());
        let subject = if impact.blocked_by.len() > 1 {
            format!("the PDBs {pdbs} allow")
        } else {
            format!("the PDB {pdbs} allows")
        };
        format!("stop at {nodes}: {subject} no eviction, because {why}")
    } else if impact.missing() > 0 {
        format!("leave {} short of {}, after the drain of {nodes}", impact.identity, count(impact.missing(), "pod"))
    } else {
        format!("cost {} its quorum, at the drain of {nodes}", impact.identity)
    }
}

/// Where a workload's own entry has given its PDB, that is not repeated.
fn without_a_pdb(page: &mut Page, drill: &Drill, workloads: &[Unprotected], shown: Shown) {
    if workloads.is_empty() {
        return;
    }
    let names = listing(workloads.iter().map(|one| &one.identity), workloads.len());
    page.gap();
    page.line(0, STRONG, format!("No PodDisruptionBudget makes a drain wait for the members of {names}."));
    let is_new = |one: &&Unprotected| {
        drill.workloads.iter().all(|impact| impact.identity != one.identity || impact.steps != one.steps)
    };
    for one in workloads.iter().filter(is_new).take(if shown == Shown::All { workloads.len() } else { MOST_PDBS }) {
        one.advice
            .iter()
            .for_each(|advice| page.line(1, PLAIN, format!("To protect {}, {advice}.", short_name(&one.identity))));
        manifests(page, &one.steps);
    }
}

fn left_stacked(page: &mut Page, drill: &Drill, upgrade: &UpgradeReport, shown: Shown) {
    if upgrade.left_stacked.is_empty() {
        return;
    }
    page.gap();
    page.line(0, STRONG, "These would be left stacked afterwards, since rebalancing is off for them:");
    let runs = drill.runs - drill.failed_runs;
    let groups = by_cause(&upgrade.left_stacked, shown, |stacked| (stacked.runs, stacked.risk.effect()));
    let most = if shown == Shown::All { groups.len() } else { groups.len().min(MOST_STACKED) };
    for group in &groups[..most] {
        let names = listing(group.iter().map(|stacked| short_name(&stacked.identity)), group.len());
        let subject = if group.len() == 1 { "it" } else { "each" };
        let (effect, times) = (group[0].risk.effect(), group[0].runs);
        page.line(1, PLAIN, format!("{names}, in {times} of {runs} runs. In one of those, {subject} {effect}."));
    }
    let left_out: usize = groups[most..].iter().map(Vec::len).sum();
    if left_out > 0 {
        page.line(1, PLAIN, format!("and {left_out} more"));
    }
}
