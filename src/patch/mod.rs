//! From an object to its JSON Patch: undo what an earlier pass did, plan afresh, and write down the difference.

mod editor;
mod operation;
mod record;
mod undo;

use self::editor::{Editor, set_metadata};
pub use self::operation::Patch;
use self::record::Record;
pub use self::undo::undo;
use crate::policy::{self, Case, Need, Plan};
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
    let original = undone.as_ref().map_or(arrived, |undone| &undone.original);
    let plan = policy::plan(Case { workload: original, ..case })?;
    let record = (!plan.edits.is_empty()).then(|| Record::write(&plan));
    if record.as_ref().is_some_and(|record| !fits(&arrived.annotations, names::APPLIED, record)) {
        return Ok(too_large(plan, original));
    }

    if record.is_some() && !undo::is_reversible(&original.placement, &plan.edits) {
        return Ok(left_alone(plan, original, "it could not be undone", "one of its spread constraints is not valid"));
    }

    let (was_patched, is_daemon_set) = (undone.is_some(), arrived.kind == Kind::DaemonSet);
    let was_marked = !is_daemon_set && undone.as_ref().is_some_and(|undone| undone.record.hard);
    let editor = match undone {
        Some(undone) if undone.was_whole && undone.record.edits == plan.edits => None,
        Some(undone) => Some(undone.editor),
        None => record.is_some().then(|| Editor::new(arrived)),
    };
    let mut operations = editor.map_or_else(Vec::new, |mut editor| {
        plan.edits.iter().for_each(|edit| editor.apply(edit));
        editor.operations
    });
    if plan.is_hard || was_marked {
        let mark = plan.is_hard.then_some(names::REMEDY_HARD);
        operations.extend(set_metadata("labels", &arrived.labels, names::REMEDY_LABEL, mark));
    }
    // A DaemonSet's annotations outlive its template, so a record that no longer matches would stay for good.
    if record.is_some() || was_patched || (is_daemon_set && is_ours_to_undo()) {
        operations.extend(set_metadata("annotations", &arrived.annotations, names::APPLIED, record.as_deref()));
    }
    if arrived.annotations.contains_key(names::PREVIEW) {
        operations.extend(set_metadata("annotations", &arrived.annotations, names::PREVIEW, None));
    }
    Ok(Decision { plan, patch: operations, was_patched })
}

/// What `preview` mode does: it records the patch that `enforce` would apply, and changes nothing else.
pub fn preview(case: Case) -> Result<Decision, Need> {
    let arrived = case.workload;
    let mut unmarked = arrived.clone();
    unmarked.annotations.remove(names::PREVIEW);
    let Decision { mut plan, patch, was_patched } = enforce(Case { workload: &unmarked, ..case })?;
    if was_patched && patch.is_empty() {
        let patch = set_metadata("annotations", &arrived.annotations, names::PREVIEW, None).into_iter().collect();
        return Ok(Decision { plan, patch, was_patched });
    }
    let record = (!plan.edits.is_empty()).then(|| record::preview(&plan, &patch));
    if record.as_ref().is_some_and(|record| !fits(&arrived.annotations, names::PREVIEW, record)) {
        return Ok(too_large(plan, arrived));
    }
    plan.withhold(&arrived.placement, "preview mode");
    let patch =
        set_metadata("annotations", &arrived.annotations, names::PREVIEW, record.as_deref()).into_iter().collect();
    Ok(Decision { plan, patch, was_patched })
}

fn fits(annotations: &Labels, key: &str, value: &str) -> bool {
    let kept = annotations.iter().filter(|(other, _)| *other != key && *other != names::PREVIEW);
    kept.map(|(key, value)| key.len() + value.len()).sum::<usize>() + key.len() + value.len()
        <= limits::ANNOTATION_BYTES
}

fn too_large(plan: Plan, workload: &Workload) -> Decision {
    let note = "the record of the fix would take its annotations over Kubernetes' 256 KiB";
    left_alone(plan, workload, "no room to record it", note)
}

/// A change that cannot be recorded, or taken back, is not made.
fn left_alone(mut plan: Plan, workload: &Workload, why: &str, note: &str) -> Decision {
    plan.withhold(&workload.placement, why);
    plan.notes.push(format!("left alone: {note}"));
    Decision { plan, ..Decision::default() }
}
