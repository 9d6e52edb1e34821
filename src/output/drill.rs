//! Drills as text and JSON.

use serde::Serialize;

use super::{BAD, DIM, Drawing, GOOD, PLAIN, Page, STRONG, Shown, footer};
use crate::cluster::Gaps;
use crate::forecast::Tally;
use crate::forecast::drill::{Drill, Event, Fate, Rehearsal, Verdict};
use crate::text::{count, listing};

const VERDICTS: [Verdict; 4] = [Verdict::Unsafe, Verdict::Uncertain, Verdict::Disruptive, Verdict::Safe];
const MOST_RANKED: usize = 20;

#[derive(Serialize)]
pub struct Report {
    /// The event that was asked for, or the worst of the ranking.
    #[serde(flatten)]
    pub drill: Drill,
    /// Worst first.
    #[serde(skip_serializing_if = "Option::is_none")]
    ranking: Option<Vec<Drill>>,
    unchecked: Vec<String>,
    pub errors: Vec<String>,
    #[serde(skip)]
    loses_members: bool,
}

impl Report {
    pub fn of_one<'a>(rehearsal: &mut Rehearsal<'a>, event: &Event<'a>, Gaps { errors, unchecked }: Gaps) -> Self {
        let mut drill = rehearsal.drill(event, true);
        if !errors.is_empty() {
            drill.verdict = drill.verdict.min(Verdict::Uncertain);
        }
        let loses_members =
            !event.lost.is_empty() && drill.workloads.iter().any(|fate| fate.identity.kind == "StatefulSet");
        Self { drill, ranking: None, unchecked, errors, loses_members }
    }

    /// `progress` is told how many events have been tried, and of how many. `None` if there is no node.
    pub fn of_all(rehearsal: &mut Rehearsal, gaps: Gaps, progress: &dyn Fn(usize, usize)) -> Option<Self> {
        let events = rehearsal.usual_events();
        let best = if gaps.errors.is_empty() { Verdict::Safe } else { Verdict::Uncertain };
        let each = events.iter().enumerate().map(|(done, event)| {
            progress(done, events.len());
            let drill = rehearsal.drill(event, false);
            Drill { verdict: drill.verdict.min(best), ..drill }
        });
        let mut ranking: Vec<Drill> = each.collect();
        ranking.sort_by_cached_key(Drill::rank);
        let worst = events.iter().find(|event| ranking.first().is_some_and(|drill| drill.event == event.name))?;
        Some(Self { ranking: Some(ranking), ..Self::of_one(rehearsal, worst, gaps) })
    }

    pub fn render(&self, shown: Shown) -> String {
        let mut page = Page::default();
        if let Some(ranking) = &self.ranking {
            ranked(&mut page, ranking, shown);
        }
        if self.ranking.is_none() || self.drill.verdict != Verdict::Safe {
            page.gap();
            detailed(&mut page, &self.drill, if self.ranking.is_some() { Shown::ForAction } else { shown });
        }
        if !self.errors.is_empty() {
            page.line(0, STRONG, "This drill is incomplete: not everything could be read.");
        }
        footer::unchecked(&mut page, &self.unchecked, std::iter::empty(), shown);
        page.line(
            0,
            DIM,
            "Nothing was changed. \"After\" is one way that it can go; scores and volume limits are not modelled.",
        );
        if self.loses_members {
            page.line(
                0,
                DIM,
                "A StatefulSet replaces a lost node's members only once the node is deleted or marked out of service.",
            );
        }
        page.0
    }
}

fn ranked(page: &mut Page, ranking: &[Drill], shown: Shown) {
    let needs_action = ranking.iter().take_while(|drill| drill.verdict != Verdict::Safe).count();
    let listed = if shown == Shown::All { ranking.len() } else { needs_action.min(MOST_RANKED) };
    let rows = ranking[..listed].iter().map(|drill| {
        let names = drill.workloads.iter().map(|fate| format!("{}/{}", fate.identity.namespace, fate.identity.name));
        [
            drill.event.clone(),
            drill.verdict.word().to_owned(),
            drill.total(Fate::missing).to_string(),
            drill.total(|fate| usize::from(!fate.blocked_by.is_empty())).to_string(),
            drill.total(|fate| usize::from(fate.is_down_meanwhile)).to_string(),
            listing(names, drill.workloads.len()),
        ]
    });
    if listed > 0 {
        page.table(["DRILL", "VERDICT", "PENDING", "BLOCKED", "DOWN", "WORKLOADS"], rows);
    }
    let sorts = VERDICTS.map(|verdict| (ranking.iter().filter(|one| one.verdict == verdict).count(), verdict.word()));
    footer::counts(page, &count(ranking.len(), "drill"), &sorts);
    footer::hidden(page, ranking.len() - listed);
}

fn detailed(page: &mut Page, drill: &Drill, shown: Shown) {
    let style = if drill.verdict == Verdict::Safe { GOOD } else { BAD };
    page.line(0, style.bold(), format!("drill {}: {}", drill.event, drill.verdict.word()));
    if let Some([before, after]) = drill.drawings.as_ref().filter(|_| drill.pods > 0) {
        draw(page, before, after);
    }
    let (listed, hidden): (Vec<&Fate>, Vec<&Fate>) =
        drill.workloads.iter().partition(|fate| shown == Shown::All || fate.verdict != Verdict::Safe);
    for fate in listed {
        page.gap();
        page.line(0, STRONG, format!("{}: {}", fate.identity, headline(fate)));
        fate.before.iter().zip(&fate.after).for_each(|(before, after)| draw(page, before, after));
        fate.causes.iter().for_each(|cause| page.line(1, PLAIN, cause));
        fate.doubts.iter().for_each(|doubt| page.line(1, PLAIN, format!("not certain: {doubt}")));
    }
    let sorts =
        VERDICTS.map(|verdict| (drill.workloads.iter().filter(|one| one.verdict == verdict).count(), verdict.word()));
    let lead = format!("{} of {} to move", count(drill.pods, "pod"), count(drill.workloads.len(), "workload"));
    footer::counts(page, &lead, &sorts);
    footer::hidden(page, hidden.len());
}

fn headline(fate: &Fate) -> String {
    let budgets = listing(&fate.blocked_by, fate.blocked_by.len());
    let parts = [
        (fate.pending > 0, format!("{} would stay Pending", count(fate.pending, "pod"))),
        (fate.not_created > 0, format!("{} would not be created", count(fate.not_created, "member"))),
        (!fate.blocked_by.is_empty(), format!("blocked by {budgets}")),
        (fate.lost > 0, "gone for good".to_owned()),
        (fate.is_down_meanwhile, if fate.running == 0 { "down" } else { "down meanwhile" }.to_owned()),
    ];
    let said: Vec<String> = parts.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text).collect();
    if said.is_empty() { fate.verdict.word().to_owned() } else { said.join("; ") }
}

/// Where no pod would move, there is only one thing to draw.
fn draw(page: &mut Page, before: &Tally, after: &Tally) {
    let loads = |tally: &Tally| {
        tally
            .nodes
            .iter()
            .filter(|node| node.replicas > 0)
            .map(|node| (node.name.clone(), node.replicas))
            .collect::<Vec<_>>()
    };
    let rows: &[(&str, &Tally)] =
        if loads(before) == loads(after) { &[("stays ", after)] } else { &[("before", before), ("after ", after)] };
    let drawing = Drawing::fitting(rows.iter().map(|(_, tally)| *tally));
    rows.iter().for_each(|(when, tally)| page.line(1, PLAIN, format!("{when}   {}", drawing.line(tally))));
}
