//! A rolling upgrade: each node is drained within the PDBs, and comes back or is replaced. Few tools promise an order,
//! so many are played.

mod assumptions;
mod orders;
mod rehearsal;
mod rollouts;
mod stacking;

use std::borrow::Cow;
use std::sync::Arc;

use fastrand::Rng;
use serde::Serialize;

pub use self::assumptions::Unprotected;
use self::rehearsal::Rehearsal;
use self::stacking::{LeftStacked, StackingTally};
use super::outcomes::{Outcomes, Purpose, runs_for};
use super::{Disruption, Drill, LastReplicas, Machine, rng_for};
use crate::analysis::LiveCluster;
use crate::limits;
use crate::snapshot::keys::HOSTNAME;
use crate::snapshot::{NodeAbsence, NodeId, Nodes, Topology};
use crate::workload::Selector;

/// Where only some orders work, so many of those are played again, so many times each.
const ORDERS_REPLAYED: usize = 10;
const REPLAYS: usize = 30;

pub struct UpgradePlan {
    /// For the nodes' labels.
    pub selector: Option<Selector>,
    pub at_once: usize,
    /// Whether each node is replaced by a new one. Otherwise it comes back.
    pub replaces: bool,
    /// How many new nodes may join before the old ones have gone.
    pub surge: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeReport {
    /// How many are upgraded, without any that were added.
    pub nodes: usize,
    /// One that works. Empty if none does.
    pub order: Vec<String>,
    /// Where it was played again: in how many runs it failed, and of how many.
    #[serde(skip)]
    pub replays: Option<(usize, usize)>,
    /// Where rebalancing would not spread them again. Most often first.
    pub left_stacked: Vec<LeftStacked>,
    pub without_pdb: Vec<Unprotected>,
    /// With `--replace`, the old nodes and the new ones.
    #[serde(skip)]
    pub topology: Option<Arc<Topology>>,
}

impl UpgradePlan {
    fn flags(&self) -> String {
        let mut flags = vec!["--upgrade".to_owned()];
        if let Some(selector) = &self.selector {
            flags.push(format!("--selector {selector}"));
        }
        if self.at_once > 1 {
            flags.push(format!("--at-once {}", self.at_once));
        }
        if self.replaces {
            flags.push(format!("--replace --surge {}", self.surge));
        }
        flags.join(" ")
    }

    /// An error names the nearest to a key that no node has.
    fn selected_nodes<'t>(&self, topology: &'t Topology) -> Result<Nodes<'t>, String> {
        let Some(selector) = &self.selector else { return Ok(topology.all()) };
        let nodes = selector.clauses().fold(topology.all(), Nodes::matching);
        if !nodes.is_empty() {
            return Ok(nodes);
        }
        let unmet = selector.clauses().find(|clause| topology.all().matching(*clause).is_empty());
        let hint = match unmet.map(|clause| clause.key) {
            Some(key) if topology.has_key(key) => format!("; nodes have {key} {}", topology.all().values_of(key)),
            Some(key) => format!("; the nearest key is {}", topology.nearest_key(key).unwrap_or_default()),
            None => String::new(),
        };
        Err(format!("--selector: no node matches {selector}{hint}"))
    }
}

/// With the drill come its assumptions.
pub(super) fn rehearse(
    now: &LiveCluster,
    plan: &UpgradePlan,
    purpose: Purpose,
    machine: &dyn Machine,
) -> Result<(Drill, UpgradeReport, Vec<String>), String> {
    let real = &*now.snapshot.topology;
    let selected = plan.selected_nodes(real)?;
    let down = selected.such_that(|node| real.node_at(node).absence() == Some(NodeAbsence::Down));
    let nodes = selected.without(&down);
    let originals: Vec<NodeId> = nodes.ids().collect();

    let mut snapshot = Cow::Borrowed(now.snapshot);
    let rolling_out = rollouts::finish(now, &mut snapshot);
    // Admission goes by the real nodes. Only the scheduler knows the old ones and their replacements side by side.
    let replacements =
        if plan.replaces { snapshot.to_mut().prepare_nodes_like(&originals, "replacement") } else { Vec::new() };
    let with_replacements = plan.replaces.then(|| Arc::new(real.with(&replacements)));
    let changed = matches!(snapshot, Cow::Owned(_))
        .then(|| LiveCluster::new(&snapshot, now.policy, now.now).assuming_protected(&now.assumed_protected));
    let live = changed.as_ref().unwrap_or(now);
    let mut rehearsal = Rehearsal::new(live, with_replacements.as_deref().unwrap_or(real), plan, &nodes, &replacements);

    let runs = runs_for(rehearsal.pods, limits::DRILL_PLACEMENTS);
    let mut outcomes = Outcomes::new(live, purpose);
    let mut stacking = (purpose == Purpose::Report).then(|| StackingTally::new(live, &nodes));
    let last_replicas = LastReplicas::new(now);
    let mut working_orders: Vec<Vec<NodeId>> = Vec::new();
    while outcomes.runs < runs && !outcomes.is_enough() {
        let run = outcomes.runs;
        let order = match run {
            0 => orders::zone_by_zone(&nodes),
            1 if plan.at_once > 1 => orders::replicas_together(live, &nodes, plan.at_once),
            _ => orders::shuffled(&nodes, &mut Rng::with_seed(run as u64)),
        };
        rehearsal.play(&order, rng_for(run), &mut outcomes, &|done| {
            if purpose == Purpose::Report {
                machine.progress("rehearsing the upgrade", run * order.len() + done, runs * order.len());
            }
        });
        last_replicas.impacts(&nodes).into_iter().for_each(|one| outcomes.note_unmoved(one));
        if outcomes.end_run() {
            stacking.iter_mut().for_each(|tally| tally.note(|pod| rehearsal.real_node_of(pod)));
            working_orders.push(order);
        }
    }

    let mut order = working_orders.first();
    let mut replays = None;
    if purpose == Purpose::Report && outcomes.failed_runs > 0 {
        let times = REPLAYS.min(runs);
        for candidate in working_orders.iter().take(ORDERS_REPLAYED) {
            let mut again = Outcomes::new(live, Purpose::Ranking);
            for replay in 0..times {
                rehearsal.play(candidate, rng_for(runs + replay), &mut again, &|_| {});
                again.end_run();
            }
            if replays.is_none_or(|(fewest, _)| again.failed_runs < fewest) {
                order = Some(candidate);
                replays = Some((again.failed_runs, times));
            }
            if again.failed_runs == 0 {
                break;
            }
        }
    }

    let is_real = |name: &String| !live.snapshot.added_nodes.contains(name);
    let order = order.into_iter().flatten().map(|node| real.node_at(*node).name.to_string());
    let report = UpgradeReport {
        nodes: nodes.iter().map(|node| node.name.to_string()).filter(is_real).count(),
        order: order.filter(is_real).collect(),
        replays,
        left_stacked: stacking.map(StackingTally::most_often_first).unwrap_or_default(),
        without_pdb: assumptions::stateful_without_a_pdb(live, &nodes),
        topology: with_replacements.clone(),
    };
    let assumptions = assumptions::all(live, &nodes, &down, &rolling_out);
    let event = Disruption {
        name: plan.flags(),
        keys: vec![HOSTNAME.to_owned(); plan.at_once.min(2)],
        ..Disruption::nothing(real)
    };
    Ok((outcomes.into_drill(&event, rehearsal.pods, rehearsal.drain_flags), report, assumptions))
}
