//! What a drain, or the loss of some nodes, would do.
//!
//! ```text
//! event ─> evictions: which pods move, with which rules ─> run: one order ─> impact on each workload
//!                                                           └─ if all were placed: proof, or else search, for every order
//! ```
//!
//! The scheduler's scores are not modelled, so it may pick any node that passes the filters. An event is safe only if
//! no such choice leaves a pod Pending.

mod causes;
mod event;
mod evictions;
mod impact;
mod node_lifecycle;
mod proof;
mod report;
mod run;
mod search;

use std::cmp::Reverse;

use serde::Serialize;

use self::event::Disruption;
pub use self::event::{Disruptions, LostLabel};
use self::evictions::EvictionPlanner;
pub use self::impact::WorkloadImpact;
pub use self::report::DrillReport;
use self::run::DrillRun;
use super::{LiveCluster, ReplicasByNode};
use crate::policy::Service;
use crate::scheduler::SimulatedCluster;
use crate::snapshot::NodeAbsence;

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// A pod would stay Pending or not be replaced, a drain would be blocked, or a quorum lost.
    Unsafe,
    /// That depends on something that is not modelled.
    Uncertain,
    /// Neither would happen, but a workload would be down meanwhile, or a pod gone for good.
    Disruptive,
    Safe,
}

#[derive(Debug, Serialize)]
pub struct Drill {
    pub event: String,
    /// The failure domains that it loses, such as "rack b".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    pub verdict: Verdict,
    /// The worst of its workloads'.
    pub service: Service,
    /// How many of its workloads have an outage.
    pub outages: usize,
    /// Those without which `kubectl drain` refuses to start.
    #[serde(rename = "drainFlags")]
    pub drain_flags: Vec<&'static str>,
    /// The pods that have to leave their nodes.
    pub pods: usize,
    /// Where those are, before and after. Only in detail.
    #[serde(skip)]
    pub drawings: Option<[ReplicasByNode; 2]>,
    /// Worst first. Without detail, only those that are not safe.
    pub workloads: Vec<WorkloadImpact>,
}

/// A cluster on which one event after another can be tried.
pub struct DrillRunner<'a> {
    live: &'a LiveCluster<'a>,
    simulation: SimulatedCluster<'a>,
    planner: EvictionPlanner<'a>,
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

    /// The lower, the worse.
    pub fn rank(&self) -> impl Ord + use<> {
        let counts: [fn(&WorkloadImpact) -> usize; 4] = [
            WorkloadImpact::missing,
            |impact| impact.blocked_by.len(),
            |impact| usize::from(impact.is_down_meanwhile),
            |impact| impact.lost,
        ];
        let staying_down = self.total(|impact| usize::from(impact.stays_down()));
        (Reverse(self.outages), Reverse(staying_down), self.verdict, counts.map(|of| Reverse(self.total(of))))
    }
}

impl<'a> DrillRunner<'a> {
    pub fn new(live: &'a LiveCluster<'a>) -> Self {
        let mut simulation = live.simulation();
        Self { live, planner: EvictionPlanner::new(live, &mut simulation), simulation }
    }

    /// With `is_detailed`, it gives causes and drawings too. The cluster is as it was afterwards.
    pub fn drill(&mut self, event: &Disruption<'a>, is_detailed: bool) -> Drill {
        let away = [(event.drained.clone(), NodeAbsence::Cordoned), (event.lost.clone(), NodeAbsence::Down)];
        self.simulation.take_away(away.into_iter().filter(|(nodes, _)| !nodes.is_empty()).collect());
        let evictions = self.planner.evictions(event, &self.simulation);
        let mut run = DrillRun::new(&mut self.simulation, &evictions);

        run.one_order();
        let mut workloads = impact::of_each(&run, self.live, is_detailed);
        let drawings = is_detailed.then(|| impact::drawings(&run, event));
        let has_failed = run.has_failed();
        let mut unsure = proof::unsure_pods(&mut run);
        if !has_failed && !unsure.is_empty() && search::every_order_succeeds(&mut run) {
            unsure.clear();
        }
        for (evicted, doubt) in unsure {
            workloads[evictions.evicted_pods[evicted].workload].doubts.insert(doubt);
        }
        run.restart(|_| false);

        workloads.iter_mut().for_each(WorkloadImpact::conclude);
        let service = workloads.iter().filter_map(|impact| impact.service).min().unwrap_or(Service::Up);
        let verdict = workloads.iter().map(|impact| impact.verdict).min().unwrap_or(Verdict::Safe);
        workloads.retain(|impact| is_detailed || impact.verdict != Verdict::Safe);
        workloads.sort_by_key(WorkloadImpact::rank);
        workloads.shrink_to_fit();
        Drill {
            event: event.name.clone(),
            domains: event.domains.clone(),
            verdict,
            service,
            outages: workloads.iter().filter(|impact| impact.is_outage).count(),
            drain_flags: self.planner.drain_flags(event, &evictions),
            pods: evictions.evicted_pods.len(),
            drawings,
            workloads,
        }
    }
}
