//! A spread constraint on a key that nodes lack. A hard one rejects those nodes, and a soft one switches off all the
//! pod's soft constraints on them, so neither can stay.

use crate::policy::edit::{Edit, Fix};
use crate::policy::remedy::Remedy;
use crate::policy::{Case, Fault, Need, Plan, Rule};
use crate::topology::keys::HOSTNAME;
use crate::topology::{KeyState, Nodes};
use crate::workload::Constraint;

pub fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let mut dead: Vec<Constraint> =
        plan.placement.constraints.iter().filter(|one| is_dead(nodes, one)).cloned().collect();
    // A stand-in has room for one constraint of each strength, and hard ones need it more.
    dead.sort_by_key(|one| !one.is_hard());
    for constraint in &dead {
        let coverage = nodes.coverage(&constraint.topology_key);
        let problem = match (constraint.is_hard(), coverage.state()) {
            (true, KeyState::Missing) => "a hard spread constraint keeps every pod Pending",
            (true, _) => "a hard spread constraint confines the pods to one domain",
            (false, _) => "a soft spread constraint switches off all spreading",
        };
        let fault = Fault::new(Rule::DeadSpread, problem, coverage);
        if is_replaceable(case, nodes, constraint) {
            let thrifty = case.thrifty_stand_in(coverage.key, nodes);
            let remove =
                |why: &str| Fix::new(format!("remove it, as {why}"), Edit::remove(constraint, &plan.placement));
            let fix = match constraint.selector(&case.workload.labels) {
                None => remove("it counts no pods either"),
                Some(_) if thrifty.is_none() && !constraint.is_hard() => remove("on hostname it would buy nodes"),
                Some(selector) => {
                    Remedy::new(case, nodes, plan).for_constraint(constraint, thrifty.unwrap_or(HOSTNAME), selector)?
                }
            };
            plan.repair(case, fault, fix);
        } else {
            plan.advise(fault, "label the nodes or correct the key, unless an autoscaler will bring such nodes");
        }
    }
    Ok(())
}

pub fn is_dead(nodes: &Nodes, constraint: &Constraint) -> bool {
    let coverage = nodes.coverage(&constraint.topology_key);
    matches!((coverage.state(), coverage.domains), (KeyState::Missing, _) | (KeyState::Partial, 1))
}

/// On a key that is no failure domain, Pending may be how the pod asks an autoscaler for a node.
pub fn is_replaceable(case: Case, nodes: &Nodes, constraint: &Constraint) -> bool {
    is_dead(nodes, constraint) && case.is_failure_domain(&constraint.topology_key)
}
