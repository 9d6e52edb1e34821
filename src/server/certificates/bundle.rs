//! Writing the `caBundle` of a mutating or a validating webhook configuration.

use std::fmt::Debug;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracing::info;

use super::issue::CertificateSet;
use crate::cluster::{ApiError, Cluster};

const MANAGER: &str = "spreadguard";

pub trait Configuration: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {}

impl<T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned> Configuration for T {}

pub fn trusts(webhook: &WebhookClientConfig, material: &CertificateSet) -> bool {
    webhook.ca_bundle.as_ref().is_some_and(|bundle| bundle.0 == material.authorities.as_bytes())
}

/// `webhooks` are the names of the configuration's entries.
pub async fn publish<C: Configuration>(
    cluster: &Cluster,
    configuration: &C,
    webhooks: impl Iterator<Item = &str>,
    material: &CertificateSet,
) -> Result<C, ApiError> {
    let bundle = ByteString(material.authorities.clone().into_bytes());
    let each: Vec<Value> = webhooks.map(|name| json!({"name": name, "clientConfig": {"caBundle": bundle}})).collect();
    let written = patch(cluster, configuration, json!({"webhooks": each})).await?;
    info!(kind = &*C::kind(&()), configuration = written.name_any(), "caBundle written");
    Ok(written)
}

/// While the `caBundle` is on record as ours, a server-side apply of another one fails with a conflict.
pub async fn disown(cluster: &Cluster, configuration: &impl Configuration) -> Result<(), ApiError> {
    let all = configuration.managed_fields().iter();
    let (ours, others): (Vec<_>, Vec<_>) = all.partition(|entry| entry.manager.as_deref() == Some(MANAGER));
    // The API server ignores an empty list.
    if !ours.is_empty() && !others.is_empty() {
        patch(cluster, configuration, json!({"metadata": {"managedFields": others}})).await?;
    }
    Ok(())
}

async fn patch<C: Configuration>(cluster: &Cluster, based_on: &C, mut change: Value) -> Result<C, ApiError> {
    change["metadata"]["resourceVersion"] = json!(based_on.resource_version());
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    let configurations = Api::<C>::all(cluster.client.clone());
    let step = format!("patch {}", C::plural(&()));
    cluster.send(&step, configurations.patch(&based_on.name_any(), &params, &Patch::Strategic(change))).await
}
