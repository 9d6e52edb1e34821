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

    let mut bytes_left = TOTAL - EACH;
    let fitting = warnings
        .iter()
        .take_while(|warning| bytes_left.checked_sub(warning.len()).map(|left| bytes_left = left).is_some())
        .count();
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
