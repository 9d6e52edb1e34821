//! Whether replacing a workload's pods would cure it.

use crate::analysis::{LiveCluster, WorkloadReport};
use crate::policy::RunningPods;
use crate::policy::levels::WorkloadLevels;
use crate::policy::risk::{Risk, RiskLevel};
use crate::scheduler::{SimulatedCluster, summary};
use crate::snapshot::keys::HOSTNAME;
use crate::snapshot::{DomainCounts, Nodes, Pod};

use crate::workload::{Field, Placement};

/// Of a larger workload, only so many are placed again.
const MOST_PLACED: usize = 64;

pub enum RestartOutcome {
    Works,
    /// It may not, for this reason.
    Doubtful(String),
    /// It would not.
    Futile(String),
}

pub struct Restart<'a, 's> {
    pub live: &'s LiveCluster<'a>,
    pub simulation: &'s mut SimulatedCluster<'a>,
    /// Positions in the snapshot. All of them are replaced.
    pub pods: &'s [usize],
    /// Whether the webhook fixes the new ones.
    pub is_enforced: bool,
}

/// Whether no fix that its pods lack is about which nodes they may use.
pub fn only_needs_spreading(entry: &WorkloadReport) -> bool {
    let mut outstanding = entry.findings.iter().filter(|item| !item.fixed && item.finding.is_fixed());
    outstanding.all(|item| !matches!(item.finding.fault.field, Field::NodeTerms | Field::NodeSelector))
}

/// Whether every pod has a node, and no placement would have fewer of them in one node or failure domain.
pub fn are_apart(running: RunningPods, usable: &Nodes, levels: &WorkloadLevels) -> bool {
    let topology = &running.snapshot.topology;
    let nodes: Option<Vec<_>> = running.pods.iter().map(|pod| topology.node(&pod.node)).collect();
    let Some(nodes) = nodes else { return false };
    levels.all.iter().map(|level| level.key.as_str()).chain([HOSTNAME]).all(|key| {
        let counts: DomainCounts<_> = nodes.iter().map(|node| node.failure_domain(key)).collect();
        let even = nodes.len().div_ceil(usable.coverage(key).failure_domains().max(1));
        counts.0.values().all(|pods| *pods <= even)
    })
}

impl Restart<'_, '_> {
    /// `risk` is the stacking that is to end. The simulation is left as it was.
    pub fn outcome(mut self, risk: Option<&Risk>) -> RestartOutcome {
        let pods = &self.pods[..self.pods.len().min(MOST_PLACED)];
        let running = pods.iter().filter_map(|pod| self.simulation.node_of(*pod)).count();
        let before = self.simulation.checkpoint();
        for pod in self.live.leaving_pods().iter().chain(pods) {
            self.simulation.remove(*pod);
        }
        let outcome = match risk.zip(pods.first()).map(|(risk, pod)| self.spreading(risk, *pod)) {
            None | Some(RestartOutcome::Works) => self.placing(pods, running),
            Some(other) => other,
        };
        self.simulation.undo(before);
        outcome
    }

    fn spreading(&self, risk: &Risk, pod: usize) -> RestartOutcome {
        let snapshot = self.live.snapshot;
        let topology = self.simulation.topology;
        let pod = &snapshot.replacement_of(&snapshot.pods[pod]);
        let placement = self.live.admit(pod, self.is_enforced).placement;
        let rules = &snapshot.spec_of(pod).template;
        let crowded = match risk.with {
            RiskLevel::Node => topology.none().with(topology.position(&risk.domain)),
            RiskLevel::Zone => topology.all().labelled(&[(&risk.key, &risk.domain)].into_iter().collect()),
        };
        let usable = topology.usable(&placement, &rules.tolerations);
        let elsewhere = usable.clone().without(&crowded);
        let to_place = self.simulation.to_place(pod, &placement);
        if !self
            .simulation
            .feasible_nodes(&self.simulation.pre_filter(to_place))
            .iter()
            .any(|node| elsewhere.set.contains(*node))
        {
            let why = summary(&self.simulation.failed_filters(to_place), elsewhere);
            return RestartOutcome::Futile(format!("there is nowhere to move a replica to: {why}"));
        }
        let on_key =
            || rules.spreading_rules(&placement).filter(|rule| risk.with == RiskLevel::Node || rule.key == risk.key);
        let mut terms = placement.affinity.pod_anti_affinity.required.iter();
        let has_term = terms.any(|term| term.is_a_remedy() && term.topology_key == risk.key);
        if has_term || on_key().any(|rule| rule.is_hard && usable.coverage(rule.key).works()) {
            return RestartOutcome::Works;
        }
        let favoured = usable.matching_any(&placement.preferred_node_terms());
        let advice = format!("first add a hard spread constraint on {}", risk.key);
        match placement.attracting_affinity() {
            Some(rule) if !favoured.is_empty() && favoured.without(&crowded).is_empty() => {
                RestartOutcome::Futile(format!("a restart would not part them: its {rule} draws them back; {advice}"))
            }
            Some(rule) => {
                RestartOutcome::Doubtful(format!("its {rule} may draw them together again; to be sure, {advice}"))
            }
            None if on_key().next().is_some() => RestartOutcome::Doubtful(
                "only a soft rule parts them, so the scheduler may stack them again".to_owned(),
            ),
            None => RestartOutcome::Doubtful(format!("to be sure that they part, {advice}")),
        }
    }

    /// `running` of the pods had a node before.
    fn placing(&mut self, pods: &[usize], running: usize) -> RestartOutcome {
        let mut outcome = RestartOutcome::Works;
        for (placed, position) in pods.iter().enumerate() {
            let pod = &self.live.snapshot.replacement_of(&self.live.snapshot.pods[*position]);
            let admitted = self.live.admit(pod, self.is_enforced);
            let mut scheduled = self.schedule(*position, pod, &admitted.placement);
            if let (Err(why), Some(softened)) = (&scheduled, &admitted.after_rescue) {
                outcome = RestartOutcome::Doubtful(format!("its hard remedy may have to give way: {why}"));
                scheduled = self.schedule(*position, pod, softened);
            }
            if let Err(why) = scheduled {
                return if placed <= running && running < pods.len() {
                    RestartOutcome::Futile(format!("a restart would leave as many pods Pending: {why}"))
                } else {
                    RestartOutcome::Doubtful(format!("a new pod may stay Pending: {why}"))
                };
            }
        }
        outcome
    }

    /// An error says why it stays Pending.
    fn schedule(&mut self, position: usize, pod: &Pod, placement: &Placement) -> Result<usize, String> {
        let to_place = self.simulation.to_place(pod, placement);
        let state = self.simulation.pre_score(to_place);
        let node = self.simulation.schedule(position, &state);
        node.ok_or_else(|| summary(&self.simulation.failed_filters(to_place), self.simulation.topology.all()))
    }
}
