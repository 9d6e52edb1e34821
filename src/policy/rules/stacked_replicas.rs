//! Running replicas that share a node or a zone, and need not.

use crate::policy::rule::{Stage, Subject};
use crate::policy::{Action, Case, Need, Plan, Rule, risk};
use crate::snapshot::Nodes;
use crate::text::count;
use crate::workload::Field;

pub static RULE: Rule = Rule {
    name: "stacked-replicas",
    default: Action::Warn,
    looks_at: &[Subject::RunningPods],
    stage: Stage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
Running replicas that share a node or a zone, and need not.

Only `spreadguard audit` has this rule. The scheduler places a pod once, so scaling down or draining nodes in turn can
stack replicas whose rules are fine. It is a finding when losing one node would take every replica or the quorum, and a
better placement exists. The same for a zone is a finding if the pod has a rule about zones, and otherwise only shown.

A quorum is a majority of three replicas or more. A Deployment is taken to have one only if it has a rule that parts
its replicas. A workload with no such rule, whose affinity draws its pods together, is shown and not counted.

The audit prints the commands that cure it, or says that volumes pin the pods where they are.
";

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let Some(running) = case.running else { return Ok(()) };
    if let Some(risk) = risk::of(running, case.workload, nodes, case.settings).iter().find(|risk| risk.is_a_fault) {
        let (there, all, domains) =
            (risk.replicas_there, running.pods.len(), count(risk.usable_domains, risk.with.word()));
        let evidence = format!("{there} of {all} replicas are there, and it could use {domains}");
        plan.advise(RULE.fault(Field::Spec, risk.to_string(), evidence), "part the replicas");
    }
    Ok(())
}
