//! Hard rules that need more domains than there are.

use crate::policy::{Case, Fault, Need, Plan, Rule};
use crate::text::count;
use crate::topology::{Coverage, Nodes};
use crate::workload::{Constraint, Placement, PodTerm, REVISION_LABELS};

pub fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let (mut found, growth) = (Vec::new(), case.growth(nodes));
    for (_, coverage) in one_per_domain(case, nodes, &plan.placement) {
        if let Some(replicas) = case.replicas()?.filter(|replicas| *replicas > coverage.domains) {
            let problem = format!("required anti-affinity on {} leaves replicas Pending", coverage.key);
            let evidence = format!("{replicas} replicas, and {}", count(coverage.domains, "domain"));
            found.push((
                Fault::new(Rule::TooFewDomains, problem, evidence),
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
            found.push((Fault::new(Rule::TooFewDomains, problem, evidence), "add domains, or lower minDomains"));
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

/// Whether the workload has more pods, a surging one included, than `maxSkew` in each of `domains`.
pub fn exceeds_cap(case: Case, constraint: &Constraint, domains: usize) -> Result<bool, Need> {
    let Some(controller) = case.controller()? else { return Ok(true) };
    let counts_one_revision =
        constraint.selector(&case.workload.labels).is_some_and(|own| own.mentions(&REVISION_LABELS));
    let surge = usize::from(controller.must_surge && !counts_one_revision);
    Ok(controller.replicas + surge > domains.saturating_mul(constraint.max_skew as usize))
}
