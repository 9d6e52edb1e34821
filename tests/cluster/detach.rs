//! Moves that start the replacement first, behind the fence. A pod that is detached must never be forgotten.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::rebalance::{COST, Site, packing, permissions};
use harness::kubelet::is_ready;
use harness::{eventually, eventually_equal, let_watches_catch_up, path_of};
use support::{self, NAMESPACE, with};

const JOURNAL: &str = "/api/v1/namespaces/spreadguard/configmaps/spreadguard-moves";

fn change(site: &Site, spec: &Value) {
    site.cluster.patch(&path_of(&packing("api")), &json!({"spec": spec}));
}

pub fn surging() -> Site {
    let site = Site::new(&["api"], &[]);
    change(&site, &json!({"strategy": {"rollingUpdate": {"maxSurge": 1}}}));
    site
}

fn detached_pods(site: &Site) -> Vec<Value> {
    site.cluster.pods(NAMESPACE, "!pod-template-hash")
}

/// With a replacement that does not start. Returns the pod that is detached.
pub fn begin_a_move(site: &Site) -> Value {
    site.cluster.set_start_up(None);
    site.label(Some("true"));
    site.cluster.expect_per_node(NAMESPACE, "", &[3, 1]);
    detached_pods(site).remove(0)
}

#[track_caller]
fn expect_as_before(site: &Site, old: &Value) {
    site.cluster.expect_per_node(NAMESPACE, "", &[3]);
    assert_eq!(site.cluster.get(&path_of(old))["metadata"]["ownerReferences"][0]["controller"], true);
    assert_eq!((detached_pods(site).len(), site.removed("api")), (0, 0));
}

#[test]
fn a_new_leader_finishes_the_move_and_no_replica_is_ever_lacking() {
    let mut site = surging();
    begin_a_move(&site);
    let leader = site.leader();
    site.send_reviews_to(site.installation.replicas[1 - leader].port);
    site.installation.replicas[leader].process.kill();
    site.cluster.set_start_up(Some(Duration::ZERO));
    site.expect_parted("api", 2);
    assert_eq!(site.losses.of("api").fewest, Some(3));
}

#[test]
fn it_is_taken_back_when_the_journal_or_the_label_goes() {
    let mut site = surging();
    let old = begin_a_move(&site);
    site.cluster.delete(JOURNAL);
    site.expect_event("PodTakenBack", "belongs to its ReplicaSet again");

    site.expect_event("MovingPod", "it serves until its replacement has stayed ready");
    eventually("the next move", || site.cluster.probe(JOURNAL));
    site.cluster.expect_per_node(NAMESPACE, "", &[3, 1]);
    site.label(None);
    expect_as_before(&site, &old);

    // All at once, with no replica to see it.
    site.cluster.delete(JOURNAL);
    let old = begin_a_move(&site);
    site.installation.replicas.iter_mut().for_each(|replica| replica.process.signal("STOP"));
    site.label(None);
    site.cluster.delete(JOURNAL);
    site.installation.restart(&site.cluster);
    expect_as_before(&site, &old);
}

#[test]
fn it_is_taken_back_for_a_drain_a_change_of_scale_and_a_rollout() {
    let site = surging();
    let old = begin_a_move(&site);
    site.cluster.cordon("big", true);
    site.expect_event("MoveAbandoned", "its node was cordoned");
    expect_as_before(&site, &old);

    site.cluster.cordon("big", false);
    begin_a_move(&site);
    change(&site, &json!({"replicas": 2}));
    site.expect_event("MoveAbandoned", "scaled or rolled out");
    site.cluster.expect_per_node(NAMESPACE, "", &[2]);
    assert_eq!(site.losses.of("api").fewest, Some(2));

    site.cluster.expect_per_node(NAMESPACE, "", &[2, 1]);
    change(&site, &json!({"template": {"metadata": {"labels": {"version": "2"}}}}));
    site.cluster.set_start_up(Some(Duration::ZERO));
    eventually_equal("no pod of the old revision", &0, || site.cluster.pods(NAMESPACE, "!version").len());
}

/// With a replacement that is ready, and has this long a soak before it. Returns the pod that is detached.
fn reach_the_soak(site: &Site, seconds: u32) -> Value {
    change(site, &json!({"minReadySeconds": seconds}));
    let old = begin_a_move(site);
    assert_eq!(site.journal()["moves"][0]["soak"], seconds);
    site.cluster.set_start_up(Some(Duration::ZERO));
    eventually_equal("ready pods", &4, || site.cluster.pods(NAMESPACE, "").iter().filter(|pod| is_ready(pod)).count());
    old
}

#[test]
fn a_cordon_finishes_a_move_whose_replacement_is_ready() {
    let site = surging();
    let old = reach_the_soak(&site, 10);
    let_watches_catch_up();
    site.cluster.cordon("big", true);
    site.expect_event("PodMoved", "is ready");
    site.cluster.expect_per_node(NAMESPACE, "", &[2, 1]);
    assert!(site.cluster.probe(&path_of(&old)).is_err());
    assert_eq!((site.messages("MoveAbandoned").len(), site.losses.of("api").fewest), (0, Some(3)));
}

#[test]
fn nothing_is_evicted_while_the_deployment_cannot_be_read() {
    let site = surging();
    let old = begin_a_move(&site);
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/spreadguard";
    let rules = site.cluster.get(path)["rules"].take();
    let fewer: Value = rules.to_string().replace(r#""deployments","#, "").parse().unwrap();
    site.cluster.patch(path, &json!({"rules": fewer}));
    let leader = &site.installation.replicas[site.leader()].process;
    let failed_reads = |wanted: usize| {
        eventually("failed reads", || {
            let count = leader.log().matches("move held up").count();
            if count >= wanted { Ok(count) } else { Err(leader.log_tail()) }
        })
    };
    let before = failed_reads(1);
    site.cluster.set_start_up(Some(Duration::ZERO));
    // It asks once a second, and the soak takes three.
    failed_reads(before + 8);
    assert!(site.cluster.probe(&path_of(&old)).is_ok());

    site.cluster.patch(path, &json!({"rules": rules}));
    site.expect_event("PodMoved", "is ready");
}

#[test]
fn a_ready_replacement_is_the_one_to_go_when_the_move_ends_early() {
    let site = surging();
    std::fs::write(&site.installation.policy, "rebalance: {after: 8s}").unwrap();
    let old = begin_a_move(&site);
    site.cluster.set_start_up(Some(Duration::ZERO));
    eventually_equal("a ready replacement", &4, || {
        site.cluster.pods(NAMESPACE, "").into_iter().filter(is_ready).count()
    });
    // The leader sets it a moment after the pod exists. Without it, the ReplicaSet may keep the replacement.
    eventually_equal("a replacement with the lowest cost", &true, || {
        site.cluster.pods(NAMESPACE, "").iter().any(|pod| pod["metadata"]["annotations"][COST] == "-1000000")
    });
    site.label(None);
    site.cluster.expect_per_node(NAMESPACE, "", &[3]);
    assert!(site.cluster.probe(&path_of(&old)).is_ok());
}

#[test]
fn a_second_replacement_gets_the_lowest_deletion_cost_too() {
    let site = surging();
    begin_a_move(&site);
    // Only the first replacement is kept off the old pod's node.
    let taints = json!([{"key": "full", "effect": "NoSchedule"}]);
    site.cluster.patch("/api/v1/nodes/big", &json!({"spec": {"taints": taints}}));
    let marked_pod = |other_than: &Value| {
        eventually("a replacement with the lowest cost", || {
            let is_marked = |pod: &Value| {
                pod["metadata"]["name"] != other_than["metadata"]["name"]
                    && pod["metadata"]["annotations"][COST] == "-1000000"
            };
            let marked = site.cluster.pods(NAMESPACE, "").into_iter().find(is_marked);
            marked.ok_or_else(|| format!("the costs are {:?}", site.costs()))
        })
    };
    let first = marked_pod(&Value::Null);
    site.cluster.delete(&path_of(&first));
    assert_ne!(marked_pod(&first)["spec"]["nodeName"], "big");
    eventually_equal("a single move", &1, || site.messages("MovingPod").len());
}

#[test]
fn nothing_is_detached_that_would_stop_serving_or_not_be_replaced() {
    let site = surging();
    let hash = site.cluster.pods(NAMESPACE, "")[0]["metadata"]["labels"]["pod-template-hash"].clone();
    let spec = json!({"selector": {"pod-template-hash": hash}, "ports": [{"port": 80}]});
    let service = site.cluster.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "pinned", "namespace": NAMESPACE}, "spec": spec}));
    site.label(Some("true"));
    site.expect_event("ReplicasStacked", "the Service pinned selects on pod-template-hash");

    site.cluster.label_namespace(NAMESPACE, &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    site.cluster.delete(&path_of(&service));
    site.expect_event("ReplicasStacked", "would refuse a replacement: cannot create pods");
    assert_eq!(site.messages("MovingPod"), [""; 0]);
}

#[test]
fn a_move_in_a_journal_of_version_1_is_finished_once_the_permissions_are_upgraded() {
    let site = Site::without_permissions(&["api"], &[]);
    // So that no other move follows.
    std::fs::write(&site.installation.policy, "rebalance: {after: never}").unwrap();
    for mut object in permissions() {
        if object["kind"] == "ClusterRole" {
            object["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "services");
        }
        site.cluster.create(&object);
    }
    let old = site.cluster.pods(NAMESPACE, "").remove(0);
    let mut journal: Value = serde_json::from_str(include_str!("../offline/journal-v1.json")).unwrap();
    let now = k8s_openapi::jiff::Timestamp::now().as_second();
    let under_way = json!({"owner": old["metadata"]["ownerReferences"][0], "pod": old["metadata"]["name"], "uid": old["metadata"]["uid"],
        "node": "big", "newest": now, "began": now, "deadline": now + 120});
    json_patch::merge(&mut journal["moves"][0], &under_way);
    let data = json!({"metadata": {"name": "spreadguard-moves"}, "data": {"journal.json": journal.to_string()}});
    site.cluster.post("/api/v1/namespaces/spreadguard/configmaps", &data);
    site.label(Some("true"));
    site.expect_event("RebalancingUnavailable", "may not list services");
    for role in permissions().iter().filter(|object| object["kind"] == "ClusterRole") {
        site.cluster.patch(&path_of(role), role);
    }
    site.leader();
    // The replacement has to be created in a later second than `newest`.
    sleep(Duration::from_secs(1));
    site.cluster.remove(&old);
    site.expect_event("PodMoved", "is ready");
    site.cluster.expect_per_node(NAMESPACE, "", &[2, 1]);
    assert_eq!((site.removed("api"), site.messages("RebalancingUnavailable").len()), (1, 1));
    assert_eq!((&site.journal()["version"], &site.journal()["backoffs"]), (&json!(2), &journal["backoffs"]));
}

#[test]
fn an_operators_set_that_lacks_a_member_is_left_and_a_protected_member_is_passed_over() {
    let site = Site::new(&["api"], &[]);
    change(&site, &json!({"replicas": 0}));
    let member = |number: usize| {
        let pod = support::pod("core.strimzi.io/v1beta2 StrimziPodSet", &json!({}));
        let metadata =
            json!({"name": format!("broker-{number}"), "labels": {"app": "broker", "member": number.to_string()}});
        site.cluster.create(&with(pod, &json!({"metadata": metadata})))
    };
    let set_cordons = |is_cordoned| ["small-0", "small-1"].map(|node| site.cluster.cordon(node, is_cordoned));
    set_cordons(true);
    _ = [member(0), member(2)];
    site.cluster.expect_per_node(NAMESPACE, "app=broker", &[2]);
    set_cordons(false);
    site.label(Some("true"));
    site.expect_event("ReplicasStacked", "a member is missing");

    // It has slack once a pod that is never ready is, so only the API server knows that it refuses now.
    let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "member", "operator": "In", "values": ["2", "absent"]}]});
    site.cluster.create(&with(
        support::pod("", &support::live::asking("1000")),
        &json!({"metadata": {"labels": {"member": "absent"}}}),
    ));
    site.cluster.create(&support::live::budget("last", &json!({"minAvailable": 1, "selector": selector})));
    set_cordons(true);
    member(1);
    site.cluster.expect_per_node(NAMESPACE, "app=broker", &[3]);
    set_cordons(false);
    site.expect_event("MovingPod", "evicted pod broker-1");
}

#[test]
fn a_refused_deletion_cost_has_an_event() {
    let site = Site::new(&["api"], &[]);
    std::fs::write(&site.installation.policy, "rebalance: {after: never}").unwrap();
    // As the fence does when another webhook changes the pod in the same request.
    let policy = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/spreadguard-pods";
    site.cluster.patch(
        policy,
        &json!({"spec": {"validations": [{"expression": "request.operation != 'UPDATE'", "message": "changed"}]}}),
    );
    sleep(Duration::from_secs(3));
    site.label(Some("true"));
    site.expect_event("DeletionCostRefused", "another webhook changes its pods");
}
