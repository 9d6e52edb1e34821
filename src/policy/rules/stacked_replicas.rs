//! Running replicas that share a node or a zone, and need not.

use std::collections::BTreeSet;

use crate::policy::rule::{Stage, Subject};
use crate::policy::{Action, Case, Need, Plan, Rule, Severity, risk};
use crate::snapshot::Nodes;
use crate::text::{count, listing};
use crate::workload::Field;

pub static RULE: Rule = Rule {
    name: "stacked-replicas",
    default: Action::Warn,
    severity: Severity::Warning,
    looks_at: &[Subject::RunningPods],
    stage: Stage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
Running replicas that share a node or a zone, and need not.

Only `spreadguard audit` has this rule. The scheduler places a pod once, so scaling down or draining nodes in turn can
stack replicas whose rules are fine. It is a finding when losing one node would take every replica or a majority, and a
better placement exists. The same for a zone, or one of the policy's fallback keys, is a finding if the pod has a rule
about it, and otherwise only shown.

A majority counts from three replicas, and is a quorum where they have state. For a Deployment it counts only if it has
a rule that parts its replicas. A workload with no such rule, whose affinity draws its pods together, is shown and not
counted. Workloads of one replica each that share a spread rule count as one.

The audit prints the commands that cure it, or says why none would.
";

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let Some(running) = case.running else { return Ok(()) };
    let risks = risk::of(running, case.workload, nodes, case.settings);
    let Some(risk) = risks.iter().find(|risk| risk.is_a_fault) else { return Ok(()) };
    let (there, all, domains) = (risk.replicas_there, running.pods.len(), count(risk.usable_domains, risk.unit()));
    let mut evidence = vec![format!("{there} of {all} replicas are there, and it could use {domains}")];
    let away = nodes.clone().without(&nodes.clone().present(&case.workload.tolerations));
    if !away.is_empty() {
        evidence.push(format!("(cordoned or down just now: {})", away.names()));
    }
    let owners: BTreeSet<&str> =
        running.pods.iter().map(|pod| &*running.snapshot.shape_of(pod).workload.name).collect();
    if owners.len() > 1 {
        evidence.push(format!("(counting {}, which share a rule)", listing(&owners, owners.len())));
    }
    plan.advise(RULE.fault(Field::Spec, risk.to_string(), evidence.join(" ")), "part the replicas");
    Ok(())
}
