//! The nodes that a pod's rules allow at this moment, given the pods that are there. Room is not looked at.

use std::collections::{BTreeMap, BTreeSet};

use super::{Nodes, Pod, Topology};
use crate::workload::{Constraint, Inclusion, Placement, PodTerm, Workload};

impl Topology {
    /// By node selection, taints, cordons, hard spread constraints and the pod's own required anti-affinity.
    /// `neighbours` are pods of its namespace.
    pub fn open_to(&self, pod: &Workload, placement: &Placement, neighbours: &[Pod]) -> Nodes<'_> {
        let mut open = self.aimed_at(placement).present(&pod.tolerations);
        for constraint in placement.hard_constraints() {
            let within_skew = self.domains_within_skew(pod, placement, constraint, neighbours);
            open = open.keeping(|node| node.label(&constraint.topology_key).is_some_and(|at| within_skew.contains(at)));
        }
        for term in &placement.affinity.apart.required {
            let taken = self.domains_taken(pod, term, neighbours);
            open = open.keeping(|node| node.label(&term.topology_key).is_none_or(|at| !taken.contains(at)));
        }
        open
    }

    fn domains_within_skew(
        &self,
        pod: &Workload,
        placement: &Placement,
        constraint: &Constraint,
        neighbours: &[Pod],
    ) -> BTreeSet<&str> {
        let (key, selector) = (&constraint.topology_key, constraint.selector(&pod.labels));
        let mut counted = self.counted(constraint, placement, &pod.tolerations);
        if constraint.node_taints_policy == Some(Inclusion::Honor) {
            counted = counted.tolerated_now(&pod.tolerations);
        }
        let mut counts: BTreeMap<&str, usize> = counted.iter().filter_map(|node| Some((node.label(key)?, 0))).collect();
        let is_counted = |other: &&Pod| {
            !other.is_terminating
                && counted.contains(&other.node)
                && selector.as_ref().is_some_and(|selector| selector.matches(&other.labels))
        };
        for domain in neighbours.iter().filter(is_counted).filter_map(|other| self.node(&other.node)?.label(key)) {
            *counts.entry(domain).or_default() += 1;
        }
        let has_enough_domains = counts.len() >= constraint.min_domains.unwrap_or(1) as usize;
        let least = counts.values().copied().min().filter(|_| has_enough_domains).unwrap_or(0);
        let (itself, most) = (usize::from(constraint.selects(&pod.labels)), least + constraint.max_skew as usize);
        counts.into_iter().filter(|(_, count)| count + itself <= most).map(|(domain, _)| domain).collect()
    }

    /// A namespace selector is taken to select nothing, since the namespaces' labels are not known.
    fn domains_taken(&self, pod: &Workload, term: &PodTerm, neighbours: &[Pod]) -> BTreeSet<&str> {
        let looks_here = term.is_confined_to(&pod.namespace) || term.namespaces.contains(&pod.namespace);
        let Some(selector) = term.selector(&pod.labels).filter(|_| looks_here) else { return BTreeSet::new() };
        let selected = neighbours.iter().filter(|other| selector.matches(&other.labels));
        selected.filter_map(|other| self.node(&other.node)?.label(&term.topology_key)).collect()
    }
}
