//! What `audit` and `drill` say where drain protection is on, and where it would help.

use serde_json::{Value, json};

use crate::dumped::{Dumped, deployment, follow};
use support::live::{asking, budget, claim, installed, mounting, running};
use support::{HOSTNAME, NAMESPACE, ZONE, apart, term, with};

const THREE: [&str; 3] = [""; 3];
const DRAIN: &str = "drill --drain n0";
const UPGRADE: &str = "drill --upgrade";
const ADVICE: &str = "When drain protection was simulated";

fn eviction_webhook() -> Value {
    let selector = json!({"matchLabels": {"spreadguard.io/protect-drains": "true"}});
    let webhook = json!({"name": "evict.spreadguard.io", "namespaceSelector": selector});
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "webhooks": [webhook]})
}

fn labelled(mode: &str) -> Vec<Value> {
    let mut objects = installed(mode);
    objects[0]["metadata"]["labels"]["spreadguard.io/protect-drains"] = "true".into();
    objects
}

fn protected(nodes: &[&str], objects: &[Vec<Value>]) -> Dumped {
    Dumped::new(nodes, &[objects.concat(), labelled("enforce"), vec![eviction_webhook()]])
}

fn api(spec: &Value, nodes: &str) -> Vec<Value> {
    deployment(NAMESPACE, "api", spec, nodes)
}

fn members() -> Vec<Value> {
    running("StatefulSet", "api", &apart(&[term(HOSTNAME)])).on("n0 n1 n2")
}

#[track_caller]
fn outcome(site: &Dumped, words: &str) -> Value {
    site.fields(words, "api", "verdict service")
}

#[test]
fn a_lone_replica_stays_up_only_where_evictions_are_really_held() {
    let lone = api(&json!({}), "n0");
    let site = protected(&THREE, std::slice::from_ref(&lone));
    for words in [DRAIN, UPGRADE] {
        assert_eq!(site.fields(words, "api", "verdict service drainProtection"), json!(["safe", "up", "surge"]));
        site.says(words, 0, &["replacements are ready within protectDrains.maxWait", &format!("!{ADVICE}")]);
    }
    let down = json!(["disruptive", "down"]);
    assert_eq!(outcome(&site, "drill --lose kubernetes.io/hostname=n0"), down);
    for setting in [labelled("enforce"), [labelled("preview"), vec![eviction_webhook()]].concat()] {
        assert_eq!(outcome(&Dumped::new(&THREE, &[lone.clone(), setting]), DRAIN), down);
    }
}

#[test]
fn a_lone_replica_still_goes_down_where_two_cannot_run_at_once() {
    let mut recreating = running("Deployment", "api", &json!({}));
    recreating.owner = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let annotated = |key: &str| {
        running("Deployment", "api", &json!({})).with_pods(&json!({"metadata": {"annotations": {key: "true"}}}))
    };
    let revision = json!({"pod-template-hash": "abc"});
    let of_one_revision = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "api", "namespace": NAMESPACE}, "spec": {"selector": revision}});
    for objects in [
        recreating.on("n0"),
        running("StatefulSet", "api", &json!({})).on("n0"),
        [api(&mounting("data"), "n0"), vec![claim("data", "ReadWriteOnce")]].concat(),
        annotated("karpenter.sh/do-not-disrupt").on("n0"),
        annotated("spreadguard.io/skip").on("n0"),
        [crate::dumped::labelled(api(&json!({}), "n0"), &revision), vec![of_one_revision]].concat(),
    ] {
        assert_eq!(outcome(&protected(&THREE, std::slice::from_ref(&objects)), DRAIN)[1], "down", "{}", objects[0]);
        assert_eq!(Dumped::new(&THREE, &[objects]).json(DRAIN)["drainProtection"], Value::Null);
    }
    let in_the_way = api(&apart(&[term(ZONE)]), "n0");
    assert_eq!(
        outcome(&protected(&["ZONE=a", "ZONE=a"], std::slice::from_ref(&in_the_way)), DRAIN),
        json!(["disruptive", "down"])
    );
    assert_eq!(outcome(&protected(&["ZONE=a", "ZONE=b"], &[in_the_way]), DRAIN), json!(["safe", "up"]));
}

#[test]
fn stacked_replicas_keep_as_many_as_find_a_node() {
    let stacked = api(&asking(1), "n0 n0 n0");
    let beside =
        |taken: usize| protected(&["", ""], &[stacked.clone(), deployment(NAMESPACE, "other", &asking(taken), "n1")]);
    assert_eq!(outcome(&beside(1), DRAIN), json!(["safe", "reduced"]));
    assert_eq!(outcome(&beside(3), DRAIN), json!(["unsafe", "reduced"]));
    assert_eq!(outcome(&beside(4), DRAIN), json!(["unsafe", "down"]));
}

#[test]
fn a_quorum_needs_no_pdb_unless_a_member_cannot_come_back() {
    protected(&THREE, &[members()]).says(UPGRADE, 0, &["every service stays up", "!No PodDisruptionBudget"]);
    let two = "drill --drain n0 --drain n1";
    assert_eq!(outcome(&protected(&[""; 5], &[members()]), two), json!(["safe", "reduced"]));
    assert_eq!(outcome(&Dumped::new(&[""; 5], &[members()]), two), json!(["unsafe", "no-quorum"]));
    assert_eq!(outcome(&protected(&THREE, &[members()]), two), json!(["unsafe", "no-quorum"]));
    let beside_a_loss = "drill --drain n0 --lose kubernetes.io/hostname=n1";
    assert_eq!(outcome(&protected(&[""; 5], &[members()]), beside_a_loss)[1], "no-quorum");
}

#[test]
fn a_pdb_that_a_surge_meets_is_no_finding_unless_an_autoscaler_reads_it_first() {
    let behind = |nodes: &[&str], least: usize| {
        protected(nodes, &[api(&asking(3), "n0"), vec![budget("api", &json!({"minAvailable": least}))]])
    };
    behind(&THREE, 1).says("audit", 0, &["!blocked-drain"]);
    behind(&THREE, 1).says(UPGRADE, 0, &["every service stays up"]);
    behind(&THREE, 2).says("audit", 1, &["blocked-drain", "!drain protection"]);
    assert_eq!(behind(&THREE, 2).fields(DRAIN, "api", "blockedBy"), json!([["api"]]));
    behind(&["karpenter.sh/nodepool=a"; 3], 1).says("audit", 1, &["blocked-drain"]);
    behind(&[""], 1).says(UPGRADE, 1, &["the replacement that drain protection starts first finds no node"]);
}

#[test]
fn it_is_advised_where_following_the_advice_helps() {
    let blocked = [api(&json!({}), "n0"), vec![budget("api", &json!({"minAvailable": 1}))]].concat();
    Dumped::new(&THREE, std::slice::from_ref(&blocked)).says("audit", 1, &["or turn on drain protection"]);
    for (objects, words) in [(blocked, "drill"), (api(&json!({}), "n0 n0"), DRAIN), (members(), UPGRADE)] {
        let mut site = Dumped::new(&THREE, &[objects, installed("")]);
        let advice = site.json(words)["drainProtection"].take();
        assert_eq!(
            (&advice["workloads"][0]["name"], &advice["needsTheWebhook"]),
            (&json!("api"), &json!(true)),
            "{words}"
        );
        advice["steps"].as_array().unwrap().iter().for_each(|step| follow(step, &mut site.objects));
        site.objects.push(eviction_webhook());
        site.says(words, 0, &[&format!("!{ADVICE}"), "!would cause an outage", "!can cost a quorum"]);
    }
    let no_room = [api(&asking(3), "n0"), deployment(NAMESPACE, "other", &asking(3), "n1")];
    assert_eq!(Dumped::new(&["", ""], &no_room).json(DRAIN)["drainProtection"], Value::Null);
    for of_the_platform in ["kube-system", "openshift-console"] {
        let site = Dumped::new(&THREE, &[deployment(of_the_platform, "api", &json!({}), "n0")]);
        assert_eq!(site.json(DRAIN)["drainProtection"], Value::Null);
    }
}

#[test]
fn a_service_whose_only_ready_pod_is_detached_is_not_down() {
    let mut objects = api(&json!({}), "n0 !n1");
    objects[..2].iter_mut().for_each(|controller| controller["spec"]["replicas"] = 1.into());
    objects[2] = with(objects[2].take(), &json!({"metadata": {"generateName": "api-abc-"}}));
    objects[2]["metadata"]["ownerReferences"][0]["controller"] = false.into();
    let site = protected(&THREE, &[objects]);
    assert_eq!(site.fields("audit", "api", "service"), json!(["up"]));
    assert_eq!(site.json(DRAIN)["drainFlags"], json!(["--force"]));
}
