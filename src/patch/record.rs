//! The `applied` and `preview` annotations.

use serde::{Deserialize, Serialize};

use super::Patch;
use crate::policy::{Edit, Fault, Finding, Outcome, Plan};
use crate::text::json;

const VERSION: u32 = 1;

/// What was done to an object, and why. It borrows when it is written, and owns when it is read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record<Text = String, Edits = Vec<Edit>> {
    version: u32,
    findings: Vec<Reason<Text>>,
    /// Whether the pod was marked for rescue.
    #[serde(default)]
    pub hard: bool,
    pub edits: Edits,
}

#[derive(Debug, Serialize, Deserialize)]
struct Reason<Text> {
    /// Text, so that a record from a later release, with a rule unknown here, still opens.
    rule: Text,
    problem: Text,
    evidence: Text,
    fix: Text,
}

impl Record {
    pub fn read(annotation: &str) -> Option<Self> {
        serde_json::from_str::<Self>(annotation).ok().filter(|record| record.version == VERSION)
    }

    pub fn write(plan: &Plan) -> String {
        json(&Record { version: VERSION, findings: reasons(plan), hard: plan.is_hard, edits: &plan.edits })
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
        findings: Vec<Reason<&'a str>>,
        patch: &'a Patch,
    }
    json(&Preview { version: VERSION, findings: reasons(plan), patch })
}

fn reasons(plan: &Plan) -> Vec<Reason<&str>> {
    let fixed = plan.findings.iter().filter_map(|Finding { fault, outcome }| {
        let Outcome::Fixed(fix) = outcome else { return None };
        Some(Reason { rule: fault.rule.name(), problem: &fault.problem, evidence: &fault.evidence, fix })
    });
    fixed.collect()
}
