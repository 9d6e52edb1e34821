//! What `fix` makes of each workload, and of each file.

mod diff;
mod render;

use std::collections::HashMap;
use std::rc::Rc;

pub use self::diff::for_a_terminal;
pub use self::render::{Report, Tense, render};
use super::judge::stands_for_itself;
use super::{Entry, Item, Judge, Subject};
use crate::manifest::{Origin, Remark, Resource, Source, rewrite, templates};
use crate::patch::Repair;
use crate::policy::{Finding, Mending, Need, mend};
use crate::workload::{Kind, Workload};

pub struct Mended {
    /// With the findings that remain.
    entry: Entry,
    origin: Origin,
    fixed: Vec<Finding>,
    repair: Option<Repair>,
    is_hard: bool,
}

pub struct File {
    pub source: Rc<Source>,
    /// Why its repairs are not written.
    pub left_whole: Option<Remark>,
    workloads: Vec<Mended>,
}

impl Mended {
    pub fn of(judge: &Judge, subject: Subject) -> Result<Self, Need> {
        let Subject { workload, origin, .. } = subject;
        judge.try_case(subject, |case, mut entry| {
            let Mending { fixed, rest, lets_one_stop_first, is_hard } = mend(case, &origin.silenced, unfit(workload))?;
            let spec = workload.kind.pod_spec_path();
            entry.findings = rest.findings.into_iter().map(|finding| Item::in_file(finding, origin, spec)).collect();
            (entry.left_alone, entry.notes) = (rest.left_alone, rest.notes);
            entry.unchecked.extend(rest.unchecked);
            let (kind, before, after) = (workload.kind, workload.placement.clone(), rest.placement);
            let repair = Some(Repair { kind, before, after, lets_one_stop_first }).filter(|one| !one.is_empty());
            Ok(Self { entry, origin: origin.clone(), fixed, repair, is_hard: is_hard && kind != Kind::DaemonSet })
        })
    }

    pub fn of_resource(judge: &Judge, resource: &Resource) -> Self {
        let (entry, origin) = (judge.resource(resource), resource.origin.clone());
        Self { entry, origin, fixed: Vec::new(), repair: None, is_hard: false }
    }

    /// None where it could not be judged in full.
    fn repair(&self) -> Option<&Repair> {
        self.repair.as_ref().filter(|_| self.entry.left_alone.is_none())
    }
}

impl AsMut<Entry> for Mended {
    fn as_mut(&mut self) -> &mut Entry {
        &mut self.entry
    }
}

fn unfit(workload: &Workload) -> Option<&'static str> {
    let needs_a_selector = workload.owner_kind() != Some(Kind::Job);
    if !stands_for_itself(workload) {
        Some("its owner makes it, so fix that")
    } else if workload.controller.as_ref().is_some_and(|own| needs_a_selector && own.selector.is_none()) {
        Some("it has no selector, so it may be only a kustomize patch")
    } else {
        None
    }
}

/// In the order of `sources`.
pub fn by_file(sources: &[Rc<Source>], mended: Vec<Mended>) -> Vec<File> {
    let mut workloads: HashMap<*const Source, Vec<Mended>> = HashMap::new();
    mended.into_iter().for_each(|one| workloads.entry(Rc::as_ptr(&one.origin.source)).or_default().push(one));
    let each = sources.iter().map(|source| File {
        source: source.clone(),
        left_whole: None,
        workloads: workloads.remove(&Rc::as_ptr(source)).unwrap_or_default(),
    });
    each.collect()
}

impl File {
    pub fn repairs(&self) -> impl Iterator<Item = (&Origin, &Repair)> {
        self.workloads.iter().filter_map(|one| Some((&one.origin, one.repair()?)))
    }

    /// `None` if it needs no repair, or has to be left whole.
    pub fn rewrite(&mut self) -> Option<Source> {
        self.repairs().next()?;
        let repair_all = |documents: &mut [serde_json::Value]| {
            for (origin, repair) in self.repairs() {
                origin.find_mut(documents).into_iter().for_each(|object| repair.apply(object));
            }
        };
        let result = templates::check(&self.source).and_then(|()| rewrite(&self.source, repair_all));
        result.map_err(|why| self.left_whole = Some(why)).ok()
    }

    /// Points the findings that remain at the lines that they have now.
    pub fn has_become(&mut self, new: &Rc<Source>) {
        for Mended { entry, origin, .. } in &mut self.workloads {
            origin.source = new.clone();
            entry.findings.iter_mut().for_each(|item| item.line = origin.line_of(&item.path));
        }
    }
}
