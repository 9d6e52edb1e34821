//! What operators, and outages, do to a cluster.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Answer, Client, eventually, path_of};

pub const HIGH_PRIORITY: &str = "high";
pub const NEGATIVE_PRIORITY: &str = "batch";

impl Client {
    /// The storage class of [`local_volume`], and [`HIGH_PRIORITY`].
    pub fn add_classes(&self, storage: &str) {
        let class = json!({"metadata": {"name": storage}, "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
        self.post("/apis/storage.k8s.io/v1/storageclasses", &class);
        self.add_priority_class(HIGH_PRIORITY, 1000);
    }

    /// From then on, pods of no priority can preempt too.
    pub fn add_negative_priority(&self) {
        self.add_priority_class(NEGATIVE_PRIORITY, -10);
        let_watches_catch_up();
    }

    fn add_priority_class(&self, name: &str, value: i32) {
        let class = json!({"metadata": {"name": name}, "value": value});
        let answer = self.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", &class);
        assert!(answer.is_ok() || answer.status == 409, "{answer:?}");
    }

    /// With a LimitRange that no pod meets.
    pub fn refuse_new_pods(&self, namespace: &str) {
        let limits = json!({"limits": [{"type": "Container", "max": {"cpu": "1m"}}]});
        self.post(
            &format!("/api/v1/namespaces/{namespace}/limitranges"),
            &json!({"metadata": {"name": "refusing"}, "spec": limits}),
        );
        let spec = json!({"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "refused", "namespace": namespace}, "spec": spec});
        eventually("pods to be refused", || if self.dry_run(&pod).is_ok() { Err(String::new()) } else { Ok(()) });
    }

    pub fn taint(&self, node: &str, key: &str) {
        self.change_taints(node, key, true, &json!({}));
    }

    /// With the taint that the node controller would add.
    pub fn cordon(&self, node: &str, is_cordoned: bool) {
        self.change_taints(
            node,
            "node.kubernetes.io/unschedulable",
            is_cordoned,
            &json!({"unschedulable": is_cordoned}),
        );
    }

    /// The node stops answering, and its pods are given up.
    pub fn lose(&self, node: &str) {
        let unknown = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        self.patch(&format!("/api/v1/nodes/{node}/status"), &unknown);
        self.taint(node, "node.kubernetes.io/unreachable");
        self.pods_on(node).iter().for_each(|pod| self.remove(pod));
    }

    pub fn pods_on(&self, node: &str) -> Vec<Value> {
        super::items(&self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node}")))
    }

    /// Deletes this pod, unless it has gone already.
    pub fn remove(&self, pod: &Value) {
        let answer = self.call("DELETE", &path_of(pod), &json!({"preconditions": {"uid": pod["metadata"]["uid"]}}));
        assert!(matches!(answer.status, 200 | 404 | 409), "{answer:?}");
    }

    /// Whether its budget let it go.
    pub fn evict(&self, pod: &Value) -> bool {
        self.ask_to_evict(pod).is_ok()
    }

    pub fn ask_to_evict(&self, pod: &Value) -> Answer {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}});
        self.call("POST", &format!("{}/eviction", path_of(pod)), &eviction)
    }

    /// As `kubectl cordon` does. Nothing has seen it yet on return.
    pub fn set_unschedulable(&self, node: &str, is_cordoned: bool) {
        self.patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": {"unschedulable": is_cordoned}}));
    }

    fn change_taints(&self, node: &str, key: &str, is_wanted: bool, spec: &Value) {
        let (path, mut spec) = (format!("/api/v1/nodes/{node}"), spec.clone());
        let mut taints = self.get(&path)["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.retain(|taint| taint["key"] != key);
        taints.extend(is_wanted.then(|| json!({"key": key, "effect": "NoSchedule"})));
        spec["taints"] = taints.into();
        self.patch(&path, &json!({"spec": spec}));
        self.wait_for_the_scheduler(node);
    }

    pub fn label_node(&self, node: &str, labels: &Value) {
        self.patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"labels": labels}}));
        self.wait_for_the_scheduler(node);
    }

    /// Returns once the scheduler has seen every change of a node so far. Its watch is in order, so the sign is that it
    /// knows of a label which this node is given now: a pod that selects the label, and fits nowhere, then lacks CPU.
    pub fn wait_for_the_scheduler(&self, node: &str) {
        const SIGN: &str = "example.com/seen";
        let label = |value: Value| {
            self.patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"labels": {SIGN: value}}}))
        };
        let name = format!("sign-{}", label(Value::Null)["metadata"]["resourceVersion"].as_str().unwrap());
        label(json!(name));
        let container = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1M"}}});
        let spec =
            json!({"nodeSelector": {SIGN: name}, "tolerations": [{"operator": "Exists"}], "containers": [container]});
        let metadata = json!({"name": name, "namespace": "kube-public"});
        let path =
            path_of(&self.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})));
        eventually("the scheduler to see the nodes", || {
            let status = self.get(&path)["status"].to_string();
            if status.contains("Insufficient cpu") { Ok(()) } else { Err(status) }
        });
        self.delete(&path);
        label(Value::Null);
    }
}

pub fn local_volume(name: &str, class: &str, node: &str) -> Value {
    let on_node = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": class,
        "local": {"path": format!("/disks/{name}")}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
    }})
}

/// For a StatefulSet's `volumeClaimTemplates`.
pub fn local_claim(class: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    json!({"metadata": {"name": "data"}, "spec": spec})
}

/// For the caches that give no sign of having seen a change, such as the API server's own of namespaces.
pub fn let_watches_catch_up() {
    std::thread::sleep(Duration::from_millis(400));
}
