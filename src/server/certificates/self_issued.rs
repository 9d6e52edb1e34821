//! Self-issued certificates: one Secret that the replicas share, and the `caBundle` that trusts it.
//!
//! Every replica runs the same loop. Writes carry the resource version that they are based on, so one wins a race
//! and the others read its result.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Resource as _};
use serde_json::json;
use tracing::{error, info, warn};

use super::issue::{Material, Order};
use super::pem::Identity;
use crate::cluster::{ApiError, Cluster};
use crate::server::metrics::Metrics;

const LONGEST_POLL: Duration = Duration::from_secs(2);
const LONGEST_SETTLING: Duration = Duration::from_mins(1);
const FIELDS: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];

#[derive(Debug, Clone)]
pub struct SelfIssued {
    pub namespace: String,
    pub secret: String,
    pub webhook_configuration: String,
    pub certificate_lifetime: Duration,
    pub authority_lifetime: Duration,
}

/// What is being served, and since when its CAs have been in the `caBundle` without a break.
#[derive(Default)]
struct Held {
    material: Material,
    trusted_since: Option<Instant>,
}

impl SelfIssued {
    /// Never returns. `serve` is only given certificates that the webhook configuration trusts.
    pub async fn run(&self, cluster: &Cluster, metrics: &Metrics, serve: impl Fn(Identity)) {
        let poll = LONGEST_POLL.min(self.certificate_lifetime / 20);
        let (mut held, mut last_error) = (Held::default(), String::new());
        loop {
            match self.reconcile(cluster, &mut held, &serve).await {
                Ok(()) => last_error.clear(),
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                Err(error) => {
                    metrics.certificate_errors.inc();
                    let error = format!("{error:#}");
                    if error != last_error {
                        error!(error, "certificate not kept up to date");
                        last_error = error;
                    }
                }
            }
            tokio::time::sleep(poll).await;
        }
    }

    async fn reconcile(&self, cluster: &Cluster, held: &mut Held, serve: impl Fn(Identity)) -> Result<()> {
        // Read before the Secret, so that a bundle from an older Secret can never replace one from a newer.
        let configurations = Api::<MutatingWebhookConfiguration>::all(cluster.client.clone());
        let configuration = (cluster
            .send("get mutatingwebhookconfigurations", configurations.get_opt(&self.webhook_configuration))
            .await?)
            .with_context(|| format!("there is no MutatingWebhookConfiguration {}", self.webhook_configuration))?;
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        let secret = cluster.send("get secrets", self.secrets(cluster).get_opt(&self.secret)).await?;
        let stored = secret.as_ref().map(material).unwrap_or_default();
        // A lost or damaged Secret is restored from what is being served, so that trust has no gap.
        let current = stored.check().map_or(&held.material, |()| &stored);

        let is_published = |material: &Material| {
            webhooks.iter().all(|webhook| {
                webhook.client_config.ca_bundle.as_ref().is_some_and(|ca| ca.0 == material.authorities.as_bytes())
            })
        };
        let settling = LONGEST_SETTLING.min(self.certificate_lifetime / 6);
        let has_settled = held.trusted_since.is_some_and(|since| since.elapsed() >= settling);
        let next = current.renewed(Order {
            hosts: &hosts(webhooks)?,
            now: Timestamp::now().as_second(),
            certificate_lifetime: self.certificate_lifetime.as_secs().try_into()?,
            authority_lifetime: self.authority_lifetime.as_secs().try_into()?,
            is_newest_trusted: has_settled && current.authorities == held.material.authorities && is_published(current),
        })?;

        if next != stored {
            if let (Err(error), true) = (stored.check(), stored != Material::default()) {
                warn!(error = format!("{error:#}"), secret = self.secret, "replacing a damaged certificate Secret");
            }
            self.store(cluster, secret, &next, configuration.owner_ref(&())).await?;
            info!(secret = self.secret, "certificate Secret written");
        }
        if !is_published(&next) {
            held.trusted_since = None;
            let bundle = ByteString(next.authorities.clone().into_bytes());
            let each: Vec<_> = webhooks
                .iter()
                .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
                .collect();
            let patch =
                json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": each});
            let (params, patch) = (
                PatchParams { field_manager: Some("spreadguard".into()), ..PatchParams::default() },
                Patch::Strategic(patch),
            );
            cluster
                .send(
                    "patch mutatingwebhookconfigurations",
                    configurations.patch(&self.webhook_configuration, &params, &patch),
                )
                .await?;
            info!(configuration = self.webhook_configuration, "caBundle written");
        }
        if next.authorities != held.material.authorities || held.trusted_since.is_none() {
            held.trusted_since = Some(Instant::now());
        }
        if next.certificate != held.material.certificate {
            serve(next.identity()?);
        }
        held.material = next;
        Ok(())
    }

    /// The webhook configuration owns the Secret, so that uninstalling takes it away too.
    async fn store(
        &self,
        cluster: &Cluster,
        existing: Option<Secret>,
        material: &Material,
        owner: Option<OwnerReference>,
    ) -> Result<(), ApiError> {
        let Material { authorities, authority_key, certificate, key } = material.clone();
        let values = [authorities, authority_key, certificate, key].map(|pem| ByteString(pem.into_bytes()));
        let data = FIELDS.map(String::from).into_iter().zip(values);
        let (secrets, params) = (self.secrets(cluster), PostParams::default());
        if let Some(mut secret) = existing {
            secret.data.get_or_insert_default().extend(data);
            return cluster.send("update secrets", secrets.replace(&self.secret, &params, &secret)).await.map(drop);
        }
        let metadata = ObjectMeta {
            name: Some(self.secret.clone()),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        let secret = Secret {
            metadata,
            type_: Some("kubernetes.io/tls".into()),
            data: Some(data.collect()),
            ..Secret::default()
        };
        cluster.send("create secrets", secrets.create(&params, &secret)).await.map(drop)
    }

    fn secrets(&self, cluster: &Cluster) -> Api<Secret> {
        Api::namespaced(cluster.client.clone(), &self.namespace)
    }
}

fn material(secret: &Secret) -> Material {
    let field = |name: &str| Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(name)?.0).into_owned());
    let [authorities, authority_key, certificate, key] = FIELDS.map(|name| field(name).unwrap_or_default());
    Material { authorities, authority_key, certificate, key }
}

/// The names under which the API server will call us.
fn hosts(webhooks: &[MutatingWebhook]) -> Result<Vec<String>> {
    let each = webhooks.iter().map(|webhook| {
        let config = &webhook.client_config;
        let by_service = config.service.as_ref().map(|service| format!("{}.{}.svc", service.name, service.namespace));
        let by_url =
            || Some(config.url.as_ref()?.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned());
        let host =
            by_service.or_else(by_url).with_context(|| format!("webhook {} has no usable address", webhook.name))?;
        Ok(host.parse::<std::net::IpAddr>().map_or(host, |address| address.to_string()))
    });
    each.collect()
}
