//! An audit as text and JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::failure_domains::failure_domains;
use super::{BAD, DIM, Drawing, GOOD, PLAIN, Page, STRONG, Shown, findings, footer, kubectl};
use crate::analysis::audit::{Audit, Explanation, PlannedMove, State, WorkloadAudit};
use crate::cluster::Access;
use crate::policy::risk::Risk;
use crate::policy::{Code, Service};
use crate::snapshot::NodeAbsence;
use crate::text::{count, listing};

const STATES: [(State, &str); 6] = [
    (State::Down, "down"),
    (State::Degraded, "degraded"),
    (State::AtRisk, "at risk"),
    (State::Remedied, "remedied"),
    (State::Healthy, "healthy"),
    (State::NotJudged, "not judged"),
];

#[derive(Serialize)]
struct AuditJson<'a> {
    #[serde(flatten)]
    audit: &'a Audit,
    workloads: Vec<WorkloadJson<'a>>,
}

#[derive(Serialize)]
struct WorkloadJson<'a> {
    #[serde(flatten)]
    workload: &'a WorkloadAudit,
    #[serde(rename = "cure")]
    advice: AdviceJson<'a>,
}

#[derive(Serialize)]
struct AdviceJson<'a> {
    commands: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caveat: Option<&'a str>,
}

pub fn json(out: &mut dyn Write, audit: &Audit, access: &Access) -> io::Result<()> {
    let workloads = audit.workloads.iter().map(|workload| WorkloadJson {
        workload,
        advice: AdviceJson { commands: kubectl::commands(workload, access), caveat: workload.advice.caveat.as_deref() },
    });
    super::write_json(out, &AuditJson { audit, workloads: workloads.collect() }, true)
}

pub fn render(audit: &Audit, access: &Access, shown: Shown) -> String {
    let mut page = Page::default();
    failure_domains(&mut page, audit);
    nodes(&mut page, audit);
    // With no word on why a workload is fine, what it would lose is worth knowing.
    let needs_action = |one: &WorkloadAudit| {
        one.state <= State::AtRisk
            || !one.entry.notes.is_empty()
            || (one.moves.is_asked_for && !one.moves.steps.is_empty())
            || (one.state == State::NotJudged && !one.risks.is_empty())
    };
    let (listed, hidden): (Vec<&WorkloadAudit>, Vec<&WorkloadAudit>) =
        audit.workloads.iter().partition(|one| shown == Shown::All || needs_action(one));
    for workload in listed {
        page.gap();
        details(&mut page, workload, access, shown);
    }

    let sorts = STATES.map(|(state, word)| (audit.workloads.iter().filter(|one| one.state == state).count(), word));
    let lead = format!("{} on {}", count(audit.workloads.len(), "workload"), count(audit.nodes, "node"));
    footer::counts(&mut page, &lead, &sorts);
    footer::hidden(&mut page, hidden.len());
    footer::policy_source(&mut page, &audit.policy);
    footer::policies(&mut page, audit.workloads.iter().map(|one| &one.entry));
    if !audit.errors.is_empty() {
        page.line(0, STRONG, "This audit is incomplete: not everything could be read.");
    }
    footer::unchecked(&mut page, &audit.unchecked, audit.workloads.iter().map(|one| &one.entry), shown);
    if audit.workloads.iter().any(|one| !one.entry.patch.is_empty()) {
        match audit.has_the_webhook {
            Some(true) => {}
            Some(false) => {
                page.line(0, STRONG, "The webhook is not installed. A cure that needs a fix works only once it is.");
            }
            None => page.line(
                0,
                DIM,
                "A fix is made by the webhook as pods are created, so install it before running a cure.",
            ),
        }
    }
    page.0
}

fn nodes(page: &mut Page, audit: &Audit) {
    if !audit.topology.is_empty() {
        let rows = audit.topology.iter().map(|row| {
            let state = format!("{:?}", row.state).to_lowercase();
            [row.key.clone(), format!("{} of {}", row.nodes, audit.nodes), row.domains.to_string(), state]
        });
        page.table(["TOPOLOGY KEY", "NODES", "DOMAINS", "STATE"], rows);
    }
    for absence in [NodeAbsence::Down, NodeAbsence::Cordoned] {
        let names: Vec<&String> =
            audit.nodes_away.iter().filter(|node| node.away == absence).map(|node| &node.name).collect();
        if !names.is_empty() {
            page.line(
                0,
                BAD,
                format!("{} {}: {}", count(names.len(), "node"), absence.word(), listing(&names, names.len())),
            );
        }
    }
}

fn details(page: &mut Page, workload: &WorkloadAudit, access: &Access, shown: Shown) {
    let word = STATES.iter().find(|(state, _)| *state == workload.state).map_or("", |(_, word)| word);
    findings(page, &workload.entry, shown, word);
    readiness(page, workload);
    if let Some(tally) = &workload.placement {
        page.line(1, PLAIN, format!("now   {}", Drawing::fitting([tally]).line(tally)));
    }
    let stacked = workload.entry.findings.iter().find(|item| item.code == Code::ReplicasStacked);
    let is_reported = |risk: &Risk| {
        stacked.is_some_and(|item| item.finding.fault.about.chunks(2).any(|about| about == [&*risk.key, &*risk.domain]))
    };
    // The loss of a zone is no news if that of one node costs as much, unless only the former can be avoided.
    let is_implied = |risk: &Risk| {
        workload.risks.first().is_some_and(|first| {
            first.with < risk.with && first.loses == risk.loses && (first.is_avoidable || !risk.is_avoidable)
        })
    };
    let worst_of_each_key = workload.risks.chunk_by(|a, b| a.key == b.key).map(|risks| &risks[0]);
    for risk in worst_of_each_key.filter(|risk| !is_reported(risk) && !is_implied(risk)) {
        let domains = count(risk.usable_domains, &format!("usable {}", risk.unit()));
        let is_at_its_best = !risk.is_avoidable && risk.usable_domains > 0 && workload.state > State::Degraded;
        page.line(
            1,
            PLAIN,
            if is_at_its_best { format!("{risk}; no placement on {domains} avoids that") } else { risk.to_string() },
        );
    }
    for (rank, PlannedMove { pod, from, to, key, why }) in workload.moves.steps.iter().enumerate() {
        // The finding gives the reason for the first move already.
        let why = if rank == 0 && stacked.is_some_and(|item| item.finding.fault.about[0] == *key) {
            String::new()
        } else {
            format!(": {why}")
        };
        page.line(1, PLAIN, format!("move  {pod} from {from} to {to}{why}"));
    }
    if let Some(why) = workload.moves.not_moved.as_ref()
        && (workload.moves.is_asked_for || !workload.moves.steps.is_empty())
    {
        page.line(1, PLAIN, format!("no{} move: {why}", if workload.moves.steps.is_empty() { "" } else { " further" }));
    }
    match (&kubectl::commands(workload, access)[..], &workload.advice.caveat) {
        ([], None) => {}
        ([], Some(when)) if workload.moves.is_asked_for && workload.moves.has_any => {
            page.line(1, PLAIN, format!("cure: {when}"));
        }
        ([], Some(why)) if workload.advice.needs_no_restart => page.line(1, PLAIN, why),
        ([], Some(why)) => page.line(1, PLAIN, format!("no cure: {why}")),
        (commands, caveat) => {
            page.line(1, PLAIN, caveat.as_ref().map_or("cure:".to_owned(), |caveat| format!("cure ({caveat}):")));
            commands.iter().for_each(|command| page.line(2, STRONG, command));
        }
    }
    workload.explanation.iter().for_each(|explanation| node_groups(page, explanation));
}

fn readiness(page: &mut Page, workload: &WorkloadAudit) {
    let mut parts = Vec::new();
    match workload.replicas.map(|replicas| (replicas.service(), replicas.ready, replicas.desired)) {
        _ if workload.state == State::Down => parts.push("none of its pods is ready".to_owned()),
        Some((Service::NoQuorum, ready, desired)) => {
            parts.push(format!("no quorum: {ready} of {desired} replicas are ready"));
        }
        Some((Service::Reduced, ready, desired)) => {
            parts.push(format!("it is up, with {ready} of {desired} replicas ready"));
        }
        _ => {}
    }
    if workload.not_created > 0 {
        parts.push(format!("{} not created", count(workload.not_created, "pod")));
    }
    parts.extend(workload.create_failure.clone());
    if !parts.is_empty() {
        page.line(1, BAD, parts.join("; "));
    }
}

fn node_groups(page: &mut Page, explanation: &Explanation) {
    page.gap();
    page.line(1, STRONG, format!("The nodes, for {}:", explanation.subject));
    for group in &explanation.node_groups {
        let names = listing(&group.nodes, group.nodes.len());
        if group.reasons.is_empty() {
            page.line(2, GOOD, format!("{names}: open"));
        } else {
            page.line(2, PLAIN, format!("{names}: closed"));
            group.reasons.iter().for_each(|reason| page.line(3, PLAIN, reason));
        }
    }
}
