//! What has to be known before a pod is taken out of service, and that no watch shows.

use serde_json::Value;

use super::mover::template_hash;
use crate::cluster::{ApiError, Cluster, Lookups, resource};
use crate::policy::why_a_service_allows_no_surge;
use crate::workload::{OwnerRef, ordinal, parse};

/// Why a pod of this ReplicaSet would not keep serving without its `pod-template-hash`, or may not lose that.
pub async fn why_not_detachable(
    lookups: &Lookups,
    namespace: &str,
    replica_set: &OwnerRef,
    can_be_found_again: bool,
) -> Result<Option<String>, ApiError> {
    if !can_be_found_again {
        return Ok(Some(
            "its pods or their ReplicaSet were adopted, so a detached pod could not be found again".to_owned(),
        ));
    }
    let services = lookups.services_of_one_revision(namespace).await?;
    Ok(services.get(template_hash(replica_set)).map(|name| why_a_service_allows_no_surge(name)))
}

/// How many pods an owner of any kind asks for, if that can be read. CloudNativePG has `instances`, Strimzi a list of
/// `pods`, and most others `replicas`.
pub async fn members_wanted(cluster: &Cluster, namespace: &str, owner: &OwnerRef) -> Result<Option<usize>, ApiError> {
    let owners = resource((&owner.api_version, &owner.kind));
    let spec = match cluster.get(&owners, Some(namespace), &owner.name, |json| parse::<Value>(json)).await {
        Ok(mut stored) => stored["spec"].take(),
        Err(ApiError { code: Some(403 | 404), .. }) => return Ok(None),
        Err(error) => return Err(error),
    };
    let number = spec["instances"].as_u64().or(spec["replicas"].as_u64()).and_then(|count| count.try_into().ok());
    Ok(number.or(spec["pods"].as_array().map(Vec::len)))
}

/// A gap in the numbers of these pods is taken for a missing member.
pub fn members_by_ordinal<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    let ordinals: Vec<u32> = names.map(ordinal).collect::<Option<_>>().unwrap_or_default();
    // Sets count from 0 or from 1.
    let first = ordinals.iter().min().map_or(0, |first| *first.min(&1));
    ordinals.iter().max().map_or(0, |last| (last - first) as usize + 1)
}
