//! All that the controllers need of a kubelet: bound pods become Ready, and deleted pods go.

use std::io::{BufRead, BufReader};
use std::sync::Weak;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Client, path_of};

/// Runs until `cluster` is dropped.
pub fn run(api: &Client, cluster: &Weak<()>) {
    while cluster.strong_count() > 0 {
        if let Ok(watch) = api.open("GET", "/api/v1/pods?watch=1", b"") {
            let lines = BufReader::new(watch.into_body().into_reader()).lines().map_while(Result::ok);
            for event in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
                if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                    tend(api, &event["object"]);
                }
            }
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// A failure only means that the pod went away first.
fn tend(api: &Client, pod: &Value) {
    let (path, metadata) = (path_of(pod), &pod["metadata"]);
    if metadata.get("deletionTimestamp").is_some() {
        let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
        let _ = api.send("DELETE", &path, now.to_string().as_bytes());
    } else if pod["spec"].get("nodeName").is_some() && pod["status"]["phase"] == "Pending" {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": metadata["creationTimestamp"]});
        let running =
            json!({"metadata": {"uid": metadata["uid"]}, "status": {"phase": "Running", "conditions": [ready]}});
        let _ = api.send("PATCH", &format!("{path}/status"), running.to_string().as_bytes());
    }
}
