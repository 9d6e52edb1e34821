//! Pods that the scheduler has found unschedulable, whoever is to blame.

use crate::policy::rule::{RuleStage, RuleTarget};
use crate::policy::{Action, Case, Code, Need, Plan, Rule, Severity};
use crate::snapshot::Nodes;
use crate::text::listing;
use crate::workload::Field;

pub static RULE: Rule = Rule {
    name: "unschedulable",
    default: Action::Warn,
    severity: Severity::Error,
    looks_at: &[RuleTarget::PendingPods],
    stage: RuleStage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
A pod that the scheduler has found unschedulable.

Only `spreadguard audit` has this rule. It reports every such pod, DaemonSets' too, even of a workload that is otherwise
left alone. It goes through the scheduler's filters, and names the node, taint, volume or other workload behind each
one that rules a node out. The filter that rules out the last nodes comes first.

Where those filters leave a node open, as for a claim that no volume fits, the scheduler's own message is quoted.
`spreadguard audit KIND/NAME` shows all that stands in the way on each group of nodes.
";

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
fn check(case: Case, _: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    for stuck in case.running.iter().flat_map(|running| running.unschedulable) {
        let names = listing(&stuck.pods, stuck.pods.len());
        let problem =
            if stuck.pods.len() == 1 { format!("pod {names} is Pending") } else { format!("pods {names} are Pending") };
        let first = &stuck.pods[0];
        if stuck.only_wait {
            let fault = RULE.fault(Code::PodsWaitForTermination, Field::Spec, problem, &stuck.cause.reason);
            plan.excuse(fault.about(&[first]), "a pod that is terminating will make way".to_owned());
            continue;
        }
        let advice = match &stuck.cause.advice {
            Some(advice) => format!("{advice} (`audit pod/{first}` shows what rules out each node)"),
            None => format!("run `kubectl describe pod {first}`, whose Events name the scheduler's plugin"),
        };
        plan.advise(
            RULE.fault(Code::PodsUnschedulable, Field::Spec, problem, &stuck.cause.reason).about(&[first]),
            advice,
        );
    }
    Ok(())
}
