//! The part of a remedy that goes on the hypervisors, racks and other failure domains that nodes share.

use super::Remedy;
use crate::names::{ANTI_AFFINITY_LABEL, ANTI_AFFINITY_REQUIRED};
use crate::policy::edit::{Edit, Fix};
use crate::policy::{Need, NodeAutoscaling, obstacle};
use crate::snapshot::keys::{HOSTNAME, StandardKey};
use crate::snapshot::{Level, Nodes};
use crate::workload::{Constraint, FULL_WEIGHT, PodTerm, UnknownFields, WeightedTerm};

impl Remedy<'_> {
    /// Does on each of `keys` what `working` does on its own key.
    pub fn beside_a_working_rule(
        mut self,
        working: &Constraint,
        keys: &[String],
        is_required: bool,
    ) -> Result<Fix, Need> {
        let selector = working.label_selector.clone().unwrap_or_default();
        let had_constraints = !self.placement.constraints.is_empty();
        for key in keys {
            self.spread_on_level(working, key, is_required)?;
        }
        if self.lacks_a_rule_for_nodes() {
            self.spread_on_level(working, HOSTNAME, is_required)?;
        }
        // The first constraint takes the scheduler's default spread away.
        if !had_constraints && !self.placement.constraints.is_empty() {
            if !self.has_hard_rule_on(HOSTNAME) {
                self.add_soft_hostname(&selector);
            }
            self.restore_zone_default(&selector)?;
        }
        Ok(self.finish())
    }

    /// The keys of the levels that still need a remedy. The narrowest is first, so that it stays hard where two could
    /// block each other.
    pub fn levels_without_a_rule(&self, is_required: bool) -> Result<Vec<String>, Need> {
        let template = self.case.template;
        let levels = self.case.levels();
        if levels.all.is_empty() {
            return Ok(Vec::new());
        }
        let open = self.open_nodes();
        // Karpenter takes a soft rule as hard, and cannot choose the hypervisor or the rack of a new node.
        if self.case.autoscaling(&open) == NodeAutoscaling::Karpenter {
            return Ok(Vec::new());
        }
        let mut keys = Vec::new();
        for level in levels.to_spread_over(&open).into_iter().rev() {
            let is_the_authors = template.spreading_rules(&template.placement).any(|rule| level.has_key(rule.key));
            let is_remedied = self.has_hard_rule_on(&level.key)
                || (!is_required && template.spreading_rules(&self.placement).any(|rule| level.has_key(rule.key)));
            if !is_the_authors && !is_remedied && !self.is_implied(level, &levels.all, &open)? {
                keys.push(level.key.clone());
            }
        }
        Ok(keys)
    }

    /// A fallback key and the levels that go with it, in the order in which they may become hard.
    pub(super) fn keys_in_order(&self, fallback_key: &str, is_required: bool) -> Result<Vec<String>, Need> {
        let levels = self.case.levels();
        let own_level = levels.all.iter().find(|level| level.has_key(fallback_key));
        let mut keys = self.levels_without_a_rule(is_required)?;
        let position = own_level.and_then(|level| keys.iter().position(|key| *key == level.key));
        match position {
            // A key that the policy names is one level among the others.
            Some(position) if StandardKey::of(fallback_key).is_none() => {
                fallback_key.clone_into(&mut keys[position]);
                if self.lacks_a_rule_for_nodes() {
                    keys.push(HOSTNAME.to_owned());
                }
            }
            _ => {
                if let Some(position) = position {
                    keys.remove(position);
                }
                keys.insert(0, fallback_key.to_owned());
            }
        }
        Ok(keys)
    }

    /// Does on `key` what `model` does on its own.
    pub(super) fn spread_on_level(&mut self, model: &Constraint, key: &str, is_required: bool) -> Result<(), Need> {
        let soft = Constraint { topology_key: key.to_owned(), unknown: UnknownFields::new(), ..model.clone() };
        if !is_required {
            self.soften_on_level(soft);
            return Ok(());
        }
        let reason = match self.obstacle(&soft, None)? {
            None => obstacle::to_another_level(self.case, &self.open_nodes(), &soft)?,
            found => found,
        };
        match reason {
            Some(reason) => {
                self.soften_on_level(soft);
                self.give_reason(key, reason);
                Ok(())
            }
            None if self.is_on_some_nodes_only(key) => self.require_anti_affinity(soft),
            None => self.harden(soft, None),
        }
    }

    pub(super) fn soften_on_level(&mut self, soft: Constraint) {
        if !self.is_on_some_nodes_only(&soft.topology_key) {
            return self.soften(soft, None);
        }
        let term = self.as_term(&soft);
        // No term on the key counts against a node that lacks it, so such a node would draw every replica.
        let on_nodes = PodTerm { topology_key: HOSTNAME.to_owned(), ..term.clone() };
        self.prefer_apart(term, FULL_WEIGHT);
        if !self.has_hard_rule_on(HOSTNAME) && !self.prefers(&on_nodes) {
            self.edit(Edit::AddPreferredAntiAffinity(WeightedTerm {
                weight: FULL_WEIGHT,
                pod_affinity_term: on_nodes,
            }));
        }
    }

    /// Required anti-affinity also keeps newcomers away, so it selects only the pods that have it too. A preference
    /// beside it counts the others.
    fn require_anti_affinity(&mut self, soft: Constraint) -> Result<(), Need> {
        let mut term = self.as_term(&soft);
        term.label_selector = self.of_one_revision(term.label_selector)?;
        if let Some(selector) = &mut term.label_selector {
            selector.match_labels.insert(ANTI_AFFINITY_LABEL.to_owned(), ANTI_AFFINITY_REQUIRED.to_owned());
        }
        self.soften_on_level(soft);
        self.summary.say("required anti-affinity on", &term.topology_key);
        self.fix.is_hard = true;
        self.edit(Edit::AddRequiredAntiAffinity(term));
        Ok(())
    }

    fn is_on_some_nodes_only(&self, key: &str) -> bool {
        let coverage = self.open_nodes().coverage(key);
        key != HOSTNAME && coverage.labelled < coverage.nodes
    }

    fn has_hard_rule_on(&self, key: &str) -> bool {
        let mut terms = self.placement.affinity.pod_anti_affinity.required.iter();
        terms.any(|term| term.topology_key == key && term.is_a_remedy())
            || self.case.template.spreading_rules(&self.placement).any(|rule| rule.is_hard && rule.key == key)
    }

    /// Two replicas in one rack could otherwise share a node.
    fn lacks_a_rule_for_nodes(&self) -> bool {
        let template = self.case.template;
        template.spreading_rules(&template.placement).all(|rule| rule.key != HOSTNAME)
            && !self.has_hard_rule_on(HOSTNAME)
            && !self.case.levels().zones_work(&self.open_nodes())
    }

    /// Whether a hard rule gives each replica a domain of its own, at a level that contains this one.
    fn is_implied(&self, level: &Level, levels: &[Level], open: &Nodes) -> Result<bool, Need> {
        let template = self.case.template;
        let contains_it = |key: &str| {
            let coverage = open.coverage(key);
            let is_wider = levels.iter().any(|wider| wider.has_key(key) && level.within.contains(&wider.key));
            coverage.labelled == coverage.nodes && (is_wider || coverage.domains == 1)
        };
        let mut terms = template.placement.affinity.pod_anti_affinity.required.iter();
        if terms.any(|term| template.is_selected_by(term) && contains_it(&term.topology_key)) {
            return Ok(true);
        }
        for constraint in self.lasting().filter(|one| one.is_hard() && one.max_skew == 1) {
            if constraint.selects(&template.labels) && contains_it(&constraint.topology_key) {
                let domains = open.coverage(&constraint.topology_key).domains;
                // With one replica, the selector is about siblings.
                if self.case.controller()?.is_some_and(|own| !own.may_grow && (2..=domains).contains(&own.replicas)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
