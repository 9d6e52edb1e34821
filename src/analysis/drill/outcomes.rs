//! What the runs of one drill have shown, taken together.

use foldhash::{HashMap, HashSet};

use super::run::{DrillRun, PodState};
use super::shortage::Shortage;
use super::{Basis, Disruption, Drill, Verdict, WorkloadImpact, impact};
use crate::analysis::LiveCluster;
use crate::limits;
use crate::policy::Service;
use crate::snapshot::WorkloadRef;

/// So many runs that lack capacity say well enough how much is lacking.
const RUNS_FOR_A_SHORTAGE: usize = 10;
const RUNS_FOR_AN_ESTIMATE: usize = 4;

/// What a drill is played for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Every workload, with causes and drawings.
    Report,
    /// Only the workloads that are not safe.
    Ranking,
    /// How many pods lack a node that could be added.
    Shortage,
    /// The same from a few runs, which may miss a rare shortage.
    Estimate,
}

/// When a run is looked at. That decides which pods are a fault, and which only wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    AfterOneEvent,
    /// In an upgrade, while drained nodes are away.
    NodesAway,
    /// In an upgrade, when no drain can finish.
    Blocked,
    NodesReplaced,
    AfterTheUpgrade,
}

pub(super) struct Outcomes<'a> {
    live: &'a LiveCluster<'a>,
    purpose: Purpose,
    /// Their counts are from the first run that failed, or else from the first. Their service is the worst of all runs.
    impacts: HashMap<&'a WorkloadRef, WorkloadImpact>,
    /// In the run that is being played.
    failing: HashSet<&'a WorkloadRef>,
    first_to_fail: Option<&'a WorkloadRef>,
    shortage: Shortage,
    pub runs: usize,
    pub failed_runs: usize,
}

/// How many times to play a drill that moves so many pods.
pub(super) fn runs_for(pods: usize, placements: usize) -> usize {
    (placements / pods.max(1)).clamp(limits::FEWEST_DRILL_RUNS, limits::DRILL_RUNS)
}

impl Moment {
    /// Whether a pod that is still on its node will stay there.
    pub fn is_blocking(self) -> bool {
        matches!(self, Self::AfterOneEvent | Self::Blocked)
    }

    pub fn is_fault(self, run: &DrillRun, position: usize) -> bool {
        let evicted = &run.evictions.evicted_pods[position];
        match (self, run.steps[position]) {
            (_, PodState::Placed(_)) => false,
            (Self::AfterOneEvent, PodState::Gone) if evicted.is_meant_to_wait => false,
            (Self::AfterOneEvent | Self::AfterTheUpgrade, _) | (Self::Blocked, PodState::Staying) => true,
            (_, PodState::Gone) if evicted.ends_for_good() => true,
            (Self::Blocked, PodState::Gone) => evicted.pdbs.iter().any(|status| run.is_blocked_by(status)),
            (Self::NodesReplaced, PodState::Gone) => run.is_tied_to_a_deleted_node(position),
            _ => false,
        }
    }
}

impl<'a> Outcomes<'a> {
    pub fn new(live: &'a LiveCluster<'a>, purpose: Purpose) -> Self {
        Self {
            live,
            purpose,
            impacts: HashMap::default(),
            failing: HashSet::default(),
            first_to_fail: None,
            shortage: Shortage::default(),
            runs: 0,
            failed_runs: 0,
        }
    }

    pub fn note(&mut self, run: &DrillRun<'a, '_>, event: &Disruption<'a>, moment: Moment) {
        let live = self.live;
        let impacts: Vec<WorkloadImpact> =
            (0..run.evictions.workloads.len()).map(|workload| impact::of(run, workload, moment, live)).collect();
        let has_failed = impacts.iter().any(|impact| impact.has_failed);
        if has_failed && matches!(self.purpose, Purpose::Shortage | Purpose::Estimate) {
            self.shortage.note(run, event, moment, live);
        }
        let is_shown = self.failed_runs == 0;
        let is_detailed = self.purpose == Purpose::Report;
        // All the drawings of one event are of the same run.
        let is_drawn = moment == Moment::AfterOneEvent && is_shown && (has_failed || self.runs == 0);

        for (workload, mut new) in impacts.into_iter().enumerate() {
            let name = run.evictions.workloads[workload];
            self.count_failure(name, &mut new);
            // What follows a workload's first fault is a consequence of it.
            let replaces = self.impacts.get(name).is_none_or(|known| {
                let is_worse =
                    if new.has_failed { is_shown } else { known.failed_runs == 0 && new.is_worse_than(known) };
                !known.has_failed && (is_drawn || is_worse)
            });
            if replaces {
                if is_detailed {
                    new.add_causes(run, workload, moment, live);
                }
                if is_detailed && moment == Moment::AfterOneEvent {
                    new.add_drawings(run);
                }
                self.impacts.remove(name).into_iter().for_each(|known| new.absorb(known));
                self.impacts.insert(name, new);
            } else if let Some(known) = self.impacts.get_mut(name) {
                if is_detailed && new.has_failed && known.failed_runs == 0 {
                    known.add_causes(run, workload, moment, live);
                }
                known.absorb(new);
            }
        }
    }

    /// For a workload of which no pod is evicted.
    pub fn note_unmoved(&mut self, (name, mut new): (&'a WorkloadRef, WorkloadImpact)) {
        self.count_failure(name, &mut new);
        if self.purpose != Purpose::Report {
            (new.before, new.advice) = (None, None);
            new.causes.clear();
        }
        if let Some(mut known) = self.impacts.remove(name) {
            if !new.is_worse_than(&known) {
                std::mem::swap(&mut new, &mut known);
            }
            new.absorb(known);
        }
        self.impacts.insert(name, new);
    }

    /// Once in each run.
    fn count_failure(&mut self, name: &'a WorkloadRef, impact: &mut WorkloadImpact) {
        if impact.has_failed && self.failing.insert(name) {
            impact.failed_runs = 1;
            self.first_to_fail.get_or_insert(name);
        }
    }

    pub fn is_failing(&self) -> bool {
        !self.failing.is_empty()
    }

    /// Returns whether the run worked.
    pub fn end_run(&mut self) -> bool {
        let has_failed = self.is_failing();
        self.failing.clear();
        self.runs += 1;
        self.failed_runs += usize::from(has_failed);
        !has_failed
    }

    /// Whether more runs would add nothing to its purpose.
    pub fn is_enough(&self) -> bool {
        match self.purpose {
            Purpose::Report | Purpose::Ranking => false,
            Purpose::Shortage => self.runs >= RUNS_FOR_A_SHORTAGE && self.shortage.is_any(),
            Purpose::Estimate => self.runs >= RUNS_FOR_AN_ESTIMATE,
        }
    }

    /// `pods` have to leave their nodes.
    pub fn into_drill(self, event: &Disruption, pods: usize, drain_flags: Vec<&'static str>) -> Drill {
        let Self { runs, failed_runs, .. } = self;
        let mut workloads: Vec<WorkloadImpact> = self.impacts.into_values().collect();
        for impact in &mut workloads {
            impact.conclude(runs, failed_runs == runs);
            let (settings, now) = (self.live.settings(&impact.identity.namespace), self.live.now);
            let acceptance =
                impact.is_outage.then(|| settings.acceptance(&impact.identity, event.to_accept(), now)).flatten();
            impact.accepted = acceptance.filter(|one| !one.has_ended(now)).cloned().map(Box::new);
        }
        let service = workloads.iter().filter_map(|impact| impact.service).min().unwrap_or(Service::Up);
        let verdict = workloads.iter().map(|impact| impact.verdict).min().unwrap_or(Verdict::Safe);
        let is_all_known = workloads.iter().all(|impact| impact.doubts.is_empty());
        let relies_on_an_autoscaler = workloads.iter().any(|impact| impact.on_new_nodes > 0);
        let relies_on_holds = workloads.iter().any(|impact| impact.drain_protection.is_some());
        workloads.retain(|impact| self.purpose == Purpose::Report || impact.verdict != Verdict::Safe);
        workloads.sort_by(|a, b| (a.rank(), &a.identity).cmp(&(b.rank(), &b.identity)));
        workloads.shrink_to_fit();
        Drill {
            event: event.name.clone(),
            domains: event.domains.clone(),
            verdict,
            relies_on_an_autoscaler,
            relies_on_holds,
            basis: if runs == 1 && is_all_known && !relies_on_an_autoscaler && !relies_on_holds {
                Basis::Proved
            } else {
                Basis::Sampled
            },
            runs,
            failed_runs,
            service,
            outages: workloads.iter().filter(|impact| impact.has_an_outage_that_counts()).count(),
            drain_flags,
            pods,
            losses: event.losses.clone(),
            lost_nodes: event.lost.iter().map(|node| node.name.clone()).collect(),
            drained_nodes: event.drained.iter().map(|node| node.name.clone()).collect(),
            first_to_fail: self.first_to_fail.cloned(),
            shortage: self.shortage.per_run(runs),
            workloads,
        }
    }
}
