//! Whom drain protection would help, where it is off. The drains that harm them are played again with it on.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Drill, WorkloadImpact};
use crate::analysis::LiveCluster;
use crate::analysis::drains::ProtectedPod;
use crate::policy::Step;
use crate::snapshot::{Snapshot, WorkloadRef};
use crate::workload::is_openshifts_own;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProtectionAdvice {
    /// With it, each of these stays up through every drain that harms it now, and blocks none.
    pub workloads: Vec<WorkloadRef>,
    /// Whether the chart's `protectDrains.enabled` has to be set first, or is not known to be.
    pub needs_the_webhook: bool,
    /// The labels of their namespaces.
    pub steps: Vec<Step>,
}

/// The workloads that drain protection could act for, each with the names of the drains that harm it.
pub(super) struct Harmed(BTreeMap<WorkloadRef, BTreeSet<String>>);

impl Harmed {
    /// `without_pdb` are harmed by an upgrade whose drains follow each other quickly.
    pub fn among<'d>(
        live: &LiveCluster,
        drills: impl Iterator<Item = &'d Drill>,
        without_pdb: impl Iterator<Item = &'d WorkloadRef>,
    ) -> Self {
        let without_pdb: BTreeSet<&WorkloadRef> = without_pdb.collect();
        let is_harmed = |impact: &&WorkloadImpact| {
            let is_interrupted = impact.is_down_meanwhile || impact.is_outage || without_pdb.contains(&impact.identity);
            (is_interrupted || !impact.blocked_by.is_empty()) && impact.accepted.is_none()
        };
        let mut harmed: BTreeMap<WorkloadRef, BTreeSet<String>> = BTreeMap::new();
        let mut beyond_help = BTreeSet::new();
        for drill in drills.filter(|drill| drill.lost_nodes.is_empty()) {
            for impact in drill.workloads.iter().filter(is_harmed) {
                harmed.entry(impact.identity.clone()).or_default().insert(drill.event.clone());
                // The few runs that follow might miss a replacement that only sometimes finds no node.
                beyond_help.extend((impact.missing() > 0 || !impact.doubts.is_empty()).then_some(&impact.identity));
            }
        }
        harmed.retain(|name, _| !beyond_help.contains(name) && could_be_protected(live, name));
        Self(harmed)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        self.0.keys().map(|name| name.namespace.clone()).collect()
    }

    pub fn has_event(&self, event: &str) -> bool {
        self.0.values().any(|events| events.contains(event))
    }

    /// `protected` are those drains again, each with only the workloads that are still not safe.
    pub fn advice(mut self, snapshot: &Snapshot, protected: &[Drill]) -> Option<ProtectionAdvice> {
        for impact in protected.iter().flat_map(|drill| &drill.workloads) {
            self.0.remove(&impact.identity);
        }
        (!self.is_empty()).then(|| ProtectionAdvice {
            needs_the_webhook: snapshot.has_the_eviction_webhook() != Some(true),
            steps: self.namespaces().iter().map(|namespace| Step::protect_drains_in(namespace)).collect(),
            workloads: self.0.into_keys().collect(),
        })
    }
}

fn could_be_protected(live: &LiveCluster, name: &WorkloadRef) -> bool {
    let pod = live.snapshot.workloads.get(name).and_then(|workload| workload.members.first());
    !live.holds_evictions_in(&name.namespace)
        && !live.snapshot.excludes(&name.namespace)
        && !is_openshifts_own(&name.namespace)
        && pod.is_some_and(|pod| ProtectedPod::can_protect(live, *pod))
}
