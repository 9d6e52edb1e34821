//! Generated clusters and pods. Few keys and values are used, so that rules and nodes often meet.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{APPLIED, HOSTNAME, NAMESPACE, PREFERRED, PREVIEW, REMEDY, REQUIRED, ZONE, with, workload};

type Json = BoxedStrategy<Value>;
/// `None` leaves the field out.
type Field = BoxedStrategy<Option<Value>>;

const LEGACY_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const ROLES: [&str; 2] = ["node-role.kubernetes.io/master", "node-role.kubernetes.io/worker"];
const ANNOTATION_BYTES: usize = 256 * 1024;

/// The same cases on every run. `SPREADGUARD_CASES` and `SPREADGUARD_SEED` ask for more, or for others.
pub fn config(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(setting("SPREADGUARD_SEED").unwrap_or(1).into());
    Config {
        cases: setting("SPREADGUARD_CASES").unwrap_or(cases),
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn setting(variable: &str) -> Option<u32> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

pub fn draw<S: Strategy>(strategy: &S, runner: &mut TestRunner) -> S::Value {
    strategy.new_tree(runner).unwrap().current()
}

fn one_of(values: Value) -> Json {
    let Value::Array(values) = values else { panic!("not a list") };
    select(values).boxed()
}

fn always(value: Json) -> Field {
    value.prop_map(Some).boxed()
}

/// Present so many times in ten, and otherwise absent or null.
fn sometimes(in_ten: u32, value: Json) -> Field {
    prop_oneof![in_ten * 4 => always(value), (10 - in_ten) * 3 => Just(None), 10 - in_ten => Just(Some(Value::Null))]
        .boxed()
}

/// Never null, as in a map of labels.
fn entry(in_ten: u32, values: Value) -> Field {
    proptest::option::weighted(f64::from(in_ten) / 10.0, one_of(values)).boxed()
}

fn object(fields: Vec<(&str, Field)>) -> Json {
    let (names, values): (Vec<String>, Vec<Field>) =
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).unzip();
    values
        .prop_map(move |values| {
            names.iter().zip(values).filter_map(|(name, value)| Some((name.clone(), value?))).collect()
        })
        .boxed()
}

fn list(item: Json, sizes: std::ops::Range<usize>) -> Json {
    vec(item, sizes).prop_map(Value::Array).boxed()
}

fn unknown() -> (&'static str, Field) {
    ("future~/field", entry(1, json!([7, {"a": [null]}])))
}

fn longest_key() -> String {
    format!("{}/{}", [63, 63, 63, 61].map(|length| "p".repeat(length)).join("."), "k".repeat(63))
}

fn longest_value() -> String {
    "v".repeat(63)
}

pub fn node(name: String, zoned_in_ten: u32) -> Json {
    let labels = object(vec![
        (HOSTNAME, always(Just(json!(name)).boxed())),
        ("kubernetes.io/os", entry(9, json!(["linux", "linux", "linux", "windows"]))),
        ("kubernetes.io/arch", entry(9, json!(["amd64", "arm64"]))),
        (
            ZONE,
            if zoned_in_ten == 10 {
                always(one_of(json!(["a", "b", "c"])))
            } else if zoned_in_ten == 0 {
                Just(None).boxed()
            } else {
                entry(zoned_in_ten, json!(["a", "b", ""]))
            },
        ),
        ("rack", entry(7, json!(["1", "2", "30", "a"]))),
        (
            "hypervisor",
            if zoned_in_ten == 6 { entry(5, json!(["h1", "h2"])) } else { always(one_of(json!(["h1", "h2", "h3"]))) },
        ),
        (ROLES[0], entry(2, json!([""]))),
        (ROLES[1], entry(6, json!([""]))),
    ]);
    let taint = object(vec![
        ("key", always(one_of(json!(["dedicated", "gpu"])))),
        ("value", entry(5, json!(["a", "b"]))),
        ("effect", always(one_of(json!(["NoSchedule", "NoExecute", "PreferNoSchedule"])))),
    ]);
    (labels, sometimes(3, list(taint, 0..2)))
        .prop_map(
            move |(labels, taints)| json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}}),
        )
        .boxed()
}

pub fn nodes(sizes: std::ops::Range<usize>) -> BoxedStrategy<Vec<Value>> {
    let shape = (sizes, select(&[0, 0, 6, 10]));
    shape
        .prop_flat_map(|(size, zoned)| (0..size).map(|index| node(format!("n{index}"), zoned)).collect::<Vec<_>>())
        .boxed()
}

fn requirement(keys: Value, values: Value, operators: &'static [&'static str]) -> Json {
    let parts = (
        one_of(keys),
        select(operators),
        list(one_of(values), 1..4),
        select(&["1", "2", "x"]),
        sometimes(2, Just(json!([])).boxed()),
    );
    let each = parts.prop_map(|(key, operator, values, bound, none)| {
        let mut requirement = json!({"key": key, "operator": operator});
        let values = match operator {
            "In" | "NotIn" => Some(values),
            "Gt" | "Lt" => Some(json!([bound])),
            _ => none,
        };
        requirement.as_object_mut().unwrap().extend(values.map(|values| ("values".to_owned(), values)));
        requirement
    });
    each.boxed()
}

fn node_term() -> Json {
    let keys =
        json!([ZONE, HOSTNAME, "rack", "rack", "kubernetes.io/os", "kubernetes.io/arch", ROLES[0], ROLES[1], "absent"]);
    let values = json!(["a", "b", "", "1", "30", "n0", "n1", "linux", "amd64"]);
    let expression = requirement(keys, values, &["In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let field = (select(&["In", "NotIn"]), select(&["n0", "n2"]))
        .prop_map(|(operator, name)| json!({"key": "metadata.name", "operator": operator, "values": [name]}));
    object(vec![
        ("matchExpressions", sometimes(9, list(expression, 1..3))),
        ("matchFields", sometimes(1, list(field.boxed(), 0..2))),
        unknown(),
    ])
}

fn selector() -> Json {
    let labels = object(vec![
        ("app", entry(9, json!(["api", "api", "api", "other"]))),
        (&longest_key(), entry(1, json!([longest_value()]))),
    ]);
    let expression =
        requirement(json!(["app", "tier"]), json!(["api", "web"]), &["In", "NotIn", "Exists", "DoesNotExist"]);
    object(vec![
        ("matchLabels", sometimes(9, labels)),
        ("matchExpressions", sometimes(2, list(expression, 0..3))),
        unknown(),
    ])
}

fn pod_rule(more: Vec<(&'static str, Field)>) -> Json {
    let keys = json!([
        ZONE,
        ZONE,
        ZONE,
        HOSTNAME,
        LEGACY_ZONE,
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/hostname",
        "rack",
        longest_key()
    ]);
    let label_keys = one_of(json!([[], ["pod-template-hash"], ["absent", "pod-template-hash"]]));
    let common = [
        ("topologyKey", always(one_of(keys))),
        ("labelSelector", sometimes(9, selector())),
        ("matchLabelKeys", sometimes(3, label_keys)),
        unknown(),
    ];
    let rule = object(common.into_iter().chain(more).collect());
    rule.prop_map(|rule| {
        if rule["labelSelector"].is_null() {
            with(rule, &json!({"matchLabelKeys": null, "mismatchLabelKeys": null}))
        } else {
            rule
        }
    })
    .boxed()
}

pub fn constraint() -> Json {
    let policy = || sometimes(2, one_of(json!(["Honor", "Ignore"])));
    let rule = pod_rule(vec![
        ("maxSkew", always(one_of(json!([1, 1, 2, i32::MAX])))),
        ("whenUnsatisfiable", always(one_of(json!(["DoNotSchedule", "ScheduleAnyway"])))),
        ("minDomains", sometimes(2, one_of(json!([1, 3])))),
        ("nodeAffinityPolicy", policy()),
        ("nodeTaintsPolicy", policy()),
    ]);
    rule.prop_map(|rule| {
        if rule["whenUnsatisfiable"] == "ScheduleAnyway" { with(rule, &json!({"minDomains": null})) } else { rule }
    })
    .boxed()
}

fn pod_affinity() -> Json {
    let term = pod_rule(vec![
        ("namespaces", sometimes(2, one_of(json!([[], [NAMESPACE], [NAMESPACE, "other"]])))),
        ("namespaceSelector", sometimes(1, one_of(json!([{}, {"matchLabels": {"team": "a"}}])))),
        ("mismatchLabelKeys", sometimes(1, one_of(json!([[], ["tenant"]])))),
    ]);
    let weighted = object(vec![("weight", always(one_of(json!([1, 100])))), ("podAffinityTerm", always(term.clone()))]);
    object(vec![(REQUIRED, sometimes(7, list(term, 0..3))), (PREFERRED, sometimes(4, list(weighted, 0..3))), unknown()])
}

/// Only what decides which nodes are usable.
pub fn node_rules() -> Json {
    let toleration = one_of(json!([
        {"operator": "Exists"}, {"key": "dedicated", "operator": "Exists"}, {"key": "gpu", "value": "a"}, {"key": "dedicated"},
        {"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, {"key": "dedicated", "operator": "Equal", "value": "b", "effect": "NoSchedule"},
    ]));
    let required = object(vec![("nodeSelectorTerms", always(list(node_term(), 1..4)))]);
    object(vec![
        ("nodeSelector", sometimes(3, one_of(json!([{}, {"kubernetes.io/os": "linux"}, {ROLES[1]: ""}])))),
        ("tolerations", sometimes(4, list(toleration, 0..3))),
        (
            "affinity",
            sometimes(
                6,
                object(vec![("nodeAffinity", sometimes(9, object(vec![(REQUIRED, sometimes(9, required))])))]),
            ),
        ),
    ])
}

pub fn spec() -> Json {
    let constraints = vec(constraint(), 0..4).prop_map(|mut all| {
        let mut seen = std::collections::HashSet::new();
        all.retain(|one| seen.insert(format!("{} {}", one["topologyKey"], one["whenUnsatisfiable"])));
        Value::Array(all)
    });
    let parts =
        (node_rules(), sometimes(1, pod_affinity()), sometimes(6, pod_affinity()), sometimes(6, constraints.boxed()));
    let each = parts.prop_map(|(mut spec, near, apart, constraints)| {
        for (name, rules) in [("podAffinity", near), ("podAntiAffinity", apart)] {
            rules.into_iter().for_each(|rules| spec["affinity"][name] = rules);
        }
        constraints.into_iter().for_each(|constraints| spec["topologySpreadConstraints"] = constraints);
        spec["containers"] = json!([{"name": "main", "image": "none"}]);
        spec
    });
    each.boxed()
}

/// A record that is junk, or whose edits are about the pod's own rules and bring in anything at all.
fn forged_record(spec: &Value) -> Json {
    let pick = |list: &Value| {
        one_of(if list.as_array().is_some_and(|list| !list.is_empty()) { list.clone() } else { json!([{}]) })
    };
    let flaws = json!([{}, {}, {}, {"maxSkew": 0}, {"topologyKey": ""}, {"minDomains": 2, "whenUnsatisfiable": "ScheduleAnyway"},
        {"matchLabelKeys": ["app"]}, {"labelSelector": {"matchLabels": {"app": "not valid"}}}, {"maxSkew": u32::MAX}]);
    let old = (constraint(), one_of(flaws)).prop_map(|(old, flaw)| with(old, &flaw)).boxed();
    let (own, terms) = (
        pick(&spec["topologySpreadConstraints"]),
        spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].clone(),
    );
    let edit = prop_oneof![
        own.clone().prop_map(|new| json!({"addConstraint": new})),
        (old.clone(), own).prop_map(|(old, new)| json!({"replaceConstraint": {"old": old, "new": new}})),
        (old, select(&[0, u64::MAX]))
            .prop_map(|(old, index)| json!({"removeConstraint": {"old": old, "index": index}})),
        pick(&spec["affinity"]["podAntiAffinity"][REQUIRED]).prop_map(|new| json!({"addRequiredAntiAffinity": new})),
        list(node_term(), 0..3).prop_map(move |old| json!({"mergeNodeTerms": {"old": old, "new": terms}})),
        one_of(
            json!([{"addNodeSelector": {"key": "kubernetes.io/os", "value": "linux"}}, {"op": "remove", "path": "/spec/containers/0"}])
        ),
    ];
    let record = (vec(edit, 1..3), any::<bool>())
        .prop_map(|(edits, hard)| json!({"version": 1, "findings": [], "hard": hard, "edits": edits}));
    prop_oneof![9 => record.prop_map(|record| record.to_string().into()), 1 => one_of(json!(["", "{", "[]"]))].boxed()
}

/// Sometimes within a record's length of the size limit, or right at it.
fn annotations(spec: &Value) -> Field {
    let ours = object(vec![
        (APPLIED, proptest::option::weighted(0.3, forged_record(spec)).boxed()),
        (PREVIEW, entry(1, json!(["stale"]))),
        ("spreadguard.io/skip", entry(1, json!(["true", "no-spread, dead-spread", "\u{1b}[2J"]))),
        ("spreadguard.io/merge-terms", entry(3, json!(["always", "always", "never", "?"]))),
    ]);
    let padded = (ours, proptest::option::weighted(0.1, 0..2500_usize)).prop_map(|(mut all, room)| {
        let used: usize =
            all.as_object().unwrap().iter().map(|(key, value)| key.len() + value.as_str().unwrap().len()).sum();
        room.into_iter().for_each(|room| {
            all["pad"] = "x".repeat(ANNOTATION_BYTES - used - "pad".len() - room.saturating_sub(200)).into();
        });
        all
    });
    sometimes(6, padded.boxed())
}

/// Mostly pods, whose owner is called `api` where they have one, and some DaemonSets.
pub fn subject() -> Json {
    let labels = object(vec![
        ("app", entry(9, json!(["api"]))),
        ("tier", entry(5, json!(["web"]))),
        ("tenant", entry(5, json!(["one"]))),
        ("pod-template-hash", entry(7, json!(["abc"]))),
        (&longest_key(), entry(5, json!([longest_value()]))),
        (REMEDY, entry(1, json!(["hard", "other"]))),
    ]);
    let owners = [
        "apps/v1 ReplicaSet",
        "apps/v1 ReplicaSet",
        "apps/v1 StatefulSet",
        "core.strimzi.io/v1beta2 StrimziPodSet",
        "batch/v1 Job",
        "",
        "daemons",
    ];
    let with_annotations = spec().prop_flat_map(|spec| (annotations(&spec), Just(spec)));
    let each = (with_annotations, sometimes(9, labels), select(owners.to_vec())).prop_map(
        |((annotations, spec), labels, owner)| {
            if owner == "daemons" {
                let mut daemons = workload("DaemonSet", 0, &json!({}));
                daemons["spec"]["template"]["spec"] = spec;
                daemons["spec"]["template"]["metadata"]["annotations"] = json!(annotations);
                daemons["metadata"]["annotations"] = json!(annotations);
                return daemons;
            }
            let mut pod = with(super::pod(owner, &json!({})), &json!({"metadata": {"labels": null}}));
            pod["spec"] = spec;
            let fields = [("labels", labels), ("annotations", annotations)]
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)));
            pod["metadata"].as_object_mut().unwrap().extend(fields);
            pod
        },
    );
    each.boxed()
}

pub fn policy() -> impl Strategy<Value = &'static str> {
    select(&[
        "",
        "",
        "remedy: soft",
        "remedy: anti-affinity",
        "topology: {fallbacks: [rack]}",
        "topology: {discover: false}",
        "rules: {dead-spread: warn, namespace-selector: fix}",
    ])
}
