//! Hard rules that need more domains than there are.

use crate::policy::rule::{Stage, Subject};
use crate::policy::{Action, Case, Need, Plan, Rule};
use crate::snapshot::{Coverage, Nodes};
use crate::text::count;
use crate::workload::{Constraint, Field, List, Placement, PodTerm, REVISION_LABELS};

pub static RULE: Rule = Rule {
    name: "too-few-domains",
    default: Action::Warn,
    looks_at: &[Subject::Pods],
    stage: Stage::Result,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
A hard rule that needs more domains than exist.

Required anti-affinity allows one replica in each domain, so five replicas in three zones leave two Pending. An unmet
minDomains caps every domain at maxSkew pods; it is reported once the replicas, or a rollout's extra pod, exceed that.

There is no fix. Add domains, run fewer replicas, or use a spread constraint. The rule keeps quiet where a Pending pod
brings a domain: about hostname and zones on Karpenter's nodes, and about hostname under topology.elastic: true.
";

fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let (mut found, growth) = (Vec::new(), case.growth(nodes));
    for (term, coverage) in one_per_domain(case, nodes, &plan.placement) {
        if let Some(replicas) = case.replicas()?.filter(|replicas| *replicas > coverage.domains) {
            let problem = format!("required anti-affinity on {} leaves replicas Pending", coverage.key);
            let evidence = format!("{replicas} replicas, and {}", count(coverage.domains, "domain"));
            found.push((
                RULE.fault(field_of(case, term), problem, evidence),
                "add domains, run fewer replicas, or use a spread constraint",
            ));
        }
    }
    for constraint in plan.placement.hard_constraints().filter(|one| !growth.brings_domains_of(&one.topology_key)) {
        let Some(wanted) = constraint.min_domains.filter(|_| constraint.selects(&case.workload.labels)) else {
            continue;
        };
        let counted = case.topology.counted(constraint, &plan.placement, &case.workload.tolerations);
        let domains = counted.coverage(&constraint.topology_key).domains;
        if (1..wanted as usize).contains(&domains) && exceeds_cap(case, constraint, domains)? {
            let problem = format!(
                "the hard spread over {} stops at {} in each domain",
                constraint.topology_key, constraint.max_skew
            );
            let evidence = format!("minDomains is {wanted}, and it finds {}", count(domains, "domain"));
            found.push((
                RULE.fault(case.workload.placement.field_of_constraint(constraint), problem, evidence),
                "add domains, or lower minDomains",
            ));
        }
    }
    for (fault, advice) in found {
        plan.advise(fault, advice);
    }
    Ok(())
}

/// The required anti-affinity terms that allow one replica in each domain, on a key that no usable node escapes.
pub fn one_per_domain<'a>(
    case: Case<'a>,
    nodes: &'a Nodes,
    placement: &'a Placement,
) -> impl Iterator<Item = (&'a PodTerm, Coverage<'a>)> {
    let workload = case.workload;
    let terms = placement.affinity.apart.required.iter().map(|term| (term, nodes.coverage(&term.topology_key)));
    terms.filter(move |(term, coverage)| {
        coverage.labelled == coverage.nodes
            && !case.growth(nodes).brings_domains_of(coverage.key)
            && workload.is_selected_by(term)
            && workload.shares(term.selector(&workload.labels))
    })
}

/// The field of a term of the plan's. One that a remedy added has none.
pub fn field_of(case: Case, term: &PodTerm) -> Field {
    let index = case.workload.placement.affinity.apart.required.iter().position(|written| written == term);
    index.map_or(Field::Spec, |index| Field::Item(List::RequiredApart, index))
}

/// Whether the workload has more pods, a surging one included, than `maxSkew` in each of `domains`.
pub fn exceeds_cap(case: Case, constraint: &Constraint, domains: usize) -> Result<bool, Need> {
    let Some(controller) = case.controller()? else { return Ok(true) };
    let counts_one_revision =
        constraint.selector(&case.workload.labels).is_some_and(|own| own.mentions(&REVISION_LABELS));
    let surge = usize::from(controller.must_surge && !counts_one_revision);
    Ok(controller.replicas + surge > domains.saturating_mul(constraint.max_skew as usize))
}
