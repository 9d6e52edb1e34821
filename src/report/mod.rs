//! What `preview` and `audit` print, and the worst case that they draw.

mod diff;
mod drawing;
mod page;
mod worst_case;

use serde::Serialize;

pub use self::diff::placement_diff;
pub use self::drawing::Drawing;
pub use self::page::{BAD, DIM, GOOD, PLAIN, Page, STRONG, json};
pub use self::worst_case::{Tally, WorstCase};
use crate::patch::Patch;
use crate::policy::{Finding, Rule};

/// The part of a workload's JSON that both commands share.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub findings: Vec<Item>,
    pub patch: Patch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_alone: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Item {
    pub rule: Rule,
    /// In `preview`, whether the patch repairs it. In `audit`, whether the live pods have a remedy.
    pub fixed: bool,
    pub message: String,
    #[serde(skip)]
    pub finding: Finding,
}

impl Item {
    pub fn new(finding: Finding, fixed: bool) -> Self {
        Self { rule: finding.fault.rule, fixed, message: finding.message(), finding }
    }
}

impl Entry {
    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    /// The heading, and each finding with what comes of it.
    pub fn render(&self, page: &mut Page) {
        let mut rules: Vec<&str> = self.findings.iter().map(|item| item.rule.name()).collect();
        rules.dedup();
        let verdict = match self.left_alone {
            _ if !rules.is_empty() => rules.join(", "),
            Some(reason) => format!("left alone: {reason}"),
            None => "no finding".to_owned(),
        };
        page.line(0, if rules.is_empty() { PLAIN } else { STRONG }, format!("{}: {verdict}", self.title()));
        for item in &self.findings {
            page.line(1, PLAIN, &item.finding.fault);
            page.line(1, if item.fixed { GOOD } else { BAD }, &item.finding.outcome);
        }
        for note in &self.notes {
            page.line(1, BAD, format!("note: {note}"));
        }
    }
}
