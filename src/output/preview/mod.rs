//! The dry run: what admission would do to each workload in some manifests.

mod judge;
mod render;

use serde::Serialize;

pub use self::judge::{Judge, apply_autoscalers};
pub use self::render::render;
use super::{Entry, Item};
use crate::forecast::WorstCase;
use crate::patch;
use crate::policy::{Assessment, Case, Edit};
use crate::workload::{Kind, OTHER_PLACEHOLDER, PLACEHOLDER, Placement};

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
    #[serde(skip)]
    pub kind: Kind,
}

#[derive(Debug, Serialize)]
pub struct BeforeAndAfter<T> {
    pub before: T,
    pub after: T,
}

/// The workloads whose worst case will be shown, and so has to be worked out.
#[derive(Clone, Copy)]
pub enum Drawn {
    All,
    WithFindings,
    None,
}

impl Preview {
    fn new(case: Case, assessment: Assessment, drawn: Drawn) -> Self {
        let patch = patch::enforce(case.workload, &assessment);
        let Assessment { written, mut plan, .. } = assessment;
        let is_drawn = match drawn {
            Drawn::All => true,
            Drawn::WithFindings => !plan.findings.is_empty(),
            Drawn::None => false,
        };
        let specs = BeforeAndAfter { before: written.placement, after: plan.placement };
        let worst_case = (is_drawn && plan.left_alone.is_none()).then(|| worst_cases(case, &specs));
        if let Some(None) = worst_case {
            plan.unchecked.push("its worst case, as it has too many replicas or domains".to_owned());
        }
        let edits = serde_json::to_string(&plan.edits).unwrap_or_default();
        let is_used = |key: &&String| {
            [PLACEHOLDER, OTHER_PLACEHOLDER].iter().any(|value| edits.contains(&format!("\"{key}\":\"{value}\"")))
        };
        let placeholders = written.labels.keys().filter(is_used);
        Self {
            known_at_admission: placeholders.cloned().collect(),
            adds_only_soft_rules: !plan.edits.is_empty() && plan.edits.iter().all(Edit::is_soft),
            worst_case: worst_case.flatten(),
            kind: written.kind,
            specs: (!plan.edits.is_empty()).then_some(specs),
            entry: Entry {
                kind: written.kind.name().to_owned(),
                namespace: written.namespace,
                name: written.name,
                findings: plan.findings.iter().map(|finding| Item::new(finding.clone(), finding.is_fixed())).collect(),
                patch,
                left_alone: plan.left_alone,
                notes: plan.notes,
                unchecked: plan.unchecked,
            },
        }
    }
}

fn worst_cases(case: Case, specs: &BeforeAndAfter<Placement>) -> Option<BeforeAndAfter<WorstCase>> {
    let allowed = case.facts.namespace_selector.as_ref().map(|selector| selector.labels.clone()).unwrap_or_default();
    let of = |placement: &Placement| WorstCase::of(case.workload, placement, case.topology, &allowed);
    Some(BeforeAndAfter { before: of(&specs.before)?, after: of(&specs.after)? })
}
