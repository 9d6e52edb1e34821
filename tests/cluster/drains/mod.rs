//! Drain protection, with two replicas that have only the shipped permissions, behind the fence.

mod cases;
mod replicas;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::install::Installation;
use harness::kubelet::{START_UP, is_ready};
use harness::{Cluster, Losses, drain_protection_manifests, eventually, items, path_of};
use support::live::asking;
use support::{with, workload};

const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/spreadguard";

/// For the tests that send many evictions at once. Side by side on two cores, those would not be answered in time.
fn take_a_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The API server calls the first replica. The replicas write the `caBundle` themselves.
fn enable(cluster: &Cluster, installation: &Installation) {
    // Those pods would only be in the way: the replicas are processes.
    cluster.patch("/apis/apps/v1/namespaces/spreadguard/deployments/spreadguard", &json!({"spec": {"replicas": 0}}));
    let mut manifests = drain_protection_manifests();
    let url = format!("{}/evict", installation.replicas[0].client.url);
    manifests.last_mut().unwrap()["webhooks"][0]["clientConfig"] = json!({"url": url});
    manifests.iter().for_each(|object| _ = cluster.create(object));
}

/// A namespace with nodes of its own, so that many can share a control plane. Its workloads are labelled `app=NAMESPACE`.
struct Scene<'a> {
    cluster: &'a Cluster,
    losses: &'a Losses,
    name: &'a str,
}

impl Scene<'_> {
    fn open(&self, old_nodes: usize) {
        self.cluster.add_namespace(self.name, Some("enforce"));
        (0..old_nodes).for_each(|number| self.add_node(&format!("old-{number}"), 8));
    }

    fn node(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    fn add_node(&self, suffix: &str, cpu: usize) {
        self.cluster.add_node(&json!({"metadata": {"name": self.node(suffix), "labels": {"scene": self.name}}}), cpu);
    }

    /// `more` is merged into the controller's `spec`. Its pods take two seconds to start.
    fn workload(&self, kind: &str, replicas: usize, more: &Value) -> Value {
        let spec = with(asking(1), &json!({"nodeSelector": {"scene": self.name}}));
        let own = json!({"template": {"metadata": {"annotations": {START_UP: "2"}}}, "podManagementPolicy": (kind == "StatefulSet").then_some("Parallel")});
        self.own(&with(with(workload(kind, replicas, &spec), &json!({"spec": own})), &json!({"spec": more})))
    }

    /// The same object in this namespace, with `app=api` made `app=NAMESPACE`.
    fn own(&self, object: &Value) -> Value {
        let text = object.to_string().replace(r#""app":"api""#, &format!(r#""app":"{}""#, self.name));
        with(serde_json::from_str(&text).unwrap(), &json!({"metadata": {"namespace": self.name}}))
    }

    /// A Deployment on one old node, beside an empty new one, with protection on.
    fn with_a_deployment(&self, replicas: usize, more: &Value) {
        self.open(1);
        self.cluster.create(&self.workload("Deployment", replicas, more));
        self.expect_ready(replicas);
        self.add_node("new", 8);
        self.cluster.protect_drains(self.name);
    }

    fn change(&self, spec: &Value) {
        self.cluster.patch(&path_of(&self.workload("Deployment", 1, &json!({}))), &json!({"spec": spec}));
    }

    fn pods(&self) -> Vec<Value> {
        self.cluster.pods(self.name, "")
    }

    fn break_the_new_node(&self) {
        self.cluster.break_new_pods(Some(vec![self.node("new")]), std::time::Duration::ZERO);
    }

    /// Returns what the real kubectl printed.
    #[track_caller]
    fn drain(&self, suffix: &str) -> String {
        let (has_finished, printed) = self.cluster.kubectl(&format!("drain {} --timeout=80s", self.node(suffix)));
        assert!(has_finished, "{}: {printed}", self.name);
        printed
    }

    /// A drain of the old node that asks once and gives up. Returns the pod that is then detached.
    #[track_caller]
    fn begin_a_drain(&self) -> Value {
        self.cluster.set_unschedulable(&self.node("old-0"), true);
        let pod = self.cluster.pods_on(&self.node("old-0")).remove(0);
        let answer = self.cluster.ask_to_evict(&pod);
        assert_eq!(answer.status, 429, "{}: {answer:?}", self.name);
        assert_eq!(self.cluster.get(&path_of(&pod))["metadata"]["ownerReferences"][0]["controller"], false);
        pod
    }

    fn fewest_ready(&self) -> Option<usize> {
        self.losses.of(self.name).fewest
    }

    /// There are so many pods, and each is ready and as its controller made it.
    #[track_caller]
    fn expect_ready(&self, count: usize) {
        let is_untouched = |pod: &Value| {
            pod["metadata"]["ownerReferences"][0]["controller"] == true
                && pod["metadata"]["annotations"]["spreadguard.io/held-since"].is_null()
        };
        eventually(&format!("the pods of {}", self.name), || {
            let pods = self.pods();
            match pods.iter().find(|pod| !is_ready(pod) || !is_untouched(pod)) {
                Some(pod) => {
                    Err(json!([pod["metadata"]["name"], pod["metadata"]["annotations"], pod["status"]]).to_string())
                }
                None if pods.len() != count => Err(format!("there are {}", pods.len())),
                None => Ok(()),
            }
        });
    }

    #[track_caller]
    fn expect_event(&self, reason: &str, words: &str) -> Value {
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector=source=spreadguard", self.name);
        eventually(&format!("{reason} in {}", self.name), || {
            let events = items(&self.cluster.get(&path));
            let is_it =
                |event: &&Value| event["reason"] == reason && event["message"].as_str().unwrap().contains(words);
            let said: Vec<_> = events.iter().map(|event| [&event["reason"], &event["message"]]).collect();
            events.iter().find(is_it).cloned().ok_or_else(|| json!(said).to_string())
        })
    }
}
