//! Assessing the pods of a running cluster, and the rules that their replacements would be admitted with.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::cluster_services::ClusterServices;
use super::sibling_groups::{SiblingGroup, SiblingGroups};
use crate::policy::{
    Assessment, Availability, Case, Code, Facts, Finding, PeerContext, Policy, Settings, Steering, assess,
    terms_about_other_pods, undo,
};
use crate::scheduler::{Pdbs, SimulatedCluster};
use crate::snapshot::{
    ClaimLifetime, Pod, PodId, SharedPodSpec, Snapshot, Topology, WorkloadPods, WorkloadRef, WorkloadSet,
};
use crate::workload::{Placement, PodTemplate, PodTerm};

/// A pod that is still there so many seconds after its grace period is stuck, as on a finalizer.
const STUCK_AFTER: i64 = 300;

pub struct LiveCluster<'a> {
    pub snapshot: &'a Snapshot,
    pub policy: &'a Policy,
    /// A Unix time.
    pub now: i64,
    /// The namespaces that are taken to have drain protection, to see what it would do.
    pub assumed_protected: BTreeSet<String>,
    pub sibling_groups: SiblingGroups<'a>,
    pub pdbs: Pdbs<'a>,
    pub cluster_services: ClusterServices<'a>,
    workload_set: WorkloadSet<'a>,
}

/// The rules of a pod that replaces another.
pub struct Admitted {
    /// As its author wrote them.
    pub written: Placement,
    pub placement: Placement,
    /// Those of the next, if rescue would remove this one when it fits nowhere.
    pub after_rescue: Option<Placement>,
    /// Whether it is a StatefulSet's member whose remedy keeps a domain for each.
    pub has_own_domain: bool,
}

impl<'a> LiveCluster<'a> {
    pub fn new(snapshot: &'a Snapshot, policy: &'a Policy, now: i64) -> Self {
        let workload_set = WorkloadSet::new(snapshot.peers().collect(), snapshot);
        let pdbs = Pdbs::new(snapshot.pdbs.iter(), &workload_set);
        let cluster_services = ClusterServices::new(&workload_set.pods);
        let sibling_groups = SiblingGroups::new(snapshot, &cluster_services.dns_pods);
        Self {
            snapshot,
            policy,
            now,
            assumed_protected: BTreeSet::new(),
            sibling_groups,
            pdbs,
            cluster_services,
            workload_set,
        }
    }

    pub fn simulation(&self) -> SimulatedCluster<'a> {
        self.simulation_on(&self.snapshot.topology)
    }

    /// `topology` has the snapshot's nodes, and more.
    pub fn simulation_on(&self, topology: &'a Topology) -> SimulatedCluster<'a> {
        SimulatedCluster::new(self.workload_set.pods.clone(), topology)
    }

    pub fn settings(&self, namespace: &str) -> &'a Settings {
        self.policy.of(namespace, self.snapshot.namespaces.get(namespace))
    }

    pub fn enforces_in(&self, namespace: &str) -> bool {
        self.assumed_protected.contains(namespace) || self.snapshot.enforces_in(namespace)
    }

    pub fn holds_evictions_in(&self, namespace: &str) -> bool {
        self.assumed_protected.contains(namespace) || self.snapshot.holds_evictions_in(namespace)
    }

    #[must_use]
    pub fn assuming_protected(self, namespaces: &BTreeSet<String>) -> Self {
        Self { assumed_protected: namespaces.clone(), ..self }
    }

    /// Whether rebalancing moves pods there, as far as the namespace and the policy say.
    pub fn rebalances_in(&self, namespace: &str) -> bool {
        self.snapshot.asks_for_rebalancing(namespace) && self.settings(namespace).rebalance.after.0.is_some()
    }

    /// Of a workload alone, or together with those that count as its replicas. `None` if it is no service.
    pub fn availability(&self, workload: &WorkloadPods, siblings: SiblingGroup) -> Option<Availability> {
        let snapshot = self.snapshot;
        let spec = &snapshot.specs[workload.main_spec()];
        let pods: Vec<&Pod> = siblings.members.iter().map(|id| &snapshot.pods[*id]).collect();
        let desired = if siblings.selector.is_some() { pods.len() } else { snapshot.desired_replicas(workload) };
        let mut availability =
            Availability::of(snapshot, spec, &pods, desired, self.settings(&spec.workload.namespace))?;
        availability.is_essential = self.cluster_services.is_essential(&spec.template, siblings.members);
        Some(availability)
    }

    /// The terminating pods that will go by themselves.
    pub fn leaving_pods(&self) -> Vec<PodId> {
        self.pods_such_that(|pod| {
            pod.is_terminating && !self.snapshot.is_on_a_dead_node(pod) && self.now <= pod.deleted_by + STUCK_AFTER
        })
    }

    fn pods_such_that(&self, test: impl Fn(&Pod) -> bool) -> Vec<PodId> {
        self.snapshot.pods.keys().filter(|pod| test(&self.snapshot.pods[*pod])).collect()
    }

    /// Removes the [`Self::leaving_pods`]. Returns the Pending pods that only wait for those.
    pub fn let_terminating_pods_leave(&self, simulation: &mut SimulatedCluster<'a>) -> Vec<PodId> {
        let snapshot = self.snapshot;
        let leaving = self.leaving_pods();
        if leaving.is_empty() {
            return Vec::new();
        }

        let mut pending = self.pods_such_that(|pod| pod.unschedulable_message.is_some() && !pod.is_terminating);
        pending.sort_by_key(|id| Reverse(snapshot.pods[*id].priority));
        let mut held = Vec::new();
        for id in pending {
            let pod = &snapshot.pods[id];
            let state = simulation.pre_score(simulation.to_place(pod, &snapshot.spec_of(pod).template.placement));
            if simulation.feasible_nodes(&state).is_empty() {
                held.push((id, state));
            }
        }
        for id in leaving {
            simulation.remove(id);
        }
        let without_them = simulation.checkpoint();
        held.retain(|(id, state)| simulation.schedule(*id, state).is_some());
        simulation.undo(without_them);
        held.into_iter().map(|(id, _)| id).collect()
    }

    /// Every fact is given, so none can be lacking.
    pub fn assess(&self, spec: &SharedPodSpec) -> Option<Assessment> {
        let facts = Facts::in_snapshot(self.snapshot, &spec.template, spec.controller.clone());
        assess(self.case(&spec.template, &facts, Some(&spec.workload))).ok()
    }

    /// The findings of one kind.
    pub(super) fn findings(&self, spec: &SharedPodSpec, code: Code) -> impl Iterator<Item = Finding> {
        let all = self.assess(spec).into_iter().flat_map(|assessment| assessment.plan.findings);
        all.filter(move |finding| finding.fault.code == code)
    }

    pub fn assess_daemon_set(&self, template: &PodTemplate) -> Option<Assessment> {
        assess(self.case(template, &Facts::in_snapshot(self.snapshot, template, None), None)).ok()
    }

    /// The terms of `written` that keep it off the nodes of other workloads, each with the pods that it selects.
    pub(super) fn pods_to_keep_from<'t>(
        &self,
        spec: &SharedPodSpec,
        written: &'t PodTemplate,
    ) -> Vec<(&'t PodTerm, Vec<PodId>)> {
        let facts = Facts::in_snapshot(self.snapshot, written, spec.controller.clone());
        let terms = terms_about_other_pods(written, self.case(written, &facts, None)).unwrap_or_default();
        let selected_by = |term| self.workload_set.pods.selected_by(term, &written.namespace, &written.labels);
        terms.into_iter().map(|term| (term, selected_by(term))).collect()
    }

    /// `pod` is a replacement, and `is_enforced` is whether the webhook fixes it.
    pub fn admit(&self, pod: &Pod, is_enforced: bool) -> Admitted {
        let spec = self.snapshot.spec_of(pod);
        let mut facts = self.facts_of(pod);
        let assessed = is_enforced.then(|| assess(self.case(&spec.template, &facts, None)).ok()).flatten();
        let Some(Assessment { written, plan, .. }) = assessed else {
            let placement =
                undo(&spec.template).map_or_else(|| spec.template.placement.clone(), |undone| undone.written);
            return Admitted { written: placement.clone(), placement, after_rescue: None, has_own_domain: false };
        };
        facts.replaces_rescued = true;
        let is_rescued = plan.is_hard && self.settings(&pod.namespace).rescue.after.0.is_some();
        let softened = is_rescued.then(|| assess(self.case(&spec.template, &facts, None)).ok()).flatten();
        let has_own_domain = plan.placement.keeps_a_domain_for_each_member(&written.placement);
        let after_rescue = softened.map(|next| next.plan.placement);
        Admitted { written: written.placement, placement: plan.placement, after_rescue, has_own_domain }
    }

    /// The rules of the replacement of a pod that is being moved.
    pub(super) fn admit_steered(&self, pod: &Pod, steering: &Steering) -> Option<Placement> {
        let facts = Facts { steering: Some(Arc::new(steering.clone())), ..self.facts_of(pod) };
        Some(assess(self.case(&self.snapshot.spec_of(pod).template, &facts, None)).ok()?.plan.placement)
    }

    fn facts_of(&self, pod: &Pod) -> Facts {
        let spec = self.snapshot.spec_of(pod);
        let mut claims = self.snapshot.claims(&pod.namespace, &pod.claims);
        if let Some(claims) = &mut claims {
            // The others are made after the pod has been admitted.
            claims.retain(|claim| claim.lifetime == ClaimLifetime::Lasting);
        }
        Facts { volumes: claims.into(), ..Facts::in_snapshot(self.snapshot, &spec.template, spec.controller.clone()) }
    }

    fn case<'c>(&'c self, pod: &'c PodTemplate, facts: &'c Facts, name: Option<&WorkloadRef>) -> Case<'c> {
        let mut case = Case::new(pod, &self.snapshot.topology, facts, self.settings(&pod.namespace));
        let own = name.and_then(|name| self.workload_set.position(name));
        case.peers =
            Some(PeerContext { workload_set: &self.workload_set, pdbs: &self.pdbs, snapshot: self.snapshot, own });
        case
    }
}
