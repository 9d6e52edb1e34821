//! Required affinity on a key that no node has, which keeps every pod Pending.

use crate::policy::rule::{Stage, Subject};
use crate::policy::{Action, Case, Need, Plan, Rule};
use crate::snapshot::keys::{self, Level};
use crate::snapshot::{KeyState, Nodes, Topology};
use crate::text::within_edits;
use crate::workload::{Field, NodeTerm};

pub static RULE: Rule = Rule {
    name: "dead-affinity",
    default: Action::Warn,
    looks_at: &[Subject::Pods, Subject::DaemonSets, Subject::Unplaceable],
    stage: Stage::Nodes,
    documentation: DOCUMENTATION,
    check,
};

const DOCUMENTATION: &str = "
Required affinity on a key that no node has.

No node can pass, so the pods stay Pending. The rule finds required pod affinity on a key that no usable node has,
required node affinity in which every alternative needs an absent key, and a nodeSelector key that nodes have only
under another spelling.

There is no fix, since an autoscaler may yet bring such nodes. The warning names the spelling that nodes do have.
";

#[expect(clippy::unnecessary_wraps, reason = "every rule has this signature")]
fn check(case: Case, nodes: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let (placement, topology) = (&case.workload.placement, case.topology);
    let mut report = |field: Field, rule: &str, key: &str, evidence: String, among: &Nodes| {
        let fault = RULE.fault(field, format!("{rule} admits no node"), evidence);
        match other_spelling(topology, among, key) {
            Some(spelling) => plan.advise(fault, format!("use {spelling}, which nodes do have")),
            None => {
                plan.advise(fault, "label the nodes or correct the key, unless an autoscaler will bring such nodes");
            }
        }
    };
    if !nodes.is_empty() {
        for term in &placement.affinity.near.required {
            let coverage = nodes.coverage(&term.topology_key);
            if coverage.state() == KeyState::Missing {
                report(
                    placement.field_of_term(term),
                    "required pod affinity",
                    coverage.key,
                    coverage.to_string(),
                    nodes,
                );
            }
        }
    } else if !topology.is_empty() {
        let all = topology.all();
        let evidence = |key: &str| format!("0 of {} nodes have {key}", topology.len());
        // Alternatives for other clusters are usual, so one dead term among live ones is no fault.
        let dead: Option<Vec<&str>> =
            placement.node_terms().and_then(|terms| terms.iter().map(|term| absent_key(topology, term)).collect());
        let dead = dead.unwrap_or_default();
        if let Some(key) =
            dead.iter().take(8).find(|key| other_spelling(topology, &all, key).is_some()).or(dead.first())
        {
            report(Field::NodeTerms, "required node affinity", key, evidence(key), &all);
        }
        // A node selector is how pods ask for a pool that is scaled to zero, so only a misspelling is reported.
        let mut absent = placement.node_selector.keys().filter(|key| !topology.has_key(key)).take(8);
        if let Some(key) = absent.find(|key| other_spelling(topology, &all, key).is_some()) {
            report(Field::NodeSelector, "nodeSelector", key, evidence(key), &all);
        }
    }
    Ok(())
}

fn absent_key<'a>(topology: &Topology, term: &'a NodeTerm) -> Option<&'a str> {
    let absent = term.match_expressions.iter().find(|one| one.operator.is_positive() && !topology.has_key(&one.key));
    absent.map(|requirement| requirement.key.as_str())
}

fn other_spelling<'a>(topology: &'a Topology, among: &Nodes, key: &str) -> Option<&'a str> {
    let upstream =
        Level::of(key).and_then(|level| level.spellings().iter().copied().find(|known| among.any_has(known)));
    upstream.or_else(|| {
        let subject = keys::subject(key);
        let slips = if key.len() < 8 { 1 } else { 2 };
        let is_alike = |known: &&str| {
            let is_renamed_role =
                key == "node-role.kubernetes.io/master" && *known == "node-role.kubernetes.io/control-plane";
            is_renamed_role || keys::subject(known) == subject || within_edits(known, key, slips)
        };
        topology
            .keys()
            .filter(is_alike)
            .filter(|known| among.any_has(known))
            .min_by_key(|known| (known.starts_with("beta."), *known))
    })
}
