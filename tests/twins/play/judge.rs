//! Holding the guarded twin against the bare one, once both have settled.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::history::{Record, text};
use super::story::{Kind, Workload};
use super::twin::Twin;
use harness::{eventually, path_of};

/// Twins that are level have settled after so long without a change. It outlasts the scheduler's first back-offs.
const LEVEL: Duration = Duration::from_secs(3);
/// A twin that is behind has settled after so long: many short waits, and a fraction of `rescue.after`.
const BEHIND: Duration = Duration::from_secs(20);
/// A twin that is behind while no pod waits has settled after so long. On a busy machine its controller may be late.
const SHORT_OF_PODS: Duration = Duration::from_mins(1);
const NEVER_SETTLES: Duration = Duration::from_mins(5);

/// Why the guarded twin may run fewer pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    MemberWaitsForItsNode,
    /// The scheduler cannot place the pod as it was written either. An event hit other pods in the two twins.
    Chance,
}

pub fn settle(bare: &Twin, guarded: &Twin, workloads: &[Workload]) -> Result<Vec<Excuse>, String> {
    let started = Instant::now();
    let is_behind = |workload: &&Workload| {
        let ([all, newest], [bare_all, bare_newest]) = (guarded.running(workload), bare.running(workload));
        // A Job is slow to replace pods on purpose, the slower the more it has lost.
        let is_backing_off = workload.kind == Kind::Job && waiting(guarded, workload).is_empty();
        (all < bare_all || newest < bare_newest) && !is_backing_off
    };
    let has_settled = |workload: &Workload, is_behind: bool| {
        let needed = match waiting(guarded, workload).len() {
            0 if is_behind => SHORT_OF_PODS,
            waiting_pods if is_behind || waiting_pods > waiting(bare, workload).len() => BEHIND,
            _ => LEVEL,
        };
        let is_dealt_with = |pod: &Arc<Value>| {
            pod["status"]["phase"] == "Running" || pod["status"]["conditions"][0]["reason"] == "Unschedulable"
        };
        let is_quiet = |record: &mut Record| {
            let has_begun = !record.pods.is_empty() || !record.last_node.is_empty();
            has_begun && record.pods.values().all(is_dealt_with) && record.changed.unwrap().elapsed() > needed
        };
        bare.record(workload, is_quiet) && guarded.record(workload, is_quiet)
    };
    let behind = loop {
        // Counted before the quiet is checked: a move that begins just afterwards must not be taken for a settled state.
        let behind: Vec<&Workload> = workloads.iter().filter(is_behind).collect();
        if workloads.iter().all(|one| has_settled(one, behind.iter().any(|other| other.name == one.name))) {
            break behind;
        }
        if started.elapsed() > NEVER_SETTLES {
            return Err("the pods never came, or never stopped changing".to_owned());
        }
        bare.go_on_draining();
        guarded.go_on_draining();
        std::thread::sleep(Duration::from_millis(500));
    };
    for workload in workloads.iter().filter(|workload| guarded.bystanders(workload) < bare.bystanders(workload)) {
        let preemptors = guarded.record(workload, |record| record.preempted_for_evenness.clone());
        if !preemptors.is_empty() {
            return Err(format!("bystanders were evicted for evenness, by {preemptors:?}"));
        }
    }
    let excuses = behind.into_iter().map(|workload| {
        excuse(guarded, workload).map_err(|why| {
            let (ours, theirs) = (guarded.running(workload), bare.running(workload));
            format!("{} runs {ours:?} (all, newest), and its bare twin {theirs:?}: {why}", workload.name)
        })
    });
    excuses.collect()
}

fn waiting(twin: &Twin, workload: &Workload) -> Vec<Arc<Value>> {
    twin.pods(workload).into_iter().filter(|pod| pod["spec"]["nodeName"].is_null()).collect()
}

/// Promise 3's other exception, a pod that others are preempted for, is over at once here: victims go when told to.
fn excuse(twin: &Twin, workload: &Workload) -> Result<Excuse, String> {
    let waiting = waiting(twin, workload);
    if let ([member], Kind::StatefulSet { .. }) = (&waiting[..], workload.kind)
        && twin.pods(workload).len() >= 3
        && is_its_node_away(twin, workload, member)
        && member["metadata"]["annotations"].to_string().contains("minDomains")
    {
        return Ok(Excuse::MemberWaitsForItsNode);
    }
    // Pods without claims are alike, so one stands for all.
    let mut distinct = waiting.clone();
    distinct.dedup_by(|a, b| a["spec"]["volumes"] == b["spec"]["volumes"]);
    for pod in &distinct {
        if let Some(node) = place(twin, &twin.as_written(workload, pod)) {
            let (name, status, annotations) =
                (&pod["metadata"]["name"], &pod["status"], &pod["metadata"]["annotations"]);
            return Err(format!("{name} waits, and as written it would run on {node}\n{status}\n{annotations}"));
        }
    }
    if waiting.is_empty() { Err("and yet no pod waits".to_owned()) } else { Ok(Excuse::Chance) }
}

fn is_its_node_away(twin: &Twin, workload: &Workload, member: &Value) -> bool {
    let home = twin.record(workload, |record| record.last_node.get(&text(&member["metadata"]["name"])).cloned());
    home.is_some_and(|node| {
        twin.cluster.get(&format!("/api/v1/nodes/{node}"))["spec"].to_string().contains("node.kubernetes.io/un")
    })
}

/// Asks the real scheduler.
fn place(twin: &Twin, probe: &Value) -> Option<String> {
    let stored = twin.cluster.create(probe);
    let node = eventually("the scheduler's verdict", || {
        let pod = twin.cluster.get(&path_of(probe));
        let node = [&pod["spec"]["nodeName"], &pod["status"]["nominatedNodeName"]].into_iter().find_map(Value::as_str);
        let is_refused = pod["status"]["conditions"].to_string().contains("Unschedulable");
        if node.is_some() || is_refused { Ok(node.map(str::to_owned)) } else { Err(pod["status"].to_string()) }
    });
    twin.cluster.remove(&stored);
    node
}
