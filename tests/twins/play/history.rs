//! What each workload's pods have gone through, from one watch on the whole cluster.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;

use harness::{Client, let_watches_catch_up};
use support::REMEDY;

/// By namespace and `app` label.
type Records = Mutex<HashMap<(String, String), Record>>;

pub struct History(Arc<Records>);

#[derive(Default)]
pub struct Record {
    /// By name. They are asked for far more often than they change.
    pub pods: BTreeMap<String, Arc<Value>>,
    pub changed: Option<Instant>,
    /// Where each pod of that name last ran.
    pub last_node: HashMap<String, String>,
    /// Pods for which others were preempted on a node that had a replica, because a hard remedy closed one with room.
    pub preempted_for_evenness: Vec<String>,
    /// How many were themselves preempted.
    pub preempted: usize,
    pub waits: Waits,
    /// When each pod without a node began to wait. `None` once an event has come between.
    waiting_since: HashMap<String, Option<Instant>>,
    /// The starts of removed pods' waits, which their replacements inherit.
    handed_on: VecDeque<Option<Instant>>,
}

/// Of the pods that were placed before the next event. Any other has been judged as one that is still waiting.
#[derive(Debug, Default, Clone, Copy)]
pub struct Waits {
    pub placed: usize,
    pub rescued: usize,
    pub longest: Duration,
    pub total: Duration,
}

impl std::ops::Add for Waits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            placed: self.placed + other.placed,
            rescued: self.rescued + other.rescued,
            longest: self.longest.max(other.longest),
            total: self.total + other.total,
        }
    }
}

impl History {
    /// It watches until it is dropped.
    pub fn start(api: &Client) -> Self {
        let (records, api) = (Arc::default(), api.clone());
        let weak: Weak<Records> = Arc::downgrade(&records);
        std::thread::spawn(move || {
            let mut version = "0".to_owned();
            while weak.strong_count() > 0 {
                let Ok(watch) = api.open("GET", &format!("/api/v1/pods?watch=1&resourceVersion={version}"), b"") else {
                    return;
                };
                let lines = BufReader::new(watch.into_body().into_reader()).lines().map_while(Result::ok);
                for event in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
                    let (metadata, Some(records)) = (&event["object"]["metadata"], weak.upgrade()) else { return };
                    if event["object"]["kind"] == "Pod" {
                        version = text(&metadata["resourceVersion"]);
                        let key = (text(&metadata["namespace"]), text(&metadata["labels"]["app"]));
                        records
                            .lock()
                            .unwrap()
                            .entry(key)
                            .or_default()
                            .see(&event["object"], event["type"] == "DELETED");
                    }
                }
                let_watches_catch_up();
            }
        });
        Self(records)
    }

    pub fn with<T>(&self, namespace: &str, app: &str, look: impl FnOnce(&mut Record) -> T) -> T {
        look(self.0.lock().unwrap().entry((namespace.to_owned(), app.to_owned())).or_default())
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Record {
    /// An event is about to happen, which ends what can be said of the waits under way.
    pub fn interrupt(&mut self) {
        self.waiting_since.values_mut().for_each(|since| *since = None);
        self.handed_on.clear();
        self.changed = Some(Instant::now());
    }

    fn see(&mut self, pod: &Value, is_gone: bool) {
        let (name, node) = (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"]));
        let before =
            if is_gone { self.pods.remove(&name) } else { self.pods.insert(name.clone(), Arc::new(pod.clone())) };
        // The scheduler rewords its message as other cases' nodes come and go, which is no change.
        let state = |pod: &Value| (pod["spec"]["nodeName"].clone(), pod["status"]["phase"].clone());
        if is_gone || before.as_ref().is_none_or(|before| state(before) != state(pod)) {
            self.changed = Some(Instant::now());
        }
        if is_gone && pod["status"]["conditions"].to_string().contains("PreemptionByScheduler") {
            self.preempted += 1;
        }
        let nominated = &pod["status"]["nominatedNodeName"];
        if nominated.is_string()
            && before.as_ref().is_none_or(|before| before["status"]["nominatedNodeName"] != *nominated)
        {
            self.see_preemption(pod);
        }
        if is_gone || pod["metadata"]["deletionTimestamp"].is_string() {
            self.handed_on.extend(self.waiting_since.remove(&name));
        } else if before.is_none() {
            let inherited = self.handed_on.pop_front();
            self.waits.rescued +=
                usize::from(inherited.is_some() && pod["metadata"].to_string().contains("rescued pod"));
            self.waiting_since.insert(name.clone(), inherited.unwrap_or(Some(Instant::now())));
        }
        if !node.is_empty() {
            if let Some(waited) = self.waiting_since.remove(&name).flatten().map(|since| since.elapsed()) {
                self.waits = self.waits + Waits { placed: 1, rescued: 0, longest: waited, total: waited };
            }
            self.last_node.insert(name, node);
        }
    }

    fn see_preemption(&mut self, pod: &Value) {
        let (labels, node) = (&pod["metadata"]["labels"], &pod["status"]["nominatedNodeName"]);
        let is_sibling_there = |other: &Arc<Value>| {
            other["metadata"]["name"] != pod["metadata"]["name"]
                && other["metadata"]["labels"]["pod-template-hash"] == labels["pod-template-hash"]
                && other["metadata"]["deletionTimestamp"].is_null()
                && (other["spec"]["nodeName"] == *node || other["status"]["nominatedNodeName"] == *node)
        };
        let message = pod["status"]["conditions"].to_string();
        let is_spread_blamed = message.split("preemption:").next().unwrap().contains("topology spread");
        if labels[REMEDY] == "hard" && is_spread_blamed && self.pods.values().any(is_sibling_there) {
            self.preempted_for_evenness.push(format!("{} on {node}", pod["metadata"]["name"]));
        }
    }
}
