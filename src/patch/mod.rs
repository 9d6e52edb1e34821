//! From an object to its JSON Patch: undo what an earlier pass did, plan afresh, and write down the difference.

mod ops;
mod record;
mod spec;
mod undo;

use json_patch::Patch;
use serde_json::Value;

pub use self::record::Record;
use self::spec::Spec;
pub use self::undo::undo;
use crate::policy::{self, Case, Edit, Need, Plan};
use crate::workload::{Kind, Labels, Workload};
use crate::{limits, names};

#[derive(Debug, Default)]
pub struct Decision {
    pub plan: Plan,
    /// For the pod, or for the DaemonSet itself.
    pub patch: Patch,
    /// Whether the object came with a record that matches it.
    pub was_patched: bool,
}

/// What `enforce` does.
pub fn enforce(case: Case) -> Result<Decision, Need> {
    let arrived = case.workload;
    // A pod that has asked to be skipped since is given back what its author wrote.
    let is_ours_to_undo =
        || policy::exemption(Case { workload: &Workload { skip: None, ..arrived.clone() }, ..case }).is_none();
    let undone = undo(arrived).filter(|_| is_ours_to_undo());
    let original = undone.as_ref().map_or(arrived, |(original, _)| original);
    let plan = policy::plan(Case { workload: original, ..case })?;
    let was_patched = undone.is_some();
    let has_stale_record = arrived.kind == Kind::DaemonSet && arrived.annotations.contains_key(names::APPLIED);
    if plan.edits.is_empty() && !was_patched && !has_stale_record && !arrived.annotations.contains_key(names::PREVIEW) {
        return Ok(Decision { plan, ..Decision::default() });
    }

    let record = (!plan.edits.is_empty()).then(|| Record::write(&plan));
    if record.as_ref().is_some_and(|record| !fits(&arrived.annotations, names::APPLIED, record)) {
        return Ok(too_large(plan, original));
    }
    let (before, after) = (arrived.written.to_spec(), edited(original, &plan.edits));
    let patched_kind = if arrived.kind == Kind::DaemonSet { Kind::DaemonSet } else { Kind::Pod };
    let mut operations = ops::between(&before, &after, patched_kind.pod_spec_path());

    if plan.is_hard || undone.is_some_and(|(_, record)| record.hard && arrived.kind != Kind::DaemonSet) {
        let mark = plan.is_hard.then(|| names::REMEDY_HARD.to_owned());
        operations.extend(ops::set("labels", &arrived.labels, names::REMEDY_LABEL, mark));
    }
    if record.is_some() || was_patched || has_stale_record {
        operations.extend(ops::set("annotations", &arrived.annotations, names::APPLIED, record));
    }
    operations.extend(ops::set("annotations", &arrived.annotations, names::PREVIEW, None));
    Ok(Decision { plan, patch: Patch(operations), was_patched })
}

/// What `preview` mode does: it records the patch that `enforce` would apply, and changes nothing else.
pub fn preview(case: Case) -> Result<Decision, Need> {
    let arrived = case.workload;
    let mut unmarked = arrived.clone();
    unmarked.annotations.remove(names::PREVIEW);
    let Decision { mut plan, patch, was_patched } = enforce(Case { workload: &unmarked, ..case })?;
    if was_patched && patch.is_empty() {
        let patch = Patch(ops::set("annotations", &arrived.annotations, names::PREVIEW, None).into_iter().collect());
        return Ok(Decision { plan, patch, was_patched });
    }
    let record = (!plan.edits.is_empty()).then(|| record::preview(&plan, &patch));
    if record.as_ref().is_some_and(|record| !fits(&arrived.annotations, names::PREVIEW, record)) {
        return Ok(too_large(plan, arrived));
    }
    plan.withhold(&arrived.placement, "preview mode");
    let patch = Patch(ops::set("annotations", &arrived.annotations, names::PREVIEW, record).into_iter().collect());
    Ok(Decision { plan, patch, was_patched })
}

/// A workload's placement fields, as a pod spec, with `edits` made.
pub fn edited(workload: &Workload, edits: &[Edit]) -> Value {
    let mut spec = Spec(workload.written.to_spec());
    edits.iter().for_each(|edit| spec.apply(edit));
    spec.0
}

fn fits(annotations: &Labels, key: &str, value: &str) -> bool {
    let kept = annotations.iter().filter(|(other, _)| *other != key && *other != names::PREVIEW);
    kept.map(|(key, value)| key.len() + value.len()).sum::<usize>() + key.len() + value.len()
        <= limits::ANNOTATION_BYTES
}

/// A change that cannot be recorded is not made.
fn too_large(mut plan: Plan, workload: &Workload) -> Decision {
    plan.withhold(&workload.placement, "no room to record it");
    plan.notes.push("left alone: the record of the fix would take its annotations over Kubernetes' 256 KiB".to_owned());
    Decision { plan, ..Decision::default() }
}
