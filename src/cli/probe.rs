//! `spreadguard probe`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep};

use super::{ClusterFlags, Status, emit, stdout_page};
use crate::cluster::ApiError;
use crate::names::{MODE_LABEL, PROTECT_DRAINS_LABEL};
use crate::render::PLAIN;
use crate::server::{ProbeAnswer, probe, probe_evictions};

pub const EXIT_CODES: &str = "Exits 0 if the webhook is called, 1 if it is not, and 2 on an error.";

/// A new namespace takes no pod until it has a ServiceAccount, and a new webhook is not called at once.
const TIME_ALLOWED: Duration = Duration::from_secs(10);
const USUAL_CAUSES: [&str; 4] = [
    "The API server cannot reach pod addresses, as on EKS with an overlay network. Set hostNetwork=true in the chart.",
    "A firewall or a NetworkPolicy keeps the API server from the webhook's port, as in a private GKE cluster.",
    "The webhook is not installed, has no ready replica, or excludes this namespace.",
    "Another mutating webhook refused the pod first.",
];

#[derive(Args)]
pub struct ProbeCommand {
    /// A namespace that is labelled spreadguard.io/mode=enforce [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = super::object_name)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl ProbeCommand {
    pub async fn run(self) -> Result<Status> {
        let cluster = self.cluster.access().connect().await?;
        let name = self.namespace.unwrap_or_else(|| cluster.client.default_namespace().to_owned());
        let namespaces: Api<Namespace> = Api::all(cluster.client.clone());
        let namespace = cluster.send("get namespaces", namespaces.get(&name)).await?;
        let enforces = namespace.labels().get(MODE_LABEL).is_some_and(|mode| mode == "enforce");
        ensure!(enforces, "namespace {name} is not labelled {MODE_LABEL}=enforce, so the webhook would not answer");
        let may_probe = cluster.is_allowed("patch", ("", "pods"), Some(&name), None).await?;
        ensure!(may_probe, "the probe is a dry run that needs permission to patch pods in {name}");

        let protects_drains = namespace.labels().get(PROTECT_DRAINS_LABEL).is_some_and(|value| value == "true");
        let may_evict =
            !protects_drains || cluster.is_allowed("create", ("", "pods/eviction"), Some(&name), None).await?;
        ensure!(may_evict, "the probe of drain protection is a dry run that needs permission to evict pods in {name}");

        let mut page = stdout_page();
        if !is_heard(async || probe(&cluster, &name, "").await).await? {
            page.line(0, PLAIN, format!("The API server does not call the webhook for new pods in {name}."));
            page.line(0, PLAIN, "Pods are admitted as written. These are the usual causes:");
            USUAL_CAUSES.iter().for_each(|cause| page.line(1, PLAIN, format!("- {cause}")));
            return emit(&page.finish()).map(|()| Status::Findings);
        }
        page.line(0, PLAIN, format!("The API server calls the webhook for new pods in {name}."));
        if protects_drains {
            if !is_heard(async || probe_evictions(&cluster, &name).await).await? {
                page.line(0, PLAIN, "Drain protection does not answer for evictions there, so none is held.");
                page.line(
                    0,
                    PLAIN,
                    "Set protectDrains.enabled=true in the chart. If it is set, see spreadguard's log.",
                );
                return emit(&page.finish()).map(|()| Status::Findings);
            }
            page.line(0, PLAIN, "It calls drain protection for evictions there too.");
        }
        emit(&page.finish()).map(|()| Status::Clean)
    }
}

async fn is_heard(ask: impl AsyncFn() -> Result<ProbeAnswer, ApiError>) -> Result<bool> {
    let deadline = Instant::now() + TIME_ALLOWED;
    while ask().await? == ProbeAnswer::No {
        if Instant::now() > deadline {
            return Ok(false);
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(true)
}
