//! What the replicas of spreadguard do together, and what is left when one of them, or both, is not there.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::time::Duration;

use serde_json::{Value, json};

use super::{CONFIGURATION, Scene, enable, take_a_turn};
use crate::detach::{begin_a_move, surging};
use crate::install::{Installation, ca_bundle};
use harness::kubelet::{START_UP, is_ready};
use harness::{Cluster, Losses, eventually, eventually_equal, path_of, side_by_side};
use support::generate::setting;
use support::{HOSTNAME, NAMESPACE, apart, term, with};

const PAIRS: usize = 20;
const TRIALS: u32 = 40;

fn published_configuration(cluster: &Cluster) -> Value {
    eventually("the caBundle", || {
        let configuration = cluster.get(CONFIGURATION);
        configuration["webhooks"][0]["clientConfig"]["caBundle"]
            .is_string()
            .then_some(configuration)
            .ok_or_else(String::new)
    })
}

/// The eviction of a pod whose name ends in 0 goes to the first replica, and that of one that ends in 1 to the second.
fn split_by_ordinal(cluster: &Cluster, installation: &Installation) {
    let mut configuration = published_configuration(cluster);
    let shipped = configuration["webhooks"][0].take();
    let for_replica = |number: usize| {
        let condition = json!({"name": "own", "expression": format!("request.name.endsWith('-{number}')")});
        let url = format!("{}/evict", installation.replicas[number].client.url);
        with(
            shipped.clone(),
            &json!({"name": format!("{number}.spreadguard.io"), "clientConfig": {"url": url}, "matchConditions": [condition]}),
        )
    };
    cluster.patch(CONFIGURATION, &json!({"webhooks": [for_replica(0), for_replica(1)]}));
}

/// Each node is cordoned in the moment before its evictions, so a replica may not have seen the other cordon.
#[test]
fn of_a_pair_that_is_sent_to_both_replicas_at_once_exactly_one_goes() {
    let _turn = take_a_turn();
    let cluster = &Cluster::start();
    let installation = Installation::new(cluster, &[]);
    enable(cluster, &installation);
    split_by_ordinal(cluster, &installation);
    let scene = Scene { cluster, losses: &Losses::watch(cluster, "app"), name: "pairs" };
    scene.open(0);
    let nodes = ["a", "b"].map(|suffix| scene.node(suffix));
    ["a", "b"].iter().for_each(|suffix| scene.add_node(suffix, PAIRS));
    for number in 0..PAIRS {
        let own = json!({"template": {"spec": apart(&[term(HOSTNAME)]), "metadata": {"annotations": {START_UP: "0"}}}});
        let pair = scene
            .workload("StatefulSet", 2, &own)
            .to_string()
            .replace(r#""app":"pairs""#, &format!(r#""app":"pair-{number}""#));
        cluster.create(&with(
            serde_json::from_str(&pair).unwrap(),
            &json!({"metadata": {"name": format!("pair-{number}")}}),
        ));
    }
    cluster.protect_drains(scene.name);
    cluster.wait_until_drain_protection_answers(scene.name, "spreadguard-probe-1");

    let mut trials = 0;
    let mut rounds_too_slow = 0;
    while trials < setting("SPREADGUARD_CASES").unwrap_or(TRIALS) as usize {
        scene.expect_ready(2 * PAIRS);
        scene.losses.forget();
        let start = Barrier::new(2);
        let pods = nodes.each_ref().map(|node| (node, cluster.pods_on(node)));
        let answers = side_by_side(pods, |(node, pods)| {
            start.wait();
            cluster.set_unschedulable(node, true);
            side_by_side(pods, |pod| (pod["metadata"]["labels"]["app"].to_string(), cluster.ask_to_evict(&pod)))
        });
        let answers: Vec<_> = answers.into_iter().flatten().collect();
        // On a machine that is too busy it fails open, and says so.
        if answers.iter().any(|(_, answer)| answer.warnings.concat().contains("in time")) {
            rounds_too_slow += 1;
            assert!(rounds_too_slow <= 5, "{answers:?}");
        } else {
            let evicted: Vec<&String> =
                answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(pair, _)| pair).collect();
            assert_eq!((evicted.len(), evicted.iter().collect::<BTreeSet<_>>().len()), (PAIRS, PAIRS), "{answers:?}");
            assert!((0..PAIRS).all(|number| scene.losses.of(&format!("pair-{number}")).fewest != Some(0)));
            trials += PAIRS;
        }
        nodes.iter().for_each(|node| cluster.set_unschedulable(node, false));
    }
    println!("{trials} pairs; {rounds_too_slow} rounds were too slow to count");
    assert!(installation.replicas.iter().all(|replica| replica.metric(r#"evictions_total{result="held"}"#) > 0));
}

#[test]
fn no_pod_stays_detached_when_a_replica_is_killed_and_none_is_held_when_both_are() {
    let cluster = &Cluster::start();
    let mut installation = Installation::new(cluster, &[]);
    let losses = &Losses::watch(cluster, "app");
    let [first, second, both, neither] =
        ["first", "second", "both", "neither"].map(|name| Scene { cluster, losses, name });
    cluster.add_namespace("early", Some("enforce"));
    cluster.label_namespace("early", &json!({"spreadguard.io/protect-drains": "true"}));
    Scene { cluster, losses, name: "early" }
        .expect_event("DrainProtectionUnavailable", "Set protectDrains.enabled=true");
    enable(cluster, &installation);
    let starting_on_request = json!({"template": {"metadata": {"annotations": null}}});
    side_by_side([&first, &second, &both, &neither], |scene| scene.with_a_deployment(1, &starting_on_request));
    keeps_the_ca_bundle(cluster);

    for (scene, killed) in [(&first, &[0][..]), (&second, &[1]), (&both, &[0, 1])] {
        cluster.wait_until_drain_protection_answers(scene.name, "spreadguard-probe-0");
        cluster.set_start_up(None);
        scene.begin_a_drain();
        killed.iter().for_each(|replica| installation.replicas[*replica].process.kill());
        cluster.set_start_up(Some(Duration::ZERO));
        if killed.len() == 2 {
            assert!(!neither.drain("old-0").contains("held"));
            installation.restart(cluster);
        }
        scene.expect_ready(1);
        assert_eq!((&scene.pods()[0]["spec"]["nodeName"], scene.fewest_ready()), (&json!(scene.node("new")), Some(1)));
        if killed.len() == 1 {
            installation.restart(cluster);
        }
    }
}

fn keeps_the_ca_bundle(cluster: &Cluster) {
    let mut configuration = published_configuration(cluster);
    let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].take();
    assert_eq!(bundle, base64::Engine::encode(&base64::engine::general_purpose::STANDARD, ca_bundle(cluster)));
    cluster.patch(CONFIGURATION, &json!({"webhooks": configuration["webhooks"]}));
    eventually_equal("the caBundle, owned by nobody", &(bundle, false), || {
        let mut now = cluster.get(CONFIGURATION);
        let is_ours =
            now["metadata"]["managedFields"].as_array().unwrap().iter().any(|entry| entry["manager"] == "spreadguard");
        (now["webhooks"][0]["clientConfig"]["caBundle"].take(), is_ours)
    });
}

#[test]
fn a_move_that_is_under_way_becomes_the_drains_replacement() {
    let site = surging();
    enable(&site.cluster, &site.installation);
    site.cluster.protect_drains(NAMESPACE);
    let old = begin_a_move(&site);
    let replacement = site.cluster.pods(NAMESPACE, "").into_iter().find(|pod| !is_ready(pod)).unwrap();
    // With it, the service has no pod to spare.
    site.cluster.create(&support::live::budget("api", &json!({"maxUnavailable": 0})));
    site.cluster.cordon("big", true);
    site.expect_event("MoveAbandoned", "the replacement is now that drain's");
    site.expect_event("EvictionHeld", "the replacement that a move has begun");
    assert_eq!(site.cluster.ask_to_evict(&old).status, 429);

    site.cluster.set_start_up(Some(Duration::ZERO));
    site.cluster.expect_per_node(NAMESPACE, "", &[2, 1]);
    assert_eq!([&old, &replacement].map(|pod| site.cluster.probe(&path_of(pod)).is_ok()), [false, true]);
    assert_eq!(site.losses.of("api").fewest, Some(3));
}
