//! Previews as text.

use super::{DIM, Drawing, PLAIN, Page, STRONG, Shown, findings, footer, placement_diff};
use crate::analysis::WorstCase;
use crate::analysis::preview::{BeforeAndAfter, Preview};
use crate::manifest::{ClusterPreview, Unchecked};
use crate::text::count;
use crate::workload::{Kind, PLACEHOLDER};

pub fn render(rounds: &[ClusterPreview], of_the_input: &[Unchecked], shown: Shown) -> String {
    let mut page = Page::default();
    let of_the_input = footer::unchecked_lines(of_the_input, shown);
    if rounds.iter().all(|round| round.previews.is_empty()) {
        footer::unchecked(&mut page, &of_the_input, std::iter::empty(), shown);
    }
    for round in rounds.iter().filter(|round| !round.previews.is_empty()) {
        if let Some(cluster) = round.cluster.as_ref()
            && round.is_one_of_several
        {
            page.gap();
            page.line(0, STRONG, format!("== On the nodes of {cluster}"));
            page.gap();
        }
        on_one_cluster(&mut page, round, &of_the_input, shown);
    }
    page.0
}

fn on_one_cluster(
    page: &mut Page,
    ClusterPreview { previews, nodes, unchecked, .. }: &ClusterPreview,
    of_the_input: &[String],
    shown: Shown,
) {
    let previews: Vec<&Preview> = previews.iter().map(|(preview, _)| preview).collect();
    let (mut faulty, quiet): (Vec<&Preview>, Vec<&Preview>) =
        previews.iter().partition(|one| one.entry.faults().next().is_some());
    faulty.sort_by_key(|one| one.entry.faults().map(|item| item.severity).min());
    for preview in &faulty {
        details(page, preview, shown);
        page.gap();
    }
    let (listed, hidden): (Vec<&Preview>, Vec<&Preview>) =
        quiet.iter().partition(|one| shown == Shown::All || !one.entry.notes.is_empty());
    listed.iter().for_each(|preview| findings(page, &preview.entry, shown, "no finding"));

    let patched = faulty.iter().filter(|preview| preview.specs.is_some()).count();
    let is_silenced = |preview: &Preview| preview.entry.findings.iter().any(|item| item.silenced.is_some());
    let silenced = quiet.iter().filter(|preview| is_silenced(preview)).count();
    let unjudged = quiet.iter().filter(|preview| preview.entry.left_alone.is_some() && !is_silenced(preview)).count();
    let in_part = quiet
        .iter()
        .filter(|preview| preview.entry.left_alone.is_none() && !is_silenced(preview) && preview.is_checked_in_part())
        .count();
    let sorts = [
        (patched, "would be patched"),
        (faulty.len() - patched, "to mend by hand"),
        (silenced, "with only known findings"),
        (quiet.len() - silenced - unjudged - in_part, "fine"),
        (in_part, "checked only in part"),
        (unjudged, "not judged"),
    ];
    footer::counts(page, &format!("{} on {}", count(previews.len(), "workload"), count(*nodes, "node")), &sorts);
    footer::hidden(page, hidden.len());
    footer::policies(page, previews.iter().map(|one| &one.entry));
    footer::unchecked(page, &[unchecked, of_the_input].concat(), previews.iter().map(|one| &one.entry), shown);
    disclaimers(page, &faulty);
}

fn details(page: &mut Page, preview: &Preview, shown: Shown) {
    findings(page, &preview.entry, shown, "no finding");
    let rows = preview.rows();
    let drawing = Drawing::fitting(rows.iter().map(|(_, case)| &case.tally));
    let what = if preview.kind == Kind::DaemonSet { "daemons" } else { "worst case" };
    for (when, case) in rows {
        let remark = if case.is_bound { "" } else { " (the worst found)" };
        page.line(1, PLAIN, format!("{what}{when}   {}{remark}", drawing.line(&case.tally)));
    }
    if let Some(BeforeAndAfter { before, after }) = &preview.specs {
        placement_diff(page, preview.kind.pod_spec_path(), before, after);
    }
}

/// Each is given once, and only if it applies.
fn disclaimers(page: &mut Page, faulty: &[&Preview]) {
    let any = |holds: &dyn Fn(&Preview) -> bool| faulty.iter().any(|preview| holds(preview));
    let placeholder = format!("{PLACEHOLDER} stands for a label that each pod gets as it is created. Do not copy it.");
    let all = [
        (
            any(&|one| one.adds_only_soft_rules),
            "A soft rule only asks: the scheduler favours parting the replicas, and may still stack them.",
        ),
        (any(&|one| !one.known_at_admission.is_empty()), &placeholder),
        (any(&|one| one.specs.is_some()), "`spreadguard fix` writes these repairs into the manifests."),
        (
            any(&|one| one.kind != Kind::DaemonSet && !one.rows().is_empty()),
            "A worst case follows from the hard rules, with every node up and with room, and no volume or other pod.",
        ),
        (
            any(&|one| one.rows().iter().any(|(_, case)| !case.is_bound)),
            "\"The worst found\" is no bound: there were too many orders of placement to try.",
        ),
    ];
    all.into_iter().filter(|(applies, _)| *applies).for_each(|(_, text)| page.line(0, DIM, text));
}

impl Preview {
    /// The worst cases that say something: two that differ, or one that leaves pods Pending.
    fn rows(&self) -> Vec<(&'static str, &WorstCase)> {
        match &self.worst_case {
            Some(BeforeAndAfter { before, after }) if before.tally != after.tally => {
                vec![(" before", before), (" after ", after)]
            }
            Some(BeforeAndAfter { after, .. }) if after.tally.pending > 0 => vec![("", after)],
            _ => Vec::new(),
        }
    }

    pub fn placeholder_note(&self) -> Option<String> {
        let labels = self.known_at_admission.join(" and ");
        (!labels.is_empty())
            .then(|| format!("{PLACEHOLDER} stands for each pod's {labels}, which is only known at admission"))
    }
}
