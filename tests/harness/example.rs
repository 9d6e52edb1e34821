//! `examples/cluster.yaml` on a real control plane, with every pod on the node that the file gives it.

use std::path::Path;

use serde_json::{Value, json};

use super::kubelet::is_ready;
use super::{Cluster, Webhook, eventually, items, project_file, read_yaml};

impl Cluster {
    /// The webhook moves a pod after two seconds, where the default is ten minutes. No namespace has opted in.
    pub fn start_the_example(binary: &Path) -> (Self, Webhook) {
        let cluster = Self::start();
        let policy = "rebalance: {after: 2s}";
        let webhook =
            Webhook::start(binary, &cluster, &["--policy", cluster.write("policy.yaml", policy).to_str().unwrap()]);
        webhook.register_for_evictions(&cluster);
        let labels = json!({"app.kubernetes.io/name": "spreadguard"});
        let metadata = json!({"name": "spreadguard", "namespace": "default", "labels": labels});
        cluster.create(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": policy}}),
        );

        // The controllers make the pods, and the file says where each goes.
        cluster.scheduler().signal("STOP");
        let mut pods = Vec::new();
        let mut mirror_pods = 0;
        let mut controllers = Vec::new();
        for mut object in items(&read_yaml(&project_file("examples/cluster.yaml"))[0]) {
            object["metadata"].as_object_mut().unwrap().remove("uid");
            match object["kind"].as_str().unwrap() {
                "Pod" if object["metadata"]["ownerReferences"][0]["kind"] == "Node" => {
                    cluster.create(&object);
                    mirror_pods += 1;
                }
                "Pod" => pods.push(object),
                "DaemonSet" | "Deployment" | "StatefulSet" => controllers.push(object),
                "ReplicaSet" => {}
                "Namespace" if object["metadata"]["name"] == "kube-system" => {}
                "Node" => cluster.add_node(&object, object["status"]["allocatable"]["cpu"].as_str().unwrap()),
                _ => _ = cluster.create(&object),
            }
        }
        // These come last, or a StatefulSet's controller would make its claims before the file's are there.
        for controller in &controllers {
            cluster.create(controller);
        }
        pods.iter().for_each(|pod| cluster.bind_one_like(pod));
        cluster.scheduler().signal("CONT");
        eventually("the pods to be ready", || {
            let ready = items(&cluster.get("/api/v1/pods")).iter().filter(|pod| is_ready(pod)).count();
            if ready == pods.len() + mirror_pods { Ok(()) } else { Err(format!("{ready} are")) }
        });
        (cluster, webhook)
    }

    fn bind_one_like(&self, example: &Value) {
        let namespace = example["metadata"]["namespace"].as_str().unwrap();
        let app = example["metadata"]["labels"]["app"].as_str().unwrap();
        let node = &example["spec"]["nodeName"];
        let may_go_there = |pod: &Value| {
            // A StatefulSet may create its members in any order.
            if example["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet" {
                return pod["metadata"]["name"] == example["metadata"]["name"];
            }
            // A DaemonSet's pod names its node in its affinity.
            let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
            affinity.is_null() || affinity.to_string().contains(&node.to_string())
        };
        let pod = eventually("a pod to place", || {
            let mut pods = self.pods(namespace, &format!("app={app}")).into_iter();
            pods.find(|pod| pod["spec"]["nodeName"].is_null() && may_go_there(pod)).ok_or_else(|| app.to_owned())
        });
        let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}});
        self.post(&format!("{}/binding", super::path_of(&pod)), &binding);
    }
}
