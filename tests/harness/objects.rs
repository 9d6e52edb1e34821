//! Making objects, and finding where pods are.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Client, eventually};

impl Client {
    /// `object` says where it goes: its apiVersion, kind and namespace.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.post(path_of(object).rsplit_once('/').unwrap().0, object)
    }

    #[track_caller]
    pub fn dry_run(&self, object: &Value) -> super::Answer {
        self.call("POST", &format!("{}?dryRun=All", path_of(object).rsplit_once('/').unwrap().0), object)
    }

    pub fn add_namespace(&self, name: &str, mode: Option<&str>) {
        let labels = mode.map(|mode| json!({"spreadguard.io/mode": mode}));
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}}));
    }

    /// A value of `null` removes the label.
    pub fn label_namespace(&self, name: &str, labels: &Value) {
        self.patch(&format!("/api/v1/namespaces/{name}"), &json!({"metadata": {"labels": labels}}));
    }

    /// Gives a node its status, with any resources that it names, and the labels that a kubelet would.
    pub fn add_node(&self, node: &Value, cpu: impl std::fmt::Display) {
        let mut node = node.clone();
        let name = node["metadata"]["name"].clone();
        for (key, value) in [("kubernetes.io/hostname", name), ("kubernetes.io/os", "linux".into())] {
            if node["metadata"]["labels"][key].is_null() {
                node["metadata"]["labels"][key] = value;
            }
        }
        let mut room = json!({"cpu": cpu.to_string(), "memory": "256Gi", "pods": "250"});
        room.as_object_mut().unwrap().extend(node["status"]["allocatable"].as_object().cloned().unwrap_or_default());
        node["status"] =
            json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        self.post("/api/v1/nodes", &node);
    }

    /// `worker-0`, `worker-1` and so on, without zones.
    pub fn add_workers(&self, count: usize) {
        (0..count).for_each(|index| self.add_node(&json!({"metadata": {"name": format!("worker-{index}")}}), 64));
    }

    pub fn pods(&self, namespace: &str, selector: &str) -> Vec<Value> {
        items(&self.get(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")))
    }

    /// Pods by node. Those that are not scheduled are under `Pending`.
    pub fn placement(&self, namespace: &str, selector: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for pod in self.pods(namespace, selector) {
            *counts.entry(pod["spec"]["nodeName"].as_str().unwrap_or("Pending").to_owned()).or_default() += 1;
        }
        counts
    }

    /// Waits until no pod is Pending, and the nodes that have any hold these numbers, largest first.
    #[track_caller]
    pub fn expect_per_node(&self, namespace: &str, selector: &str, wanted: &[usize]) {
        eventually("pods to be placed", || {
            let placement = self.placement(namespace, selector);
            let mut counts: Vec<usize> = placement.values().copied().collect();
            counts.sort_unstable_by(|a, b| b.cmp(a));
            if counts == wanted && !placement.contains_key("Pending") { Ok(()) } else { Err(format!("{placement:?}")) }
        });
    }
}

/// The items of a list, each with the type that the list only gives once.
pub fn items(list: &Value) -> Vec<Value> {
    let mut items = list["items"].as_array().cloned().unwrap_or_default();
    for item in items.iter_mut().filter(|item| item.get("kind").is_none()) {
        item["apiVersion"] = list["apiVersion"].clone();
        item["kind"] = list["kind"].as_str().unwrap().trim_end_matches("List").into();
    }
    items
}

pub fn path_of(object: &Value) -> String {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase());
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    };
    format!("/{root}/{version}{scope}/{plural}/{}", object["metadata"]["name"].as_str().unwrap_or_default())
}
