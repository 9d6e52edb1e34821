//! Judging each workload of an input beside all the others.

use std::collections::{HashMap, HashSet};

use super::{Drawn, Preview};
use crate::manifest::{Origin, Resource, Site};
use crate::output::{Entry, Item};
use crate::policy::{Among, Case, Facts, Lookup, Need, Settings, assess};
use crate::snapshot::{Budget, Bundle, Identity, Peer, Snapshot, Topology};
use crate::workload::{Kind, Workload};

pub struct Judge<'a> {
    workloads: &'a [(Workload, Origin)],
    input: &'a Snapshot,
    topology: &'a Topology,
    settings: &'a Settings,
    drawn: Drawn,
    bundle: Bundle<'a>,
    /// Among the bundle's peers.
    positions: HashMap<Identity, usize>,
}

/// Gives each workload the count that its autoscaler will. The first snapshot that has one decides.
pub fn apply_autoscalers(workloads: &mut [(Workload, Origin)], snapshots: &[&Snapshot]) {
    for (workload, _) in workloads {
        let name = Identity::of(workload);
        let found = snapshots.iter().find_map(|snapshot| snapshot.autoscalers.get(&name));
        if let Some((autoscaler, controller)) = found.zip(workload.controller.as_mut()) {
            autoscaler.apply_to(controller);
        }
    }
}

/// As `kubectl get all` prints them, a Deployment comes with its ReplicaSets and pods. It alone is counted.
fn stands_for_itself(workload: &Workload) -> bool {
    match &workload.controller {
        Some(controller) => Kind::of(&controller.workload) == Some(workload.kind),
        None => workload.kind != Kind::Pod || workload.owner_kind().is_none(),
    }
}

impl<'a> Judge<'a> {
    /// `cluster` has the nodes, and what else was read from the API server. The input takes the place of its like there.
    pub fn new(
        workloads: &'a [(Workload, Origin)],
        input: &'a Snapshot,
        cluster: Option<&'a Snapshot>,
        topology: &'a Topology,
        settings: &'a Settings,
        drawn: Drawn,
    ) -> Self {
        let (mut peers, mut positions) = (Vec::new(), HashMap::new());
        for (pod, _) in workloads.iter().filter(|(workload, _)| stands_for_itself(workload)) {
            positions.entry(Identity::of(pod)).or_insert_with(|| {
                let replicas = pod.controller.as_ref().map_or(1, |controller| controller.replicas);
                peers.push(Peer { kind: pod.kind.name(), name: &pod.name, pod, replicas });
                peers.len() - 1
            });
        }
        let running = cluster.into_iter().flat_map(|snapshot| snapshot.groups.keys().zip(snapshot.peers()));
        let is_in_input = |name: &Identity| positions.contains_key(name) || input.groups.contains_key(name);
        peers.extend(running.filter(|(name, _)| !is_in_input(name)).map(|(_, peer)| peer));
        let mut names = HashSet::new();
        let budgets = [input].into_iter().chain(cluster).flat_map(|snapshot| &snapshot.budgets);
        let budgets: Vec<&Budget> = budgets.filter(|budget| names.insert((&budget.namespace, &budget.name))).collect();
        let bundle = Bundle::new(peers, budgets, cluster.unwrap_or(input));
        Self { workloads, input, topology, settings, drawn, bundle, positions }
    }

    /// With nothing to ask beyond the input.
    pub fn all_offline(&self) -> Vec<Preview> {
        let each = self
            .workloads
            .iter()
            .filter_map(|(workload, _)| self.preview(workload, &Facts::in_snapshot(self.input, workload, None)).ok());
        each.collect()
    }

    /// A claim that is in the input, and not yet in the cluster, counts too.
    pub fn preview(&self, workload: &Workload, facts: &Facts) -> Result<Preview, Need> {
        let mut facts = facts.clone();
        if let Lookup::Known(claims) = &mut facts.volumes {
            let mut new = self.input.claims(&workload.namespace, &workload.claims).unwrap_or_default();
            new.retain(|one| claims.iter().all(|known| known.name != one.name));
            claims.append(&mut new);
        }
        let mut case = Case::new(workload, self.topology, &facts, self.settings);
        case.among = Some(Among { bundle: &self.bundle, own: self.positions.get(&Identity::of(workload)).copied() });
        Ok(Preview::new(case, assess(case)?, self.drawn))
    }

    /// One entry for all its placement fields. No patch is for the resource itself.
    pub fn resource(&self, resource: &Resource) -> Preview {
        let (mut entry, facts) = (Entry::of(resource.identity.clone()), Facts::offline());
        for Site { path, fields } in &resource.sites {
            let path = path.join(".");
            let fields = match fields {
                Ok(fields) => fields,
                Err(fault) => {
                    entry.unchecked.push(format!(
                        "{path}.{}, which is not in Kubernetes' own form",
                        fault.path.get(1..).unwrap_or_default().join(".")
                    ));
                    continue;
                }
            };
            if let Some(name) = fields.placement.affinity.unknown.keys().find(|name| *name != "tolerations") {
                entry.unchecked.push(format!("{path}.affinity.{name}, which only its operator understands"));
            }
            let assessed = assess(Case::new(fields, self.topology, &facts, self.settings));
            for mut finding in assessed.into_iter().flat_map(|assessment| assessment.plan.findings) {
                finding.fault.problem = format!("in {path}, {}", finding.fault.problem);
                entry.findings.push(Item::new(finding, false));
            }
        }
        let (known_at_admission, kind) = (Vec::new(), Kind::Resource);
        Preview { entry, known_at_admission, worst_case: None, specs: None, adds_only_soft_rules: false, kind }
    }
}
