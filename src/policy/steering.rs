//! The hard rules that keep the replacement of a moved pod from landing where that pod was.

use serde::{Deserialize, Serialize};

use super::Edit;
use super::edit::Fix;
use crate::text::listing;
use crate::workload::{Constraint, NodeTerm, Operator, Placement, Requirement, Strength, is_dns_name, validate};

/// The replicas of the webhook pass it on as JSON, so that form is a format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steering {
    /// The stacking that the move is to end.
    pub why: String,
    /// Each skew is just enough to reach the domain that has capacity, which need not be the emptiest.
    pub constraints: Vec<Constraint>,
    /// Nodes that the scheduler might choose, and that are down or have failed a replacement.
    #[serde(default, rename = "excludedNodes", skip_serializing_if = "Vec::is_empty")]
    pub excluded_nodes: Vec<String>,
    /// `NotIn` requirements, in place of a constraint on a key that some nodes lack.
    #[serde(default, rename = "excludedDomains", skip_serializing_if = "Vec::is_empty")]
    pub excluded_domains: Vec<Requirement>,
}

impl Steering {
    /// `None` if the pod's rules do the job already. An author's constraint is never loosened, and a remedy may be.
    pub(super) fn fix(&self, written: &Placement, planned: &Placement) -> Option<Fix> {
        let mut fix = Fix { is_hard: true, ..Fix::default() };
        let mut keys: Vec<&str> = Vec::new();
        for wanted in self.constraints.iter().filter(|one| one.is_hard() && validate::constraint(one).is_ok()) {
            let key = wanted.topology_key.as_str();
            let edit = match (planned.constraint(key, Strength::Hard), written.constraint(key, Strength::Hard)) {
                _ if keys.contains(&key) => None,
                (None, _) => Some(Edit::AddConstraint(wanted.clone())),
                (Some(old), Some(_)) => {
                    changed(old, Constraint { max_skew: wanted.max_skew.min(old.max_skew), ..old.clone() })
                }
                (Some(old), None) => {
                    changed(old, Constraint { max_skew: wanted.max_skew, min_domains: None, ..old.clone() })
                }
            };
            if let Some(edit) = edit {
                keys.push(key);
                fix.edits.push(edit);
            }
        }
        let mut parts = Vec::new();
        if !keys.is_empty() {
            parts.push(format!("hard spread over {}", listing(&keys, keys.len())));
        }
        if let Some(edit) = self.exclusion(planned) {
            fix.edits.push(edit);
            let domains = self
                .excluded_domains
                .iter()
                .flat_map(|one| one.values.iter().map(|value| format!("{}={value}", one.key)));
            let places: Vec<String> = self.excluded_nodes.iter().cloned().chain(domains).collect();
            parts.push(format!("not on {}", listing(&places, places.len())));
        }
        fix.summary = format!("{}, for this pod only", parts.join(", and "));
        (!parts.is_empty()).then_some(fix)
    }

    fn exclusion(&self, placement: &Placement) -> Option<Edit> {
        let is_valid = self.excluded_nodes.iter().all(|name| is_dns_name(name))
            && self
                .excluded_domains
                .iter()
                .all(|one| one.operator == Operator::NotIn && validate::requirement(one).is_ok());
        if !is_valid || (self.excluded_nodes.is_empty() && self.excluded_domains.is_empty()) {
            return None;
        }
        let old = placement.node_terms().unwrap_or_default();
        Some(Edit::ExcludeNodes {
            old: old.to_vec(),
            new: excluding(old, &self.excluded_nodes, &self.excluded_domains),
        })
    }

    /// Rules out its excluded nodes and domains, as admission will.
    pub fn exclude_nodes(&self, placement: &mut Placement) {
        if let Some(change) = self.exclusion(placement).and_then(|edit| edit.change_to(placement)) {
            change.apply(placement);
        }
    }
}

fn changed(old: &Constraint, new: Constraint) -> Option<Edit> {
    (new != *old).then(|| Edit::replace(old, new))
}

/// A field's requirement takes one value. An empty term matches no node, and stays that way.
pub(super) fn excluding(terms: &[NodeTerm], nodes: &[String], domains: &[Requirement]) -> Vec<NodeTerm> {
    let by_name = || nodes.iter().map(|name| Requirement::new("metadata.name", Operator::NotIn, name));
    if terms.is_empty() {
        return vec![NodeTerm {
            match_expressions: domains.to_vec(),
            match_fields: by_name().collect(),
            ..NodeTerm::default()
        }];
    }
    let mut terms = terms.to_vec();
    for term in terms.iter_mut().filter(|term| !term.is_empty()) {
        term.match_expressions.extend_from_slice(domains);
        term.match_fields.extend(by_name());
    }
    terms
}
