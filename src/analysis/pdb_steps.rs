//! The PDB that a running workload lacks, and the edit that lets its unready pods go.

use super::LiveCluster;
use crate::policy::{Availability, Code, PdbEdit, Step};
use crate::scheduler::PdbStatus;
use crate::snapshot::{WorkloadPods, WorkloadRef};

/// `None` unless the PDB keeps a pod that is not ready while `ready` of its pods are.
pub(super) fn to_let_unready_pods_go(status: &PdbStatus, ready: usize) -> Option<(String, Step)> {
    let (edited, step) = PdbEdit::LetUnreadyPodsGo.apply(status.pdb);
    let helps = !status.allows_evicting(false, ready) && status.with_spec_of(&edited).allows_evicting(false, ready);
    let advice = format!(
        "give {} unhealthyPodEvictionPolicy: AlwaysAllow, so that pods which are not ready block no drain",
        status.pdb.title()
    );
    helps.then_some((advice, step))
}

/// A PDB with which no drain causes an outage. `None` if the workload cannot spare even one replica.
pub(super) fn to_protect(
    live: &LiveCluster,
    name: &WorkloadRef,
    workload: &WorkloadPods,
) -> Option<(String, Vec<Step>)> {
    let snapshot = live.snapshot;
    let siblings = live.sibling_groups.of(snapshot, workload);
    let availability: Availability = live.availability(workload, siblings)?;
    if availability.desired < 2 || availability.with_ready(availability.desired).outage_without(1).is_some() {
        return None;
    }
    let spec = &snapshot.specs[workload.main_spec()];
    match live.pdbs.of_pod(*workload.members.first()?)[..] {
        [] => {
            let selector = siblings.selector.or(spec.controller.as_ref()?.selector.as_ref())?;
            let selector = selector.clone().across_revisions(&spec.template.labels);
            let named = |pdb: &str| snapshot.pdbs.iter().find(|one| one.namespace == name.namespace && one.name == pdb);
            // A second PDB would block every eviction, once the one that misses these pods has been corrected too.
            let near_miss = live.findings(spec, Code::PdbSelectsNoPods).next();
            if let Some(pdb) = near_miss.and_then(|finding| named(finding.fault.about.first()?)) {
                let steps = [PdbEdit::Select(&selector), PdbEdit::AllowOneEviction].map(|edit| edit.apply(pdb).1);
                let advice = format!("give {} the selector {selector}, with maxUnavailable: 1", pdb.title());
                return Some((advice, steps.into()));
            }
            let mut choices = [name.name.clone(), format!("{}-{}", name.name, name.kind.to_lowercase())].into_iter();
            let step = Step::new_pdb(&name.namespace, &choices.find(|pdb| named(pdb).is_none())?, &selector);
            Some(("give it a PodDisruptionBudget with maxUnavailable: 1".to_owned(), vec![step]))
        }
        [only] => {
            let (edited, step) = PdbEdit::AllowOneEviction.apply(only.pdb);
            let advice = format!("give {} {}", only.pdb.title(), only.pdb.one_eviction_in_words());
            (edited != *only.pdb && !only.with_spec_of(&edited).never_allows()).then(|| (advice, vec![step]))
        }
        _ => None,
    }
}
