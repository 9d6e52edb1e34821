//! Drills as text.

use super::{BAD, DIM, Drawing, GOOD, PLAIN, Page, STRONG, Shown, footer};

use crate::analysis::ReplicasByNode;
use crate::analysis::drill::{Drill, DrillReport, Verdict, WorkloadImpact};
use crate::policy::Service;
use crate::text::{count, listing};

const VERDICTS: [Verdict; 4] = [Verdict::Unsafe, Verdict::Uncertain, Verdict::Disruptive, Verdict::Safe];
const MOST_RANKED: usize = 20;

pub fn render(report: &DrillReport, shown: Shown) -> String {
    let mut page = Page::default();
    if let Some(ranking) = &report.ranking {
        ranked(&mut page, ranking, shown);
    }
    if report.ranking.is_none() || report.drill.verdict != Verdict::Safe {
        page.gap();
        match report.ranking.as_deref() {
            Some([first, ..]) => detailed(&mut page, &report.drill, first.verdict, Shown::ForAction),
            _ => detailed(&mut page, &report.drill, report.drill.verdict, shown),
        }
    }
    if !report.errors.is_empty() {
        page.line(0, STRONG, "This drill is incomplete: not everything could be read.");
    }
    footer::policy_source(&mut page, &report.policy);
    footer::unchecked(&mut page, &report.unchecked, std::iter::empty(), shown);
    page.line(
        0,
        DIM,
        "Nothing was changed. \"After\" is one way that it can go; scores and volume limits are not modelled.",
    );
    if report.loses_members {
        page.line(
            0,
            DIM,
            "A StatefulSet replaces a lost node's members only once the node is deleted or marked out of service.",
        );
    }
    page.0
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
    let (listed, hidden): (Vec<&WorkloadImpact>, Vec<&WorkloadImpact>) =
        drill.workloads.iter().partition(|impact| shown == Shown::All || impact.verdict != Verdict::Safe);
    for impact in listed {
        page.gap();
        page.line(0, STRONG, format!("{}: {}", impact.identity, headline(impact)));
        impact.before.iter().zip(&impact.after).for_each(|(before, after)| draw(page, before, after));
        impact.causes.iter().for_each(|cause| page.line(1, PLAIN, cause));
        impact.doubts.iter().for_each(|doubt| page.line(1, PLAIN, format!("not certain: {doubt}")));
    }
    let sorts =
        VERDICTS.map(|verdict| (drill.workloads.iter().filter(|one| one.verdict == verdict).count(), verdict.word()));
    let lead = format!("{} of {} to move", count(drill.pods, "pod"), count(drill.workloads.len(), "workload"));
    footer::counts(page, &lead, &sorts);
    footer::hidden(page, hidden.len());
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
