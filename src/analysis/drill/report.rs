//! The report of one drill, of several that are ranked, or of an upgrade.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::batch::{Batch, Machine, placements_for_each};
use super::capacity::{self, Events};
use super::event::find_node;
use super::protection::{Harmed, ProtectionAdvice};
use super::upgrade::{self, UpgradePlan, UpgradeReport};
use super::{Basis, Disruption, Disruptions, Drill, DrillRunner, LostLabel, NodesToAdd, Purpose, Verdict, unknowns};
use crate::analysis::{LiveCluster, NodeLayout};
use crate::limits;
use crate::policy::{Policy, PolicySource};
use crate::snapshot::{Gaps, NodeId, Snapshot, UNKNOWN_HOSTS, Unchecked, WorkloadRef};

/// Of a ranking, so many drills after the first are played again to learn their causes.
const MOST_EXPLAINED: usize = 4;

/// What the flags ask for.
#[derive(Default)]
pub struct DrillRequest {
    pub drain: Vec<String>,
    pub lose: Vec<LostLabel>,
    /// Names of nodes, each of which is copied first.
    pub add_nodes: Vec<String>,
    pub upgrade: Option<UpgradePlan>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DrillReport {
    /// The event that was asked for, or the first of the ranking with the worst verdict of all.
    #[serde(flatten)]
    pub drill: Drill,
    /// Worst first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<Vec<Drill>>,
    #[serde(flatten)]
    pub upgrade: Option<UpgradeReport>,
    /// The names that the nodes of `--add-node` have here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added_nodes: Vec<String>,
    /// With these, no run fails.
    pub nodes_to_add: Vec<NodesToAdd>,
    /// With these, no pod lacks a node that could be added, and runs still fail for other reasons.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes_that_would_help: Vec<NodesToAdd>,
    /// The workloads that are at risk even with the nodes of either list.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub still_at_risk: BTreeSet<WorkloadRef>,
    /// Where drain protection is off, and would help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_protection: Option<ProtectionAdvice>,
    /// Whole sentences.
    pub assumptions: Vec<String>,
    pub policy: PolicySource,
    pub unchecked: Vec<Unchecked>,
    pub errors: Vec<String>,
    /// What it depends on and was not read.
    #[serde(skip)]
    pub unseen: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    #[serde(skip)]
    pub loses_members: bool,
    /// Other drills of the ranking, in detail. Each harms a workload as no earlier one does.
    #[serde(skip)]
    pub explained: Vec<Drill>,
    #[serde(skip)]
    pub layout: NodeLayout,
}

impl DrillReport {
    /// `now` is a Unix time. An error names the flag that is at fault.
    pub fn of(
        snapshot: &Snapshot,
        policy: &Policy,
        now: i64,
        request: &DrillRequest,
        gaps: Gaps,
        machine: &dyn Machine,
    ) -> Result<Self, String> {
        let originals = request.add_nodes.iter().map(|name| find_node(&snapshot.topology, "--add-node", name));
        let snapshot = with_nodes_like(snapshot, &originals.collect::<Result<Vec<_>, _>>()?);
        let live = LiveCluster::new(&snapshot, policy, now);
        let mut report = match &request.upgrade {
            Some(plan) => {
                let (mut drill, upgrade, assumptions) = upgrade::rehearse(&live, plan, Purpose::Report, machine)?;
                for impact in drill.workloads.iter_mut().filter(|impact| impact.is_at_risk()) {
                    impact.add_placement(&snapshot);
                }
                let mut report = Self::new(drill, &live);
                report.layout.topology = upgrade.topology.clone().unwrap_or(report.layout.topology);
                Self { upgrade: Some(upgrade), assumptions, ..report }
            }
            None => match Disruptions::asked_for(&live, &request.drain, &request.lose)? {
                Disruptions::One(event) => Self::of_one(&mut DrillRunner::new(&live), &event),
                events @ Disruptions::Ranked(_) => {
                    Self::of_all(&mut DrillRunner::new(&live), &events, request, machine)?
                }
            },
        };

        let drills = || report.ranking.iter().flatten().chain([&report.drill]);
        if drills().any(Drill::may_lack_nodes) {
            let failed: Events =
                drills().filter(|drill| drill.failed_runs > 0).map(|drill| drill.event.clone()).collect();
            let play = |originals: &[NodeId], purpose: Purpose, is_wanted: &dyn Fn(&str) -> bool| {
                if report.ranking.is_none() && !is_wanted(&report.drill.event) {
                    return Some(Vec::new());
                }
                let batch = Batch { request, purpose, is_wanted, machine };
                play_again(&LiveCluster::new(&with_nodes_like(&snapshot, originals), policy, now), &batch).ok()
            };
            if let Some((nodes, trial)) = capacity::fewest_nodes(&live, &failed, &play, machine) {
                if trial.has_failed {
                    report.nodes_that_would_help = nodes;
                } else {
                    report.nodes_to_add = nodes;
                }
                report.still_at_risk = trial.at_risk;
            }
        }
        let unchecked = unknowns::unchecked(&live);
        let has_unknown_hosts = snapshot.platform_with_unknown_hosts(&live.discovery(None)).is_some();
        let without_pdb = report.upgrade.iter().flat_map(|upgrade| &upgrade.without_pdb).map(|one| &one.identity);
        let harmed = Harmed::among(&live, drills(), without_pdb);
        if !harmed.is_empty() {
            let live = live.assuming_protected(&harmed.namespaces());
            let batch =
                Batch { request, purpose: Purpose::Estimate, is_wanted: &|event| harmed.has_event(event), machine };
            let protected = play_again(&live, &batch)?;
            report.drain_protection = harmed.advice(&snapshot, &protected);
        }
        report.errors = gaps.errors;
        report.unchecked = [gaps.unchecked, unchecked].concat();
        report.caveats = gaps.caveats;
        report.qualify(&snapshot);
        let tries_every_level = request.upgrade.is_none() && request.drain.is_empty() && request.lose.is_empty();
        if tries_every_level && has_unknown_hosts {
            report.unseen.push(UNKNOWN_HOSTS);
        }
        Ok(report)
    }

    /// Adds what it has assumed, and takes back the claims that its gaps do not allow.
    fn qualify(&mut self, snapshot: &Snapshot) {
        if self.upgrade.is_none() {
            let Drill { drained_nodes, lost_nodes, .. } = &self.drill;
            let is_affected =
                |node: &str| self.ranking.is_some() || drained_nodes.iter().chain(lost_nodes).any(|one| one == node);
            self.assumptions = unknowns::about_operators(snapshot, is_affected).collect();
        }
        let is_all_known = self.errors.is_empty() && self.unchecked.is_empty() && self.assumptions.is_empty();
        let mut relies_on_an_autoscaler = false;
        for drill in self.ranking.iter_mut().flatten().chain([&mut self.drill]) {
            relies_on_an_autoscaler |= drill.relies_on_an_autoscaler;
            if !is_all_known {
                drill.basis = Basis::Sampled;
            }
            if !self.errors.is_empty() {
                drill.verdict = drill.verdict.min(Verdict::Uncertain);
            }
        }
        if relies_on_an_autoscaler {
            self.assumptions
                .push("The autoscaler adds a node for each pod that finds none, and is not at its limit.".to_owned());
        }
        if self.ranking.iter().flatten().chain([&self.drill]).any(|drill| drill.relies_on_holds) {
            self.assumptions
                .push("Where drains are protected, replacements are ready within protectDrains.maxWait.".to_owned());
        }
        self.unseen = snapshot.unseen.iter().copied().collect();
        if !snapshot.nodes_of_unknown_capacity.is_empty() {
            self.unseen.push("the capacity of some nodes");
        }
    }

    fn new(drill: Drill, live: &LiveCluster) -> Self {
        Self {
            drill,
            ranking: None,
            upgrade: None,
            added_nodes: live.snapshot.added_nodes.clone(),
            nodes_to_add: Vec::new(),
            nodes_that_would_help: Vec::new(),
            still_at_risk: BTreeSet::new(),
            drain_protection: None,
            policy: live.policy.source.clone(),
            unchecked: Vec::new(),
            errors: Vec::new(),
            assumptions: Vec::new(),
            unseen: Vec::new(),
            caveats: Vec::new(),
            loses_members: false,
            explained: Vec::new(),
            layout: NodeLayout::new(live, &live.discovery(None)),
        }
    }

    fn of_one<'a>(runner: &mut DrillRunner<'a>, event: &Disruption<'a>) -> Self {
        let drill = runner.drill(event, Purpose::Report, limits::DRILL_PLACEMENTS);
        let loses_members =
            !event.lost.is_empty() && drill.workloads.iter().any(|impact| impact.identity.kind == "StatefulSet");
        Self { loses_members, ..Self::new(drill, runner.live) }
    }

    fn of_all<'a>(
        runner: &mut DrillRunner<'a>,
        events: &Disruptions<'a>,
        request: &DrillRequest,
        machine: &dyn Machine,
    ) -> Result<Self, String> {
        let drills = Batch { request, purpose: Purpose::Ranking, is_wanted: &|_| true, machine }.play(runner, events);
        let mut ranked: Vec<(&Disruption, Drill)> = events.all().iter().zip(drills).collect();
        ranked.sort_by_cached_key(|(_, drill)| drill.rank());
        let worst = ranked.first().ok_or("the cluster has no node")?.0;
        let mut report = Self::of_one(runner, worst);
        for event in with_new_harm(&ranked).into_iter().filter(|event| event.name != worst.name).take(MOST_EXPLAINED) {
            report.explained.push(runner.drill(event, Purpose::Report, placements_for_each(events)));
        }
        let ranking: Vec<Drill> = ranked.into_iter().map(|(_, drill)| drill).collect();
        report.drill.verdict = ranking.iter().map(|drill| drill.verdict).fold(report.drill.verdict, Verdict::min);
        Ok(Self { ranking: Some(ranking), ..report })
    }
}

/// The events that are the first to give some workload an outage, or to put it at risk.
fn with_new_harm<'e, 'a>(ranked: &[(&'e Disruption<'a>, Drill)]) -> Vec<&'e Disruption<'a>> {
    let mut at_risk = HashSet::new();
    let mut with_an_outage = HashSet::new();
    let mut events = Vec::new();
    for (event, drill) in ranked {
        let mut is_new = false;
        for impact in drill.workloads.iter().filter(|impact| impact.is_at_risk()) {
            is_new |= at_risk.insert(&impact.identity);
            is_new |= impact.is_outage && with_an_outage.insert(&impact.identity);
        }
        if is_new {
            events.push(*event);
        }
    }
    events
}

fn with_nodes_like<'s>(snapshot: &'s Snapshot, originals: &[NodeId]) -> Cow<'s, Snapshot> {
    if originals.is_empty() { Cow::Borrowed(snapshot) } else { Cow::Owned(snapshot.with_nodes_like(originals)) }
}

fn play_again(live: &LiveCluster, batch: &Batch) -> Result<Vec<Drill>, String> {
    let Batch { request, purpose, machine, .. } = *batch;
    if let Some(plan) = &request.upgrade {
        return Ok(vec![upgrade::rehearse(live, plan, purpose, machine)?.0]);
    }
    Ok(batch.play(&mut DrillRunner::new(live), &Disruptions::asked_for(live, &request.drain, &request.lose)?))
}
