//! Previews as text.

use super::{BeforeAndAfter, Preview};
use crate::output::{DIM, Drawing, PLAIN, Page, STRONG, placement_diff};
use crate::text::count;
use crate::workload::PLACEHOLDER;

pub fn render(previews: &[Preview], nodes: usize) -> String {
    let mut page = Page::default();
    let (faulty, quiet): (Vec<&Preview>, Vec<&Preview>) =
        previews.iter().partition(|one| !one.entry.findings.is_empty());
    for preview in &faulty {
        details(&mut page, preview);
        page.gap();
    }
    quiet.iter().for_each(|preview| preview.entry.render(&mut page));
    page.gap();

    let patched = faulty.iter().filter(|preview| preview.specs.is_some()).count();
    let left_alone = quiet.iter().filter(|preview| preview.entry.left_alone.is_some()).count();
    let unjudged = if left_alone > 0 { format!(", {left_alone} not judged") } else { String::new() };
    let (workloads, nodes) = (count(previews.len(), "workload"), count(nodes, "node"));
    page.line(
        0,
        STRONG,
        format!("{workloads} on {nodes}: {} with findings, {patched} would be patched{unjudged}", faulty.len()),
    );
    if faulty.iter().any(|preview| preview.worst_case.is_some() && preview.entry.kind != "DaemonSet") {
        page.line(
            0,
            DIM,
            "A worst case is a bound that follows from the hard rules, not a forecast of the scheduler's scores.",
        );
        page.line(
            0,
            DIM,
            "It takes every usable node to be up and to have room, and leaves out volumes and other pods.",
        );
    }
    page.0
}

fn details(page: &mut Page, preview: &Preview) {
    preview.entry.render(page);
    if let Some(BeforeAndAfter { before, after }) = &preview.worst_case {
        let drawing = Drawing::fitting([&before.tally, &after.tally]);
        let what = if preview.entry.kind == "DaemonSet" { "daemons" } else { "worst case" };
        let rows =
            if preview.specs.is_some() { vec![(" before", before), (" after ", after)] } else { vec![("", before)] };
        for (when, case) in rows {
            page.line(1, PLAIN, format!("{what}{when}   {}", drawing.line(&case.tally)));
        }
        if !(before.is_bound && after.is_bound) {
            page.line(
                1,
                DIM,
                "its rules allow too many orders of placement to try: this is the worst that was found, and no bound",
            );
        }
    } else if preview.entry.left_alone.is_none() {
        page.line(1, DIM, "it has too many replicas or domains for its worst case to be worked out");
    }
    if preview.adds_only_soft_rules {
        page.line(
            1,
            DIM,
            "only soft rules are added: the scheduler will favour parting the replicas, but nothing makes it",
        );
    }
    if let Some(BeforeAndAfter { before, after }) = &preview.specs {
        placement_diff(page, before, after);
    }
    if let Some(note) = preview.placeholder_note() {
        page.line(1, DIM, note);
    }
}

impl Preview {
    pub fn placeholder_note(&self) -> Option<String> {
        let labels = self.known_at_admission.join(" and ");
        (!labels.is_empty())
            .then(|| format!("{PLACEHOLDER} stands for each pod's {labels}, which is only known at admission"))
    }
}
