//! What `fix` makes of one workload.

use super::judge::stands_for_itself;
use super::{CustomResource, InputAssessor, InputWorkload, ReportedFinding, WorkloadReport};
use crate::patch::TemplatePatch;
use crate::policy::{Finding, Need, TemplateFix, fix_template};
use crate::workload::{Kind, PodTemplate};

pub struct FixedWorkload {
    /// With the findings that remain.
    pub entry: WorkloadReport,

    pub fixed: Vec<Finding>,
    template_patch: Option<TemplatePatch>,
    pub is_hard: bool,
}

impl FixedWorkload {
    /// `silenced` names the rules whose fixes are not wanted.
    pub fn of(judge: &InputAssessor, subject: InputWorkload, silenced: &[&str]) -> Result<Self, Need> {
        let template = subject.template;
        judge.try_case(subject, |case, mut entry| {
            let TemplateFix { fixed, rest, sets_max_unavailable, is_hard } =
                fix_template(case, silenced, unfit(template))?;
            let spec = template.kind.pod_spec_path();
            entry.findings = rest.findings.into_iter().map(|finding| ReportedFinding::in_file(finding, spec)).collect();
            (entry.left_alone, entry.notes) = (rest.left_alone, rest.notes);
            entry.unchecked.extend(rest.unchecked);
            let kind = template.kind;
            let before = template.placement.clone();
            let after = rest.placement;
            let template_patch =
                Some(TemplatePatch { kind, before, after, sets_max_unavailable }).filter(|one| !one.is_empty());
            Ok(Self { entry, fixed, template_patch, is_hard: is_hard && kind != Kind::DaemonSet })
        })
    }

    pub fn of_resource(judge: &InputAssessor, resource: &CustomResource) -> Self {
        Self { entry: judge.resource(resource), fixed: Vec::new(), template_patch: None, is_hard: false }
    }

    /// None where it could not be judged in full.
    pub fn template_patch(&self) -> Option<&TemplatePatch> {
        if self.entry.left_alone.is_some() { None } else { self.template_patch.as_ref() }
    }
}

impl AsMut<WorkloadReport> for FixedWorkload {
    fn as_mut(&mut self) -> &mut WorkloadReport {
        &mut self.entry
    }
}

fn unfit(template: &PodTemplate) -> Option<&'static str> {
    let needs_a_selector = template.owner_kind() != Some(Kind::Job);
    if !stands_for_itself(template) {
        Some("its owner makes it, so fix that")
    } else if template.controller.as_ref().is_some_and(|own| needs_a_selector && own.selector.is_none()) {
        Some("it has no selector, so it may be only a kustomize patch")
    } else {
        None
    }
}
