//! Playing generated stories in twins, several at a time on one control plane. `docs/testing.md` has the method.

mod history;
mod judge;
mod story;
mod twin;

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use self::history::{History, Waits};
use self::judge::Excuse;
use self::story::{Event, Story};
use self::twin::Twin;
use harness::{Cluster, Webhook, let_watches_catch_up, side_by_side};
use support::generate::setting;

/// Pods that are at rest have been judged for a move by then.
const FIRST_MOVE: Duration = Duration::from_secs(5);
/// How many replicas every workload of a crowded case is given, in the moment before the webhook dies.
const LAST_SCALE: usize = 9;
/// A crowded case that lost more neighbours is played so often. By chance it may, but not every time.
const PLAYS: usize = 7;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cases {
    AnyRules,
    Rebalanced,
    /// Workloads whose rules work compete for capacity, and at the end the webhook dies.
    Crowded,
}

#[derive(Default)]
pub struct Outcome {
    seed: u32,
    pub harm: Option<String>,
    /// In the bare twin, and in the guarded one.
    pub waits: [Waits; 2],
    /// Likewise.
    pub preempted: [usize; 2],
    /// Those that gained, and those that did not. The first case of each batch has the whole batch's.
    pub moves: [u64; 2],
    /// The story, if it is a crowded one and the guarded twin was ever ahead in preemptions.
    preempted_more: Option<String>,
    excuses: Vec<Excuse>,
}

/// The same cases on every run, unless `SPREADGUARD_CASES` or `SPREADGUARD_SEED` asks for others.
pub fn all(binary: &Path, count: u32, at_once: usize, cases: Cases) -> Vec<Outcome> {
    let first = setting("SPREADGUARD_SEED").unwrap_or(1);
    let seeds: Vec<u32> = (first..first + setting("SPREADGUARD_CASES").unwrap_or(count)).collect();
    let play = |seeds: &[u32]| -> Vec<Outcome> {
        seeds.chunks(at_once).flat_map(|seeds| play_batch(binary, seeds, cases)).collect()
    };
    let suspects = |outcomes: &[Outcome]| -> Vec<u32> {
        outcomes.iter().filter(|one| one.preempted_more.is_some()).map(|one| one.seed).collect()
    };
    let mut outcomes = play(&seeds);
    let every_time = (1..PLAYS).fold(suspects(&outcomes), |seeds, _| suspects(&play(&seeds)));
    for outcome in &mut outcomes {
        if every_time.contains(&outcome.seed) {
            outcome.harm = outcome.preempted_more.take();
        } else if outcome.preempted_more.is_some() {
            outcome.excuses.push(Excuse::Chance);
        }
    }
    outcomes
}

fn play_batch(binary: &Path, seeds: &[u32], cases: Cases) -> Vec<Outcome> {
    let cluster = Cluster::start();
    cluster.add_classes("unused");
    if cases == Cases::Crowded {
        cluster.add_negative_priority();
    }
    let policy = cluster.write("policy.yaml", "rebalance: {after: 1s}");
    let history = History::start(&cluster);
    let mut webhook = Webhook::start(binary, &cluster, &["--policy", policy.to_str().unwrap()]);
    let stories: Vec<Story> = seeds.iter().map(|seed| story(*seed, cases)).collect();
    let mut pairs = side_by_side(seeds.iter().zip(&stories), |(seed, story)| {
        let mut pair = Pair::set_up(&cluster, &history, story, *seed, cases);
        pair.play();
        pair
    });
    pairs[0].outcome.moves =
        ["moved", "futile"].map(|result| webhook.metric(&format!("moves_total{{result=\"{result}\"}}")));
    if cases == Cases::Crowded {
        side_by_side(&mut pairs, |pair| pair.undergo(Event::Scale(LAST_SCALE)));
        webhook.kill(&cluster);
        side_by_side(&mut pairs, |pair| pair.judge("the webhook's death"));
    }
    pairs.into_iter().map(Pair::finish).collect()
}

fn story(seed: u32, cases: Cases) -> Story {
    if cases == Cases::Crowded {
        return Story::crowded(seed.into());
    }
    let mut story = Story::generate(seed.into());
    if cases == Cases::Rebalanced {
        // Few stories leave replicas stacked beside a node with room. An upgrade does.
        story.events.extend([Event::Drain(0), Event::Uncordon]);
    }
    story
}

/// The bare and the guarded twin of one story.
struct Pair<'a> {
    story: &'a Story,
    twins: [Twin<'a>; 2],
    rebalances: bool,
    outcome: Outcome,
}

impl<'a> Pair<'a> {
    fn set_up(cluster: &'a Cluster, history: &'a History, story: &'a Story, seed: u32, cases: Cases) -> Self {
        let rebalances = cases == Cases::Rebalanced;
        let twins = [("bare", None), ("guarded", Some("enforce"))]
            .map(|(name, mode)| Twin::set_up(cluster, history, story, format!("{name}-{seed}"), mode));
        cluster
            .label_namespace(&format!("guarded-{seed}"), &json!({"spreadguard.io/rebalance": rebalances.to_string()}));
        let_watches_catch_up();
        Self { story, twins, rebalances, outcome: Outcome { seed, ..Outcome::default() } }
    }

    fn play(&mut self) {
        self.twins.iter().for_each(Twin::create_workloads);
        self.judge("creation");
        for (number, event) in self.story.events.iter().enumerate() {
            self.undergo(*event);
            self.judge(&format!("event {}", number + 1));
        }
    }

    fn undergo(&mut self, event: Event) {
        if self.outcome.harm.is_none() {
            self.twins.iter_mut().for_each(|twin| twin.undergo(event));
        }
    }

    fn judge(&mut self, after: &str) {
        if self.outcome.harm.is_some() {
            return;
        }
        let [bare, guarded] = &self.twins;
        let settle = || judge::settle(bare, guarded, &self.story.workloads);
        let mut settled = settle();
        if self.rebalances && settled.is_ok() {
            std::thread::sleep(FIRST_MOVE);
            settled = settle();
        }
        let report = |harm: String| format!("seed {}, after {after}: {harm}\n{:?}", self.outcome.seed, self.story);
        let (ours, theirs) = (guarded.preempted(), bare.preempted());
        if self.story.is_crowded && ours > theirs && self.outcome.preempted_more.is_none() {
            self.outcome.preempted_more =
                Some(report(format!("{ours} pods were preempted, and {theirs} in the bare twin")));
        }
        match settled {
            Ok(excuses) => self.outcome.excuses.extend(excuses),
            Err(harm) => self.outcome.harm = Some(report(harm)),
        }
    }

    fn finish(self) -> Outcome {
        let waits = self.twins.each_ref().map(|twin| {
            let each = self.story.workloads.iter().map(|workload| twin.record(workload, |record| record.waits));
            each.fold(Waits::default(), |all, one| all + one)
        });
        Outcome { waits, preempted: self.twins.each_ref().map(Twin::preempted), ..self.outcome }
    }
}

pub fn summary(outcomes: &[Outcome]) -> String {
    let rows = ["bare", "spreadguard"].into_iter().enumerate().map(|(twin, name)| {
        let Waits { placed, rescued, longest, total } =
            outcomes.iter().fold(Waits::default(), |all, one| all + one.waits[twin]);
        let preempted: usize = outcomes.iter().map(|outcome| outcome.preempted[twin]).sum();
        format!(
            "{name:12}{placed:>8}{rescued:>9}{preempted:>11}{:>16.1}{:>21.0}\n",
            longest.as_secs_f64(),
            total.as_secs_f64()
        )
    });
    let with = |excuse: Excuse| outcomes.iter().filter(|outcome| outcome.excuses.contains(&excuse)).count();
    let [moved, futile] = [0, 1].map(|result| outcomes.iter().map(|outcome| outcome.moves[result]).sum::<u64>());
    format!(
        "              placed  rescued  preempted  longest wait s  pod-seconds Pending\n{}\
         {} cases: {} harmed; in {} a member waited for its node; in {} the twins differed by chance; {moved} moves gained, {futile} did not",
        rows.collect::<String>(),
        outcomes.len(),
        outcomes.iter().filter(|outcome| outcome.harm.is_some()).count(),
        with(Excuse::MemberWaitsForItsNode),
        with(Excuse::Chance),
    )
}
