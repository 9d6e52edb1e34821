//! Whether replacing an unscheduled pod would help. The scheduler uses the same words for its author's rules and ours.

use crate::names::ANTI_AFFINITY_LABEL;
use crate::policy::{Case, Facts, Lookup, Settings, assess};
use crate::scheduler::{PodToPlace, SimulatedCluster};
use crate::snapshot::{LabelIndex, Pod, Snapshot, Topology};
use crate::workload::{Clause, Labels, Operator, Placement, PodTemplate, Selector};

/// An unscheduled pod that has a hard fix, beside the rules that its replacement would have.
pub struct PendingPodCheck<'a> {
    pod: &'a PodTemplate,
    topology: &'a Topology,
    replacement: Placement,
}

impl<'a> PendingPodCheck<'a> {
    /// `written` is the pod's placement without our edits.
    pub fn new(pod: &'a PodTemplate, written: &Placement, topology: &'a Topology, settings: &Settings) -> Self {
        let template = &PodTemplate { placement: written.clone(), annotations: Labels::default(), ..pod.clone() };
        // No soft remedy depends on a look-up for which nodes it allows.
        let facts = &Facts { replaces_rescued: true, volumes: Lookup::Failed, ..Facts::offline() };
        let assessed = assess(Case::new(template, topology, facts, settings));
        Self {
            pod,
            topology,
            replacement: assessed.map_or_else(|_| written.clone(), |assessment| assessment.plan.placement),
        }
    }

    /// The labels that every pod has which the rules of this one count, as a selector for a list. `None` if no
    /// pod needs to be read.
    pub fn neighbours_to_read(&self) -> Option<String> {
        if !self.has_rules_of_its_own() {
            return None;
        }
        let selectors: Vec<Selector> =
            self.selectors(&self.replacement).chain(self.selectors(&self.pod.placement)).collect();
        let is_shared = |clause: &Clause| selectors.iter().all(|other| other.clauses().any(|theirs| theirs == *clause));
        let equalities =
            selectors.first()?.clauses().filter(|one| one.operator == Operator::In && one.values.len() == 1);
        Some(equalities.filter(is_shared).map(|clause| clause.to_string()).collect::<Vec<_>>().join(","))
    }

    /// Whether some node is ruled out for the pod and would be open to its replacement.
    pub fn is_held_by_us(&self, is_spread_blamed: bool, neighbours: &Snapshot) -> bool {
        let rules = self.pod;
        let simulation = SimulatedCluster::new(LabelIndex::of_pods(neighbours), self.topology);
        let mut labels = rules.labels.clone();
        labels.remove(ANTI_AFFINITY_LABEL);
        let pod = &Pod { namespace: rules.namespace.as_str().into(), labels, ..Pod::default() };
        let open_with = |placement: &Placement| {
            // The pods that it wants to be near were not read.
            let mut placement = placement.clone();
            placement.affinity.pod_affinity.required.clear();
            let to_place = PodToPlace { pod, placement: &placement, tolerations: &rules.tolerations, host_ports: &[] };
            simulation.passing_nodes(&simulation.pre_filter(to_place))
        };
        let open = open_with(&self.replacement);
        if !is_spread_blamed {
            // Only a merge is left. The scheduler does not say whether the nodes that it rules out have capacity.
            return !open.without(&self.topology.selected_nodes(&rules.placement)).is_empty();
        }
        !self.has_rules_of_its_own() || !open.without(&open_with(&rules.placement)).is_empty()
    }

    /// Whether the replacement would have a spread constraint or an anti-affinity that can rule nodes out.
    fn has_rules_of_its_own(&self) -> bool {
        self.replacement.hard_constraints().next().is_some() || self.selectors(&self.replacement).next().is_some()
    }

    /// Those of the hard rules that are in force on some node.
    fn selectors(&self, placement: &'a Placement) -> impl Iterator<Item = Selector> {
        let labels = &self.pod.labels;
        let terms = placement
            .affinity
            .pod_anti_affinity
            .required
            .iter()
            .filter(|term| self.topology.has_key(&term.topology_key));
        let constraints = placement.hard_constraints().filter_map(|one| one.selector(labels));
        constraints.chain(terms.filter_map(|term| term.selector(labels)))
    }
}
