//! A cluster that is given as objects, and judged by the program itself from a complete dump.

use serde_json::{Value, json};

use crate::{Run, run};
use support::live::{nodes_with_room, running};
use support::with;

const LISTS: [(&str, &str); 5] = [
    ("v1", "Service PersistentVolume PersistentVolumeClaim"),
    ("apps/v1", "Deployment ReplicaSet StatefulSet DaemonSet"),
    ("policy/v1", "PodDisruptionBudget"),
    ("storage.k8s.io/v1", "CSIDriver CSINode"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
];

#[derive(Clone, Debug)]
pub struct Dumped {
    pub objects: Vec<Value>,
    pub policy: Value,
}

impl Dumped {
    /// The nodes are `n0`, `n1` and so on, with four CPUs each. A workload needs no rule, so that the cases stay short.
    pub fn new(nodes: &[&str], objects: &[Vec<Value>]) -> Self {
        Self {
            objects: [nodes_with_room(nodes, 4), objects.concat()].concat(),
            policy: json!({"rules": {"no-spread": "off"}}),
        }
    }

    pub fn under(self, policy: &Value) -> Self {
        Self { policy: with(self.policy, policy), ..self }
    }

    pub fn run(&self, words: &str) -> Run {
        let mut items = self.objects.clone();
        let namespaces = self.objects.iter().filter_map(|one| one["metadata"].get("namespace"));
        let is_given = |name: &Value| {
            self.objects.iter().any(|one| one["kind"] == "Namespace" && one["metadata"]["name"] == *name)
        };
        items.extend(
            namespaces
                .filter(|name| !is_given(name))
                .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})),
        );
        let empty = LISTS.iter().flat_map(|(version, kinds)| {
            kinds.split(' ').map(move |kind| json!({"apiVersion": version, "kind": format!("{kind}List"), "items": []}))
        });
        let lists = empty.chain([json!({"apiVersion": "v1", "kind": "List", "items": items})]);
        let policy = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&policy, self.policy.to_string()).unwrap();
        let words = format!("{words} --from - --policy {}", policy.path().display());
        run(&words, lists.map(|list| list.to_string()).collect::<String>())
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        let run = self.run(&format!("{words} -o json"));
        serde_json::from_str(&run.out).unwrap_or_else(|_| panic!("{run:?}"))
    }

    /// These fields of one workload's entry.
    #[track_caller]
    pub fn fields(&self, words: &str, name: &str, fields: &str) -> Value {
        let report = self.json(words);
        let own = report["workloads"].as_array().unwrap().iter().find(|one| one["name"] == name);
        fields.split(' ').map(|field| own.unwrap_or_else(|| panic!("no {name} in {report}"))[field].clone()).collect()
    }

    /// The output has each phrase, however its lines are wrapped. It lacks one that begins with `!`.
    #[track_caller]
    pub fn says(&self, words: &str, code: i32, phrases: &[&str]) {
        let run = self.run(words);
        let text = format!("{} {}", run.out, run.err).split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(run.code, code, "{words}:\n{}{}", run.out, run.err);
        for phrase in phrases {
            let is_wanted = !phrase.starts_with('!');
            assert_eq!(
                text.contains(phrase.trim_start_matches('!')),
                is_wanted,
                "{words}: {phrase}:\n{}{}",
                run.out,
                run.err
            );
        }
    }
}

/// Applies a `patch` or `create` step of a report, as kubectl would.
pub fn follow(step: &Value, objects: &mut Vec<Value>) {
    if step["action"] == "create" {
        return objects.push(step["object"].clone());
    }
    let is_meant = |one: &&mut Value| {
        let namespace = one["metadata"]["namespace"].as_str().unwrap_or_default();
        one["kind"] == step["kind"] && one["metadata"]["name"] == step["name"] && step["namespace"] == namespace
    };
    json_patch::merge(objects.iter_mut().find(is_meant).unwrap_or_else(|| panic!("{step}")), &step["patch"]);
}

pub fn deployment(namespace: &str, name: &str, spec: &Value, nodes: &str) -> Vec<Value> {
    let mut workload = running("Deployment", name, spec);
    namespace.clone_into(&mut workload.namespace);
    workload.on(nodes)
}

/// With more labels on its pods and its templates.
pub fn labelled(objects: Vec<Value>, labels: &Value) -> Vec<Value> {
    let metadata = json!({"metadata": {"labels": labels}});
    let of_a_controller = json!({"spec": {"template": metadata, "selector": {"matchLabels": labels}}});
    objects
        .into_iter()
        .map(|one| if one["kind"] == "Pod" { with(one, &metadata) } else { with(one, &of_a_controller) })
        .collect()
}

/// Pods with no controller of Kubernetes' own. `owner` is `API_VERSION KIND`.
pub fn owned_by(owner: &str, name: &str, nodes: &str) -> Vec<Value> {
    let (version, kind) = owner.split_once(' ').unwrap();
    let owner = json!({"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true});
    running("Pod", name, &json!({})).with_pods(&json!({"metadata": {"ownerReferences": [owner]}})).on(nodes)
}
