//! Drills as text.

use super::{BAD, DIM, Drawing, GOOD, PLAIN, Page, STRONG, Shown, footer};

use crate::analysis::ReplicasByNode;
use crate::analysis::drill::{Basis, Drill, DrillReport, NodesToAdd, Verdict, WorkloadImpact};
use crate::policy::Service;
use crate::text::{count, listing};

const VERDICTS: [Verdict; 4] = [Verdict::Unsafe, Verdict::Uncertain, Verdict::Disruptive, Verdict::Safe];
const MOST_RANKED: usize = 20;

pub fn render(report: &DrillReport, shown: Shown) -> String {
    let mut page = Page::default();
    if let Some(upgrade) = &report.upgrade {
        super::upgrade::render(&mut page, report, upgrade, shown);
    } else {
        events(&mut page, report, shown);
    }
    if !report.added_nodes.is_empty() {
        page.line(
            0,
            PLAIN,
            format!("Added for this drill: {}.", listing(&report.added_nodes, report.added_nodes.len())),
        );
    }
    if !report.errors.is_empty() {
        page.line(0, STRONG, "This drill is incomplete: not everything could be read.");
    }
    footer::policy_source(&mut page, &report.policy);
    footer::unchecked(&mut page, &report.unchecked, std::iter::empty(), shown);
    page.line(0, DIM, "Nothing was changed. The number of volumes that a node can attach is not modelled.");
    if report.loses_members {
        page.line(
            0,
            DIM,
            "A StatefulSet replaces a lost node's members only once the node is deleted or marked out of service.",
        );
    }
    page.0
}

fn events(page: &mut Page, report: &DrillReport, shown: Shown) {
    if let Some(ranking) = &report.ranking {
        ranked(page, ranking, shown);
    }
    if report.ranking.is_none() || report.drill.verdict != Verdict::Safe {
        page.gap();
        match report.ranking.as_deref() {
            Some([first, ..]) => detailed(page, &report.drill, first.verdict, Shown::ForAction),
            _ => detailed(page, &report.drill, report.drill.verdict, shown),
        }
    }
    nodes_to_add(page, report);
}

pub(super) fn nodes_to_add(page: &mut Page, report: &DrillReport) {
    let is_enough = report.nodes_that_would_help.is_empty();
    let nodes = if is_enough { &report.nodes_to_add } else { &report.nodes_that_would_help };
    if nodes.is_empty() {
        return;
    }
    let each = nodes.iter().map(|NodesToAdd { like, count: number, domains }| {
        let place = if domains.is_empty() { String::new() } else { format!(" ({})", domains.join(", ")) };
        format!("{} like {like}{place}", count(*number, "node"))
    });
    page.line(0, STRONG, format!("Capacity is lacking. Add {}.", each.collect::<Vec<_>>().join(" and ")));
    let outcome = match (is_enough, &report.ranking) {
        (true, Some(_)) => "no drill failed",
        (true, None) => "no run failed",
        (false, _) => "capacity was enough, and the faults that nodes cannot fix remained",
    };
    page.line(0, PLAIN, format!("Played again with that, {outcome}."));
}

fn ranked(page: &mut Page, ranking: &[Drill], shown: Shown) {
    let needs_action = ranking.iter().take_while(|drill| drill.verdict != Verdict::Safe).count();
    let listed = if shown == Shown::All { ranking.len() } else { needs_action.min(MOST_RANKED) };
    let rows = ranking[..listed].iter().map(|drill| {
        let names =
            drill.workloads.iter().map(|impact| format!("{}/{}", impact.identity.namespace, impact.identity.name));
        [
            drill.event.clone(),
            drill.outages.to_string(),
            drill.verdict.word().to_owned(),
            drill.total(WorkloadImpact::missing).to_string(),
            drill.total(|impact| usize::from(!impact.blocked_by.is_empty())).to_string(),
            drill.total(|impact| usize::from(impact.is_down_meanwhile)).to_string(),
            listing(names, drill.workloads.len()),
        ]
    });
    if listed > 0 {
        page.table(["DRILL", "OUTAGES", "VERDICT", "PENDING", "BLOCKED", "DOWN", "WORKLOADS"], rows);
    }
    let sorts = VERDICTS.map(|verdict| (ranking.iter().filter(|one| one.verdict == verdict).count(), verdict.word()));
    let outages = match ranking.iter().filter(|drill| drill.outages > 0).count() {
        0 => "none".to_owned(),
        some => some.to_string(),
    };
    footer::counts(page, &format!("{}, {outages} with an outage. Verdicts", count(ranking.len(), "drill")), &sorts);
    footer::hidden(page, ranking.len() - listed);
}

fn detailed(page: &mut Page, drill: &Drill, verdict: Verdict, shown: Shown) {
    let style = if verdict == Verdict::Safe { GOOD } else { BAD };
    let outages = if drill.outages == 0 { "no outage".to_owned() } else { count(drill.outages, "outage") };
    let domains = if drill.domains.is_empty() { String::new() } else { format!(" ({})", drill.domains.join(" and ")) };
    page.line(0, style.bold(), format!("drill {}{domains}: {outages}; {}", drill.event, verdict.word()));
    if let Some([before, after]) = drill.drawings.as_ref()
        && drill.pods > 0
    {
        draw(page, before, after);
    }
    workloads(page, drill, shown, |impact| impact.verdict != Verdict::Safe);
    match drill.basis {
        Basis::Proved => {
            page.line(0, DIM, "Proved for every order and every choice of node. \"After\" is one way that it can go.");
        }
        Basis::Sampled => page.line(
            0,
            DIM,
            format!(
                "Sampled: {} of {} runs with the scheduler's default scores failed. \"After\" is one of the runs.",
                drill.failed_runs, drill.runs
            ),
        ),
    }
    drain_flags(page, drill);
}

/// Those that `is_listed` picks, unless all are shown, and then the counts.
pub(super) fn workloads(page: &mut Page, drill: &Drill, shown: Shown, is_listed: fn(&WorkloadImpact) -> bool) {
    let (listed, hidden): (Vec<&WorkloadImpact>, Vec<&WorkloadImpact>) =
        drill.workloads.iter().partition(|impact| shown == Shown::All || is_listed(impact));
    for impact in listed {
        page.gap();
        page.line(0, STRONG, format!("{}: {}", impact.identity, headline(impact)));
        impact.before.iter().zip(&impact.after).for_each(|(before, after)| draw(page, before, after));
        if !impact.drained_nodes.is_empty() {
            page.line(
                1,
                PLAIN,
                format!("at the drain of {}", listing(&impact.drained_nodes, impact.drained_nodes.len())),
            );
        }
        if (1..drill.runs).contains(&impact.failed_runs) {
            page.line(1, PLAIN, format!("it failed in {} of {} runs", impact.failed_runs, drill.runs));
        }
        impact.causes.iter().for_each(|cause| page.line(1, PLAIN, cause));
        impact.doubts.iter().for_each(|doubt| page.line(1, PLAIN, format!("not certain: {doubt}")));
        impact.advice.iter().for_each(|advice| page.line(1, PLAIN, format!("what would help: {advice}")));
    }
    let sorts =
        VERDICTS.map(|verdict| (drill.workloads.iter().filter(|one| one.verdict == verdict).count(), verdict.word()));
    let lead = format!("{} of {} to move", count(drill.pods, "pod"), count(drill.workloads.len(), "workload"));
    footer::counts(page, &lead, &sorts);
    footer::hidden(page, hidden.len());
}

pub(super) fn drain_flags(page: &mut Page, drill: &Drill) {
    if !drill.drain_flags.is_empty() {
        page.line(0, PLAIN, format!("`kubectl drain` needs {}.", drill.drain_flags.join(" ")));
    }
    let emptied: Vec<_> =
        drill.workloads.iter().filter(|impact| impact.loses_empty_dir).map(|impact| &impact.identity).collect();
    if !emptied.is_empty() {
        page.line(0, PLAIN, format!("That deletes the emptyDir data of {}.", listing(&emptied, emptied.len())));
    }
}

fn headline(impact: &WorkloadImpact) -> String {
    let mut parts = Vec::new();
    if let Some(replicas) = impact.replicas {
        let meanwhile = if impact.missing() == 0 { " meanwhile" } else { "" };
        match replicas.service() {
            Service::Down if impact.running == 0 => parts.push("down".to_owned()),
            Service::Down => parts.push("down meanwhile".to_owned()),
            Service::NoQuorum => {
                parts.push(format!("no quorum{meanwhile}, with {} of {} ready", replicas.ready, replicas.desired));
            }
            Service::Reduced => parts.push(format!("stays up, with {} of {} ready", replicas.ready, replicas.desired)),
            Service::Up => parts.push("stays up".to_owned()),
        }
    }
    if impact.pending > 0 {
        parts.push(format!("{} would stay Pending", count(impact.pending, "pod")));
    }
    if impact.not_created > 0 {
        parts.push(format!("{} would not be created", count(impact.not_created, "member")));
    }
    if impact.not_evicted > 0 {
        parts.push(format!("{} would not be replaced", count(impact.not_evicted, "pod")));
    }
    if !impact.blocked_by.is_empty() {
        parts.push(format!("blocked by {}", listing(&impact.blocked_by, impact.blocked_by.len())));
    }
    if impact.lost > 0 {
        parts.push("gone for good".to_owned());
    }
    if parts.is_empty() { impact.verdict.word().to_owned() } else { parts.join("; ") }
}

/// Where no pod would move, there is only one thing to draw.
fn draw(page: &mut Page, before: &ReplicasByNode, after: &ReplicasByNode) {
    let loads = |tally: &ReplicasByNode| {
        tally
            .nodes
            .iter()
            .filter(|node| node.replicas > 0)
            .map(|node| (node.name.clone(), node.replicas))
            .collect::<Vec<_>>()
    };
    let rows: &[(&str, &ReplicasByNode)] =
        if loads(before) == loads(after) { &[("stays ", after)] } else { &[("before", before), ("after ", after)] };
    let drawing = Drawing::fitting(rows.iter().map(|(_, tally)| *tally));
    rows.iter().for_each(|(when, tally)| page.line(1, PLAIN, format!("{when}   {}", drawing.line(tally))));
}
