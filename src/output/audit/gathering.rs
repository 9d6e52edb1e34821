//! One entry for a workload, from the assessments of its pods.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;

use crate::output::{Entry, Item};
use crate::patch;
use crate::policy::{Assessment, Earlier, Finding, Outcome};
use crate::snapshot::Identity;
use crate::workload::Workload;

pub struct Gathering {
    pub entry: Entry,
    /// Where each fault is among the entry's findings, by its wording.
    positions: HashMap<(&'static str, String, String), usize>,
}

impl Gathering {
    pub fn new(name: &Identity) -> Self {
        Self { entry: Entry::of(name.clone()), positions: HashMap::new() }
    }

    /// A fault has its remedy only if every pod with the fault has.
    pub fn add(&mut self, pod: &Workload, assessment: &Assessment) {
        let (entry, mut is_fix_outstanding) = (&mut self.entry, false);
        for finding in &assessment.plan.findings {
            let saying = |outcome: Outcome| Finding { fault: finding.fault.clone(), outcome };
            let item = match (assessment.earlier_fix(finding), &finding.outcome) {
                (Some(Earlier::InPlace(fix)), _) => Item::new(saying(Outcome::InPlace(fix.to_owned())), true),
                (Some(Earlier::Lapsed(why)), Outcome::Fixed(fix)) => {
                    Item::new(saying(Outcome::Fixed(format!("{fix} ({why})"))), false)
                }
                (_, outcome) => Item::new(finding.clone(), matches!(outcome, Outcome::Covered(_))),
            };
            is_fix_outstanding |= !item.fixed && finding.is_fixed();
            let (rule, problem, evidence) = finding.fault.wording();
            match self.positions.entry((rule, problem.to_owned(), evidence.to_owned())) {
                Slot::Occupied(known) if !item.fixed => entry.findings[*known.get()] = item,
                Slot::Occupied(_) => {}
                Slot::Vacant(new) => {
                    new.insert(entry.findings.len());
                    entry.findings.push(item);
                }
            }
        }
        if is_fix_outstanding {
            entry.patch = patch::enforce(pod, assessment);
        }
        entry.left_alone = assessment.plan.left_alone;
        entry.notes.clone_from(&assessment.plan.notes);
        entry.unchecked.clone_from(&assessment.plan.unchecked);
    }
}
