//! Admission warnings that the API server will pass on whole.

use crate::policy::{Assessment, Finding};
use crate::text::{printable, shorten};

/// Past 4,096 characters in all, the API server cuts each warning to 256 and drops the rest.
const EACH: usize = 256;
const TOTAL: usize = 4096;

pub fn of(assessment: &Assessment) -> Vec<String> {
    let plan = &assessment.plan;
    let all: Vec<&Finding> = plan.findings.iter().filter(|finding| !finding.is_harmless()).collect();
    // If some must go, every rule is still named once.
    let is_first = |index: &usize| all[..*index].iter().all(|other| other.fault.rule != all[*index].fault.rule);
    let (firsts, repeats): (Vec<usize>, Vec<usize>) = (0..all.len()).partition(is_first);
    let findings = firsts.into_iter().chain(repeats).map(|index| all[index].to_string());
    let mut warnings: Vec<String> = plan.notes.iter().cloned().chain(findings).map(|text| line(&text)).collect();

    // One line's bytes are kept for the count of those that do not fit.
    let mut fitting = 0;
    let mut bytes = EACH;
    while fitting < warnings.len() && bytes + warnings[fitting].len() <= TOTAL {
        bytes += warnings[fitting].len();
        fitting += 1;
    }
    if fitting < warnings.len() {
        let more = warnings.len() - fitting;
        warnings.truncate(fitting);
        warnings.push(line(&format!("and {more} more; `spreadguard preview` shows them all")));
    }
    warnings
}

/// A warning with a control character in it would be dropped.
pub fn line(text: &str) -> String {
    shorten(format!("spreadguard: {}", printable(text)), EACH)
}
