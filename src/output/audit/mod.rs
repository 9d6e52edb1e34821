//! Judging the pods that are running now.

mod cure;
mod gathering;
mod render;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use self::cure::{Cure, Restart, Situation};
use self::gathering::Gathering;
pub use self::render::render;
use super::Entry;
use crate::cluster::Access;
use crate::forecast::Tally;
use crate::policy::risk::{self, Risk};
use crate::policy::{Assessment, Case, Facts, Running, Settings, assess};
use crate::snapshot::keys::{HOSTNAME, REGION, REGIONS, ZONE, ZONES};
use crate::snapshot::{Group, Identity, KeyState, Pod, Snapshot};
use crate::workload::{Controller, Kind, Namespace, Workload};

#[derive(Debug, Serialize)]
pub struct Audit {
    pub nodes: usize,
    pub topology: Vec<KeyRow>,
    /// Worst first.
    pub workloads: Vec<Audited>,
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct KeyRow {
    key: String,
    nodes: usize,
    domains: usize,
    state: KeyState,
}

#[derive(Debug, Serialize)]
pub struct Audited {
    #[serde(flatten)]
    entry: Entry,
    /// Absent for a DaemonSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    placement: Option<Tally>,
    risks: Vec<Risk>,
    cure: Cure,
}

impl Audited {
    /// A fault that the live pods have a remedy for does not count.
    pub fn needs_attention(&self) -> bool {
        self.entry.findings.iter().any(|item| !item.fixed)
    }
}

struct Auditor<'a> {
    snapshot: &'a Snapshot,
    settings: &'a Settings,
    access: &'a Access,
}

/// `errors` says what the snapshot lacks.
pub fn audit(snapshot: &Snapshot, errors: Vec<String>, settings: &Settings, access: &Access) -> Audit {
    let auditor = Auditor { snapshot, settings, access };
    let groups = snapshot.groups.iter().filter_map(|(name, group)| auditor.group(name, group));
    let daemon_sets = snapshot.daemon_sets.iter().filter_map(|daemons| auditor.daemon_set(daemons));
    let mut workloads: Vec<Audited> = groups.chain(daemon_sets).collect();
    workloads.sort_by_key(|one| {
        let worst = one.risks.first().map(|risk| (risk.with, risk.loses, !risk.is_avoidable));
        (!one.needs_attention(), worst.is_none(), worst, one.entry.findings.is_empty())
    });
    Audit { nodes: snapshot.topology.len(), topology: auditor.keys(), workloads, errors }
}

impl Auditor<'_> {
    /// Kubernetes' own keys, and any other that nodes, the policy or a rule names.
    fn keys(&self) -> Vec<KeyRow> {
        let all = self.snapshot.topology.all();
        let variants = self.snapshot.groups.values().flat_map(|group| &group.variants).map(|(pod, _)| &pod.placement);
        let in_rules = variants.flat_map(|placement| {
            let terms = placement.affinity.near.terms().chain(placement.affinity.apart.terms());
            terms.map(|(term, _)| &*term.topology_key).chain(placement.constraints.iter().map(|one| &*one.topology_key))
        });
        let on_nodes = REGIONS.into_iter().chain(ZONES).filter(|key| all.any_has(key));
        let standard = [REGION, ZONE, HOSTNAME];
        let others: BTreeSet<&str> =
            in_rules.chain(on_nodes).chain(self.settings.fallbacks()).filter(|key| !standard.contains(key)).collect();
        let coverages = standard.into_iter().chain(others).filter(|_| !all.is_empty()).map(|key| all.coverage(key));
        coverages
            .map(|found| KeyRow {
                key: found.key.to_owned(),
                nodes: found.labelled,
                domains: found.domains,
                state: found.state(),
            })
            .collect()
    }

    fn group(&self, name: &Identity, group: &Group) -> Option<Audited> {
        let (mut gathering, pods) =
            (Gathering::new(&name.kind, &name.namespace, &name.name), self.snapshot.pods_of(group));
        let running = Running { snapshot: self.snapshot, pods: &pods };
        let ((last, controller), others) = group.variants.split_last()?;
        for (pod, controller) in others {
            gathering.add(pod, &self.assess(pod, controller.clone(), None)?);
        }
        // Where the pods are is judged once, by the rules of one of them.
        let assessment = self.assess(last, controller.clone(), Some(running))?;
        gathering.add(last, &assessment);
        let (entry, Assessment { written, plan, .. }) = (gathering.entry, assessment);

        let usable = self.snapshot.topology.usable(&plan.placement, &written.tolerations);
        let risks = risk::of(running, &written, &usable, self.settings);
        let mut occupied: BTreeMap<&str, usize> = BTreeMap::new();
        pods.iter().for_each(|pod| *occupied.entry(&pod.node).or_default() += 1);
        let pending = occupied.remove("").unwrap_or(0);
        let restart = self.restart(group, &written, &pods);
        Some(Audited {
            cure: self.cure(&entry, if plan.has_judged_running_pods { &risks } else { &[] }, restart),
            placement: Some(Tally::new(&occupied, &usable, pending)),
            risks,
            entry,
        })
    }

    fn daemon_set(&self, daemons: &Workload) -> Option<Audited> {
        let mut gathering = Gathering::new(daemons.kind.name(), &daemons.namespace, &daemons.name);
        gathering.add(daemons, &self.assess(daemons, None, Some(Running { snapshot: self.snapshot, pods: &[] }))?);
        let cure = self.cure(&gathering.entry, &[], Restart::Rollout(Vec::new()));
        Some(Audited { cure, placement: None, risks: Vec::new(), entry: gathering.entry })
    }

    /// Every fact is given, so none can be lacking.
    fn assess(
        &self,
        workload: &Workload,
        controller: Option<Arc<Controller>>,
        running: Option<Running>,
    ) -> Option<Assessment> {
        let namespace = self.snapshot.namespaces.get(&workload.namespace);
        let facts = Facts {
            controller: controller.into(),
            volumes: self.snapshot.volumes(&workload.namespace, &workload.claims).into(),
            namespace_selector: namespace.and_then(|known| known.node_selector.clone()),
            replaces_rescued: false,
        };
        let mut case = Case::new(workload, &self.snapshot.topology, &facts, self.settings);
        case.running = running;
        assess(case).ok()
    }

    fn restart<'p>(&self, group: &Group, pod: &Workload, pods: &[&'p Pod]) -> Restart<'p> {
        if group.restarts_on_request {
            let is_stuck = |live: &&&Pod| live.node.is_empty() && pod.owner_kind() == Some(Kind::StatefulSet);
            Restart::Rollout(pods.iter().filter(is_stuck).map(|live| &*live.name).collect())
        } else if pod.owner.as_ref().is_some_and(|owner| self.settings.recreates(owner)) {
            Restart::Delete(pods.iter().map(|live| &*live.name).collect())
        } else {
            Restart::Unknown
        }
    }

    fn cure(&self, entry: &Entry, risks: &[Risk], restart: Restart) -> Cure {
        let is_enforced = self.snapshot.namespaces.get(&entry.namespace).is_some_and(Namespace::enforces);
        Situation { entry, risks, needs_admission: !entry.patch.is_empty(), is_enforced, restart }.cure(self.access)
    }
}
