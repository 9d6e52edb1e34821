//! What the ServiceAccount's own token can write. Needs Kubernetes 1.30 or later.

use serde_json::{Value, json};

use crate::install::fence;
use crate::rebalance::{self, COST};
use harness::{
    CONFIGURATIONS, Client, Cluster, Trust, drain_protection_manifests, eventually, path_of, shipped_manifests,
};
use support::{self, REMEDY, labels, with};

struct Write {
    what: String,
    method: &'static str,
    path: String,
    body: Value,
    is_needed: bool,
}

fn write(is_needed: bool, method: &'static str, path: &str, body: Value) -> Write {
    Write { what: format!("{method} {path} {body}"), method, path: format!("{path}?dryRun=All"), body, is_needed }
}

impl Write {
    /// Any other failure than the fence's is the test's own.
    fn passes(&self, client: &Client) -> bool {
        let answer = client.call(self.method, &self.path, &self.body);
        let is_fenced = answer.status == 403 && answer.text.contains("denied request: spreadguard");
        assert!(answer.is_ok() || is_fenced, "{}: {answer:?}", self.what);
        answer.is_ok()
    }
}

fn writes_to_pods(cluster: &Cluster) -> Vec<Write> {
    let mut all = Vec::new();
    for (namespace, own) in [
        ("unlabelled", ""),
        ("enforcing", "spreadguard.io/mode=enforce"),
        ("previewing", "spreadguard.io/mode=preview spreadguard.io/rebalance=true"),
        ("declining", "spreadguard.io/mode=enforce spreadguard.io/rebalance=false"),
        ("rebalancing", "spreadguard.io/mode=enforce spreadguard.io/rebalance=true"),
        ("protecting", "spreadguard.io/mode=enforce spreadguard.io/protect-drains=true"),
        ("previewing-drains", "spreadguard.io/mode=preview spreadguard.io/protect-drains=true"),
    ] {
        cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": namespace, "labels": labels(own)}}));
        let create = |name: &str, node: Option<&str>, more: Value| {
            let metadata = with(json!({"name": name, "namespace": namespace}), &more);
            path_of(
                &cluster.create(&with(support::pod("", &json!({"nodeName": node})), &json!({"metadata": metadata}))),
            )
        };
        let (marked, asks) = (json!({"labels": {REMEDY: "hard"}}), namespace == "rebalancing");
        let protects = namespace == "protecting";
        let held = json!({"annotations": {"spreadguard.io/held-since": "2027-01-01T00:00:00Z"}});
        let released = json!({"annotations": {"spreadguard.io/held-since": null}});
        let waiting = create("held", Some("worker-0"), held.clone());
        let plain = create("plain", Some("worker-0"), json!({"labels": null}));
        let running = create(
            "running",
            Some("worker-0"),
            with(marked.clone(), &json!({"annotations": {"theirs": "1", COST: "5"}})),
        );
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "running"}});
        let delete = |is_needed, path: &str| write(is_needed, "DELETE", path, json!({"dryRun": ["All"]}));
        let change = |is_needed, path: &str, metadata| write(is_needed, "PATCH", path, json!({"metadata": metadata}));
        all.extend([
            delete(true, &create("stuck", None, marked)),
            delete(false, &create("waiting", None, json!({}))),
            delete(false, &create("unlabelled", None, json!({"labels": null}))),
            delete(false, &running),
            write(asks || protects, "POST", &format!("{running}/eviction"), eviction),
            change(protects, &plain, held.clone()),
            change(protects, &waiting, json!({"annotations": {"spreadguard.io/let-go-at": "2027-01-01T00:00:00Z"}})),
            change(protects, &waiting, json!({"annotations": {"spreadguard.io/held-since": "2028-01-01T00:00:00Z"}})),
            change(true, &waiting, released.clone()),
            change(false, &waiting, json!({"labels": {"new": "1"}, "annotations": released["annotations"]})),
            change(false, &plain, with(held.clone(), &json!({"annotations": {"new": "1"}}))),
            change(asks, &plain, json!({"annotations": {COST: "-1", "spreadguard.io/deletion-cost": "-1"}})),
            change(asks, &running, json!({"annotations": {COST: null}})),
            change(false, &plain, json!({"annotations": {"new": "1"}})),
            change(false, &running, json!({"annotations": {"theirs": "2"}})),
            change(false, &running, json!({"annotations": {"theirs": null}})),
            change(false, &plain, json!({"labels": {REMEDY: "hard"}})),
            change(false, &running, json!({"labels": {"app": null}})),
            change(false, &plain, json!({"finalizers": ["example.com/stay"]})),
            change(
                false,
                &plain,
                json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"}]}),
            ),
            write(false, "PATCH", &plain, json!({"spec": {"containers": [{"name": "main", "image": "other"}]}})),
            write(false, "PATCH", &plain, json!({"spec": {"activeDeadlineSeconds": 1}})),
        ]);

        let owners = |uid: &str, controller: bool| json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "api-abc", "uid": uid, "controller": controller}]);
        let state = |hash: Option<&str>, controller: bool| json!({"labels": {"pod-template-hash": hash}, "ownerReferences": owners("1", controller)});
        let of_a_deployment = |name: &str, state: Value| {
            create(name, Some("worker-0"), with(json!({"generateName": "api-abc-", "labels": {}}), &state))
        };
        let (owned, detached) =
            (of_a_deployment("owned", state(Some("abc"), true)), of_a_deployment("detached", state(None, false)));
        let held_and_detached = of_a_deployment("surging", with(state(None, false), &held));
        all.extend([
            change(asks || protects, &owned, state(None, false)),
            change(protects, &owned, with(state(None, false), &held)),
            change(protects, &detached, with(state(Some("abc"), true), &held)),
            change(true, &held_and_detached, json!({"labels": {"pod-template-hash": "abc"}, "ownerReferences": owners("1", true), "annotations": released["annotations"]})),
            change(true, &detached, state(Some("abc"), true)),
            change(false, &owned, state(None, true)),
            change(false, &owned, state(Some("abc"), false)),
            change(false, &owned, state(Some("other"), true)),
            change(false, &detached, state(Some("other"), true)),
            change(false, &owned, json!({"labels": {"pod-template-hash": null}, "ownerReferences": null})),
            change(
                false,
                &owned,
                json!({"labels": {"pod-template-hash": null, "app": null}, "ownerReferences": owners("1", false)}),
            ),
            change(false, &detached, with(state(Some("abc"), true), &json!({"ownerReferences": owners("2", true)}))),
            change(false, &detached, with(state(Some("abc"), true), &json!({"annotations": {COST: "1"}}))),
            change(false, &plain, state(Some("abc"), true)),
        ]);
    }
    all
}

fn writes_to_the_webhook(cluster: &Cluster, kind: &str) -> Vec<Write> {
    let path = format!("{}/spreadguard", CONFIGURATIONS.replace("mutating", kind));
    let own = cluster.get(&path)["webhooks"][0].take();
    let merge = |is_needed, body| write(is_needed, "PATCH", &path, body);
    let change = |is_needed, more: Value| merge(is_needed, json!({"webhooks": [with(own.clone(), &more)]}));
    let secrets = json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["*"]}]);
    vec![
        change(true, json!({"clientConfig": {"caBundle": "bmV3"}})),
        change(false, json!({"clientConfig": {"service": null, "url": "https://127.0.0.1:1"}})),
        change(false, json!({"clientConfig": {"service": {"name": "other"}}})),
        change(false, json!({"rules": secrets})),
        change(false, json!({"namespaceSelector": null})),
        change(false, json!({"objectSelector": {"matchLabels": {"a": "b"}}})),
        change(false, json!({"matchConditions": [{"name": "never", "expression": "false"}]})),
        change(false, json!({"failurePolicy": "Fail"})),
        change(false, json!({"timeoutSeconds": 30})),
        change(kind == "validating", json!({"reinvocationPolicy": "Never"})),
        change(false, json!({"name": "other.spreadguard.io"})),
        merge(false, json!({"webhooks": [own, with(own.clone(), &json!({"name": "other.spreadguard.io"}))]})),
        merge(false, json!({"webhooks": null})),
        merge(false, json!({"metadata": {"annotations": {"cert-manager.io/inject-ca-from": "a/b"}}})),
        merge(false, json!({"metadata": {"finalizers": ["example.com/stay"]}})),
    ]
}

fn creations() -> Vec<Write> {
    let create = |is_needed, resource: &str, name: &str, rest: Value| {
        let root = if resource == "leases" { "apis/coordination.k8s.io" } else { "api" };
        let path = format!("/{root}/v1/namespaces/spreadguard/{resource}");
        write(is_needed, "POST", &path, with(rest, &json!({"metadata": {"name": name}})))
    };
    let tls = json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}});
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}}});
    vec![
        create(true, "secrets", "spreadguard-tls", tls.clone()),
        create(false, "secrets", "other", tls),
        create(false, "secrets", "spreadguard-tls", token),
        create(true, "configmaps", "spreadguard-moves", json!({})),
        create(false, "configmaps", "spreadguard-tls", json!({})),
        create(true, "leases", "spreadguard", json!({})),
        create(false, "leases", "other", json!({})),
    ]
}

#[test]
fn the_token_can_make_the_writes_that_it_needs_and_no_other() {
    let cluster = Cluster::api_only();
    let mut manifests = [shipped_manifests(), rebalance::permissions(), drain_protection_manifests()].concat();
    // Nothing answers here, and these are no concern of the webhook's.
    for webhook in manifests.iter_mut().filter(|one| one["webhooks"].is_array()) {
        webhook["webhooks"][0]["rules"][0]["resources"] = json!(["podtemplates"]);
    }
    manifests.iter().for_each(|object| _ = cluster.create(object));
    let token = cluster.token_of("spreadguard", "spreadguard");
    let ours = Client::new(&cluster.url, Trust::Pem(&cluster.certificate), &token);
    let writes: Vec<Write> = [
        writes_to_pods(&cluster),
        writes_to_the_webhook(&cluster, "mutating"),
        writes_to_the_webhook(&cluster, "validating"),
        creations(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let wrong = |client: &Client, should_pass: fn(&Write) -> bool| -> Vec<&str> {
        writes.iter().filter(|one| one.passes(client) != should_pass(one)).map(|one| &*one.what).collect()
    };
    assert_eq!(wrong(&ours, |_| true), [""; 0], "the control: RBAC alone allows them all");

    fence().iter().for_each(|object| _ = cluster.create(object));
    eventually("the fence", || {
        let wrong = wrong(&ours, |one| one.is_needed);
        wrong.is_empty().then_some(()).ok_or_else(|| wrong.join("\n"))
    });
    assert_eq!(wrong(&cluster, |_| true), [""; 0], "it applies to nobody else");

    let may_create = |namespace: &str, query: &str| {
        let pod = with(support::pod("", &json!({})), &json!({"metadata": {"namespace": namespace}}));
        ours.call("POST", &format!("/api/v1/namespaces/{namespace}/pods{query}"), &pod).is_ok()
    };
    let answers = [
        may_create("rebalancing", "?dryRun=All"),
        may_create("rebalancing", ""),
        may_create("enforcing", "?dryRun=All"),
        may_create("protecting", "?dryRun=All"),
    ];
    assert_eq!(answers, [true, false, false, false]);
}
