//! What rescue must never do. `scenarios/data/rescue.yaml` has what it does.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, Webhook, eventually, path_of};
use crate::support::{APPLIED, NAMESPACE, REMEDY, annotation, operators_pod, with};
use crate::{binary, one_per_zone};

const REMOVED: &str = r#"rescues_total{result="removed"}"#;

/// One node with room and one without, so that a hard remedy lets only one replica run.
fn lopsided(cluster: &Cluster, policy: &str) -> Webhook {
    cluster.add_node(&json!({"metadata": {"name": "big"}}), 64);
    cluster.add_node(&json!({"metadata": {"name": "full"}}), 0);
    cluster.add_namespace(NAMESPACE, Some("enforce"));
    Webhook::start(binary(), cluster, &["--policy", cluster.write("policy.yaml", policy).to_str().unwrap()])
}

fn needing(cpu: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}]}})
}

fn wait_until_unschedulable(cluster: &Cluster, pod: &Value, cause: &str) {
    eventually(cause, || {
        let status = cluster.get(&path_of(pod))["status"].to_string();
        if status.contains(cause) { Ok(()) } else { Err(status) }
    });
}

#[test]
fn removes_only_a_marked_pod_that_spread_keeps_pending_and_that_will_come_back() {
    let cluster = Cluster::start();
    let webhook = lopsided(&cluster, "{rescue: {after: never}, owners: {recreating: [Machine.vm.example]}}");
    let create = |name: &str, pod: &Value| cluster.create(&with(pod.clone(), &json!({"metadata": {"name": name}})));
    let ordinary = with(operators_pod(), &needing("1"));
    let bound = create("bound", &ordinary);
    cluster.expect_per_node(NAMESPACE, "", &[1]);

    let stuck = create("stuck", &ordinary);
    let machine =
        json!([{"apiVersion": "vm.example/v1", "kind": "Machine", "name": "vm", "uid": "2", "controller": true}]);
    let no_longer_vouched_for =
        create("machine", &with(ordinary.clone(), &json!({"metadata": {"ownerReferences": machine}})));
    let orphan = create("orphan", &ordinary);
    cluster.patch(&path_of(&orphan), &json!({"metadata": {"ownerReferences": null}}));
    let authors_own = with(
        ordinary.clone(),
        &json!({
            "metadata": {"annotations": {"spreadguard.io/skip": "true"}}, "spec": {"topologySpreadConstraints": stuck["spec"]["topologySpreadConstraints"]},
        }),
    );
    let unmarked = create("unmarked", &authors_own);
    let marked_by_hand =
        create("marked-by-hand", &with(authors_own, &json!({"metadata": {"labels": {REMEDY: "hard"}}})));
    let too_large = create("too-large", &with(operators_pod(), &needing("1000")));
    for pod in [&no_longer_vouched_for, &orphan, &unmarked, &marked_by_hand, &stuck] {
        wait_until_unschedulable(&cluster, pod, "topology spread");
    }
    wait_until_unschedulable(&cluster, &too_large, "Insufficient cpu");
    assert!(
        [&bound, &no_longer_vouched_for, &orphan, &too_large]
            .iter()
            .all(|pod| pod["metadata"]["labels"][REMEDY] == "hard")
    );
    assert_eq!(webhook.metric(REMOVED), 0);

    cluster.write("policy.yaml", "rescue: {after: 1s}");
    webhook.expect_metric(REMOVED, 1);
    std::thread::sleep(Duration::from_secs(4));
    let left: Vec<Value> = cluster.pods(NAMESPACE, "").iter().map(|pod| pod["metadata"]["name"].clone()).collect();
    assert_eq!(left, ["bound", "machine", "marked-by-hand", "orphan", "too-large", "unmarked"]);
}

#[test]
fn does_not_loop_when_the_replacement_is_pending_too() {
    let cluster = Cluster::start();
    let webhook = lopsided(&cluster, "rescue: {after: 3s}");
    // Its author's own constraint blocks it as well, and the scheduler blames both in the same words.
    cluster.patch("/api/v1/nodes/big", &json!({"metadata": {"labels": {"rack": "1"}}}));
    cluster.patch("/api/v1/nodes/full", &json!({"metadata": {"labels": {"rack": "2"}}}));
    let template = with(needing("1"), &json!({"spec": {"topologySpreadConstraints": [crate::support::hard("rack")]}}));
    std::thread::sleep(Duration::from_millis(400));
    cluster.create(&with(one_per_zone("Deployment"), &json!({"spec": {"replicas": 2, "template": template}})));

    webhook.expect_metric(REMOVED, 1);
    let replacement =
        eventually("the replacement", || cluster.pods(NAMESPACE, &format!("!{REMEDY}")).pop().ok_or_else(String::new));
    assert!(
        annotation(&replacement, APPLIED)["findings"][0]["fix"].as_str().unwrap().contains("it replaces a rescued pod")
    );
    wait_until_unschedulable(&cluster, &replacement, "topology spread");
    std::thread::sleep(Duration::from_secs(7));
    assert_eq!((webhook.metric(REMOVED), cluster.probe(&path_of(&replacement)).is_ok()), (1, true));
}
