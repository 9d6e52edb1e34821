//! Judging the pods that are running now.

mod cure;
mod render;
mod risk;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use self::cure::{Cure, Patient, Restart};
pub use self::render::render;
use self::risk::Risk;
pub use self::survey::Survey;
use self::survey::{Group, LivePod};
use crate::cluster::Access;
use crate::patch;
use crate::policy::{Action, Case, Facts, Fault, Finding, Outcome, Plan, Rule, Settings};
use crate::report::{Entry, Item, Tally};
use crate::text::count;
use crate::topology::KeyState;
use crate::topology::keys::{HOSTNAME, REGION, REGIONS, ZONE, ZONES};
use crate::workload::{Controller, Kind, Workload};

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
    survey: &'a Survey,
    settings: &'a Settings,
    access: &'a Access,
}

pub fn audit(survey: &Survey, settings: &Settings, access: &Access) -> Audit {
    let auditor = Auditor { survey, settings, access };
    let groups = survey
        .groups
        .iter()
        .filter_map(|((namespace, kind, name), group)| auditor.group(entry(kind, namespace, name), group));
    let mut workloads: Vec<Audited> =
        groups.chain(survey.daemon_sets.iter().map(|daemons| auditor.daemon_set(daemons))).collect();
    workloads.sort_by_key(|one| {
        let worst = one.risks.first().map(|risk| (risk.with, risk.loses, !risk.is_avoidable));
        (!one.needs_attention(), worst.is_none(), worst, one.entry.findings.is_empty())
    });
    Audit { nodes: survey.topology.len(), topology: auditor.keys(), workloads, errors: survey.errors.clone() }
}

fn entry(kind: &str, namespace: &str, name: &str) -> Entry {
    Entry { kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned(), ..Entry::default() }
}

impl Auditor<'_> {
    /// Kubernetes' own keys, and any other that nodes, the policy or a rule names.
    fn keys(&self) -> Vec<KeyRow> {
        let all = self.survey.topology.all();
        let variants = self.survey.groups.values().flat_map(|group| &group.variants).map(|(pod, _)| &pod.placement);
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

    fn group(&self, mut entry: Entry, group: &Group) -> Option<Audited> {
        let mut last = None;
        for (pod, controller) in &group.variants {
            last = Some((pod, self.judge(&mut entry, pod, controller.clone())));
        }
        let (pod, plan) = last?;
        let needs_admission = !entry.patch.is_empty();
        let usable = self.survey.topology.usable(&plan.placement, &pod.tolerations);
        let written = patch::undo(pod).map(|undone| undone.original);
        let case =
            Case { workload: pod, topology: &self.survey.topology, facts: &Facts::offline(), settings: self.settings };
        let is_judged = plan.left_alone.is_none() && case.action(Rule::StackedReplicas) != Action::Off;

        let risks = risk::assess(self.survey, group, written.as_ref().unwrap_or(pod), &usable, self.settings);
        if let Some(risk) = risks.iter().find(|risk| risk.is_a_fault && is_judged) {
            let domains = count(risk.usable_domains, risk.with.word());
            let evidence = format!(
                "{} of {} replicas are there, and it could use {domains}",
                risk.replicas_there,
                group.pods.len()
            );
            let outcome = Outcome::Advice("part the replicas".to_owned());
            entry.findings.push(Item::new(
                Finding { fault: Fault::new(Rule::StackedReplicas, risk.to_string(), evidence), outcome },
                false,
            ));
        }
        let mut occupied: BTreeMap<&str, usize> = BTreeMap::new();
        group.pods.iter().for_each(|live| *occupied.entry(&live.node).or_default() += 1);
        let pending = occupied.remove("").unwrap_or(0);
        let patient = Patient {
            entry: &entry,
            risks: if is_judged { &risks } else { &[] },
            needs_admission,
            is_enforced: self.is_enforced(&pod.namespace),
            restart: if group.restarts_on_request {
                let is_stuck = |live: &&LivePod| live.node.is_empty() && pod.owner_kind() == Some(Kind::StatefulSet);
                Restart::Rollout(group.pods.iter().filter(is_stuck).map(|live| &*live.name).collect())
            } else if pod.owner.as_ref().is_some_and(|owner| self.settings.recreates(owner)) {
                Restart::Delete(group.pods.iter().map(|live| &*live.name).collect())
            } else {
                Restart::Unknown
            },
        };
        Some(Audited {
            cure: patient.cure(self.access),
            placement: Some(Tally::new(&occupied, &usable, pending)),
            risks,
            entry,
        })
    }

    fn daemon_set(&self, daemons: &Workload) -> Audited {
        let mut entry = entry(daemons.kind.name(), &daemons.namespace, &daemons.name);
        let plan = self.judge(&mut entry, daemons, None);
        let is_merged = patch::undo(daemons)
            .is_some_and(|undone| undone.original.placement.node_terms() != daemons.placement.node_terms());
        let is_outdated = plan.placement.node_terms() != daemons.placement.node_terms();
        if is_merged && is_outdated && !self.survey.topology.is_empty() {
            let [now, restored] = [&daemons.placement, &plan.placement]
                .map(|placement| self.survey.topology.usable(placement, &daemons.tolerations).len());
            let evidence = format!("merged they admit {now} usable nodes, and restored {restored}");
            let fault =
                Fault::new(Rule::SplitTerms, "its nodeSelectorTerms were merged, and today would not be", evidence);
            let outcome = Outcome::Fixed("restore the terms as written".to_owned());
            // The merge that is in place is not the one that today's finding would make.
            entry.findings.retain(|item| !(item.rule == Rule::SplitTerms && item.fixed));
            entry.findings.insert(0, Item::new(Finding { fault, outcome }, false));
            entry.patch = self.decide(daemons, None).patch;
        }
        let is_enforced = self.is_enforced(&daemons.namespace);
        let patient = Patient {
            entry: &entry,
            risks: &[],
            needs_admission: !entry.patch.is_empty(),
            is_enforced,
            restart: Restart::Rollout(Vec::new()),
        };
        Audited { cure: patient.cure(self.access), placement: None, risks: Vec::new(), entry }
    }

    /// Adds one pod's findings to its workload's. A fault has its remedy only if every pod with the fault has.
    fn judge(&self, entry: &mut Entry, pod: &Workload, controller: Option<Arc<Controller>>) -> Plan {
        let patch::Decision { plan, patch, .. } = self.decide(pod, controller);
        let record = patch::undo(pod).map(|undone| undone.record);
        for finding in &plan.findings {
            let can_be_fixed = matches!(finding.outcome, Outcome::Fixed(_) | Outcome::Withheld(_));
            let applied = record.as_ref().filter(|_| can_be_fixed).and_then(|record| record.fix_for(&finding.fault));
            let item = match (applied, &finding.outcome) {
                (Some(fix), _) => {
                    Item::new(Finding { fault: finding.fault.clone(), outcome: Outcome::InPlace(fix.to_owned()) }, true)
                }
                (None, outcome) => Item::new(finding.clone(), matches!(outcome, Outcome::Covered(_))),
            };
            if !item.fixed && finding.is_fixed() {
                entry.patch.clone_from(&patch);
            }
            match entry.findings.iter_mut().find(|known| known.finding.fault == finding.fault) {
                Some(known) if !item.fixed => *known = item,
                Some(_) => {}
                None => entry.findings.push(item),
            }
        }
        entry.left_alone = plan.left_alone;
        entry.notes.clone_from(&plan.notes);
        plan
    }

    fn decide(&self, workload: &Workload, controller: Option<Arc<Controller>>) -> patch::Decision {
        let facts = Facts {
            controller: controller.into(),
            volumes: self.survey.volumes(&workload.namespace, &workload.claims).into(),
            namespace_selector: self
                .survey
                .namespaces
                .get(&workload.namespace)
                .and_then(|known| known.node_selector.clone()),
            replaces_rescued: false,
        };
        // Every fact is given, so none can be lacking.
        patch::enforce(Case { workload, topology: &self.survey.topology, facts: &facts, settings: self.settings })
            .unwrap_or_default()
    }

    fn is_enforced(&self, namespace: &str) -> bool {
        self.survey.namespaces.get(namespace).is_some_and(crate::workload::Namespace::enforces)
    }
}
