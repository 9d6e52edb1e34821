//! An audit as text.

use comfy_table::{Table, presets};

use super::{Audit, Audited};
use crate::output::{DIM, Drawing, PLAIN, Page, STRONG};
use crate::text::{count, printable};

pub fn render(audit: &Audit) -> String {
    let mut page = Page::default();
    if !audit.topology.is_empty() {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(["TOPOLOGY KEY", "NODES", "DOMAINS", "STATE"]);
        for row in &audit.topology {
            let state = format!("{:?}", row.state).to_lowercase();
            table.add_row([
                printable(&row.key).into_owned(),
                format!("{} of {}", row.nodes, audit.nodes),
                row.domains.to_string(),
                state,
            ]);
        }
        table.lines().for_each(|line| page.line(0, PLAIN, line.trim_start()));
    }
    let is_notable =
        |one: &&Audited| !(one.entry.findings.is_empty() && one.entry.notes.is_empty() && one.risks.is_empty());
    for workload in audit.workloads.iter().filter(is_notable) {
        page.gap();
        details(&mut page, workload);
    }
    page.gap();

    let open = audit.workloads.iter().filter(|one| one.needs_attention()).count();
    let remedied =
        audit.workloads.iter().filter(|one| !one.needs_attention() && !one.entry.findings.is_empty()).count();
    let unjudged =
        audit.workloads.iter().filter(|one| one.entry.findings.is_empty() && one.entry.left_alone.is_some()).count();
    let (workloads, nodes) = (count(audit.workloads.len(), "workload"), count(audit.nodes, "node"));
    page.line(
        0,
        STRONG,
        format!("{workloads} on {nodes}: {open} with findings, {remedied} remedied, {unjudged} not judged"),
    );
    if !audit.errors.is_empty() {
        page.line(0, STRONG, "This audit is incomplete: not everything could be read.");
    }
    if audit.workloads.iter().any(|one| !one.entry.patch.is_empty()) {
        page.line(0, DIM, "A fix is made by the webhook as pods are created, so install it before running a cure.");
    }
    page.0
}

fn details(page: &mut Page, workload: &Audited) {
    workload.entry.render(page);
    if let Some(tally) = &workload.placement {
        page.line(1, PLAIN, format!("now   {}", Drawing::fitting([tally]).line(tally)));
    }
    let is_reported = |text: &str| workload.entry.findings.iter().any(|item| item.finding.fault.problem == text);
    for risk in workload.risks.iter().filter(|risk| !is_reported(&risk.to_string())) {
        let no_better = format!(
            "; no placement on {} avoids that",
            count(risk.usable_domains, &format!("usable {}", risk.with.word()))
        );
        page.line(
            1,
            PLAIN,
            format!("{risk}{}", if risk.is_avoidable || risk.usable_domains == 0 { "" } else { &no_better }),
        );
    }
    if let Some(caveat) = &workload.cure.caveat {
        page.line(1, PLAIN, caveat);
    }
    if !workload.cure.commands.is_empty() {
        page.line(1, PLAIN, "cure:");
        workload.cure.commands.iter().for_each(|command| page.line(2, STRONG, command));
    }
}
