//! A DaemonSet aimed at nodes that its namespace forbids. The namespace's selector reaches pods and not templates,
//! so the controller makes a pod for each such node, and it stays Pending.

use crate::policy::edit::{Edit, Fix};
use crate::policy::{Case, Fault, Need, Plan, Rule};
use crate::topology::Nodes;

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
pub fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let Some(selector) = &case.facts.namespace_selector else { return Ok(()) };
    let allowed = nodes.clone().labelled(&selector.labels);
    let forbidden = nodes.len() - allowed.len();
    if forbidden == 0 {
        return Ok(());
    }
    let evidence = format!("its {} forbids {forbidden} of {} usable nodes", selector.annotation, nodes.len());
    let fault = Fault::new(Rule::NamespaceSelector, "the namespace may keep daemons Pending", evidence);
    // This also covers a template that asks for another value of the same key.
    if allowed.is_empty() {
        plan.advise(fault, "change the namespace's annotation, or move the DaemonSet");
    } else {
        let missing = selector.labels.iter().filter(|(key, _)| !plan.placement.node_selector.contains_key(*key));
        let edits = missing.map(|(key, value)| Edit::AddNodeSelector { key: key.clone(), value: value.clone() });
        plan.repair(case, fault, Fix::new("copy that selector into the template", edits));
    }
    Ok(())
}
