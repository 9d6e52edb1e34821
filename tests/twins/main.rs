//! Never worse off: generated clusters, workloads and events, each played with and without the opt-in.

mod drains;
mod moves;
mod play;

use play::Cases;

const CASES: u32 = 16;
/// Most of a case is waiting to be sure that nothing more happens.
const AT_ONCE: usize = 16;

fn play_and_check(cases: Cases) -> Vec<play::Outcome> {
    let outcomes = play::all(env!("CARGO_BIN_EXE_spreadguard").as_ref(), CASES, AT_ONCE, cases);
    println!("{}", play::summary(&outcomes));
    let harms: Vec<&str> = outcomes.iter().filter_map(|outcome| outcome.harm.as_deref()).collect();
    assert!(harms.is_empty(), "{} of {} cases:\n{}", harms.len(), outcomes.len(), harms.join("\n\n"));
    outcomes
}

#[test]
fn no_pod_waits_and_no_bystander_goes_that_the_bare_twin_spares() {
    let outcomes = play_and_check(Cases::AnyRules);
    let has_rescues = outcomes.iter().any(|outcome| outcome.waits[1].rescued > 0);
    assert!(has_rescues || outcomes.len() < CASES as usize, "no case needed rescue");
}

#[test]
fn nor_with_rebalancing() {
    let outcomes = play_and_check(Cases::Rebalanced);
    assert!(outcomes.iter().any(|outcome| outcome.moves[0] > 0) || outcomes.len() < CASES as usize, "no pod was moved");
}

#[test]
fn a_working_rule_costs_no_neighbour_in_a_crowded_cluster() {
    let outcomes = play_and_check(Cases::Crowded);
    let has_preemptions = outcomes.iter().any(|outcome| outcome.preempted[0] > 0);
    assert!(has_preemptions || outcomes.len() < CASES as usize, "no case was crowded enough to preempt");
    assert!(outcomes.iter().all(|outcome| outcome.waits[1].rescued == 0), "a pod whose rules work was rescued");
}
