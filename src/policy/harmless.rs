//! Dead rules that cost nothing. They are left as written, and nobody is warned of them.

use super::{Case, Need};
use crate::snapshot::Nodes;
use crate::snapshot::keys::{HOSTNAME, StandardKey};
use crate::workload::{PodTerm, Selector};

/// A dead rule that holds no pod back.
pub(super) struct DeadRule<'a> {
    pub key: &'a str,
    /// The pods of its own namespace that it was to keep apart.
    pub selector: &'a Selector,
    pub is_required: bool,
}

/// Why a remedy would gain nothing, if it would not.
pub(super) fn excuse(case: Case, nodes: &Nodes, dead_rule: &DeadRule) -> Result<Option<String>, Need> {
    if let Some(rule) = hard_rule_in_its_place(case, nodes, dead_rule) {
        return Ok(Some(format!("its own {rule} spreads the replicas")));
    }
    Ok(selects_only_one_replica(case, dead_rule.selector)?.then(|| "it selects only the one replica".to_owned()))
}

pub(super) fn selects_only_one_replica(case: Case, selector: &Selector) -> Result<bool, Need> {
    let is_alone = case.controller()?.is_some_and(|controller| controller.replicas <= 1 && !controller.may_grow);
    Ok(is_alone && case.is_only_about_itself(selector)?)
}

/// One of the author's that works, and does at least what a remedy would.
fn hard_rule_in_its_place(case: Case, nodes: &Nodes, dead_rule: &DeadRule) -> Option<String> {
    let template = case.template;
    let fallback_key = case.fallback_key(dead_rule.key, nodes);
    let wanted = dead_rule.selector.clone().across_revisions(&template.labels);
    let holds = |key: &str, selector: Option<Selector>| {
        case.can_spread_on(key, nodes)
            && selector.is_some_and(|own| own.across_revisions(&template.labels).covers(&wanted))
    };
    // Pods that must be in different domains of any key are on different nodes.
    let parts = |term: &&PodTerm| {
        (term.topology_key == fallback_key || fallback_key == HOSTNAME)
            && term.is_confined_to(&template.namespace)
            && holds(&term.topology_key, term.selector(&template.labels))
    };
    let term = template.placement.affinity.pod_anti_affinity.required.iter().find(parts);
    let takes_any_key =
        fallback_key == HOSTNAME && !dead_rule.is_required && StandardKey::of(dead_rule.key) != Some(StandardKey::Host);
    let spread = template.placement.hard_constraints().find(|one| {
        (one.topology_key == fallback_key || takes_any_key) && holds(&one.topology_key, one.selector(&template.labels))
    });
    let port =
        if fallback_key == HOSTNAME && wanted.matches(&template.labels) { template.host_ports.first() } else { None };
    term.map(|term| format!("anti-affinity on {}", term.topology_key))
        .or_else(|| spread.map(|spread| format!("hard spread over {}", spread.topology_key)))
        .or_else(|| port.map(|port| format!("host port {port}")))
}
