//! A rollout that must start a pod before it stops one, where anti-affinity has left no domain for it.

use super::too_few_domains::one_per_domain;
use crate::policy::{Case, Fault, Need, Plan, Rule};
use crate::text::count;
use crate::topology::Nodes;
use crate::workload::{Kind, REVISION_LABELS};

pub fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let mut found = None;
    for (term, coverage) in one_per_domain(case, nodes, &plan.placement) {
        let counts_one_revision =
            term.selector(&case.workload.labels).is_some_and(|own| own.mentions(&REVISION_LABELS));
        let stuck = case.controller()?.filter(|owner| owner.must_surge && owner.replicas == coverage.domains);
        if let Some(controller) = stuck.filter(|_| !counts_one_revision) {
            let problem = format!("required anti-affinity on {} will block the next rollout", coverage.key);
            let evidence = format!(
                "{} in {}, and none may stop first",
                count(controller.replicas, "replica"),
                count(coverage.domains, "domain")
            );
            let cure = if Kind::of(&controller.workload) == Some(Kind::Rollout) {
                "add matchLabelKeys: [rollouts-pod-template-hash] to the term"
            } else {
                "set strategy.rollingUpdate.maxUnavailable: 1"
            };
            found = Some((Fault::new(Rule::RolloutDeadlock, problem, evidence), cure));
        }
    }
    if let Some((fault, cure)) = found {
        plan.advise(fault, cure);
    }
    Ok(())
}
