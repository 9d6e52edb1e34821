//! Which of the cluster's failure domains matter to one workload.

use std::sync::Arc;

use super::{NodeAutoscaling, Settings};
use crate::snapshot::keys::{BARE_KEYS, StandardKey, ZONES, is_bare};
use crate::snapshot::{Discovery, KeyState, Level, LevelKind, LevelSource, Nodes, Topology};
use crate::workload::PodTemplate;

/// The levels above the node, widest first, as the rules of these pods see them.
pub fn of<'t>(
    topology: &Topology,
    settings: &Settings,
    templates: impl Iterator<Item = &'t PodTemplate>,
) -> Arc<[Level]> {
    topology.levels(&discovery(topology, settings, templates))
}

pub fn discovery<'t>(
    topology: &Topology,
    settings: &Settings,
    templates: impl Iterator<Item = &'t PodTemplate>,
) -> Discovery {
    let mut bare_keys: Vec<&str> = BARE_KEYS.into_iter().filter(|key| topology.has_key(key)).collect();
    if !bare_keys.is_empty() {
        let templates: Vec<&PodTemplate> = templates.collect();
        bare_keys.retain(|key| counts_bare_key(key, settings, templates.iter().copied()));
    }
    Discovery {
        is_on: settings.topology.discover,
        named: settings.fallbacks().map(str::to_owned).collect(),
        ignored: settings.ignored_keys().map(str::to_owned).collect(),
        bare_keys,
    }
}

/// Without discovery, the key is taken at its word.
fn counts_bare_key<'t>(key: &str, settings: &Settings, mut templates: impl Iterator<Item = &'t PodTemplate>) -> bool {
    !settings.topology.discover
        || templates.any(|template| template.spreading_rules(&template.placement).any(|rule| rule.key == key))
}

/// The failure domains of one workload.
pub struct WorkloadLevels<'a> {
    /// Widest first.
    pub all: Arc<[Level]>,
    template: &'a PodTemplate,
    settings: &'a Settings,
}

impl<'a> WorkloadLevels<'a> {
    /// `template` is as its author wrote it.
    pub fn new(template: &'a PodTemplate, topology: &Topology, settings: &'a Settings) -> Self {
        Self { all: of(topology, settings, std::iter::once(template)), template, settings }
    }

    /// Whether a zone key has two domains or more on these nodes, or will have as soon as a pod needs them.
    pub fn zones_work(&self, nodes: &Nodes) -> bool {
        let works = |key: &str| match nodes.coverage(key).state() {
            KeyState::Works => true,
            KeyState::Uniform => NodeAutoscaling::of(nodes, self.settings).brings_domains_of(key),
            KeyState::Partial | KeyState::Missing => false,
        };
        ZONES.into_iter().any(|key| is_taken_as_standard(key, self.template, self.settings) && works(key))
    }

    /// Those that a remedy goes on, widest first. Where zones work they are the design, and only hypervisors hide
    /// inside them.
    pub fn to_spread_over(&self, nodes: &Nodes) -> Vec<&Level> {
        let counts = |level: &&Level| self.settings.topology.discover || level.source == LevelSource::Policy;
        let mut levels: Vec<&Level> = self.all.iter().filter(counts).collect();
        if !levels.is_empty() && self.zones_work(nodes) {
            levels.retain(|level| level.is_hypervisor);
        }
        levels.retain(|level| nodes.coverage(&level.key).divides());
        levels
    }

    /// Whether its replicas belong on different nodes. Without a rule they do, unless its affinity packs them.
    pub fn is_meant_to_be_spread(&self) -> bool {
        let template = self.template;
        let is_replaced = template.owner.as_ref().is_some_and(|owner| self.settings.recreates(owner));
        template.spreading_rules(&template.placement).next().is_some()
            || (is_replaced && template.placement.attracting_affinity().is_none())
    }

    /// Those at which stacked replicas are a fault, widest first.
    pub fn meant_to_be_spread_over(&self, usable: &Nodes) -> Vec<&Level> {
        let template = self.template;
        let remedied = if self.is_meant_to_be_spread() { self.to_spread_over(usable) } else { Vec::new() };
        let is_named = |level: &Level| {
            template.spreading_rules(&template.placement).any(|rule| {
                level.has_key(rule.key)
                    || (level.kind == LevelKind::Zone && StandardKey::of(rule.key) == Some(StandardKey::Zone))
            })
        };
        self.all.iter().filter(|level| is_named(level) || remedied.iter().any(|one| one.key == level.key)).collect()
    }
}

/// Whether a spelling of Kubernetes' own keys means what it says to this pod.
pub(super) fn is_taken_as_standard(key: &str, template: &PodTemplate, settings: &Settings) -> bool {
    settings.ignored_keys().all(|ignored| ignored != key)
        && (!is_bare(key) || counts_bare_key(key, settings, std::iter::once(template)))
}
