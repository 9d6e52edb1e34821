//! Whether a controller has finished what it was last asked to do.

use serde::Deserialize;

use crate::workload::read::or_default;
use crate::workload::{Kind, parse};

/// Whether all the replicas that it wants are available and of its newest template, and it has no others. A manifest
/// has no status, and is.
pub(super) fn is_steady(kind: Kind, json: &str) -> bool {
    let Ok(Object { metadata, spec, status }) = parse(json) else { return true };
    let wanted = spec.replicas.unwrap_or(1);
    let updated = if kind.is_replica_set() { wanted } else { status.updated_replicas };
    let counts = [status.replicas, status.available_replicas, updated];
    status.observed_generation.is_none_or(|seen| seen >= metadata.generation && counts == [wanted; 3])
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    generation: u64,
}

#[derive(Deserialize)]
struct Spec {
    replicas: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<u64>,
    replicas: u32,
    available_replicas: u32,
    updated_replicas: u32,
}
