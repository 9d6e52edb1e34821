//! Drills as text: the answer, the workloads at risk, the other drills, and what the verdict rests on.

mod event;
mod ranking;
mod upgrade;
mod workloads;

use super::{BAD, DIM, GOOD, PLAIN, Page, STRONG, Shown, footer, wording};
use crate::analysis::ClusterService;
use crate::analysis::drill::{Basis, Drill, DrillReport, NodesToAdd, ProtectionAdvice, Verdict, WorkloadImpact};
use crate::names::{MODE_LABEL, PROTECT_DRAINS_LABEL};
use crate::policy::Step;
use crate::snapshot::WorkloadRef;
use crate::text::{count, listing, sentence};

const VERDICTS: [Verdict; 4] = [Verdict::Unsafe, Verdict::Uncertain, Verdict::Disruptive, Verdict::Safe];

pub fn render(mut page: Page, report: &DrillReport, shown: Shown) -> String {
    let drill = &report.drill;
    page.shorten_node_names(&report.layout);
    let mut answer = match (&report.upgrade, &report.ranking) {
        (Some(upgrade), _) => upgrade::answer(drill, upgrade),
        (None, Some(ranking)) => ranking::answer(ranking),
        (None, None) => answer(drill),
    };
    if !report.errors.is_empty() {
        answer.insert_str(0, "This drill is incomplete: not everything could be read. ");
    }
    let is_protected = report.upgrade.as_ref().is_none_or(|upgrade| upgrade.without_pdb.is_empty());
    page.line(0, if drill.verdict == Verdict::Safe && is_protected { GOOD } else { BAD }.bold(), answer);
    wording::caveats(&report.unseen, &report.caveats).iter().for_each(|sentence| page.line(0, PLAIN, sentence));
    if !report.added_nodes.is_empty() {
        let names = listing(&report.added_nodes, report.added_nodes.len());
        page.line(0, PLAIN, format!("That is with {names} added."));
    }
    nodes_to_add(&mut page, report);
    let described = workloads::at_risk(&mut page, report, shown);

    page.gap();
    if let Some(ranking) = &report.ranking {
        ranking::table(&mut page, ranking, shown);
    } else {
        verdict(&mut page, drill);
        workloads::interrupted(&mut page, drill);
        drain_flags(&mut page, drill);
    }
    if let Some(upgrade) = &report.upgrade {
        upgrade::details(&mut page, drill, upgrade, shown);
    }
    report.drain_protection.iter().for_each(|advice| drain_protection(&mut page, advice));
    if report.upgrade.is_some() {
        page.gap();
        page.line(0, PLAIN, "Each run drains the nodes in another order, and assumes:");
    } else if !report.assumptions.is_empty() {
        page.line(0, PLAIN, "It assumes:");
    }
    report.assumptions.iter().for_each(|sentence| page.line(1, PLAIN, sentence));
    if report.loses_members {
        let caveat =
            "A StatefulSet replaces a lost node's pods only once the node is deleted or marked out of service.";
        page.line(0, PLAIN, caveat);
    }
    footer::unchecked(&mut page, &report.unchecked, std::iter::empty(), shown);
    page.line(0, DIM, "Nothing was changed.");
    page.line(0, DIM, footer::policy_source(&report.policy));
    if shown == Shown::ForAction {
        footer::hidden(&mut page, drill.workloads.len().saturating_sub(described));
    }
    page.finish()
}

/// For one drain or loss.
fn answer(drill: &Drill) -> String {
    let first = drill.workloads.iter().find_map(|impact| stopped_service(drill, impact));
    let Some(first) = first else { return of_workloads(drill, &event::name(drill)) };
    let lead = sentence(&format!("{} {first}", event::name(drill)));
    if names_of(drill, WorkloadImpact::is_at_risk).is_some() {
        format!("{lead} {}", of_workloads(drill, "it"))
    } else {
        lead
    }
}

/// Such as "would take cluster DNS down", if the workload is one that the others depend on.
fn stopped_service(drill: &Drill, impact: &WorkloadImpact) -> Option<String> {
    let service = impact.cluster_service.as_ref().filter(|_| impact.accepted.is_none())?;
    let name = wording::cluster_service(service);
    let would = if impact.failed_runs == drill.runs { "would" } else { "may" };
    match service {
        ClusterService::ControlPlane if impact.is_outage => {
            Some(format!("would stop {name}, so no pod would be evicted or replaced"))
        }
        ClusterService::ControlPlane if impact.is_down_meanwhile => {
            Some(format!("would stop {name}, which has a single node, so no pod would be evicted or replaced"))
        }
        ClusterService::Dns if impact.is_outage => Some(format!("would take {name} down, which affects every service")),
        ClusterService::Webhook { .. } if impact.stays_down() => {
            Some(format!("{would} leave {name} down, so that new pods are refused until somebody acts"))
        }
        _ => None,
    }
}

fn of_workloads(drill: &Drill, event: &str) -> String {
    let would = if drill.failed_runs == drill.runs { "would" } else { "may" };
    sentence(&if let Some(names) = names_of(drill, WorkloadImpact::has_an_outage_that_counts) {
        format!("{event} would cause an outage of {names}")
    } else if let Some(names) = names_of(drill, |impact| !impact.blocked_by.is_empty()) {
        format!("{event} {would} be blocked by the PodDisruptionBudget of {names}")
    } else if let Some(names) = names_of(drill, |impact| impact.missing() > 0) {
        format!("{event} {would} leave {names} short of pods")
    } else if let Some(names) = names_of(drill, |impact| impact.is_at_risk() && impact.accepted.is_none()) {
        format!("it is not certain that {names} would recover from {event}")
    } else if drill.workloads.iter().any(|impact| impact.accepted.is_some()) {
        format!("{event} would cause no outage that is not accepted")
    } else if let Some(names) = names_of(drill, |impact| impact.verdict == Verdict::Disruptive) {
        format!("{event} would only interrupt {names}")
    } else {
        format!("every service would stay up through {event}")
    })
}

fn nodes_to_add(page: &mut Page, report: &DrillReport) {
    let nodes = if report.nodes_to_add.is_empty() { &report.nodes_that_would_help } else { &report.nodes_to_add };
    if nodes.is_empty() {
        return;
    }
    let each = nodes.iter().map(|NodesToAdd { like, count: number, domains }| {
        let place = if domains.is_empty() { String::new() } else { format!(" ({})", domains.join(", ")) };
        format!("{} like {like}{place}", count(*number, "node"))
    });
    match &each.collect::<Vec<_>>()[..] {
        [one] => page.line(0, STRONG, format!("Some pods would find no node. Add {one}.")),
        several => {
            page.line(0, STRONG, "Some pods would find no node. Add:");
            several.iter().for_each(|nodes| page.line(1, PLAIN, nodes));
        }
    }
    if report.still_at_risk.is_empty() {
        page.line(0, PLAIN, "When that was simulated, no workload was at risk.");
    } else {
        let names = listing(report.still_at_risk.iter().map(short_name), report.still_at_risk.len());
        page.line(0, PLAIN, format!("When that was simulated, other causes still put {names} at risk."));
    }
}

fn drain_protection(page: &mut Page, ProtectionAdvice { workloads, needs_the_webhook, steps }: &ProtectionAdvice) {
    let names = listing(workloads.iter().map(short_name), workloads.len());
    let mut namespaces: Vec<&str> = workloads.iter().map(|one| &*one.namespace).collect();
    namespaces.dedup();
    let namespaces =
        format!("namespace{} {}", if steps.len() == 1 { "" } else { "s" }, listing(&namespaces, steps.len()));
    let first = if *needs_the_webhook { "set protectDrains.enabled=true in spreadguard's chart, and " } else { "" };
    page.gap();
    page.line(0, STRONG, format!("When drain protection was simulated, {names} stayed up and blocked no drain."));
    page.line(
        1,
        PLAIN,
        format!(
            "To turn it on, {first}label the {namespaces} {PROTECT_DRAINS_LABEL}=true, beside {MODE_LABEL}=enforce."
        ),
    );
    page.gap();
}

fn verdict(page: &mut Page, drill: &Drill) {
    let moving = || drill.workloads.iter().filter(|impact| !impact.is_the_control_plane());
    let sorts = VERDICTS.map(|verdict| (moving().filter(|one| one.verdict == verdict).count(), verdict.word()));
    let lead = format!("{} of {} to move", count(drill.pods, "pod"), count(moving().count(), "workload"));
    footer::counts(page, &lead, &sorts);
    let basis = match drill.basis {
        Basis::Proved => "That is proved for every order of the pods and every choice of node.".to_owned(),
        Basis::Sampled if drill.runs == 1 => {
            "The order of the pods makes no difference, but some things are assumed or not known.".to_owned()
        }
        Basis::Sampled => format!("It is sampled: {} of {} simulated runs failed.", drill.failed_runs, drill.runs),
    };
    page.line(0, PLAIN, format!("The verdict is {}. {basis}", drill.verdict.word()));
}

fn drain_flags(page: &mut Page, drill: &Drill) {
    if !drill.drain_flags.is_empty() {
        page.line(0, PLAIN, format!("`kubectl drain` needs `{}`.", drill.drain_flags.join(" ")));
    }
    if let Some(names) = names_of(drill, |impact| impact.loses_empty_dir) {
        page.line(0, PLAIN, format!("That deletes the emptyDir data of {names}."));
    }
}

/// Lists the workloads that pass `test`, if any do. The control plane is always spoken of by itself.
fn names_of(drill: &Drill, test: fn(&WorkloadImpact) -> bool) -> Option<String> {
    let names: Vec<String> = drill
        .workloads
        .iter()
        .filter(|impact| test(impact) && !impact.is_the_control_plane())
        .map(|impact| short_name(&impact.identity))
        .collect();
    (!names.is_empty()).then(|| listing(&names, names.len()))
}

/// The objects that these steps create, as YAML.
fn manifests(page: &mut Page, steps: &[Step]) {
    for step in steps {
        if let Step::Create { object } = step {
            serde_saphyr::to_string(object).unwrap_or_default().lines().for_each(|line| page.verbatim(2, PLAIN, line));
        }
    }
}

fn short_name(workload: &WorkloadRef) -> String {
    format!("{}/{}", workload.namespace, workload.name)
}
