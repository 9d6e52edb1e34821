//! Self-issued certificates: one Secret that the replicas share, and the `caBundle` that trusts it.
//!
//! Every replica runs the same loop. Writes carry the resource version that they are based on, so one wins a race
//! and the others read its result.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Resource as _};
use tracing::{error, info, warn};

use super::bundle::{disown, publish, trusts};
use super::issue::{CertificateRequest, CertificateSet};
use super::serving::Certificate;
use super::trust::{self, POLL, Registration};
use crate::cluster::{ApiError, Cluster};
use crate::server::metrics::Metrics;

const LONGEST_SETTLING: Duration = Duration::from_mins(1);
const AGAIN_IF_ABSENT: Duration = Duration::from_secs(6);
const FIELDS: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];

#[derive(Debug, Clone)]
pub struct SelfIssued {
    pub namespace: String,
    pub secret: String,
    pub registration: Registration,
    pub certificate_lifetime: Duration,
    pub authority_lifetime: Duration,
}

/// What is being served, and since when its CAs have been in the `caBundle` without a break.
struct Held {
    material: CertificateSet,
    trusted_since: Option<Instant>,
    /// `None` while the configuration for evictions is known to be there.
    next_look_for_evictions: Option<Instant>,
}

impl SelfIssued {
    /// Never returns. Only certificates that the webhook configuration trusts are served.
    pub async fn run(&self, cluster: &Cluster, metrics: &Metrics, served: &Certificate) {
        let poll = POLL.min(self.certificate_lifetime / 20);
        let mut held = Held {
            material: CertificateSet::default(),
            trusted_since: None,
            next_look_for_evictions: Some(Instant::now()),
        };
        let mut last_error = String::new();
        loop {
            match self.reconcile(cluster, &mut held, metrics, served).await {
                Ok(()) => last_error.clear(),
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                Err(error) => {
                    metrics.certificate_errors.inc();
                    let error = format!("{error:#}");
                    if error != last_error {
                        error!(error, "certificate not kept up to date");
                        last_error = error;
                    }
                    drop(self.registration.check(cluster, served).await);
                }
            }
            tokio::time::sleep(poll).await;
        }
    }

    async fn reconcile(
        &self,
        cluster: &Cluster,
        held: &mut Held,
        metrics: &Metrics,
        served: &Certificate,
    ) -> Result<()> {
        // Read before the Secret, so that a bundle from an older Secret can never replace one from a newer.
        let mut configuration = self.registration.read(cluster).await?.with_context(|| self.registration.absence())?;
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        let secret = cluster.send("get secrets", self.secrets(cluster).get_opt(&self.secret)).await?;
        let stored = secret.as_ref().map(material).unwrap_or_default();
        // A lost or damaged Secret is restored from what is being served, so that trust has no gap.
        let current = stored.check().map_or(&held.material, |()| &stored);

        let is_published =
            |material: &CertificateSet| webhooks.iter().all(|webhook| trusts(&webhook.client_config, material));
        let settling = LONGEST_SETTLING.min(self.certificate_lifetime / 6);
        let has_settled = held.trusted_since.is_some_and(|since| since.elapsed() >= settling);
        let next = current.renewed(CertificateRequest {
            hosts: &webhooks.iter().map(trust::host).collect::<Result<Vec<_>>>()?,
            now: Timestamp::now().as_second(),
            certificate_lifetime: self.certificate_lifetime.as_secs().try_into()?,
            authority_lifetime: self.authority_lifetime.as_secs().try_into()?,
            is_newest_trusted: has_settled && current.authorities == held.material.authorities && is_published(current),
        })?;

        if next != stored {
            if let (Err(error), true) = (stored.check(), stored != CertificateSet::default()) {
                warn!(error = format!("{error:#}"), secret = self.secret, "replacing a damaged certificate Secret");
            }
            self.store(cluster, secret, &next, configuration.owner_ref(&())).await?;
            info!(secret = self.secret, "certificate Secret written");
        }
        if !is_published(&next) {
            held.trusted_since = None;
            let names = webhooks.iter().map(|webhook| &*webhook.name);
            configuration = publish(cluster, &configuration, names, &next).await?;
        }
        if next.authorities != held.material.authorities || held.trusted_since.is_none() {
            held.trusted_since = Some(Instant::now());
        }
        if next.certificate != held.material.certificate {
            served.set(next.identity()?, metrics);
        }
        held.material = next;
        served.set_doubt(None);
        disown(cluster, &configuration).await?;
        Ok(self.publish_for_evictions(cluster, held).await?)
    }

    /// Drain protection's configuration has the same name and Service, and most installations have none. Its trouble
    /// makes no replica unready, since pods are still fixed.
    async fn publish_for_evictions(&self, cluster: &Cluster, held: &mut Held) -> Result<(), ApiError> {
        const RESOURCE: (&str, &str) = ("admissionregistration.k8s.io", "validatingwebhookconfigurations");
        let name = &self.registration.0;
        match held.next_look_for_evictions {
            Some(time) if Instant::now() < time => return Ok(()),
            None => {}
            // A refused request would show in the audit log.
            Some(_) => {
                held.next_look_for_evictions = Some(Instant::now() + AGAIN_IF_ABSENT);
                if !cluster.is_allowed("patch", RESOURCE, None, Some(name)).await? {
                    return Ok(());
                }
            }
        }
        held.next_look_for_evictions = Some(Instant::now() + AGAIN_IF_ABSENT);
        let configurations = Api::<ValidatingWebhookConfiguration>::all(cluster.client.clone());
        let mut configuration =
            match cluster.send("get validatingwebhookconfigurations", configurations.get(name)).await {
                Err(ApiError { code: Some(403 | 404), .. }) => return Ok(()),
                other => other?,
            };
        held.next_look_for_evictions = None;
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        if !webhooks.iter().all(|webhook| trusts(&webhook.client_config, &held.material)) {
            let names = webhooks.iter().map(|webhook| &*webhook.name);
            configuration = publish(cluster, &configuration, names, &held.material).await?;
        }
        disown(cluster, &configuration).await
    }

    /// The webhook configuration owns the Secret, so that uninstalling takes it away too.
    async fn store(
        &self,
        cluster: &Cluster,
        existing: Option<Secret>,
        material: &CertificateSet,
        owner: Option<OwnerReference>,
    ) -> Result<(), ApiError> {
        let CertificateSet { authorities, authority_key, certificate, key } = material.clone();
        let values = [authorities, authority_key, certificate, key].map(|pem| ByteString(pem.into_bytes()));
        let data = FIELDS.map(String::from).into_iter().zip(values);
        let secrets = self.secrets(cluster);
        let params = PostParams::default();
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

fn material(secret: &Secret) -> CertificateSet {
    let field = |name: &str| Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(name)?.0).into_owned());
    let [authorities, authority_key, certificate, key] = FIELDS.map(|name| field(name).unwrap_or_default());
    CertificateSet { authorities, authority_key, certificate, key }
}
