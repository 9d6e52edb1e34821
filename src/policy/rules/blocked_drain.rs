//! PDBs under which no pod of a workload can ever be evicted.

use crate::names::PROTECT_DRAINS_LABEL;
use crate::policy::rule::{RuleStage, RuleTarget};
use crate::policy::{
    Action, Availability, Case, Code, Facts, Fault, Need, Outcome, PdbEdit, PeerContext, Plan, Rule, Severity, Step,
    can_be_held, why_no_surge,
};
use crate::scheduler::PdbStatus;
use crate::snapshot::keys::HOSTNAME;
use crate::snapshot::{Nodes, OperatorPod, Pdb, Peer};
use crate::text::{count, listing};
use crate::workload::{Field, Kind, PodTemplate, is_openshifts_own};

const MOST_ADDED_REPLICAS: usize = 20;

pub static RULE: Rule = Rule {
    name: "blocked-drain",
    default: Action::Warn,
    severity: Severity::Warning,
    looks_at: &[RuleTarget::Pods],
    stage: RuleStage::Result,
    check,
};

fn check(case: Case, _: &Nodes, plan: &mut Plan) -> Result<(), Need> {
    let template = case.template;
    if template.owner_kind() == Some(Kind::Job) {
        return Ok(());
    }
    if let Some(peers) = case.peers {
        let mut each = peers.own.into_iter().flat_map(|own| peers.pdbs.of_each_pod(peers.workload_set, own));
        return each.try_for_each(|statuses| check_pod(case, &statuses, plan));
    }
    // A list for each pod would cost too much, and nobody would see the warning.
    if !template.kind.is_deployment() && template.kind != Kind::StatefulSet {
        return Ok(());
    }
    let mut statuses = Vec::new();
    for pdb in case.facts.pdbs.get(Need::Pdbs)?.into_iter().flatten().filter(|one| one.covers(template)) {
        statuses.push(PdbStatus::over(pdb, certain_count(case, pdb)?));
    }
    check_pod(case, &statuses.iter().collect::<Vec<_>>(), plan)
}

/// `statuses` are of the PDBs that select one pod.
fn check_pod(case: Case, statuses: &[&PdbStatus], plan: &mut Plan) -> Result<(), Need> {
    if statuses.is_empty() || case.replicas()? == Some(0) {
        return Ok(());
    }
    let [status] = statuses else {
        let names = listing(statuses.iter().map(|status| &status.pdb.name), statuses.len());
        let evidence = format!("the Eviction API refuses a pod that both {names} cover");
        plan.advise(
            RULE.fault(Code::PdbsOverlap, Field::Spec, "two PodDisruptionBudgets block every drain", evidence),
            "keep one, or narrow their selectors",
        );
        return Ok(());
    };
    let without_scale = case.peers.zip(status.peer_without_scale).map(|(known, peer)| &known.workload_set.peers[peer]);
    if !status.never_allows() && without_scale.is_none() {
        report_other_workload(case, status, plan);
        return Ok(());
    }
    let pdb = status.pdb;
    let demand = pdb.demand();
    let problem = format!("the PodDisruptionBudget {} blocks every drain", pdb.name);
    let fault =
        |evidence: String| RULE.fault(Code::PdbAllowsNoEviction, Field::Spec, &problem, evidence).about(&[&pdb.name]);
    let to_count_pods = format!("narrow the selector of {}, or give it minAvailable as a number", pdb.title());
    if let Some(other) = without_scale {
        let fault = fault(format!("it has {demand}, and also selects {other}, which has no scale"));
        plan.advise(fault.and("it allows no eviction while such a pod exists"), to_count_pods);
    } else if status.expected == 0 || pdb.reported.is_some_and(|known| known.has_failed) {
        let why = "it selects one whose owner has no scale, such as a Job's, even a finished one";
        plan.advise(fault(format!("it has {demand}, and cannot count these pods: {why}")), to_count_pods);
    } else if OperatorPod::of(case.template) == Some(OperatorPod::DatabaseInstance) && has_one_running_pod(case) {
        let fault = fault(format!("it has {demand}, and there is no replica to promote"));
        plan.advise(fault, "raise the Cluster's instances, or set its enablePDB: false");
    } else {
        let surge_helps = surge_helps(case, status)?;
        if surge_helps && case.facts.holds_evictions {
            return Ok(());
        }
        let mut evidence = format!("it has {demand}");
        if let Some(replicas) = status.selected.filter(|_| !PdbStatus::over(pdb, None).never_allows()) {
            let is_minimum = case.controller()?.is_some_and(|controller| controller.may_grow);
            let when = if is_minimum { " at the autoscaler's minimum" } else { "" };
            evidence = format!("{evidence}, and covers {}{when}", count(replicas, "replica"));
        }
        let (mut advice, steps) = to_allow_an_eviction(case, status)?;
        if surge_helps && !is_openshifts_own(&case.template.namespace) {
            advice = format!("{advice}, or turn on drain protection ({PROTECT_DRAINS_LABEL})");
        }
        plan.advise(Fault { steps, ..fault(evidence) }, advice);
    }
    Ok(())
}

/// Whether drain protection would start a replacement first, and so meet the PDB. An autoscaler reads PDBs before it
/// chooses a node, and so sends no eviction to act on.
fn surge_helps(case: Case, status: &PdbStatus) -> Result<bool, Need> {
    let template = case.template;
    let usable = case.topology.usable(&template.placement, &template.tolerations);
    Ok(status.is_met_by_a_surge()
        && can_be_held(template, case.settings)
        && !case.autoscaling(&usable).brings_domains_of(HOSTNAME)
        && case.peers.is_none_or(|PeerContext { snapshot, .. }| {
            !snapshot.excludes(&template.namespace) && snapshot.service_of_its_revision(template).is_none()
        })
        && why_no_surge(template, case.controller()?, case.claims()?).is_none())
}

fn to_allow_an_eviction(case: Case, status: &PdbStatus) -> Result<(String, Vec<Step>), Need> {
    let pdb = status.pdb;
    let (edited, step) = PdbEdit::AllowOneEviction.apply(pdb);
    if status.with_spec_of(&edited).never_allows() {
        return Ok((format!("let {} select all the replicas, with maxUnavailable: 1", pdb.title()), Vec::new()));
    }
    let mut advice = format!("give {} {}", pdb.title(), pdb.one_eviction_in_words());
    if let Some(replicas) = enough_replicas(case, status)? {
        advice = format!("{advice}, or run {replicas} replicas");
    }
    Ok((advice, vec![step]))
}

/// The fewest with which the PDB allows an eviction, unless so many would give the workload another fault.
fn enough_replicas(case: Case, status: &PdbStatus) -> Result<Option<usize>, Need> {
    let Some(controller) = case.controller()?.filter(|own| Some(own.replicas) == status.selected) else {
        return Ok(None);
    };
    let mut counts = controller.replicas + 1..=controller.replicas + MOST_ADDED_REPLICAS;
    let Some(enough) = counts.find(|replicas| !PdbStatus::over(status.pdb, Some(*replicas)).never_allows()) else {
        return Ok(None);
    };
    let faults_with = |replicas: usize| {
        let mut scaled = Box::new(controller.clone());
        scaled.replicas = replicas;
        let template = PodTemplate { controller: Some(scaled), ..case.template.clone() };
        let facts = Facts { volumes: case.facts.volumes.clone(), ..Facts::offline() };
        let findings = Plan::make(Case::new(&template, case.topology, &facts, case.settings)).map(|plan| plan.findings);
        findings
            .into_iter()
            .flatten()
            .filter(|one| matches!(one.outcome, Outcome::Advice(_)))
            .map(|one| one.fault.code)
            .collect::<Vec<_>>()
    };
    let known = faults_with(controller.replicas);
    Ok(faults_with(enough).iter().all(|code| known.contains(code)).then_some(enough))
}

fn has_one_running_pod(case: Case) -> bool {
    let Some(PeerContext { workload_set, own: Some(own), .. }) = case.peers else { return false };
    workload_set.peers[own].members.len() == 1
}

/// Where the pods of a stateless workload, such as a pooler, count towards the PDB of a stateful one.
fn report_other_workload(case: Case, status: &PdbStatus, plan: &mut Plan) {
    let Some(PeerContext { workload_set, own: Some(own), .. }) = case.peers else { return };
    let is_stateless = |peer: &Peer| peer.template.is_owned_by(Kind::is_replica_set);
    let own = &workload_set.peers[own];
    let mut selected = status.peers.iter().map(|peer| &workload_set.peers[*peer]);
    let Some(other) = selected.find(|peer| is_stateless(peer) && peer.is_lasting()) else { return };
    let evictable = |status: &PdbStatus| Some(status.selected?.saturating_sub(status.desired_healthy()?));
    let (Some(together), Some(alone)) =
        (evictable(status), evictable(&PdbStatus::over(status.pdb, Some(own.replicas))))
    else {
        return;
    };
    let all_ready = Availability::of_stateful_set(own.replicas, own.replicas);
    if is_stateless(own) || all_ready.outage_without(together).is_none() || all_ready.outage_without(alone).is_some() {
        return;
    }

    let name = &status.pdb.name;
    let problem = format!("the PodDisruptionBudget {name} also counts the pods of {other}");
    let evidence = format!(
        "with {}, a drain may evict {} of its {} replicas at once",
        status.pdb.demand(),
        together.min(own.replicas),
        own.replicas
    );
    plan.advise(
        RULE.fault(Code::PdbCountsOtherWorkload, Field::Spec, problem, evidence).about(&[name]),
        format!("add a label to its selector that the pods of {other} lack"),
    );
}

/// One replica may be only the default, under an autoscaler that admission does not see.
fn certain_count(case: Case, pdb: &Pdb) -> Result<Option<usize>, Need> {
    let reckoned = pdb.reported.map_or(0, |known| known.expected_pods);
    match (case.replicas()?, &pdb.spec.selector) {
        (Some(replicas), Some(selector))
            if replicas > 1 && replicas >= reckoned && PdbStatus::over(pdb, Some(replicas)).never_allows() =>
        {
            Ok(case.is_only_about_itself(selector)?.then_some(replicas))
        }
        _ => Ok(None),
    }
}
