//! The placement fields of custom resources. Operators pass them on to their pods, whatever the kind is called.

use serde_json::{Map, Value, json};

use super::Source;
use super::prune::STRING_MAPS;
use crate::analysis::PlacementSite;
use crate::workload::{AFFINITY, CONSTRAINTS, NODE_SELECTOR, PodTemplate, parse, validate};

const AFFINITIES: [&str; 3] = ["nodeAffinity", "podAffinity", "podAntiAffinity"];
/// Beside one of these, a `nodeSelector` is for pods, and not for a resource that configures nodes.
const OF_PODS: [&str; 4] = ["replicas", "tolerations", "containers", "image"];
const COUNTS: [&str; 5] = ["replicas", "replicaCount", "instances", "count", "size"];
/// These only wrap a pod's fields, so a count beside one of them is still those pods'.
const WRAPPERS: [&str; 5] = ["template", "pod", "podTemplate", "spec", "placement"];
/// Groups and kinds whose operators are known to make pods, even of a resource with no placement field.
const MAKING_PODS: [(&str, &[&str]); 9] = [
    ("monitoring.coreos.com", &["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaNodePool", "KafkaConnect", "KafkaMirrorMaker2", "KafkaBridge"]),
    ("postgresql.cnpg.io", &["Cluster", "Pooler"]),
    ("acid.zalan.do", &["postgresql"]),
    ("postgres-operator.crunchydata.com", &["PostgresCluster"]),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"]),
    ("kibana.k8s.elastic.co", &["Kibana"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("ceph.rook.io", &["CephCluster"]),
];
const MOST_SITES: usize = 100;

/// Kubernetes' own groups have no dot, or end in `k8s.io`. Cluster API's end in `x-k8s.io`.
pub fn is_custom(api_version: &str) -> bool {
    api_version.split_once('/').is_some_and(|(group, _)| group.contains('.') && !group.ends_with(".k8s.io"))
}

pub fn makes_pods(resource: &Value) -> bool {
    MAKING_PODS
        .iter()
        .any(|(group, kinds)| group_of(resource) == *group && kinds.iter().any(|kind| resource["kind"] == *kind))
}

/// Whether it is a Flux `HelmRelease`, or an Argo CD Application that names a chart.
pub fn has_a_chart(resource: &Value) -> bool {
    match (group_of(resource), resource["kind"].as_str()) {
        ("helm.toolkit.fluxcd.io" | "helm.fluxcd.io", Some("HelmRelease")) => true,
        ("argoproj.io", Some("Application")) => chart_sources(resource).next().is_some(),
        _ => false,
    }
}

/// Those sources of an Argo CD Application that name a chart.
pub fn chart_sources(application: &Value) -> impl Iterator<Item = &Value> {
    let spec = &application["spec"];
    let sources = spec["sources"].as_array().into_iter().flatten().chain([&spec["source"]]);
    sources.filter(|source| source.get("chart").or(source.get("helm")).is_some())
}

fn group_of(resource: &Value) -> &str {
    resource["apiVersion"].as_str().and_then(|version| version.split('/').next()).unwrap_or_default()
}

pub fn sites(resource: &Value, namespace: &str) -> Vec<PlacementSite> {
    let metadata = &resource["metadata"];
    let mut found = Vec::new();
    collect(&resource["spec"], None, &mut vec!["spec".to_owned()], &mut found);
    let name = metadata["name"].as_str().unwrap_or_default();
    let read = |spec: Value| {
        let json = json!({"metadata": {"annotations": metadata["annotations"]}, "spec": spec}).to_string();
        let fields =
            PodTemplate::of_resource(&parse(&json)?, metadata["namespace"].as_str().unwrap_or(namespace), name)?;
        validate::placement(&fields.placement).map_err(|fault| fault.under(&["spec"]))?;
        Ok(fields)
    };
    found
        .into_iter()
        .map(|FoundSite { path, spec, replicas }| PlacementSite { path, fields: read(spec), replicas })
        .collect()
}

struct FoundSite {
    path: Vec<String>,
    spec: Value,
    replicas: Option<usize>,
}

/// `replicas` is a count that stands above `value`, with only wrappers between.
fn collect(value: &Value, mut replicas: Option<usize>, path: &mut Vec<String>, found: &mut Vec<FoundSite>) {
    let children: Vec<(String, &Value)> = match value {
        _ if found.len() >= MOST_SITES => return,
        Value::Object(fields) => {
            if let Some(count) = COUNTS.iter().find_map(|name| fields.get(*name)) {
                replicas = count.as_u64().and_then(|count| usize::try_from(count).ok());
            }
            found.extend(pod_spec(fields).map(|spec| FoundSite { path: path.clone(), spec, replicas }));
            let others = fields.iter().filter(|(name, _)| *name != AFFINITY && !STRING_MAPS.contains(&name.as_str()));
            others.map(|(name, child)| (name.clone(), child)).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        // Argo CD also takes a chart's values as one block of YAML.
        Value::String(text) if path.ends_with(&["helm".to_owned(), "values".to_owned()]) => {
            let documents =
                Source::read("values", text.as_bytes()).and_then(|source| source.whole()).unwrap_or_default();
            return documents
                .iter()
                .filter(|values| values.is_object())
                .for_each(|values| collect(values, None, path, found));
        }
        _ => return,
    };
    for (name, child) in children {
        let inherited = replicas.filter(|_| WRAPPERS.contains(&name.as_str()));
        path.push(name);
        collect(child, inherited, path, found);
        path.pop();
    }
}

/// Some operators have the three affinities with no `affinity` around them.
fn pod_spec(fields: &Map<String, Value>) -> Option<Value> {
    let map = |name: &str| fields.get(name).filter(|value| value.as_object().is_some_and(|map| !map.is_empty()));
    let bare: Map<String, Value> =
        AFFINITIES.iter().filter_map(|name| Some(((*name).into(), map(name)?.clone()))).collect();
    let affinity = map(AFFINITY).cloned().or((!bare.is_empty()).then_some(bare.into()));
    let constraints = fields.get(CONSTRAINTS).filter(|value| value.as_array().is_some_and(|list| !list.is_empty()));
    let is_for_pods = map(NODE_SELECTOR).is_some() && OF_PODS.iter().any(|name| fields.contains_key(*name));
    (affinity.is_some() || constraints.is_some() || is_for_pods).then(|| {
        let tolerations = fields.get("tolerations").or(map(AFFINITY).and_then(|inside| inside.get("tolerations")));
        json!({AFFINITY: affinity, CONSTRAINTS: constraints, NODE_SELECTOR: map(NODE_SELECTOR), "tolerations": tolerations})
    })
}
