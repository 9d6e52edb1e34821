//! A rollout that must start a pod before it stops one, where anti-affinity has left no domain for it.

use super::too_few_domains::{field_of, one_per_domain};
use crate::policy::rule::{Stage, Subject};
use crate::policy::{Action, Case, Need, Plan, Rule};
use crate::snapshot::Nodes;
use crate::text::count;
use crate::workload::{Kind, REVISION_LABELS};

pub static RULE: Rule = Rule {
    name: "rollout-deadlock",
    default: Action::Warn,
    looks_at: &[Subject::Pods],
    stage: Stage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
Anti-affinity that leaves no room for a rollout.

With required anti-affinity and as many replicas as domains, a new pod fits nowhere until an old one stops. If the
strategy lets none stop first, the rollout never starts. That is the default up to three replicas, as 25% rounds to 0.

There is no fix. The cure is one line in the Deployment:

    strategy: {rollingUpdate: {maxUnavailable: 1}}

Or limit the term to one revision, with matchLabelKeys: [pod-template-hash] (Kubernetes 1.31 and later). The rule
keeps quiet wherever too-few-domains does.
";

fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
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
            found = Some((RULE.fault(field_of(case, term), problem, evidence), cure));
        }
    }
    if let Some((fault, cure)) = found {
        plan.advise(fault, cure);
    }
    Ok(())
}
