//! Anti-affinity on a key that nodes lack. Such a node passes for any number of replicas.

use crate::policy::edit::Fix;
use crate::policy::remedy::Remedy;
use crate::policy::{Case, Edit, Fault, Finding, Need, Outcome, Plan, Rule};
use crate::topology::keys::{HOSTNAME, Level};
use crate::topology::{KeyState, Nodes};
use crate::workload::{Demand, PodTerm, Workload};

pub fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let terms = || case.workload.placement.affinity.apart.terms();
    let working: Vec<_> = terms().filter(|(term, _)| case.can_part_on(&term.topology_key, nodes)).collect();
    // A term with no selector matches no pod on any key, which is for `dead-selector` to say.
    for (term, demand) in terms().filter(|(term, _)| term.label_selector.is_some()) {
        let coverage = nodes.coverage(&term.topology_key);
        let effect = match (coverage.state(), demand) {
            _ if case.can_part_on(&term.topology_key, nodes) => continue,
            (KeyState::Missing, _) | (KeyState::Uniform, Demand::Preferred(_)) => "does nothing",
            (KeyState::Partial, _) => "does not hold on unlabelled nodes",
            (KeyState::Works | KeyState::Uniform, _) => continue,
        };
        let fault = Fault::new(Rule::DeadAntiAffinity, format!("{} anti-affinity {effect}", demand.word()), coverage);
        let is_required = demand == Demand::Required;
        let stand_in = if is_required {
            Some(case.stand_in(coverage.key, nodes))
        } else {
            case.thrifty_stand_in(coverage.key, nodes)
        };
        let key = stand_in.unwrap_or(HOSTNAME);

        if coverage.nodes == 1 {
            if is_required {
                plan.advise(fault, "add nodes; with one usable node, replicas cannot part");
            }
        } else if let Some(own) = covering_term(case.workload, &working, term, demand, key) {
            // Naming both spellings of a key, or backing up a preference, is how portable charts are written.
            if is_required && Level::of(&own.topology_key) != Level::of(&term.topology_key) {
                let outcome = Outcome::Covered(format!("its own anti-affinity on {} holds", own.topology_key));
                plan.push(Finding { fault, outcome });
            }
        } else if stand_in.is_none() {
            plan.advise(
                fault,
                "label the nodes or correct the key; on hostname, Karpenter would buy a node for each replica",
            );
        } else {
            let mut fix = Remedy::new(case, nodes, plan).for_term(term, demand, key)?;
            fix.edits.retain(|edit| !(matches!(edit, Edit::AddRequiredAntiAffinity(_)) && plan.edits.contains(edit)));
            if !fix.edits.is_empty() {
                plan.repair(case, fault, fix);
            } else if plan.edits.iter().any(|edit| edit.adds_a_rule_on(key)) {
                plan.repair(case, fault, Fix::new(format!("the remedy on {key} serves this term too"), []));
            } else if is_required {
                plan.push(Finding { fault, outcome: Outcome::Covered(format!("its own spread over {key} holds")) });
            }
        }
    }
    Ok(())
}

/// A working term of the author's that is at least as strong as a remedy on `key` would be.
fn covering_term<'a>(
    workload: &Workload,
    working: &[(&'a PodTerm, Demand)],
    dead: &PodTerm,
    demand: Demand,
    key: &str,
) -> Option<&'a PodTerm> {
    let covers = |own: &PodTerm| {
        let has_same_scope = (own.is_confined_to(&workload.namespace) && dead.is_confined_to(&workload.namespace))
            || (own.namespaces == dead.namespaces && own.namespace_selector == dead.namespace_selector);
        let selectors = own.selector(&workload.labels).zip(dead.selector(&workload.labels));
        has_same_scope && selectors.is_some_and(|(own, dead)| own.covers(&dead))
    };
    let found = working.iter().find(|(own, strength)| {
        let is_required = *strength == Demand::Required;
        // Pods that must be in different domains of any key are on different nodes.
        let is_wide_enough = own.topology_key == key || (is_required && key == HOSTNAME);
        (is_required || demand != Demand::Required) && is_wide_enough && covers(own)
    });
    found.map(|(own, _)| *own)
}
