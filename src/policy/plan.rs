//! The one pure function behind admission, `preview` and `audit`.

use super::edit::{Edit, Fix};
use super::finding::{Fault, Finding, Outcome};
use super::settings::Action;
use super::{Case, Need, Rule, rules};
use crate::names;
use crate::text::nearest;
use crate::workload::{Kind, Placement};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub findings: Vec<Finding>,
    pub edits: Vec<Edit>,
    /// The placement with the edits made.
    pub placement: Placement,
    /// Whether an edit can keep the pod unscheduled, so that rescue has to watch it.
    pub is_hard: bool,
    /// Why some or all of the rules did not look.
    pub left_alone: Option<&'static str>,
    /// Remarks on our own labels and annotations, which belong to no rule.
    pub notes: Vec<String>,
}

pub fn plan(case: Case) -> Result<Plan, Need> {
    let workload = case.workload;
    let mut plan = Plan { placement: workload.placement.clone(), left_alone: exemption(case), ..Plan::default() };
    if plan.left_alone.is_some() {
        return Ok(plan);
    }
    plan.notes = misread_annotations(case);
    let mut nodes = case.topology.usable(&plan.placement, &workload.tolerations);
    if nodes.are_all_virtual() {
        plan.left_alone = Some("it can only use virtual nodes");
        return Ok(plan);
    }
    // The merge decides which nodes are usable, so it comes first.
    if plan.placement.node_terms().is_some_and(|terms| terms.len() > 1) && case.action(Rule::SplitTerms) != Action::Off
    {
        rules::split_terms::check(case, &mut plan);
        nodes = case.topology.usable(&plan.placement, &workload.tolerations);
    }
    let checks = if nodes.is_empty() {
        plan.left_alone = Some("no node is usable, so nothing is known about where it will run");
        rules::WITHOUT_NODES
    } else if workload.kind == Kind::DaemonSet {
        rules::DAEMONS
    } else {
        rules::PODS
    };
    for (_, check) in checks.iter().filter(|(rule, _)| case.action(*rule) != Action::Off) {
        check(case, &nodes, &mut plan)?;
    }
    Ok(plan)
}

/// Why an object is none of our business, whatever the nodes.
pub fn exemption(case: Case) -> Option<&'static str> {
    let workload = case.workload;
    if workload.annotations.contains_key("kubernetes.io/config.mirror") {
        Some("it is a mirror pod")
    } else if !workload.node_name.is_empty() {
        Some("it names its node, and skips the scheduler")
    } else if workload.kind == Kind::Pod && workload.owner.as_ref().is_some_and(|owner| owner.kind == "DaemonSet") {
        Some("it is a DaemonSet's pod, whose node is chosen from the template")
    } else if !case.settings.is_kube_scheduler(&workload.scheduler_name) {
        Some("another scheduler places it")
    } else if workload.owner.as_ref().is_some_and(|owner| case.settings.skips(owner)) {
        Some("the policy's owners.skip lists its owner")
    } else {
        case.skipped().any(|name| name.eq_ignore_ascii_case("true")).then_some("it is annotated spreadguard.io/skip")
    }
}

fn misread_annotations(case: Case) -> Vec<String> {
    let unknown = case.skipped().find(|name| Rule::named(name).is_none() && *name != "false");
    let skip = unknown.map(|name| {
        let meant = nearest(name, Rule::ALL.map(Rule::name).into_iter().chain(["true"])).unwrap_or_default();
        format!("{}: {name:?} is not a rule; did you mean {meant:?}?", names::SKIP)
    });
    let merge = case.workload.merge_terms.as_deref().filter(|value| !matches!(*value, "always" | "never"));
    let merge = merge
        .map(|value| format!("{}: {value:?} is neither always nor never, so nothing is merged", names::MERGE_TERMS));
    let misplaced =
        case.workload.misplaced_annotation.map(|key| format!("{key} does nothing here; put it on the pod template"));
    [skip, merge, misplaced].into_iter().flatten().collect()
}

impl Plan {
    /// Makes the fix, unless the policy only lets the rule warn.
    pub(super) fn repair(&mut self, case: Case, fault: Fault, fix: Fix) {
        let may_fix = case.action(fault.rule) == Action::Fix;
        let mut finding = Finding { fault, outcome: Outcome::Fixed(fix.summary) };
        if may_fix {
            fix.edits.iter().for_each(|edit| edit.apply(&mut self.placement));
            self.edits.extend(fix.edits);
            self.is_hard |= fix.is_hard;
        } else {
            finding.withhold("the policy only warns");
        }
        self.push(finding);
    }

    pub(super) fn advise(&mut self, fault: Fault, advice: impl Into<String>) {
        self.push(Finding { fault, outcome: Outcome::Advice(advice.into()) });
    }

    pub(super) fn push(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    /// Drops every edit, and keeps the findings.
    pub fn withhold(&mut self, original: &Placement, why: &str) {
        self.findings.iter_mut().for_each(|finding| finding.withhold(why));
        self.edits.clear();
        self.placement.clone_from(original);
        self.is_hard = false;
    }
}
