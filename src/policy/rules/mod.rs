//! One file a rule. `docs/rules.md` is their documentation, for readers and for `explain`.

mod dead_affinity;
mod dead_anti_affinity;
mod dead_selector;
pub(super) mod dead_spread;
mod namespace_selector;
mod no_spread;
mod rollout_deadlock;
pub(super) mod split_terms;
mod too_few_domains;
mod unusable_domain;

use super::{Case, Need, Plan, Rule};
use crate::topology::Nodes;

type Check = fn(Case, &Nodes, &mut Plan) -> Result<(), Need>;

/// In order: each sees what those before it changed. Constraints are mended before any is added, and warnings
/// about room come last, so that they judge the pod as it will be.
pub(super) const PODS: &[(Rule, Check)] = &[
    (Rule::DeadAffinity, dead_affinity::check),
    (Rule::DeadSelector, dead_selector::check),
    (Rule::DeadSpread, dead_spread::check),
    (Rule::UnusableDomain, unusable_domain::check),
    (Rule::DeadAntiAffinity, dead_anti_affinity::check),
    (Rule::NoSpread, no_spread::check),
    (Rule::TooFewDomains, too_few_domains::check),
    (Rule::RolloutDeadlock, rollout_deadlock::check),
];

pub(super) const DAEMONS: &[(Rule, Check)] =
    &[(Rule::DeadAffinity, dead_affinity::check), (Rule::NamespaceSelector, namespace_selector::check)];

pub(super) const WITHOUT_NODES: &[(Rule, Check)] = &[(Rule::DeadAffinity, dead_affinity::check)];
