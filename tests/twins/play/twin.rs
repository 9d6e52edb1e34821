//! One playing of a story: a namespace, and nodes that only its pods select.

use std::sync::Arc;

use serde_json::{Value, json};

use super::history::{History, Record, text};
use super::story::{Event, Kind, Story, Workload};
use harness::{Cluster, HIGH_PRIORITY, local_claim, local_volume, path_of};
use support::{labels, with};

const BYSTANDERS: &str = "bystander";

pub struct Twin<'a> {
    pub cluster: &'a Cluster,
    history: &'a History,
    story: &'a Story,
    /// Of its namespace, and the start of its nodes' names.
    name: String,
    revision: usize,
    draining: Vec<String>,
}

impl<'a> Twin<'a> {
    pub fn set_up(
        cluster: &'a Cluster,
        history: &'a History,
        story: &'a Story,
        name: String,
        mode: Option<&str>,
    ) -> Self {
        let twin = Self { cluster, history, story, name, revision: 0, draining: Vec::new() };
        cluster.add_namespace(&twin.name, mode);
        for number in 0..story.nodes.len() {
            twin.add_node(number);
        }
        twin
    }

    pub fn create_workloads(&self) {
        for workload in &self.story.workloads {
            if workload.has_budget && workload.kind != Kind::Job {
                let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": workload.name}}});
                self.cluster.create(&self.object("policy/v1", "PodDisruptionBudget", &workload.name, &spec));
            }
            self.record(workload, Record::interrupt);
            self.cluster.create(&self.controller(workload));
        }
    }

    pub fn undergo(&mut self, event: Event) {
        let (cluster, workloads) = (self.cluster, &self.story.workloads);
        workloads.iter().for_each(|workload| self.record(workload, Record::interrupt));
        let change = |spec: Value| {
            for workload in workloads.iter().filter(|workload| workload.kind != Kind::Job) {
                cluster.patch(&path_of(&self.controller(workload)), &json!({"spec": spec}));
            }
        };
        match event {
            Event::Scale(replicas) => change(json!({"replicas": replicas})),
            Event::Roll => {
                change(json!({"template": {"metadata": {"labels": {"revision": (self.revision + 1).to_string()}}}}));
                self.revision += 1;
            }
            Event::Drain(node) => {
                cluster.cordon(&self.node(node), true);
                self.draining.push(self.node(node));
            }
            Event::Uncordon => {
                self.draining.clear();
                let closed = |node: &usize| {
                    cluster.get(&format!("/api/v1/nodes/{}", self.node(*node)))["spec"]["unschedulable"] == true
                };
                (0..self.story.nodes.len()).filter(closed).for_each(|node| cluster.cordon(&self.node(node), false));
            }
            Event::Lose(node) => cluster.lose(&self.node(node)),
            Event::Taint(node) => cluster.taint(&self.node(node), "maintenance"),
            Event::DeleteOnePod => {
                workloads.iter().filter_map(|workload| self.pods(workload).pop()).for_each(|pod| cluster.remove(&pod));
            }
        }
    }

    /// As `kubectl drain` does, again and again. Bystanders stay, as DaemonSets' pods would.
    pub fn go_on_draining(&self) {
        for workload in &self.story.workloads {
            let is_in_the_way = |pod: &Arc<Value>| self.draining.contains(&text(&pod["spec"]["nodeName"]));
            self.pods(workload).into_iter().filter(is_in_the_way).all(|pod| self.cluster.evict(&pod));
        }
    }

    pub fn record<T>(&self, workload: &Workload, look: impl FnOnce(&mut Record) -> T) -> T {
        self.history.with(&self.name, &workload.name, look)
    }

    /// Those that are not on their way out.
    pub fn pods(&self, workload: &Workload) -> Vec<Arc<Value>> {
        let is_staying = |pod: &&Arc<Value>| pod["metadata"]["deletionTimestamp"].is_null();
        self.record(workload, |record| record.pods.values().filter(is_staying).cloned().collect())
    }

    /// How many pods run, and how many of those are of the newest template.
    pub fn running(&self, workload: &Workload) -> [usize; 2] {
        let running: Vec<Arc<Value>> =
            self.pods(workload).into_iter().filter(|pod| pod["status"]["phase"] == "Running").collect();
        let revision = self.revision.to_string();
        [running.len(), running.iter().filter(|pod| pod["metadata"]["labels"]["revision"] == *revision).count()]
    }

    pub fn bystanders(&self, workload: &Workload) -> usize {
        self.history.with(&self.name, &format!("{BYSTANDERS}-{}", workload.name), |record| record.pods.len())
    }

    /// How many bystanders the scheduler has evicted. A workload's own pods are judged by how many of them run: where a
    /// pod of higher priority needs every node, the bare twin's replica may only have come too late to be preempted.
    pub fn preempted(&self) -> usize {
        let names = self.story.workloads.iter().map(|one| format!("{BYSTANDERS}-{}", one.name));
        names.map(|app| self.history.with(&self.name, &app, |record| record.preempted)).sum()
    }

    /// A pod like `waiting`, with the rules as its author wrote them. Its owner keeps controllers from adopting it.
    pub fn as_written(&self, workload: &Workload, waiting: &Value) -> Value {
        let spec = with(self.pod_spec(workload), &json!({"volumes": waiting["spec"]["volumes"]}));
        let owner =
            json!({"apiVersion": "twins.example/v1", "kind": "Probe", "name": "probe", "uid": "1", "controller": true});
        let metadata = json!({"labels": {"app": workload.name}, "annotations": {"spreadguard.io/skip": "true"}, "ownerReferences": [owner]});
        with(self.object("v1", "Pod", &format!("probe-of-{}", workload.name), &spec), &json!({"metadata": metadata}))
    }

    fn node(&self, number: usize) -> String {
        format!("{}-{number}", self.name)
    }

    fn add_node(&self, number: usize) {
        let (node, name, workloads) = (&self.story.nodes[number], self.node(number), &self.story.workloads);
        let room: Value = workloads.iter().map(|workload| (workload.resource.clone(), node.room.to_string())).collect();
        let keys =
            [node.is_tainted.then_some("dedicated"), node.is_cordoned.then_some("node.kubernetes.io/unschedulable")];
        let taints: Vec<Value> = keys.iter().flatten().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let metadata = json!({"name": name, "labels": labels(&format!("twin={} {}", self.name, node.labels))});
        let spec = json!({"taints": taints, "unschedulable": node.is_cordoned});
        self.cluster.add_node(&json!({"metadata": metadata, "spec": spec, "status": {"allocatable": room}}), 64);

        for workload in workloads {
            if matches!(workload.kind, Kind::StatefulSet { has_volumes: true, .. }) {
                let class = self.storage_class(workload);
                if number == 0 {
                    self.cluster.add_classes(&class);
                }
                for disk in 0..node.disks {
                    self.cluster.create(&local_volume(&format!("{class}-{number}-{disk}"), &class, &name));
                }
            }
        }
        for workload in self.story.workloads_with_bystanders() {
            for seat in (0..node.room).filter(|_| node.is_busy) {
                let (app, spec) = (
                    format!("{BYSTANDERS}-{}", workload.name),
                    json!({"nodeName": name, "priorityClassName": node.class_of_bystanders, "containers": containers(workload)}),
                );
                let bystander = self.object("v1", "Pod", &format!("{app}-{number}-{seat}"), &spec);
                self.cluster.create(&with(bystander, &json!({"metadata": {"labels": {"app": app}}})));
            }
        }
    }

    fn storage_class(&self, workload: &Workload) -> String {
        format!("{}-{}", self.name, workload.name)
    }

    fn pod_spec(&self, workload: &Workload) -> Value {
        let more = json!({
            "containers": containers(workload), "nodeSelector": {"twin": self.name},
            "priorityClassName": workload.is_high_priority.then_some(HIGH_PRIORITY),
        });
        with(workload.placement(), &more)
    }

    fn controller(&self, workload: &Workload) -> Value {
        let template =
            json!({"metadata": {"labels": {"app": workload.name, "revision": "0"}}, "spec": self.pod_spec(workload)});
        let counted = json!({"replicas": workload.replicas, "selector": {"matchLabels": {"app": workload.name}}, "template": template});
        let (version, kind, spec) = match workload.kind {
            Kind::Deployment { surges } => {
                let pace = json!({"maxSurge": u8::from(surges), "maxUnavailable": u8::from(!surges)});
                ("apps/v1", "Deployment", with(counted, &json!({"strategy": {"rollingUpdate": pace}})))
            }
            Kind::StatefulSet { is_ordered, has_volumes } => {
                let more = json!({
                    "serviceName": workload.name, "podManagementPolicy": if is_ordered { "OrderedReady" } else { "Parallel" },
                    "volumeClaimTemplates": has_volumes.then(|| [local_claim(&self.storage_class(workload))]),
                });
                ("apps/v1", "StatefulSet", with(counted, &more))
            }
            Kind::Job => {
                let template = with(template, &json!({"spec": {"restartPolicy": "Never"}}));
                (
                    "batch/v1",
                    "Job",
                    json!({"parallelism": workload.replicas, "backoffLimit": 1000, "template": template}),
                )
            }
        };
        self.object(version, kind, &workload.name, &spec)
    }

    fn object(&self, version: &str, kind: &str, name: &str, spec: &Value) -> Value {
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": self.name}, "spec": spec})
    }
}

fn containers(workload: &Workload) -> Value {
    json!([{"name": "main", "image": "none", "resources": {"limits": {&workload.resource: "1"}}}])
}
