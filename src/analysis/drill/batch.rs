//! Playing many events on all the cores. No result depends on which core played it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{Disruptions, Drill, DrillRequest, DrillRunner, Purpose};
use crate::analysis::LiveCluster;
use crate::limits;

/// What a drill needs of the program that runs it.
pub trait Machine: Sync {
    /// It is told what is being done, how much of that is, and of how much.
    fn progress(&self, _work: &'static str, _done: usize, _all: usize) {}

    /// Runs `own` on this thread, and meanwhile `help` on any other cores. Returns when all have.
    fn share(&self, own: &mut dyn FnMut(), _help: &(dyn Fn() + Sync)) {
        own();
    }
}

/// Some of the events that a request asks for.
pub(super) struct Batch<'b> {
    pub request: &'b DrillRequest,
    pub purpose: Purpose,
    /// It is given the name of each event.
    pub is_wanted: &'b dyn Fn(&str) -> bool,
    pub machine: &'b dyn Machine,
}

impl Batch<'_> {
    /// The drills are in the order of the events.
    pub fn play<'a>(&self, runner: &mut DrillRunner<'a>, events: &Disruptions<'a>) -> Vec<Drill> {
        let Self { request, purpose, machine, .. } = *self;
        let wanted: Vec<usize> =
            (0..events.all().len()).filter(|at| (self.is_wanted)(&events.all()[*at].name)).collect();
        let next = AtomicUsize::new(0);
        let played = Mutex::new(Vec::with_capacity(wanted.len()));
        let note = |event: usize, drill: Drill| {
            let mut played = played.lock().unwrap_or_else(PoisonError::into_inner);
            if purpose == Purpose::Ranking {
                machine.progress("drilling", played.len(), wanted.len());
            }
            played.push((event, drill));
        };
        // The largest events are last in the list. They go first, so that no core is left alone with one at the end.
        let take = || wanted.iter().nth_back(next.fetch_add(1, Ordering::Relaxed)).copied();

        let LiveCluster { snapshot, policy, now, ref assumed_protected, .. } = *runner.live;
        machine.share(&mut || take_turns(runner, events, purpose, take, note), &|| {
            if wanted.len() > 1 {
                let live = LiveCluster::new(snapshot, policy, now).assuming_protected(assumed_protected);
                if let Ok(events) = Disruptions::asked_for(&live, &request.drain, &request.lose) {
                    take_turns(&mut DrillRunner::new(&live), &events, purpose, take, note);
                }
            }
        });
        let mut played = played.into_inner().unwrap_or_else(PoisonError::into_inner);
        played.sort_by_key(|(event, _)| *event);
        played.into_iter().map(|(_, drill)| drill).collect()
    }
}

fn take_turns<'a>(
    runner: &mut DrillRunner<'a>,
    events: &Disruptions<'a>,
    purpose: Purpose,
    take: impl Fn() -> Option<usize>,
    note: impl Fn(usize, Drill),
) {
    while let Some(event) = take() {
        note(event, runner.drill(&events.all()[event], purpose, placements_for_each(events)));
    }
}

pub(super) fn placements_for_each(events: &Disruptions) -> usize {
    limits::DRILL_PLACEMENTS.min(limits::RANKING_PLACEMENTS / events.all().len())
}
