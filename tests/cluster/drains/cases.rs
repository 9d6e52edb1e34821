//! What a drain does to each kind of workload. The cases run side by side on one control plane.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::{Scene, enable, take_a_turn};
use crate::install::Installation;
use harness::kubelet::{SHUT_DOWN, START_UP, is_ready};
use harness::{
    CONFIGURATIONS, Cluster, HIGH_PRIORITY, Losses, eventually, eventually_equal, local_claim, local_volume, path_of,
    side_by_side,
};
use support::live::{asking, budget, claim, mounting};
use support::{HOSTNAME, apart, term, with};

const HELD: &str = "The eviction is held until";
const POLICY: &str =
    "namespaces: [{names: [never-starts, waits-for-its-node, abandoned, last-word], protectDrains: {maxWait: 4s}}]";

type Case = (&'static str, fn(&Scene));

/// More would make the API server answer too late on two cores.
const AT_ONCE: usize = 9;
/// The slow ones are first.
const CASES: [Case; 27] = [
    ("no-room", no_room),
    ("refused", refused),
    ("preempting", a_replacement_that_preempts),
    ("last-word", a_pdb_has_the_last_word),
    ("abandoned", abandoned_with_a_replacement_that_never_starts),
    ("patch-night", patch_night),
    ("two-at-once", two_members_at_once),
    ("siblings", workloads_of_one_member_each),
    ("waits-for-its-node", a_member_that_waits_for_its_node),
    ("blocking-pdb", a_pdb_that_allows_no_eviction),
    ("never-starts", a_replacement_that_never_starts),
    ("lone", a_lone_replica),
    ("stacked", all_replicas_on_one_node),
    ("bare", the_control),
    ("cannot-surge", pods_that_cannot_run_twice),
    ("spared", a_service_that_stays_up),
    ("given-up", a_drain_that_gives_up),
    ("called-off", a_drain_that_is_called_off),
    ("unlabelled", a_label_that_is_removed),
    ("scaled", a_workload_that_is_scaled),
    ("rolled", a_workload_that_is_rolled_out),
    ("dry-run", a_dry_run),
    ("preview", preview_mode),
    ("karpenter", a_node_that_is_only_tainted),
    ("operator", an_operators_set_that_lacks_a_member),
    ("unwritable", a_pod_that_cannot_be_written_to),
    ("no-drain", an_eviction_that_is_no_drain),
];

#[test]
fn no_drain_takes_a_service_down_where_waiting_helps_and_none_waits_where_it_does_not() {
    let _turn = take_a_turn();
    let cluster = &Cluster::start();
    cluster.add_classes("local");
    let installation = Installation::new(cluster, &[]);
    std::fs::write(&installation.policy, POLICY).unwrap();
    enable(cluster, &installation);
    let losses = &Losses::watch(cluster, "app");
    let cases = std::sync::Mutex::new(CASES.iter());
    let next = || cases.lock().unwrap().next();
    let has_failed =
        |(name, case): &&Case| catch_unwind(AssertUnwindSafe(|| case(&Scene { cluster, losses, name }))).is_err();
    let failed = side_by_side(0..AT_ONCE, |_| {
        std::iter::from_fn(next).filter(has_failed).map(|(name, _)| *name).collect::<Vec<_>>()
    });
    let logs = installation.replicas.each_ref().map(|replica| replica.process.log_tail());
    assert_eq!(failed.concat(), [""; 0], "{logs:#?}");

    let ended = |result: &str| installation.metric(&format!("holds_total{{result=\"{result}\"}}"));
    assert_eq!([ended("limit"), ended("futile")], [4, 2]);
    assert!(ended("spared") >= 8 && ended("called_off") >= 2);
    assert_eq!(
        installation.metric("hold_duration_seconds_count"),
        ["limit", "futile", "spared", "called_off"].map(ended).iter().sum::<u64>()
    );
}

fn one_per_node() -> Value {
    json!({"template": {"spec": apart(&[term(HOSTNAME)])}})
}

fn the_control(scene: &Scene) {
    scene.open(1);
    scene.cluster.create(&scene.workload("Deployment", 1, &json!({})));
    scene.expect_ready(1);
    scene.add_node("new", 8);
    scene.drain("old-0");
    scene.expect_ready(1);
    assert_eq!(scene.fewest_ready(), Some(0));
}

fn a_lone_replica(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    let printed = scene.drain("old-0");
    let message =
        "Deployment lone/api would be down without this pod. The eviction is held until its replacement is ready, for";
    assert!(printed.contains(message) && printed.contains("more at most"), "{printed}");
    scene.expect_ready(1);
    assert_eq!(scene.fewest_ready(), Some(1));
    let held = scene.expect_event("EvictionHeld", "from node lone-old-0 is held until its replacement is ready");
    assert_eq!((&held["type"], &held["involvedObject"]["kind"]), (&json!("Normal"), &json!("Deployment")));
    scene.expect_event("EvictionLetGo", "its service can spare it");
    assert_eq!(scene.cluster.get(&path_of(&scene.workload("Deployment", 1, &json!({}))))["metadata"]["generation"], 1);
}

fn a_pdb_that_allows_no_eviction(scene: &Scene) {
    scene.with_a_deployment(2, &json!({}));
    let pdb = path_of(&scene.cluster.create(&scene.own(&budget("api", &json!({"maxUnavailable": 0})))));
    eventually_equal("its status", &json!(2), || scene.cluster.get(&pdb)["status"]["currentHealthy"].take());
    assert!(scene.drain("old-0").contains("has no pod to spare"));
    scene.expect_ready(2);
    assert_eq!(scene.fewest_ready(), Some(2));
}

fn all_replicas_on_one_node(scene: &Scene) {
    // On a busy machine, a quick replacement could be ready before the last eviction is judged.
    scene.with_a_deployment(3, &json!({"template": {"metadata": {"annotations": {START_UP: "8"}}}}));
    let printed = scene.drain("old-0");
    assert!(printed.contains("until another replica is ready"), "{printed}");
    scene.expect_ready(3);
    assert!(scene.fewest_ready() >= Some(1));
}

fn three_members(scene: &Scene, more: &Value) {
    scene.open(3);
    scene.cluster.create(&scene.workload("StatefulSet", 3, &with(one_per_node(), more)));
    scene.expect_ready(3);
    scene.cluster.protect_drains(scene.name);
}

/// The next drain begins as soon as the node is back, and before its member is.
fn patch_night(scene: &Scene) {
    three_members(scene, &json!({}));
    for node in ["old-0", "old-1", "old-2"] {
        scene.drain(node);
        scene.cluster.set_unschedulable(&scene.node(node), false);
    }
    scene.expect_ready(3);
    assert_eq!(scene.fewest_ready(), Some(2));
    scene.expect_event("EvictionHeld", "would have no quorum without this pod");
}

fn two_members_at_once(scene: &Scene) {
    three_members(scene, &json!({}));
    ["new-0", "new-1"].iter().for_each(|node| scene.add_node(node, 8));
    side_by_side(["old-0", "old-1"], |node| scene.drain(node));
    scene.expect_ready(3);
    assert_eq!(scene.fewest_ready(), Some(2));
}

fn workloads_of_one_member_each(scene: &Scene) {
    scene.open(3);
    for name in ["a", "b", "c"] {
        let own = json!({"selector": {"matchLabels": {"member": name}}, "template": {"metadata": {"labels": {"member": name}}}});
        let member = scene.workload("StatefulSet", 1, &with(one_per_node(), &own));
        scene.cluster.create(&with(member, &json!({"metadata": {"name": name}})));
    }
    scene.expect_ready(3);
    scene.cluster.protect_drains(scene.name);
    ["new-0", "new-1"].iter().for_each(|node| scene.add_node(node, 8));
    side_by_side(["old-0", "old-1"], |node| scene.drain(node));
    scene.expect_ready(3);
    assert_eq!(scene.fewest_ready(), Some(2));
}

fn a_member_that_waits_for_its_node(scene: &Scene) {
    for node in ["old-0", "old-1", "old-2"].map(|suffix| scene.node(suffix)) {
        scene.cluster.create(&local_volume(&node, "local", &node));
    }
    three_members(scene, &json!({"volumeClaimTemplates": [local_claim("local")]}));
    assert!(!scene.drain("old-0").contains(HELD));
    assert!(scene.drain("old-1").contains(HELD));
    scene.expect_event("EvictionLimitReached", "would have no quorum");
}

fn a_service_that_stays_up(scene: &Scene) {
    three_members(scene, &json!({}));
    assert!(!scene.drain("old-0").contains("admission webhook"));
}

fn a_replacement_that_never_starts(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.break_the_new_node();
    scene.drain("old-0");
    assert_eq!(scene.expect_event("EvictionLimitReached", "would be down")["type"], "Warning");
    assert_eq!(scene.pods().len(), 1);
}

/// Nobody is asking, so the pod stays. A drain that is run again has had its wait.
fn abandoned_with_a_replacement_that_never_starts(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.break_the_new_node();
    scene.begin_a_drain();
    scene.expect_event("PodTakenBack", "no drain has asked again");
    eventually_equal("the old pod alone", &vec![true], || scene.pods().iter().map(is_ready).collect());
    assert!(!scene.drain("old-0").contains(HELD));
}

/// The drain is blocked, as it would be without spreadguard, and can be run again.
fn a_pdb_has_the_last_word(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.break_the_new_node();
    let pdb = path_of(&scene.cluster.create(&scene.own(&budget("api", &json!({"minAvailable": 1})))));
    eventually_equal("its status", &json!(1), || scene.cluster.get(&pdb)["status"]["currentHealthy"].take());
    let old = scene.begin_a_drain();
    eventually("the PDB's refusal", || {
        let answer = scene.cluster.ask_to_evict(&old);
        if answer.text.contains("disruption budget") { Ok(()) } else { Err(answer.text) }
    });
    scene.expect_event("PodTakenBack", "its PodDisruptionBudget refuses");
    eventually_equal("the old pod alone", &vec![true], || scene.pods().iter().map(is_ready).collect());
    assert_eq!(scene.fewest_ready(), None);
}

/// The neighbour takes longer to stop than an unschedulable replacement is waited for.
fn a_replacement_that_preempts(scene: &Scene) {
    scene.open(1);
    scene.cluster.create(&scene.workload(
        "Deployment",
        1,
        &json!({"template": {"spec": {"priorityClassName": HIGH_PRIORITY}}}),
    ));
    scene.expect_ready(1);
    scene.add_node("new", 1);
    let metadata = json!({"name": "neighbour", "annotations": {SHUT_DOWN: "13"}});
    let spec = with(asking(1), &json!({"nodeName": scene.node("new")}));
    scene.cluster.post("/api/v1/namespaces/default/pods", &json!({"metadata": metadata, "spec": spec}));
    scene.cluster.protect_drains(scene.name);
    scene.drain("old-0");
    assert_eq!(scene.fewest_ready(), Some(1));
}

fn a_pod_that_cannot_be_written_to(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]});
    let unreachable = json!({"name": "absent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
        "clientConfig": {"service": {"namespace": scene.name, "name": "absent"}}});
    scene.cluster.post(CONFIGURATIONS, &json!({"metadata": {"name": scene.name}, "webhooks": [unreachable]}));
    let pod = path_of(&scene.pods()[0]);
    eventually_equal("a refused write", &500, || {
        scene.cluster.call("PATCH", &pod, &json!({"metadata": {"labels": {"a": "b"}}})).status
    });
    assert!(scene.drain("old-0").contains("not held: cannot patch pods"));
}

/// The drain's 80 seconds are far less than `maxWait`.
fn no_room(scene: &Scene) {
    scene.open(1);
    scene.add_node("full", 0);
    scene.cluster.create(&scene.workload("Deployment", 1, &json!({})));
    scene.expect_ready(1);
    scene.cluster.protect_drains(scene.name);
    scene.drain("old-0");
    scene.expect_event("EvictionNotHeld", "is unschedulable");
}

fn refused(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.cluster.refuse_new_pods(scene.name);
    scene.drain("old-0");
    scene.expect_event("EvictionNotHeld", "no replacement was created");
}

fn pods_that_cannot_run_twice(scene: &Scene) {
    scene.open(1);
    let volume = with(
        local_volume("anywhere", "", ""),
        &json!({"spec": {"local": null, "nodeAffinity": null, "hostPath": {"path": "/data"}}}),
    );
    scene.cluster.create(&volume);
    scene
        .cluster
        .create(&with(scene.own(&claim("data", "ReadWriteOnce")), &json!({"spec": {"volumeName": "anywhere"}})));
    let of_the_pod = |metadata: Value| json!({"template": {"metadata": metadata}});
    let workloads = [
        ("recreate", "Deployment", json!({"strategy": {"type": "Recreate"}}), Some("its strategy is Recreate")),
        (
            "claim",
            "Deployment",
            json!({"template": {"spec": mounting("data")}}),
            Some("could not attach the claim data"),
        ),
        ("member", "StatefulSet", json!({}), Some("only a Deployment")),
        ("pinned", "Deployment", json!({}), Some("the Service pinned selects on pod-template-hash")),
        (
            "asks",
            "Deployment",
            of_the_pod(json!({"annotations": {"karpenter.sh/do-not-disrupt": "true"}})),
            Some("do-not-disrupt"),
        ),
        ("skipped", "Deployment", of_the_pod(json!({"annotations": {"spreadguard.io/skip": "true"}})), None),
        ("ours", "Deployment", of_the_pod(json!({"labels": {"app.kubernetes.io/name": "spreadguard"}})), None),
    ];
    for (name, kind, more, _) in &workloads {
        let own =
            json!({"selector": {"matchLabels": {"own": name}}, "template": {"metadata": {"labels": {"own": name}}}});
        scene.cluster.create(&with(scene.workload(kind, 1, &with(own, more)), &json!({"metadata": {"name": name}})));
    }
    scene.expect_ready(workloads.len());
    let hash = scene.cluster.pods(scene.name, "own=pinned")[0]["metadata"]["labels"]["pod-template-hash"].take();
    let service = json!({"metadata": {"name": "pinned"}, "spec": {"selector": {"pod-template-hash": hash}, "ports": [{"port": 80}]}});
    scene.cluster.post(&format!("/api/v1/namespaces/{}/services", scene.name), &service);
    scene.add_node("new", 8);
    scene.cluster.protect_drains(scene.name);
    let printed = scene.drain("old-0");
    assert!(!printed.contains(HELD), "{printed}");
    for why in workloads.iter().filter_map(|(.., why)| *why) {
        assert!(printed.contains(why), "{why}: {printed}");
        scene.expect_event("EvictionNotHeld", why);
    }
}

/// kubectl refuses a node whose pod has no controller, so none may be left behind.
fn a_drain_that_gives_up(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.begin_a_drain();
    scene.expect_ready(1);
    scene.drain("old-0");
    assert_eq!(scene.fewest_ready(), Some(1));
}

/// Returns once the pod is as it was, and its replacement has gone.
fn expect_it_back(scene: &Scene, end_the_drain: impl FnOnce()) {
    scene.with_a_deployment(1, &json!({}));
    scene.break_the_new_node();
    let old = scene.begin_a_drain();
    // On the old node, once that is uncordoned, it would become ready.
    scene.cluster.expect_per_node(scene.name, "", &[1, 1]);
    end_the_drain();
    scene.expect_ready(1);
    assert_eq!((&scene.pods()[0]["metadata"]["uid"], scene.fewest_ready()), (&old["metadata"]["uid"], None));
}

fn a_drain_that_is_called_off(scene: &Scene) {
    expect_it_back(scene, || scene.cluster.set_unschedulable(&scene.node("old-0"), false));
    scene.expect_event("DrainCalledOff", "belongs to its ReplicaSet again");
}

fn a_label_that_is_removed(scene: &Scene) {
    expect_it_back(scene, || {
        scene.cluster.label_namespace(scene.name, &json!({"spreadguard.io/protect-drains": null}));
    });
}

fn a_workload_that_is_scaled(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.break_the_new_node();
    scene.begin_a_drain();
    scene.change(&json!({"replicas": 0}));
    scene.expect_ready(0);
}

fn a_workload_that_is_rolled_out(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.break_the_new_node();
    scene.begin_a_drain();
    scene.add_node("newer", 8);
    scene.change(&json!({"template": {"spec": {"nodeSelector": {HOSTNAME: scene.node("newer")}}}}));
    scene.expect_ready(1);
    assert_eq!((&scene.pods()[0]["spec"]["nodeName"], scene.fewest_ready()), (&json!(scene.node("newer")), Some(1)));
}

/// kubectl says that it is a dry run only inside the Eviction.
fn a_dry_run(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.cluster.set_unschedulable(&scene.node("old-0"), true);
    let before = scene.pods();
    let (has_finished, printed) =
        scene.cluster.kubectl(&format!("drain {} --dry-run=server --timeout=30s", scene.node("old-0")));
    assert!(has_finished && printed.contains("would be held until its replacement is ready"), "{printed}");
    assert_eq!(scene.pods(), before);
}

fn preview_mode(scene: &Scene) {
    expect_it_back(scene, || scene.cluster.label_namespace(scene.name, &json!({"spreadguard.io/mode": "preview"})));
    assert!(!scene.drain("old-0").contains(HELD));
    scene.expect_event("EvictionHoldWithheld", "would be held until its replacement is ready");
}

fn a_node_that_is_only_tainted(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    scene.cluster.taint(&scene.node("old-0"), "karpenter.sh/disrupted");
    let answer = scene.cluster.ask_to_evict(&scene.pods()[0]);
    // The hold may have begun in the second before.
    assert!(
        ["for 1m 30s more", "for 1m 29s more", "for 1m 28s more"].iter().any(|limit| answer.text.contains(limit)),
        "{answer:?}"
    );
    assert!(!answer.text.contains("retryAfterSeconds"));
    scene.expect_ready(1);
    assert_eq!(scene.fewest_ready(), Some(1));
}

/// Nothing but the gap in their numbers says that there should be three.
fn an_operators_set_that_lacks_a_member(scene: &Scene) {
    scene.open(1);
    let member = |number: usize| {
        let pod = support::pod("core.strimzi.io/v1beta2 StrimziPodSet", &json!({"nodeName": scene.node("old-0")}));
        scene.cluster.create(&with(scene.own(&pod), &json!({"metadata": {"name": format!("broker-{number}")}})))
    };
    let [first, _] = [member(0), member(2)];
    scene.expect_ready(2);
    scene.cluster.protect_drains(scene.name);
    scene.cluster.set_unschedulable(&scene.node("old-0"), true);
    assert!(scene.cluster.ask_to_evict(&first).text.contains("would have no quorum"));
    member(1);
    eventually("the eviction", || if scene.cluster.evict(&first) { Ok(()) } else { Err(String::new()) });
    assert_eq!(scene.pods().iter().filter(|pod| is_ready(pod)).count(), 2);
}

/// As by the descheduler. A refusal for a pod that does not exist would hide the 404.
fn an_eviction_that_is_no_drain(scene: &Scene) {
    scene.with_a_deployment(1, &json!({}));
    let pod = scene.pods().remove(0);
    assert_eq!(scene.cluster.ask_to_evict(&with(pod.clone(), &json!({"metadata": {"name": "absent"}}))).status, 404);
    assert!(scene.cluster.evict(&pod));
}
