//! The dry run: what admission would do to each workload in some manifests.

mod manifests;
mod objects;
mod render;
mod spelling;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::manifests::{Manifests, read_nodes};
pub use self::render::render;
use crate::patch::{self, Decision};
use crate::policy::{Case, Need};
use crate::report::{Entry, Item, Tally, WorstCase};
use crate::workload::{Kind, PLACEHOLDER, Placement};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    #[serde(flatten)]
    pub entry: Entry,
    /// The labels whose value in the patch is a placeholder.
    pub known_at_admission: Vec<String>,
    pub worst_case: Option<BeforeAndAfter<WorstCase>>,
    #[serde(skip)]
    specs: Option<BeforeAndAfter<Placement>>,
    #[serde(skip)]
    adds_only_soft_rules: bool,
}

#[derive(Debug, Serialize)]
pub struct BeforeAndAfter<T> {
    pub before: T,
    pub after: T,
}

pub fn preview(case: Case) -> Result<Preview, Need> {
    let Decision { plan, patch, .. } = patch::enforce(case)?;
    let undone = patch::undo(case.workload);
    let written = undone.as_ref().map_or(case.workload, |undone| &undone.original);
    let worst_case = if plan.left_alone.is_some() {
        None
    } else {
        let both = worst_case(case, &written.placement).zip(worst_case(case, &plan.placement));
        both.map(|(before, after)| BeforeAndAfter { before, after })
    };
    let specs = (!plan.edits.is_empty())
        .then(|| BeforeAndAfter { before: written.placement.clone(), after: plan.placement.clone() });
    let edits = serde_json::to_string(&plan.edits).unwrap_or_default();
    let placeholders = written.labels.keys().filter(|key| edits.contains(&format!("\"{key}\":\"{PLACEHOLDER}\"")));
    Ok(Preview {
        known_at_admission: placeholders.cloned().collect(),
        adds_only_soft_rules: !plan.edits.is_empty() && plan.edits.iter().all(crate::policy::Edit::is_soft),
        worst_case,
        specs,
        entry: Entry {
            kind: written.kind.name().to_owned(),
            namespace: written.namespace.clone(),
            name: written.name.clone(),
            findings: plan.findings.iter().map(|finding| Item::new(finding.clone(), finding.is_fixed())).collect(),
            patch,
            left_alone: plan.left_alone,
            notes: plan.notes,
        },
    })
}

fn worst_case(case: Case, placement: &Placement) -> Option<WorstCase> {
    let workload = case.workload;
    if workload.kind != Kind::DaemonSet {
        let replicas = workload.controller.as_ref().map_or(1, |controller| controller.replicas);
        return WorstCase::of(workload, placement, case.topology, replicas);
    }
    let aimed = case.topology.usable(placement, &workload.tolerations);
    let allowed =
        case.facts.namespace_selector.iter().fold(aimed.clone(), |nodes, selector| nodes.labelled(&selector.labels));
    let occupied: BTreeMap<&str, usize> = allowed.iter().map(|node| (&*node.name, 1)).collect();
    Some(WorstCase { tally: Tally::new(&occupied, &allowed, aimed.len() - allowed.len()), is_bound: true })
}
