//! All that the controllers need of a kubelet: bound pods become Ready, and deleted pods go.

use std::io::{BufRead, BufReader};
use std::sync::{Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Client, path_of};

#[derive(Clone)]
pub struct Behaviour {
    /// How long a pod takes to become ready. With `None`, it does not start.
    pub start_up: Option<Duration>,
    pub breakages: Vec<Breakage>,
}

/// Pods that start from now on, on these nodes or on any, are ready only for so long.
#[derive(Clone)]
pub struct Breakage {
    pub nodes: Option<Vec<String>>,
    pub ready_for: Duration,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self { start_up: Some(Duration::ZERO), breakages: Vec::new() }
    }
}

/// On a pod: the seconds that it takes to go.
pub const SHUT_DOWN: &str = "example.com/shut-down";
/// On a pod: the seconds that it takes to become ready, in place of the cluster's.
pub const START_UP: &str = "example.com/start-up";

/// Runs until `behaviour` is dropped. The nodes `real` and `second` have kubelets of their own.
pub fn run(api: &Client, behaviour: &Weak<Mutex<Behaviour>>) {
    while behaviour.strong_count() > 0 {
        if let Ok(watch) = api.open(
            "GET",
            "/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!=real,spec.nodeName!=second",
            b"",
        ) {
            let lines = BufReader::new(watch.into_body().into_reader()).lines().map_while(Result::ok);
            for event in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
                if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                    let Some(behaviour) = behaviour.upgrade().map(|shared| shared.lock().unwrap().clone()) else {
                        return;
                    };
                    tend(api, &event["object"], &behaviour);
                }
            }
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A failure only means that the pod went away first.
pub fn tend(api: &Client, pod: &Value, behaviour: &Behaviour) {
    let (path, metadata) = (path_of(pod), &pod["metadata"]);
    if metadata.get("deletionTimestamp").is_some() {
        let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
        let api = api.clone();
        let stop = move || drop(api.send("DELETE", &path, now.to_string().as_bytes()));
        after(
            Duration::from_secs(
                metadata["annotations"][SHUT_DOWN].as_str().map_or(0, |seconds| seconds.parse().unwrap()),
            ),
            stop,
        );
    } else if pod["spec"].get("nodeName").is_some() && pod["status"]["phase"] == "Pending" {
        let is_there = |breakage: &&Breakage| {
            breakage.nodes.as_ref().is_none_or(|nodes| nodes.iter().any(|node| pod["spec"]["nodeName"] == **node))
        };
        let ready_for = behaviour.breakages.iter().find(is_there).map(|breakage| breakage.ready_for);
        let own_start_up =
            metadata["annotations"][START_UP].as_str().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
        let (api, pod) = (api.clone(), pod.clone());
        let start = move || {
            set_ready(&api, &pod, ready_for != Some(Duration::ZERO));
            if let Some(time) = ready_for {
                after(time, move || set_ready(&api, &pod, false));
            }
        };
        if let Some(time) = own_start_up.or(behaviour.start_up) {
            after(time, start);
        }
    }
}

fn after(time: Duration, act: impl FnOnce() + Send + 'static) {
    if time.is_zero() {
        act();
    } else {
        std::thread::spawn(move || {
            std::thread::sleep(time);
            act();
        });
    }
}

pub fn set_ready(api: &Client, pod: &Value, is_ready: bool) {
    let metadata = &pod["metadata"];
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": metadata["creationTimestamp"]});
    let running = json!({"metadata": {"uid": metadata["uid"]}, "status": {"phase": "Running", "conditions": [ready]}});
    drop(api.send("PATCH", &format!("{}/status", path_of(pod)), running.to_string().as_bytes()));
}

pub fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|one| one["type"] == "Ready" && one["status"] == "True")
}
