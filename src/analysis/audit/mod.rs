//! Judging the pods that are running now.

mod advice;
mod auditor;
mod collector;
mod failure_domains;
mod keys;
mod moves;
mod node_groups;
mod restart;
mod target;

use serde::Serialize;

pub use self::advice::{Action, Advice};
use self::auditor::Auditor;
pub use self::failure_domains::{LevelRow, NoLevel};
use self::keys::KeyRow;
pub use self::moves::{Moves, PlannedMove};
pub use self::node_groups::Explanation;

pub use self::target::Target;
use super::WorkloadReport;
use crate::analysis::{LiveCluster, ReplicasByNode};

use crate::policy::risk::Risk;
use crate::policy::{Availability, PolicySource, Service};
use crate::snapshot::{Gaps, NodeAbsence, Snapshot};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub nodes: usize,
    pub nodes_away: Vec<AwayNode>,
    pub failure_domains: Vec<LevelRow>,
    #[serde(skip)]
    pub why_no_level: Option<NoLevel>,
    pub topology: Vec<KeyRow>,
    /// Worst first.
    #[serde(skip)]
    pub workloads: Vec<WorkloadAudit>,
    pub policy: PolicySource,
    pub unchecked: Vec<String>,
    pub errors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub has_the_webhook: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct AwayNode {
    pub name: String,
    pub away: NodeAbsence,
}

#[derive(Debug, Serialize)]
pub struct WorkloadAudit {
    #[serde(flatten)]
    pub entry: WorkloadReport,
    pub state: State,
    /// Absent for what is no service: a Job, a DaemonSet, or a pod with no owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Availability>,
    /// The replicas that it asks for, and that have no pod.
    #[serde(rename = "notCreated")]
    pub not_created: usize,
    /// Why the API server refuses its new pods, if its controller says so.
    #[serde(rename = "createFailure", skip_serializing_if = "Option::is_none")]
    pub create_failure: Option<String>,
    /// Absent for a DaemonSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<ReplicasByNode>,
    pub risks: Vec<Risk>,
    #[serde(flatten)]
    pub moves: Moves,
    /// Its commands depend on the kubeconfig, so they are written when it is rendered.
    #[serde(skip)]
    pub advice: Advice,
    /// Only for a workload that was asked about by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// None of its pods is ready.
    Down,
    /// Some of its replicas are not ready.
    Degraded,
    AtRisk,
    Remedied,
    Healthy,
    NotJudged,
}

/// The workloads to judge. The snapshot may hold more, for the room and the rules of their pods.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub namespace: Option<&'a str>,
    pub target: Option<&'a Target>,
}

impl WorkloadAudit {
    /// A fault that the live pods have a remedy for does not count.
    pub fn needs_attention(&self) -> bool {
        self.entry.faults().any(|item| !item.fixed)
    }

    fn rank(&self) -> impl Ord + use<> {
        let worst = self.risks.iter().map(|risk| (risk.with, risk.loses, !risk.is_avoidable)).min();
        let severity = self.entry.faults().filter(|item| !item.fixed).map(|item| item.severity).min();
        (self.state, self.service != Some(Service::NoQuorum), !self.needs_attention(), worst.is_none(), worst, severity)
    }
}

/// `progress` is told how many workloads have been judged, and of how many.
pub fn audit(
    live: &LiveCluster,
    Gaps { mut errors, unchecked }: Gaps,
    scope: Scope,

    progress: &dyn Fn(usize, usize),
) -> Audit {
    let snapshot = live.snapshot;
    let subjects = scope.subjects(snapshot).unwrap_or_else(|error| {
        errors.push(error);
        Vec::new()
    });

    let mut auditor = Auditor::new(live);
    let each = subjects.iter().enumerate().filter_map(|(done, subject)| {
        progress(done, subjects.len());
        auditor.judge(subject, scope.target.is_some())
    });
    let mut workloads: Vec<WorkloadAudit> = Vec::with_capacity(subjects.len());
    workloads.extend(each);
    workloads.sort_by_cached_key(WorkloadAudit::rank);
    let all = snapshot.topology.all();
    let away = all.iter().filter_map(|node| Some(AwayNode { name: node.name.to_string(), away: node.absence()? }));
    let (failure_domains, why_no_level) = failure_domains::rows(live, scope.namespace);
    let mut warnings = misread_namespaces(snapshot, scope.namespace);
    warnings.extend(failure_domains::absent_policy_keys(&snapshot.topology, live.policy));
    Audit {
        nodes: all.len(),
        failure_domains,
        why_no_level,
        nodes_away: away.collect(),
        topology: keys::rows(snapshot, scope.namespace, live.policy),
        workloads,
        policy: live.policy.source.clone(),
        unchecked,
        errors,
        warnings,
        has_the_webhook: snapshot.has_the_webhook(),
    }
}

fn misread_namespaces(snapshot: &Snapshot, only: Option<&str>) -> Vec<String> {
    let audited = snapshot.namespaces.values().filter(|one| only.is_none_or(|name| name == one.name));
    let each =
        audited.flat_map(|one| one.misread.iter().map(|fault| format!("namespace {}: {}", one.name, fault.cause)));
    let mut warnings: Vec<String> = each.collect();
    warnings.sort();
    warnings
}
