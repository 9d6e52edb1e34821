//! Upgrades whose drains follow each other with no pause, beside a twin that has no drain protection. `docs/testing.md`
//! has the method.

use std::collections::BTreeSet;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use harness::kubelet::{SHUT_DOWN, START_UP, is_ready};
use harness::{Cluster, HIGH_PRIORITY, Losses, Webhook, eventually, eventually_equal, side_by_side};
use support::generate::setting;
use support::live::{asking, budget};
use support::{HOSTNAME, ZONE, apart, term, with, workload};

const CASES: u32 = 6;
const AT_ONCE: usize = 8;
const MAX_WAIT: Duration = Duration::from_secs(20);
/// For the pause between attempts, and for a busy API server.
const SLACK: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_secs(1);
const NODES: usize = 3;

#[derive(Debug)]
struct Workload {
    kind: &'static str,
    replicas: usize,
    rules: Value,
    has_budget: bool,
    is_high_priority: bool,
    /// In seconds. With `None`, no replacement ever becomes ready.
    start_up: Option<u64>,
    shut_down: u64,
}

#[derive(Debug)]
struct Case {
    workloads: Vec<Workload>,
    /// For each node, its CPUs, and those that a neighbour of low priority has. Each pod takes one.
    nodes: [(usize, usize); NODES],
}

#[derive(Default)]
struct Outcome {
    harms: Vec<String>,
    /// In the bare twin, and in the protected one.
    outages: [usize; 2],
    longest_delay: Duration,
    said_to_stay_up: usize,
}

/// One of the two clusters of a case: a namespace, and nodes that only its pods select.
struct Twin<'a> {
    cluster: &'a Cluster,
    case: &'a Case,
    name: String,
}

impl Case {
    fn generate(seed: u32) -> Self {
        let rng = &mut Rng::with_seed(seed.into());
        let is_crowded = seed.is_multiple_of(3);
        let workloads = (0..rng.usize(2..=4)).map(|_| {
            let (kind, replicas) = rng
                .choice([
                    ("Deployment", 1),
                    ("Deployment", 1),
                    ("Deployment", 2),
                    ("Deployment", 3),
                    ("StatefulSet", 2),
                    ("StatefulSet", 3),
                ])
                .unwrap();
            let start_up = (rng.usize(..8) > 0).then(|| rng.u64(1..=3));
            Workload {
                kind,
                replicas,
                rules: rng.choice([json!({}), apart(&[term(HOSTNAME)]), apart(&[term(ZONE)])]).unwrap(),
                // It would block the bare twin's drain for good.
                has_budget: rng.usize(..4) == 0 && start_up.is_some() && !is_crowded,
                is_high_priority: rng.usize(..3) == 0,
                start_up,
                shut_down: rng.choice([0, 0, 2]).unwrap(),
            }
        });
        let workloads: Vec<Workload> = workloads.collect();
        let pods: usize = workloads.iter().map(|one| one.replicas).sum();
        // The first node has room for all. In a crowded case, the others have room for one replica of each workload.
        let others = if is_crowded { workloads.len() } else { pods };
        Self { nodes: [(pods * 2, 0), (others + 1, 1), (others + 2, rng.usize(1..=2))], workloads }
    }

    fn play(&self, cluster: &Cluster, losses: &Losses, seed: u32) -> Outcome {
        let twins = ["bare", "protected"].map(|role| Twin { cluster, case: self, name: format!("{role}-{seed}") });
        side_by_side(&twins, Twin::set_up);
        cluster.label_namespace(&twins[1].name, &json!({"spreadguard.io/mode": "enforce"}));
        cluster.protect_drains(&twins[1].name);
        let said_to_stay_up = twins[1].drill();
        let [(bare_times, _), (times, lacked_room)] = side_by_side(&twins, Twin::upgrade).try_into().unwrap();

        let mut outcome = Outcome::default();
        for (node, (bare, protected)) in bare_times.into_iter().zip(times).enumerate() {
            outcome.longest_delay = outcome.longest_delay.max(protected.saturating_sub(bare));
            if protected > bare + MAX_WAIT + SLACK {
                outcome
                    .harms
                    .push(format!("the drain of node {node} took {protected:.0?}, and its bare twin's {bare:.0?}"));
            }
        }
        for (number, one) in self.workloads.iter().enumerate() {
            let needed = if one.kind == "StatefulSet" && one.replicas == 3 { 2 } else { 1 };
            let had_an_outage =
                twins.each_ref().map(|twin| losses.of(&twin.app(number)).fewest.is_some_and(|fewest| fewest < needed));
            (0..2).for_each(|twin| outcome.outages[twin] += usize::from(had_an_outage[twin]));
            let app = twins[1].app(number);
            outcome.said_to_stay_up += usize::from(said_to_stay_up.contains(&app));
            if had_an_outage[1] && one.start_up.is_some() && said_to_stay_up.contains(&app) {
                outcome
                    .harms
                    .push(format!("workload {number} had an outage, and the drill said that it would stay up"));
            } else if had_an_outage[1] && one.start_up.is_some() && !lacked_room.contains(&app) {
                outcome.harms.push(format!("workload {number} had an outage that waiting would have prevented"));
            }
        }
        eventually("no pod to be detached", || {
            let mut pods = cluster.pods(&twins[1].name, "").into_iter();
            pods.find(|pod| pod["metadata"]["ownerReferences"][0]["controller"] != true)
                .map_or(Ok(()), |pod| Err(pod.to_string()))
        });
        outcome.harms.iter_mut().for_each(|harm| *harm = format!("seed {seed}: {harm}\n{self:?}"));
        outcome
    }
}

impl Twin<'_> {
    fn app(&self, number: usize) -> String {
        format!("{}-{number}", self.name)
    }

    fn node(&self, number: usize) -> String {
        format!("{}-node-{number}", self.name)
    }

    fn set_up(&self) {
        let Self { cluster, case, name } = self;
        cluster.add_namespace(name, None);
        for (number, (cpu, taken)) in case.nodes.iter().enumerate() {
            let node = self.node(number);
            cluster.add_node(&json!({"metadata": {"name": node, "labels": {"twin": name}}}), cpu);
            let spec = with(asking(taken), &json!({"nodeName": node}));
            cluster.post("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": node}, "spec": spec}));
        }
        for (number, one) in case.workloads.iter().enumerate() {
            let more = json!({"nodeSelector": {"twin": name}, "priorityClassName": one.is_high_priority.then_some(HIGH_PRIORITY)});
            let mut controller = workload(one.kind, one.replicas, &with(with(one.rules.clone(), &asking(1)), &more));
            // The first pods are started by hand.
            let start_up = one.start_up.unwrap_or(3600).to_string();
            controller["spec"]["template"]["metadata"]["annotations"] =
                json!({START_UP: start_up, SHUT_DOWN: one.shut_down.to_string()});
            if one.kind == "StatefulSet" {
                controller["spec"]["podManagementPolicy"] = "Parallel".into();
            }
            for mut object in
                [controller].into_iter().chain(one.has_budget.then(|| budget("api", &json!({"maxUnavailable": 1}))))
            {
                object["metadata"]["namespace"] = name.as_str().into();
                cluster.create(
                    &serde_json::from_str(&object.to_string().replace(r#""api""#, &format!("{:?}", self.app(number))))
                        .unwrap(),
                );
            }
        }
        let replicas: usize = case.workloads.iter().map(|one| one.replicas).sum();
        eventually_equal("ready pods", &replicas, || {
            let pods = cluster.pods(name, "");
            let placed = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string() && !is_ready(pod));
            placed.for_each(|pod| harness::kubelet::set_ready(cluster, pod, true));
            pods.iter().filter(|pod| is_ready(pod)).count()
        });
    }

    /// The workloads that `drill --upgrade` is sure will stay up.
    fn drill(&self) -> BTreeSet<String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spreadguard"));
        command.args([
            "drill",
            "--upgrade",
            "-o",
            "json",
            "--selector",
            &format!("twin={}", self.name),
            "--kubeconfig",
        ]);
        let report: Value =
            serde_json::from_slice(&command.arg(&self.cluster.kubeconfig).output().unwrap().stdout).unwrap();
        let safe = report["workloads"].as_array().unwrap().iter().filter(|one| one["verdict"] == "safe");
        safe.map(|one| one["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Returns how long each drain took, and the workloads of which a pod found no node with enough CPU.
    fn upgrade(&self) -> (Vec<Duration>, BTreeSet<String>) {
        let mut lacked_room = BTreeSet::new();
        let times = (0..NODES).map(|number| {
            let (node, started) = (self.node(number), Instant::now());
            self.cluster.set_unschedulable(&node, true);
            loop {
                let pods = self.cluster.pods(&self.name, "");
                let short = pods.iter().filter(|pod| pod["status"].to_string().contains("Insufficient cpu"));
                lacked_room.extend(short.map(|pod| pod["metadata"]["labels"]["app"].as_str().unwrap().to_owned()));
                let left: Vec<&Value> = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node).collect();
                if left.is_empty() {
                    break;
                }
                assert!(started.elapsed() < MAX_WAIT * 4, "the drain of {node} does not finish: {:?}", self.case);
                side_by_side(left, |pod| self.cluster.evict(pod));
                sleep(RETRY);
            }
            self.cluster.set_unschedulable(&node, false);
            started.elapsed()
        });
        (times.collect(), lacked_room)
    }
}

#[test]
fn no_protected_service_goes_down_where_waiting_helps_and_no_drain_waits_longer_than_the_limit() {
    let first = setting("SPREADGUARD_SEED").unwrap_or(1);
    let seeds: Vec<u32> = (first..first + setting("SPREADGUARD_CASES").unwrap_or(CASES)).collect();
    let play_batch = |seeds: &[u32]| {
        let cluster = Cluster::start();
        cluster.add_classes("unused");
        let policy = cluster.write("policy.yaml", &format!("protectDrains: {{maxWait: {}s}}", MAX_WAIT.as_secs()));
        let webhook = Webhook::start(
            env!("CARGO_BIN_EXE_spreadguard").as_ref(),
            &cluster,
            &["--policy", policy.to_str().unwrap()],
        );
        webhook.register_for_evictions(&cluster);
        let losses = Losses::watch(&cluster, "app");
        side_by_side(seeds, |seed| Case::generate(*seed).play(&cluster, &losses, *seed))
    };
    let outcomes: Vec<Outcome> = seeds.chunks(AT_ONCE).flat_map(play_batch).collect();
    let harms: Vec<&str> = outcomes.iter().flat_map(|outcome| &outcome.harms).map(String::as_str).collect();
    let [bare, protected] = [0, 1].map(|twin| outcomes.iter().map(|outcome| outcome.outages[twin]).sum::<usize>());
    let longest = outcomes.iter().map(|outcome| outcome.longest_delay).max().unwrap_or_default();
    println!(
        "{} cases: {} harms; {bare} outages bare, {protected} protected; a drain took {longest:.1?} longer at most",
        seeds.len(),
        harms.len()
    );
    let said_to_stay_up: usize = outcomes.iter().map(|outcome| outcome.said_to_stay_up).sum();
    println!("the drill was sure of {said_to_stay_up} services");
    assert!(harms.is_empty(), "{}", harms.join("\n\n"));
    assert!(
        (bare > protected && said_to_stay_up > 0) || seeds.len() < CASES as usize,
        "the cases gave it nothing to prevent"
    );
}
