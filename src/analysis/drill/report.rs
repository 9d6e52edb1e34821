//! The report of one drill, or of several that are ranked.

use serde::Serialize;

use super::{Disruption, Disruptions, Drill, DrillRunner, Verdict};
use crate::policy::PolicySource;
use crate::snapshot::Gaps;

#[derive(Serialize)]
pub struct DrillReport {
    /// The event that was asked for, or the first of the ranking with the worst verdict of all.
    #[serde(flatten)]
    pub drill: Drill,
    /// Worst first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<Vec<Drill>>,
    pub policy: PolicySource,
    pub unchecked: Vec<String>,
    pub errors: Vec<String>,
    #[serde(skip)]
    pub loses_members: bool,
}

impl DrillReport {
    /// `progress` is told how many events have been tried, and of how many. `None` if there is none to try.
    pub fn of<'a>(
        runner: &mut DrillRunner<'a>,
        events: &Disruptions<'a>,
        gaps: Gaps,
        progress: &dyn Fn(usize, usize),
    ) -> Option<Self> {
        match events {
            Disruptions::One(event) => Some(Self::of_one(runner, event, gaps)),
            Disruptions::Ranked(events) => Self::of_all(runner, events, gaps, progress),
        }
    }

    fn of_one<'a>(runner: &mut DrillRunner<'a>, event: &Disruption<'a>, Gaps { errors, unchecked }: Gaps) -> Self {
        let mut drill = runner.drill(event, true);
        if !errors.is_empty() {
            drill.verdict = drill.verdict.min(Verdict::Uncertain);
        }
        let loses_members =
            !event.lost.is_empty() && drill.workloads.iter().any(|impact| impact.identity.kind == "StatefulSet");
        Self { drill, ranking: None, policy: runner.live.policy.source.clone(), unchecked, errors, loses_members }
    }

    fn of_all<'a>(
        runner: &mut DrillRunner<'a>,
        events: &[Disruption<'a>],
        gaps: Gaps,
        progress: &dyn Fn(usize, usize),
    ) -> Option<Self> {
        let best = if gaps.errors.is_empty() { Verdict::Safe } else { Verdict::Uncertain };
        let each = events.iter().enumerate().map(|(done, event)| {
            progress(done, events.len());
            let drill = runner.drill(event, false);
            (event, Drill { verdict: drill.verdict.min(best), ..drill })
        });
        let mut ranked: Vec<(&Disruption, Drill)> = each.collect();
        ranked.sort_by_cached_key(|(_, drill)| drill.rank());
        let worst = ranked.first()?.0;
        let ranking: Vec<Drill> = ranked.into_iter().map(|(_, drill)| drill).collect();
        let mut report = Self::of_one(runner, worst, gaps);
        report.drill.verdict = ranking.iter().map(|drill| drill.verdict).min()?;
        Some(Self { ranking: Some(ranking), ..report })
    }
}
