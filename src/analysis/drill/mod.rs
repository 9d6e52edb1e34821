//! What a drain, the loss of some nodes, or a rolling upgrade would do.
//!
//! ```text
//! event ─> planner: which pods move, with which rules ─> run: one order ─> impact on each workload ─> outcomes
//!                                                         └─ unless the proof holds for every order: more runs
//! upgrade: many orders of the nodes, each a run for one drain after another
//! capacity: either of those again, with more nodes
//! ```

mod batch;
mod blocks;
mod capacity;
mod causes;
mod control_plane;
mod event;
mod evictions;
mod impact;
mod last_replicas;
mod node_lifecycle;
mod outcomes;
mod planner;
mod proof;
mod protection;
mod report;
mod run;
mod shortage;
mod unknowns;
mod upgrade;

use std::cmp::Reverse;

use arcstr::ArcStr;
use fastrand::Rng;
use serde::Serialize;

pub use self::batch::Machine;
pub use self::capacity::NodesToAdd;
pub use self::event::LostLabel;
use self::event::{Disruption, Disruptions};
pub use self::impact::WorkloadImpact;
use self::last_replicas::LastReplicas;
use self::outcomes::{Moment, Outcomes, Purpose};
use self::planner::EvictionPlanner;
pub use self::protection::ProtectionAdvice;
pub use self::report::{DrillReport, DrillRequest};
use self::run::DrillRun;
use self::shortage::Shortage;
pub use self::upgrade::{Unprotected, UpgradePlan, UpgradeReport};
use super::LiveCluster;
use crate::policy::Service;
use crate::scheduler::SimulatedCluster;
use crate::snapshot::WorkloadRef;

/// Worst first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// A pod would stay Pending or not be replaced, a drain would be blocked, or a quorum lost.
    Unsafe,
    /// That happens in some runs and not in others, or depends on something that is not modelled.
    Uncertain,
    /// Neither would happen, but a workload would be down meanwhile, or a pod gone for good.
    Disruptive,
    #[default]
    Safe,
}

/// What a verdict rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// It holds whichever nodes the scheduler picks, in whichever order.
    Proved,
    /// It was played many times, with the scheduler's default scores. Or once was enough, and something is not known.
    Sampled,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drill {
    pub event: String,
    /// The failure domains that it loses, such as "rack b".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    pub verdict: Verdict,
    pub basis: Basis,
    pub runs: usize,
    /// Those that were unsafe.
    pub failed_runs: usize,
    /// The worst of its workloads'.
    pub service: Service,
    /// How many of its workloads have an outage that is not accepted.
    pub outages: usize,
    /// Those without which `kubectl drain` refuses to start.
    pub drain_flags: Vec<&'static str>,
    /// The pods that have to leave their nodes.
    pub pods: usize,
    /// What it loses, such as "rack b" or "node worker-1".
    #[serde(skip)]
    pub losses: Vec<String>,
    #[serde(skip)]
    pub lost_nodes: Vec<ArcStr>,
    #[serde(skip)]
    pub drained_nodes: Vec<ArcStr>,
    #[serde(skip)]
    pub first_to_fail: Option<WorkloadRef>,
    #[serde(skip)]
    relies_on_an_autoscaler: bool,
    #[serde(skip)]
    relies_on_holds: bool,
    #[serde(skip)]
    shortage: Shortage,
    /// Worst first. Without detail, only those that are not safe.
    pub workloads: Vec<WorkloadImpact>,
}

/// A cluster on which one event after another can be tried.
struct DrillRunner<'a> {
    live: &'a LiveCluster<'a>,
    simulation: SimulatedCluster<'a>,
    planner: EvictionPlanner<'a>,
    last_replicas: LastReplicas<'a>,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unsafe => "unsafe",
            Self::Uncertain => "uncertain",
            Self::Disruptive => "disruptive",
            Self::Safe => "safe",
        }
    }
}

impl Drill {
    pub fn total(&self, of: impl Fn(&WorkloadImpact) -> usize) -> usize {
        self.workloads.iter().map(of).sum()
    }

    pub fn stops_the_control_plane(&self) -> bool {
        self.workloads.iter().any(|impact| impact.is_the_control_plane() && impact.has_an_outage_that_counts())
    }

    fn may_lack_nodes(&self) -> bool {
        // A workload that failed only in another run has no counts to go by.
        let may_lack_one =
            |impact: &WorkloadImpact| !impact.has_failed || impact.pending > 0 || !impact.blocked_by.is_empty();
        self.workloads.iter().any(|impact| impact.failed_runs > 0 && may_lack_one(impact))
    }

    /// The lower, the worse.
    pub fn rank(&self) -> impl Ord + use<> {
        let counts: [fn(&WorkloadImpact) -> usize; 4] = [
            WorkloadImpact::missing,
            |impact| impact.blocked_by.len(),
            |impact| usize::from(impact.is_down_meanwhile),
            |impact| impact.lost,
        ];
        let staying_down = self.total(|impact| usize::from(impact.stays_down()));
        (
            !self.stops_the_control_plane(),
            Reverse(self.outages),
            Reverse(staying_down),
            self.verdict,
            counts.map(|of| Reverse(self.total(of))),
        )
    }
}

impl<'a> DrillRunner<'a> {
    fn new(live: &'a LiveCluster<'a>) -> Self {
        let mut simulation = live.simulation();
        Self {
            live,
            planner: EvictionPlanner::new(live, &mut simulation, false),
            simulation,
            last_replicas: LastReplicas::new(live),
        }
    }

    /// Its runs together place about `placements` pods at most. The cluster is as it was afterwards.
    fn drill(&mut self, event: &Disruption<'a>, purpose: Purpose, placements: usize) -> Drill {
        event.take_nodes_away(&mut self.simulation);
        let evictions = self.planner.evictions(event, &[], &self.simulation);
        let pods = evictions.evicted_pods.len();
        let mut run = DrillRun::new(&mut self.simulation, &evictions);
        let mut outcomes = Outcomes::new(self.live, purpose);

        let runs = if proof::holds_for_every_order(&mut run) { 1 } else { outcomes::runs_for(pods, placements) };
        while outcomes.runs < runs && !outcomes.is_enough() {
            run.simulation.rng = rng_for(outcomes.runs);
            run.play();
            control_plane::of_a_loss(self.live.snapshot, &event.lost).for_each(|one| outcomes.note_unmoved(one));
            for (name, impact) in self.last_replicas.impacts(&event.drained) {
                outcomes.note_unmoved((name, WorkloadImpact { drained_nodes: Vec::new(), ..impact }));
            }
            outcomes.note(&run, event, Moment::AfterOneEvent);
            outcomes.end_run();
        }
        run.restart(|_| false);
        outcomes.into_drill(event, pods, self.planner.drain_flags(event, &evictions))
    }
}

/// The first run leaves nothing to chance. The others are seeded, so a drill says the same each time.
fn rng_for(run: usize) -> Option<Rng> {
    (run > 0).then(|| Rng::with_seed(run as u64))
}
