//! Running replicas that share a node or a failure domain, and need not.

use std::collections::BTreeSet;

use crate::policy::risk::RiskLevel;
use crate::policy::rule::{RuleStage, RuleTarget};
use crate::policy::{Action, Case, Code, Need, Plan, Rule, RunningPods, Severity, Steering, risk};
use crate::snapshot::Nodes;
use crate::text::{count, listing};
use crate::workload::Field;

pub static RULE: Rule = Rule {
    name: "stacked-replicas",
    default: Action::Warn,
    severity: Severity::Warning,
    looks_at: &[RuleTarget::RunningPods, RuleTarget::Replacements],
    stage: RuleStage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
Running replicas that share a node or a failure domain, and need not.

The scheduler places a pod once, so scaling down or draining nodes in turn can stack replicas whose rules are fine.
`spreadguard audit` finds that when losing one node would take every replica or a majority, and a better placement
exists. The same for a failure domain is a finding if the pod has a rule about it, or if a remedy would go
on it (see shared-host), and is otherwise only shown.

A majority counts from three replicas, and is a quorum where they have state. For a Deployment it counts only if it has
a rule that spreads its replicas. A workload with no such rule, whose affinity draws its pods together, is shown and not
counted. Workloads of one replica each that share a spread rule count as one.

The audit prints the commands that fix it, or says why none would. In a namespace labelled
spreadguard.io/rebalance=true the webhook moves such replicas itself, and gives each replacement a hard spread.
Switching the rule off, or skipping it, stops that and the ordering of scale-downs.
";

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    match (case.running, &case.facts.steering) {
        (Some(running), _) => judge(case, running, nodes, plan),
        (None, Some(steering)) => steer(case, steering, plan),
        (None, None) => {}
    }
    Ok(())
}

/// The namespace's label is the consent to this, so it does not take `fix` in the policy.
fn steer(case: Case, steering: &Steering, plan: &mut Plan) {
    let is_allowed = case.why_not_rescuable().is_none() && case.settings.against_steering().is_none();
    if let Some(fix) = steering.fix(&case.template.placement, &plan.placement)
        && is_allowed
    {
        plan.enact(
            RULE.fault(Code::ReplacesMovedPod, Field::Spec, "it replaces a pod that was moved", &steering.why),
            fix,
        );
    }
}

fn judge(case: Case, running: RunningPods, nodes: &Nodes, plan: &mut Plan) {
    let stackings = risk::stackings(running, case.template, nodes, case.settings);
    let Some(risk) = stackings.first() else { return };
    let domains = count(risk.usable_domains, risk.unit());
    let mut evidence = vec![format!("{}, and the workload could use {domains}", risk.share_of(running.pods.len()))];
    let away = nodes.clone().without(&nodes.clone().present(&case.template.tolerations));
    if !away.is_empty() {
        evidence.push(format!("that includes {}, which cannot take pods just now", away.names()));
    }
    let owners: BTreeSet<&str> = running.pods.iter().map(|pod| &*running.snapshot.spec_of(pod).workload.name).collect();
    if owners.len() > 1 {
        evidence.push(format!("{} are counted together, since they share a rule", listing(&owners, owners.len())));
    }
    // Whatever shares a node shares all the rest.
    let reported = if risk.with == RiskLevel::Node { &stackings[..1] } else { &stackings };
    evidence.extend(reported[1..].iter().map(|wider| format!("it also {}", wider.effect())));
    let about: Vec<&str> = reported.iter().flat_map(|one| [one.key.as_str(), &one.domain]).collect();
    plan.advise(
        RULE.fault(Code::ReplicasStacked, Field::Spec, risk.to_string(), evidence.join("; ")).about(&about),
        "move the replicas apart",
    );
}
