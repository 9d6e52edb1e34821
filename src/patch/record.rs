//! The `applied` and `preview` annotations.

use json_patch::Patch;
use serde::{Deserialize, Serialize};

use crate::policy::{Edit, Fault, Outcome, Plan};

const VERSION: u32 = 1;

/// What was done to an object, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    findings: Vec<Reason>,
    /// Whether the pod was marked for rescue.
    #[serde(default)]
    pub hard: bool,
    pub edits: Vec<Edit>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Reason {
    /// Text, so that a record from a later release, with a rule unknown here, still opens.
    rule: String,
    problem: String,
    evidence: String,
    fix: String,
}

impl Record {
    pub fn read(annotation: &str) -> Option<Self> {
        serde_json::from_str::<Self>(annotation).ok().filter(|record| record.version == VERSION)
    }

    pub fn write(plan: &Plan) -> String {
        let record = Self { version: VERSION, findings: reasons(plan), hard: plan.is_hard, edits: plan.edits.clone() };
        serde_json::to_string(&record).unwrap_or_default()
    }

    /// How a rule fixed the object, if it did. The closest match, as wording and evidence change over time.
    pub fn fix_for(&self, fault: &Fault) -> Option<&str> {
        let by_rule = self.findings.iter().filter(|reason| reason.rule == fault.rule.name());
        let closest = by_rule.max_by_key(|reason| (reason.problem == fault.problem, reason.evidence == fault.evidence));
        closest.map(|reason| reason.fix.as_str())
    }
}

pub fn preview(plan: &Plan, patch: &Patch) -> String {
    #[derive(Serialize)]
    struct Preview<'a> {
        version: u32,
        findings: Vec<Reason>,
        patch: &'a Patch,
    }
    serde_json::to_string(&Preview { version: VERSION, findings: reasons(plan), patch }).unwrap_or_default()
}

fn reasons(plan: &Plan) -> Vec<Reason> {
    let fixed = plan.findings.iter().filter_map(|finding| {
        let Outcome::Fixed(fix) = &finding.outcome else { return None };
        let fault = finding.fault.clone();
        Some(Reason {
            rule: fault.rule.name().to_owned(),
            problem: fault.problem,
            evidence: fault.evidence,
            fix: fix.clone(),
        })
    });
    fixed.collect()
}
