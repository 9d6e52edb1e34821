//! `spreadguard serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use tracing::Level;

use super::daemon::{LogFormat, address, at_least, start_logging};
use super::{Common, Status};
use crate::server::certificates::{Registration, SelfIssued};
use crate::server::{self, LeaderConfig, Options, Tls};

const SELF_ISSUED: &str = "Self-issued certificates (without --tls-cert)";

#[derive(Args)]
pub struct Serve {
    /// Where to answer /mutate, /evict, /healthz and /readyz, over TLS
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    /// Where to answer /metrics, over plain HTTP [default: off]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// A PEM certificate chain, reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The webhook configuration that must trust the certificate for it to be ready. A self-issued one is put in
    /// its caBundle [default: spreadguard, or with --tls-cert none]
    #[arg(long, value_name = "NAME", value_parser = super::object_name)]
    webhook_config: Option<String>,
    #[command(flatten)]
    common: Common,
    /// Leave objects alone once the API server has been out of reach for this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = at_least::<3>)]
    max_cache_age: Duration,
    /// Keep answering for this long after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = at_least::<0>)]
    shutdown_delay: Duration,
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    /// The form of the log on standard error
    log_format: LogFormat,
    /// error, warn, info, or debug for a line a review
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// Where its own Secret, Lease and ConfigMap are [default: the pod's namespace, or the kubeconfig context's]
    #[arg(short, long, value_name = "NS", value_parser = super::object_name)]
    namespace: Option<String>,
    /// The Lease that picks the replica which rebalances. Moves are noted in the ConfigMap NAME-moves
    #[arg(long, value_name = "NAME", default_value = "spreadguard", value_parser = super::object_name)]
    lease: String,

    /// The Secret in which the replicas share them
    #[arg(long, value_name = "NAME", default_value = "spreadguard-tls", value_parser = super::object_name, help_heading = SELF_ISSUED)]
    tls_secret: String,
    /// How long a serving certificate lasts; it is renewed halfway
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = at_least::<6>, help_heading = SELF_ISSUED)]
    cert_lifetime: Duration,
    /// How long a CA lasts; its successor overlaps it by a third
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = at_least::<18>, help_heading = SELF_ISSUED)]
    ca_lifetime: Duration,
}

impl Serve {
    pub async fn run(self) -> Result<Status> {
        ensure!(
            self.ca_lifetime / 3 >= self.cert_lifetime,
            "--ca-lifetime must be at least three times --cert-lifetime"
        );
        start_logging(self.log_format, self.log_level);
        let cluster = self.common.cluster.access().connect().await?;
        let namespace = self.namespace.unwrap_or_else(|| cluster.client.default_namespace().to_owned());
        let registration = self.webhook_config.map(Registration);
        let tls = match self.tls_cert.zip(self.tls_key) {
            Some((certificate, key)) => Tls::Files { certificate, key, registration },
            None => Tls::SelfIssued(SelfIssued {
                namespace: namespace.clone(),
                secret: self.tls_secret,
                registration: registration.unwrap_or_else(|| Registration("spreadguard".to_owned())),
                certificate_lifetime: self.cert_lifetime,
                authority_lifetime: self.ca_lifetime,
            }),
        };
        let options = Options {
            listen: self.listen,
            metrics_listen: self.metrics_listen,
            tls,
            leader_config: LeaderConfig::new(namespace, self.lease),
            policy: self.common.policy,
            max_cache_age: self.max_cache_age,
            shutdown_delay: self.shutdown_delay,
        };
        server::serve(options, cluster).await.map(|()| Status::Clean)
    }
}
