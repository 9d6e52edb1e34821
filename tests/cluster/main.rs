//! The webhook and the commands, end to end on a real control plane.

mod advice;
mod audit;
mod busy_cluster;
mod chart;
mod conditions;
mod detach;
mod drains;
mod drills;
mod dumps;
mod exporter;
mod faults;
mod fence;
mod fit;
mod folder;
mod generated;
mod install;
mod openshift;
mod partial_builds;
mod pipelines;
mod protocol;
mod rebalance;
mod recovery;
mod reinvocation;
mod repositories;
mod requests;
mod rescue;
mod trust;
mod tutorial;
mod upgrades;

use std::path::Path;

use harness::{Cluster, Webhook, eventually, items};
use serde_json::Value;
use support::{Admitted, NAMESPACE, ZONE, apart, term, workload};

fn binary() -> &'static Path {
    env!("CARGO_BIN_EXE_spreadguard").as_ref()
}

/// Three zoneless workers, a namespace in `enforce`, and the webhook.
fn guard(cluster: &Cluster, flags: &[&str]) -> Webhook {
    cluster.add_workers(3);
    cluster.add_namespace(NAMESPACE, Some("enforce"));
    Webhook::start(binary(), cluster, flags)
}

/// Three replicas, one in each zone.
fn one_per_zone(kind: &str) -> Value {
    workload(kind, 3, &apart(&[term(ZONE)]))
}

/// Asks the webhook itself, not the API server.
#[track_caller]
fn ask(webhook: &Webhook, object: &Value) -> Admitted {
    let answer = webhook.client.send("POST", "/mutate?timeout=3s", support::review(object, None).as_bytes()).unwrap();
    assert_eq!(answer.status, 200, "{}", answer.text);
    Admitted::new(object, answer.text.as_bytes())
}

fn our_events(cluster: &Cluster) -> Vec<Value> {
    items(&cluster.get(&format!("/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=source=spreadguard")))
}

#[track_caller]
fn wait_for_event(cluster: &Cluster, reason: &str, kind: &str) -> Value {
    eventually(&format!("{reason} on a {kind}"), || {
        let events = our_events(cluster);
        let found = events.iter().find(|event| event["reason"] == reason && event["involvedObject"]["kind"] == kind);
        found.cloned().ok_or_else(|| format!("{events:?}"))
    })
}
