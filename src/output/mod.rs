//! Assessments as text, JSON and the formats of CI services.

pub mod audit;
mod diff;
mod drawing;
pub mod drill;
pub mod fix;
mod footer;
pub mod gate;
mod judge;
mod page;
pub mod preview;

use json_patch::Patch;
use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use self::diff::placement_diff;
use self::drawing::Drawing;
pub use self::judge::{Judge, Subject, apply_autoscalers};
use self::page::{BAD, DIM, GOOD};
pub use self::page::{PLAIN, Page, STRONG, json};
use crate::manifest::Origin;
use crate::policy::{Finding, Severity};
use crate::snapshot::Identity;
use crate::text;

/// The part of a workload's JSON that `preview` and `audit` share.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The entry of the policy's `namespaces` that it was judged under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    pub findings: Vec<Item>,
    #[serde(serialize_with = "one_line_a_value")]
    pub patch: Patch,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_alone: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
}

/// Indented, a patch's values would be most of the report.
fn one_line_a_value<S: Serializer>(patch: &Patch, out: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize, Deserialize)]
    struct Operation {
        op: String,
        path: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Box<RawValue>>,
    }

    serde_json::from_str::<Vec<Operation>>(&text::json(patch)).map_err(S::Error::custom)?.serialize(out)
}

#[derive(Debug, Serialize)]
pub struct Item {
    pub rule: &'static str,
    pub severity: Severity,
    /// In `preview`, whether the patch repairs it. In `audit`, whether the live pods have a remedy.
    pub fixed: bool,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// What keeps it from counting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silenced: Option<Silenced>,
    #[serde(skip)]
    pub finding: Finding,
    /// Of its field, in an object from a file.
    #[serde(skip)]
    path: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Silenced {
    Comment,
    Baseline,
}

impl Item {
    pub fn new(finding: Finding, fixed: bool) -> Self {
        Self {
            rule: finding.fault.rule.name,
            severity: finding.fault.severity,
            fixed,
            message: finding.message(),
            file: None,
            line: None,
            silenced: None,
            finding,
            path: Vec::new(),
        }
    }

    /// `spec` is the path of the mapping that holds the placement fields.
    fn in_file(finding: Finding, origin: &Origin, spec: &[impl ToString]) -> Self {
        let path: Vec<String> = spec.iter().map(ToString::to_string).chain(finding.fault.field.path()).collect();
        let (file, line, fixed) = (Some(origin.source.name.clone()), origin.line_of(&path), finding.is_fixed());
        let silenced = origin.silenced.contains(&finding.fault.rule.name).then_some(Silenced::Comment);
        Self { file, line, silenced, path, ..Self::new(finding, fixed) }
    }

    fn place(&self) -> Option<String> {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let silenced = match self.silenced {
            None => "",
            Some(Silenced::Comment) => ", silenced by a comment",
            Some(Silenced::Baseline) => ", in the baseline",
        };
        Some(format!("at {}{line}{silenced}", self.file.as_ref()?))
    }
}

impl Entry {
    pub fn of(Identity { namespace, kind, name }: Identity) -> Self {
        Self { kind, namespace, name, ..Self::default() }
    }

    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    /// The findings that are more than `info`, and not silenced.
    pub fn faults(&self) -> impl Iterator<Item = &Item> {
        self.findings.iter().filter(|item| item.severity != Severity::Info && item.silenced.is_none())
    }

    /// The heading, and each finding with what comes of it. `quiet` is said where there is none.
    fn render(&self, page: &mut Page, shown: Shown, quiet: &str) {
        let mut items: Vec<&Item> =
            if shown == Shown::All { self.findings.iter().collect() } else { self.faults().collect() };
        items.sort_by_key(|item| item.severity);
        let mut rules: Vec<&str> = items.iter().map(|item| item.rule).collect();
        rules.dedup();
        let verdict = match self.left_alone {
            _ if !rules.is_empty() => rules.join(", "),
            Some(reason) => format!("left alone: {reason}"),
            None => quiet.to_owned(),
        };
        page.line(0, if rules.is_empty() { PLAIN } else { STRONG }, format!("{}: {verdict}", self.title()));
        for item in items {
            page.line(1, PLAIN, format!("{}: {}", item.severity.word(), item.finding.fault));
            let is_settled = item.fixed || item.severity == Severity::Info;
            page.line(2, if is_settled { GOOD } else { BAD }, &item.finding.outcome);
            item.place().into_iter().for_each(|place| page.line(2, DIM, place));
        }
        for note in &self.notes {
            page.line(1, BAD, format!("note: {note}"));
        }
    }
}

/// Which workloads the text shows. The JSON always has all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    ForAction,
    All,
}
