//! Admission warnings that the API server will pass on whole.

use crate::policy::Assessment;
use crate::text::{printable, shorten};

/// Past 4,096 characters in all, the API server cuts each warning to 256 and drops the rest.
const EACH: usize = 256;
const TOTAL: usize = 4096;

pub fn of(assessment: &Assessment) -> Vec<String> {
    let plan = &assessment.plan;
    // If some must go, every rule is still named once.
    let is_first = |index: &usize| {
        plan.findings[..*index].iter().all(|other| other.fault.rule != plan.findings[*index].fault.rule)
    };
    let (firsts, repeats): (Vec<usize>, Vec<usize>) = (0..plan.findings.len()).partition(is_first);
    let findings = firsts.into_iter().chain(repeats).map(|index| plan.findings[index].to_string());
    let mut warnings: Vec<String> = plan.notes.iter().cloned().chain(findings).map(|text| line(&text)).collect();

    let mut room = TOTAL - EACH;
    let fitting =
        warnings.iter().take_while(|warning| room.checked_sub(warning.len()).map(|left| room = left).is_some()).count();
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
