//! A rule that works, and is met by nodes that fail together.

use crate::policy::remedy::Remedy;
use crate::policy::rule::{RuleStage, RuleTarget};
use crate::policy::{Action, Case, Code, Need, Plan, Rule, Severity, harmless};
use crate::snapshot::keys::{HOSTNAME, StandardKey};
use crate::snapshot::{Level, Nodes};
use crate::text::{count, listing};
use crate::workload::{Constraint, Field, Placement, Selector, TermStrength};

pub static RULE: Rule = Rule {
    name: "shared-host",
    default: Action::Fix,
    severity: Severity::Warning,
    looks_at: &[RuleTarget::Pods],
    stage: RuleStage::Additions,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
A rule that is met by nodes that fail together.

One replica on each node is met by three VMs of one hypervisor, and the service then goes down with that machine. The
rule finds anti-affinity or a spread constraint that keeps replicas apart by hostname, zone or region, where the nodes'
labels show a failure domain that the pod has no rule about. `spreadguard audit` lists those that were found.

    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname    # worker-0, worker-1 and worker-2 are all on esx-01
          labelSelector: {matchLabels: {app: etcd}}

Fix: the rule stays, and a remedy of the same strength is added on every level. Where zones work, it is added only on
the hypervisor. A level that some usable nodes have no label for gets anti-affinity, as a spread constraint would shut
those nodes out.

Nothing is added on a level that the pod has a rule about, on one whose domains lie inside those of a hard rule that
gives each replica its own, or for a rule that can select only the workload's one replica.
";

/// A rule of the pod's that keeps its replicas apart.
struct WorkingRule<'a> {
    key: &'a str,
    selector: Selector,
    max_skew: u32,
    is_hard: bool,
    field: Field,
}

fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    if case.levels().all.is_empty() {
        return Ok(());
    }
    let remedy = Remedy::new(case, nodes, plan);
    let open = remedy.open_nodes();
    let Some(rule) = strongest_rule(case, &open, &plan.placement) else { return Ok(()) };
    let wanted = Constraint { max_skew: rule.max_skew, ..Constraint::soft(rule.key, rule.selector.clone()) };
    let keys = remedy.levels_without_a_rule(rule.is_hard)?;
    if keys.is_empty() || harmless::selects_only_one_replica(case, &rule.selector)? {
        return Ok(());
    }

    let levels = case.levels();
    let shared = levels.all.iter().filter(|level| keys.contains(&level.key));
    let names: Vec<&str> = shared.clone().map(Level::name).collect();
    let domains = shared.map(|level| count(open.coverage(&level.key).failure_domains(), level.name()));
    let problem = format!(
        "its {} rule on {} is met by nodes that share one {}",
        if rule.is_hard { "hard" } else { "soft" },
        rule.key,
        names.join(" or ")
    );
    let evidence = format!("its {} are in {}", count(open.len(), "usable node"), listing(domains, keys.len()));
    let fault = RULE.fault(Code::NodesShareFailureDomain, rule.field, problem, evidence).about(&[rule.key]);
    let fix = remedy.beside_a_working_rule(&wanted, &keys, rule.is_hard)?;
    if !fix.edits.is_empty() {
        plan.apply_fix(case, fault, fix);
    }
    Ok(())
}

/// Of those on a hostname, zone or region that every node has. A host port backs one on any of those keys.
fn strongest_rule<'a>(case: Case, nodes: &Nodes, placement: &'a Placement) -> Option<WorkingRule<'a>> {
    let template = case.template;
    let labels = &template.labels;
    let written = || template.placement.affinity.pod_anti_affinity.terms().map(|(term, _)| term);
    let terms = placement.affinity.pod_anti_affinity.terms().filter(|(term, _)| template.is_selected_by(term));
    let terms = terms.filter_map(|(term, strength)| {
        Some(WorkingRule {
            key: &term.topology_key,
            selector: term.selector(labels)?,
            max_skew: 1,
            is_hard: strength == TermStrength::Required,
            field: written().find(|own| *own == term).map_or(Field::Spec, |own| template.placement.field_of_term(own)),
        })
    });
    let constraints = placement.constraints.iter().filter_map(|one| {
        Some(WorkingRule {
            key: &one.topology_key,
            selector: one.selector(labels)?,
            max_skew: one.max_skew,
            is_hard: one.is_hard(),
            field: template.placement.field_of_constraint(one),
        })
    });
    let counts = |rule: &WorkingRule| {
        let is_in_force = nodes.all_have(rule.key) || !template.host_ports.is_empty();
        StandardKey::of(rule.key).is_some()
            && is_in_force
            && rule.selector.clauses().next().is_some()
            && template.shares(Some(rule.selector.clone()))
    };
    terms.chain(constraints).filter(counts).min_by_key(|rule| (!rule.is_hard, rule.max_skew, rule.key != HOSTNAME))
}
