//! Asking the API server, before a move, what would come of each of its writes. All of these change nothing.

use std::sync::Arc;

use kube::api::{ListParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::leader::Leader;
use crate::analysis::rebalance::MoveBlocker;
use crate::cluster::{RawObject, resource};
use crate::server::moves::{members_by_ordinal, members_wanted, why_not_detachable};
use crate::snapshot::{Pod, ResourceKind, Resources};
use crate::workload::{OwnerRef, PER_POD_LABELS, parse};

/// Whether the pod would keep serving without its `pod-template-hash`, and may lose that.
pub async fn check_detaching(leader: &Leader<'_>, pod: &Pod, replica_set: &OwnerRef) -> Result<(), MoveBlocker> {
    let known = leader.caches.get(&pod.namespace).and_then(|cache| {
        let cached = cache.pods.get(&*pod.name)?;
        Some((cached.version(&pod.namespace, &pod.name, replica_set), cached.shared_spec.is_detachable))
    });
    let (version, is_detachable) = known.ok_or_else(MoveBlocker::changing)?;
    let obstacle = why_not_detachable(&leader.state.lookups, &pod.namespace, replica_set, is_detachable).await;
    match obstacle.map_err(|error| leader.failed(error))? {
        Some(why) => Err(MoveBlocker::new(why)),
        None => leader.detach(Some(version), true).await,
    }
}

/// Creates the replacement as a dry run, and returns its requests. `None` where spreadguard may not create pods.
/// `stored_owner` is the ReplicaSet or the StatefulSet, if it has one.
pub async fn try_replacement(
    leader: &Leader<'_>,
    pod: &Pod,
    owner: &OwnerRef,
    stored_owner: Option<&Value>,
) -> Result<Option<Arc<Resources>>, MoveBlocker> {
    let may_create = leader.cluster.is_allowed("create", ("", "pods"), Some(&pod.namespace), None).await;
    if !may_create.map_err(|error| leader.failed(error))? {
        return Ok(None);
    }
    let mut new = match stored_owner {
        Some(controller) => from_template(controller, pod),
        None => copy_of(&stored_pod(leader, pod).await?),
    };
    // The old pod still has the name that a member would get.
    json_patch::merge(
        &mut new,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": format!("{}-", pod.name), "ownerReferences": [owner]}}),
    );
    let pods = leader.cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(&pod.namespace));
    let creating = async {
        let params = PostParams { dry_run: true, field_manager: None };
        let request = Request::new(pods.resource_url()).create(&params, new.to_string().into_bytes());
        leader.cluster.client.request_text(request.map_err(kube::Error::BuildRequest)?).await
    };
    let answer = leader.cluster.send("create pods", creating).await;
    let answer = answer.map_err(|error| leader.refused("the API server would refuse a replacement", error))?;
    let requests = Pod::read(&answer, "").ok().flatten().and_then(|(admitted, _)| admitted.requests);
    requests.map(Some).ok_or_else(|| MoveBlocker::new("what a replacement would request is unreadable"))
}

/// An operator's set has no controller of Kubernetes' own to say that a member is missing.
pub async fn check_members(
    leader: &Leader<'_>,
    namespace: &str,
    owner: &OwnerRef,
    pods: &[&Pod],
) -> Result<(), MoveBlocker> {
    let wanted = members_wanted(leader.cluster, namespace, owner).await.map_err(|error| leader.failed(error))?;
    let (expected, basis) = if let Some(wanted) = wanted {
        (wanted, "it asks for")
    } else {
        let seen = leader.caches.owner_state(namespace, &owner.uid).map_or(0, |known| known.most_pods);
        (
            seen.max(members_by_ordinal(pods.iter().map(|pod| &*pod.name))),
            "its size could not be read, and it seems to have had",
        )
    };
    if pods.len() < expected {
        return Err(
            MoveBlocker::new("a member is missing").because(format!("{basis} {expected}, and has {}", pods.len()))
        );
    }
    Ok(())
}

/// By a list, as spreadguard may not get pods.
async fn stored_pod(leader: &Leader<'_>, pod: &Pod) -> Result<Value, MoveBlocker> {
    let mut found = None;
    let keep = |stored: &RawObject, _| found = parse::<Value>(stored.json()).ok();
    let params = ListParams::default().fields(&format!("metadata.name={}", pod.name));
    let listing =
        leader.cluster.list(&resource(ResourceKind::Pod.type_names()), Some(&pod.namespace), params, keep).await;
    listing.map_err(|error| leader.failed(error))?;
    found.ok_or_else(MoveBlocker::changing)
}

fn from_template(controller: &Value, old: &Pod) -> Value {
    let template = &controller["spec"]["template"];
    let mut new = json!({"metadata": {"labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]}, "spec": template["spec"]});
    for (key, value) in old.labels.iter().filter(|(key, _)| PER_POD_LABELS.contains(&key.as_str())) {
        new["metadata"]["labels"][key] = value.as_str().into();
    }
    let mut volumes = template["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    let claim_templates = controller["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    for name in claim_templates.filter_map(|claim| claim["metadata"]["name"].as_str()) {
        volumes.retain(|volume| volume["name"] != name);
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{}", old.name)}}));
    }
    new["spec"]["volumes"] = volumes.into();
    new
}

/// An operator's pod, without what the API server and the scheduler have added and would refuse from a client.
fn copy_of(old: &Value) -> Value {
    let mut new = json!({"metadata": {"labels": old["metadata"]["labels"], "annotations": old["metadata"]["annotations"]}, "spec": old["spec"]});
    json_patch::merge(&mut new, &json!({"spec": {"nodeName": null, "ephemeralContainers": null}}));
    remove_label_keys(&mut new["spec"]);
    new
}

/// The API server has merged them into the selectors beside them.
fn remove_label_keys(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| name != "matchLabelKeys" && name != "mismatchLabelKeys");
            fields.values_mut().for_each(remove_label_keys);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_label_keys),
        _ => {}
    }
}
