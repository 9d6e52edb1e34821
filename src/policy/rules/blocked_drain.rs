//! Budgets under which no pod of a workload can ever be evicted.

use crate::policy::rule::{Stage, Subject};
use crate::policy::{Action, Case, Need, Plan, Rule, Severity};
use crate::snapshot::{Budget, Nodes};
use crate::text::{count, listing};
use crate::workload::{Field, Kind};

pub static RULE: Rule = Rule {
    name: "blocked-drain",
    default: Action::Warn,
    severity: Severity::Warning,
    looks_at: &[Subject::Pods],
    stage: Stage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
A PodDisruptionBudget that can never allow an eviction.

No node with one of these pods can be drained, so upgrades hang and autoscalers keep the node. The rule finds a budget
with no slack even while every replica is ready, and two budgets that cover one pod, which the Eviction API refuses.

    replicas: 2
    ...
    minAvailable: 2    # or maxUnavailable: 0, or 100%, or neither field

There is no fix. Write maxUnavailable: 1, or run more replicas. `preview` goes by an autoscaler's minimum. Admission
warns when a Deployment or a StatefulSet is applied, if the budget is there already and the count is certain.
";

/// So many that only a budget which allows nothing at any count has no slack.
const ANY_COUNT: usize = 1_000_000;

fn check(case: Case, _: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let budgets = budgets(case)?;
    if budgets.is_empty() || case.workload.owner_kind() == Some(Kind::Job) || case.replicas()? == Some(0) {
        return Ok(());
    }
    let [(budget, covered)] = budgets[..] else {
        let names = listing(budgets.iter().map(|(budget, _)| &budget.name), budgets.len());
        let evidence = format!("the Eviction API refuses a pod that both {names} cover");
        plan.advise(
            RULE.fault(Field::Spec, "two budgets block every drain", evidence),
            "keep one, or narrow their selectors",
        );
        return Ok(());
    };
    // The controller counts an operator's pods through a scale that we cannot read.
    let is_reckoned = case.running.is_some() && !case.is_replicated() && budget.counts_by_scale();
    let expected = budget.reckoning.filter(|_| is_reckoned).map(|known| known.expected_pods).or(covered);
    if !budget.never_allows(expected.unwrap_or(ANY_COUNT)) {
        return Ok(());
    }
    let demand = budget.demand();
    let (evidence, advice) = if expected == Some(0) || budget.reckoning.is_some_and(|known| known.has_failed) {
        (format!("it has {demand}, and cannot count these pods"), "give minAvailable as a number")
    } else if let Some(replicas) = expected.filter(|_| !budget.never_allows(ANY_COUNT)) {
        let is_minimum = case.controller()?.is_some_and(|controller| controller.may_grow);
        let when = if is_minimum { " at the autoscaler's minimum" } else { "" };
        (
            format!("it has {demand}, and covers {}{when}", count(replicas, "replica")),
            "write maxUnavailable: 1, or run more replicas",
        )
    } else {
        (format!("it has {demand}"), "write maxUnavailable: 1")
    };
    plan.advise(RULE.fault(Field::Spec, format!("the budget {} blocks every drain", budget.name), evidence), advice);
    Ok(())
}

/// Those that cover its pods, each with all the replicas that it covers, if that is known.
fn budgets(case: Case<'_>) -> Result<Vec<(&Budget, Option<usize>)>, Need> {
    let workload = case.workload;
    if let Some(among) = case.among {
        return Ok(among.own.map(|_| among.bundle.budgets_over(workload)).unwrap_or_default());
    }
    // A list for each pod would cost too much, and nobody would see the warning.
    if !workload.kind.is_deployment() && workload.kind != Kind::StatefulSet {
        return Ok(Vec::new());
    }
    let all = case.facts.budgets.get(Need::Budgets)?.into_iter().flatten();
    all.filter(|budget| budget.covers(workload)).map(|budget| Ok((budget, certain_count(case, budget)?))).collect()
}

/// One replica may be only the default, under an autoscaler that admission does not see.
fn certain_count(case: Case, budget: &Budget) -> Result<Option<usize>, Need> {
    let reckoned = budget.reckoning.map_or(0, |known| known.expected_pods);
    match (case.replicas()?, &budget.spec.selector) {
        (Some(replicas), Some(selector)) if replicas > 1 && replicas >= reckoned && budget.never_allows(replicas) => {
            Ok(case.is_only_about_itself(selector)?.then_some(replicas))
        }
        _ => Ok(None),
    }
}
