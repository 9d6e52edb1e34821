//! Placement fields that are misspelt or indented wrongly. kubectl refuses them, and reading past them would judge a
//! rule that is not there. A field that resembles none of ours is from a newer Kubernetes, and is let through.

use serde_json::Value;

use super::prune::STRING_MAPS;
use crate::text::within_edits;
use crate::workload::{AFFINITY, CONSTRAINTS, Invalid, Kind, NODE_SELECTOR, PREFERRED, REQUIRED};

const POD_SPEC: &[&str] = &[AFFINITY, CONSTRAINTS, NODE_SELECTOR, "tolerations"];
const WORKLOAD_SPEC: &[&str] = &["replicas"];
const TERM: &[&str] =
    &["topologyKey", "labelSelector", "namespaces", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys"];
const SELECTOR: &[&str] = &["matchLabels", "matchExpressions"];
const REQUIREMENT: &[&str] = &["key", "operator", "values"];

/// The fields that belong in each field.
const CHILDREN: [(&[&str], &[&str]); 10] = [
    (&[AFFINITY], &["nodeAffinity", "podAffinity", "podAntiAffinity"]),
    (&["nodeAffinity", "podAffinity", "podAntiAffinity"], &[REQUIRED, PREFERRED]),
    (&[REQUIRED], &["nodeSelectorTerms"]),
    (&[REQUIRED, "podAffinityTerm"], TERM),
    (&[PREFERRED], &["weight", "preference", "podAffinityTerm"]),
    (&["nodeSelectorTerms", "preference"], &["matchExpressions", "matchFields"]),
    (&["labelSelector", "namespaceSelector"], SELECTOR),
    (&["matchExpressions", "matchFields"], REQUIREMENT),
    (&["tolerations"], &["key", "operator", "value", "effect", "tolerationSeconds"]),
    (
        &[CONSTRAINTS],
        &[
            "maxSkew",
            "topologyKey",
            "whenUnsatisfiable",
            "labelSelector",
            "matchLabelKeys",
            "minDomains",
            "nodeAffinityPolicy",
            "nodeTaintsPolicy",
        ],
    ),
];

pub fn check(kind: Kind, object: &Value) -> Result<(), Invalid> {
    let path = kind.pod_spec_path();
    let mut value = object;
    for (depth, name) in path.iter().enumerate() {
        value = &value[*name];
        let expected = if depth + 1 == path.len() { POD_SPEC } else { WORKLOAD_SPEC };
        fields(value, &|name| expected.contains(&name)).map_err(|fault| fault.under(&path[..=depth]))?;
        // A remedy copies the workload's selector.
        if path.get(depth + 1) == Some(&"template") && !kind.selects_by_map() {
            fields(&value["selector"], &|name| SELECTOR.contains(&name))
                .map_err(|fault| fault.under(&["selector"]).under(&path[..=depth]))?;
        }
    }
    Ok(())
}

fn fields(value: &Value, belongs: &dyn Fn(&str) -> bool) -> Result<(), Invalid> {
    if let Value::Array(items) = value {
        let mut numbered = items.iter().enumerate();
        return numbered
            .try_for_each(|(index, item)| fields(item, belongs).map_err(|fault| fault.under(&[&index.to_string()])));
    }
    for (name, child) in value.as_object().into_iter().flatten() {
        if !belongs(name) {
            unexpected_field(name, belongs)?;
        } else if !STRING_MAPS.contains(&name.as_str()) {
            let is_child = |field: &str| {
                CHILDREN.iter().any(|(parents, all)| parents.contains(&name.as_str()) && all.contains(&field))
            };
            fields(child, &is_child).map_err(|fault| fault.under(&[name]))?;
        }
    }
    Ok(())
}

fn unexpected_field(name: &str, belongs: &dyn Fn(&str) -> bool) -> Result<(), Invalid> {
    let known = || CHILDREN.iter().flat_map(|(_, fields)| *fields).chain(POD_SPEC).chain(WORKLOAD_SPEC);
    let resembles = |field: &str| {
        let slips = if field.len() < 10 { 1 } else { 2 };
        // `requiredDuringSchedulingRequiredDuringExecution` was proposed, and never built.
        field.eq_ignore_ascii_case(name)
            || within_edits(field, name, slips)
            || (field.len() > 40 && name.starts_with(&field[..14]))
    };
    match known().find(|field| belongs(field) && resembles(field)) {
        Some(meant) => Err(Invalid::new(&[name], format!("unknown field; did you mean `{meant}`?"))),
        None if known().any(|field| *field == name) => {
            Err(Invalid::new(&[name], "this field does not belong here; check its indentation"))
        }
        None => Ok(()),
    }
}
