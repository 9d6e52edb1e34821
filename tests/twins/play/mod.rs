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
use crate::harness::{Cluster, Webhook, let_watches_catch_up};
use crate::support::generate::setting;

/// Pods that are at rest have been judged for a move by then.
const FIRST_MOVE: Duration = Duration::from_secs(5);

pub struct Outcome {
    pub harm: Option<String>,
    /// In the bare twin, and in the guarded one.
    pub waits: [Waits; 2],
    /// Those that gained, and those that did not. The first case of each batch has the whole batch's.
    pub moves: [u64; 2],
    excuses: Vec<Excuse>,
}

/// The same cases on every run, unless `SPREADGUARD_CASES` or `SPREADGUARD_SEED` asks for others.
pub fn all(binary: &Path, cases: u32, at_once: usize, rebalances: bool) -> Vec<Outcome> {
    let first = setting("SPREADGUARD_SEED").unwrap_or(1);
    let seeds: Vec<u32> = (first..first + setting("SPREADGUARD_CASES").unwrap_or(cases)).collect();
    let batches = seeds.chunks(at_once).flat_map(|seeds| {
        let cluster = Cluster::start();
        cluster.add_classes("unused");
        let policy = cluster.write("policy.yaml", "rebalance: {after: 1s}");
        let history = History::start(&cluster);
        let webhook = Webhook::start(binary, &cluster, &["--policy", policy.to_str().unwrap()]);
        let (cluster, history) = (&cluster, &history);
        let mut outcomes = std::thread::scope(|scope| {
            let players: Vec<_> =
                seeds.iter().map(|seed| scope.spawn(move || play(cluster, history, *seed, rebalances))).collect();
            players.into_iter().map(|player| player.join().unwrap()).collect::<Vec<_>>()
        });
        outcomes[0].moves =
            ["moved", "futile"].map(|result| webhook.metric(&format!("moves_total{{result=\"{result}\"}}")));
        outcomes
    });
    batches.collect()
}

fn play(cluster: &Cluster, history: &History, seed: u32, rebalances: bool) -> Outcome {
    let mut story = Story::generate(seed.into());
    // Few stories leave replicas stacked beside a node with room. An upgrade does.
    story.events.extend([Event::Drain(0), Event::Uncordon].into_iter().filter(|_| rebalances));
    let mut twins = [("bare", None), ("guarded", Some("enforce"))]
        .map(|(name, mode)| Twin::set_up(cluster, history, &story, format!("{name}-{seed}"), mode));
    cluster.label_namespace(&format!("guarded-{seed}"), &json!({"spreadguard.io/rebalance": rebalances.to_string()}));
    let_watches_catch_up();
    let mut excuses = Vec::new();
    let played =
        std::iter::once(None).chain(story.events.iter().map(Some)).enumerate().try_for_each(|(number, event)| {
            for twin in &mut twins {
                match event {
                    None => twin.create_workloads(),
                    Some(event) => twin.undergo(*event),
                }
            }
            let settle = || judge::settle(&twins[0], &twins[1], &story.workloads);
            let mut settled = settle();
            if rebalances && settled.is_ok() {
                std::thread::sleep(FIRST_MOVE);
                settled = settle();
            }
            excuses.extend(settled.map_err(|harm| format!("seed {seed}, after {number} events: {harm}\n{story:?}"))?);
            Ok(())
        });
    let waits = twins.map(|twin| {
        let each = story.workloads.iter().map(|workload| twin.record(workload, |record| record.waits));
        each.fold(Waits::default(), |all, one| all + one)
    });
    Outcome { harm: played.err(), waits, moves: [0; 2], excuses }
}

pub fn summary(outcomes: &[Outcome]) -> String {
    let rows = ["bare", "spreadguard"].into_iter().enumerate().map(|(twin, name)| {
        let Waits { placed, rescued, longest, total } =
            outcomes.iter().fold(Waits::default(), |all, one| all + one.waits[twin]);
        format!("{name:12}{placed:>8}{rescued:>9}{:>16.1}{:>21.0}\n", longest.as_secs_f64(), total.as_secs_f64())
    });
    let with = |excuse: Excuse| outcomes.iter().filter(|outcome| outcome.excuses.contains(&excuse)).count();
    let [moved, futile] = [0, 1].map(|result| outcomes.iter().map(|outcome| outcome.moves[result]).sum::<u64>());
    format!(
        "              placed  rescued  longest wait s  pod-seconds Pending\n{}\
         {} cases: {} harmed; in {} a member waited for its node; in {} the twins differed by chance; {moved} moves gained, {futile} did not",
        rows.collect::<String>(),
        outcomes.len(),
        outcomes.iter().filter(|outcome| outcome.harm.is_some()).count(),
        with(Excuse::MemberWaitsForItsNode),
        with(Excuse::Chance),
    )
}
