//! Asking for rebalancing's permissions before using them, so that their lack is said once and in plain words.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{AGAIN_IF_FAILED, Leader, LeaderConfig};
use crate::cluster::{ApiError, Cluster};
use crate::names::REBALANCE_LABEL;
use crate::server::events::EventTarget;
use crate::server::state::State;

const AGAIN_IF_LACKING: Duration = Duration::from_secs(10);

/// If they are not, it tells each namespace that is not yet in `told`, and returns when it is time to ask again.
pub async fn is_granted(state: &State, leader_config: &LeaderConfig, told: &mut HashSet<String>) -> bool {
    let mut labelled = state.view.rebalancing.subscribe();
    match first_lacking(&state.cluster, leader_config).await {
        Ok(None) => {
            told.clear();
            return true;
        }
        Ok(Some(lacking)) => {
            let names = labelled.borrow_and_update().clone();
            told.retain(|name| names.contains(name));
            for name in names.into_iter().filter(|name| told.insert(name.clone())) {
                state.events.say(&EventTarget::namespace(&name), "RebalancingUnavailable", (), || {
                    format!(
                        "{REBALANCE_LABEL} does nothing: spreadguard may not {lacking}. Set rebalance.enabled=true in \
                         its chart. New pods are still fixed"
                    )
                });
            }
            drop(timeout(AGAIN_IF_LACKING, labelled.changed()).await);
        }
        Err(error) => {
            warn!(%error, "rebalancing interrupted");
            sleep(AGAIN_IF_FAILED).await;
        }
    }
    false
}

async fn first_lacking(cluster: &Cluster, leader_config: &LeaderConfig) -> Result<Option<String>, ApiError> {
    let own = Some(&leader_config.namespace);
    let leases = "coordination.k8s.io";
    let needs = [
        (&["create"][..], "", "pods/eviction", None, None),
        (&["list", "watch", "patch"], "", "pods", None, None),
        (&["get"], "", "nodes", None, None),
        (&["create"], leases, "leases", own, None),
        (&["get", "patch"], leases, "leases", own, Some(&leader_config.lease)),
        (&["create"], "", "configmaps", own, None),
        (&["get", "list", "watch", "update"], "", "configmaps", own, Some(&leader_config.journal)),
    ];
    for (verbs, group, path, namespace, name) in needs {
        for verb in verbs {
            if !is_allowed(cluster, verb, (group, path), namespace, name).await? {
                let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
                return Ok(Some(format!("{verb} {path}{place}")));
            }
        }
    }
    Ok(None)
}

/// `path` is a resource, perhaps with a subresource.
pub async fn is_allowed(
    cluster: &Cluster,
    verb: &str,
    (group, path): (&str, &str),
    namespace: Option<&String>,
    name: Option<&String>,
) -> Result<bool, ApiError> {
    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
    let resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: Some(resource.to_owned()),
        subresource: Some(subresource.to_owned()),
        namespace: namespace.cloned(),
        name: name.cloned(),
        ..ResourceAttributes::default()
    });
    let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let reviews: Api<SelfSubjectAccessReview> = Api::all(cluster.client.clone());
    let answer = cluster.send("ask for permissions", reviews.create(&PostParams::default(), &review)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

impl Leader<'_> {
    /// RBAC from a release that only evicted lacks this. Moves that are under way are still finished.
    pub(super) async fn may_begin_moves(&self, namespace: &str) -> Result<bool, ApiError> {
        let name = namespace.to_owned();
        let is_granted = is_allowed(self.cluster, "list", ("", "services"), Some(&name), None).await?;
        if is_granted {
            self.told_of_permissions.borrow_mut().remove(namespace);
        } else if self.told_of_permissions.borrow_mut().insert(name) {
            self.state.events.say(&EventTarget::namespace(namespace), "RebalancingUnavailable", "services", || {
                "no pod is moved: spreadguard may not list services. Upgrade its RBAC and its fence with the chart, or \
                 apply rebalance.yaml and fence.yaml again. Scale-downs are still ordered"
                    .to_owned()
            });
        }
        Ok(is_granted)
    }
}
