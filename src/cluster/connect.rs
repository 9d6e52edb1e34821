//! Finding the cluster, as kubectl does.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kube::client::RustlsTlsError;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use rustls::CertificateError;

use super::Cluster;

#[derive(Debug, Clone, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Access {
    /// Reads credentials, and makes no request. Without any kubeconfig, it takes those of the pod that it runs in.
    pub async fn connect(&self) -> Result<Cluster> {
        let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()).map(PathBuf::from);
        let named = self.kubeconfig.as_ref().or(listed.as_ref());
        let source = || format!("kubeconfig {}", named.map_or("~/.kube/config".into(), |path| path.to_string_lossy()));
        let file = match (&self.kubeconfig, &listed) {
            (Some(path), _) => Kubeconfig::read_from(path),
            (None, Some(paths)) => merge_existing(&std::env::split_paths(paths).collect::<Vec<_>>()),
            (None, None) => Kubeconfig::read(),
        };
        let config = match file {
            Ok(file) => self.configure(file).await,
            Err(error) if named.is_none() && self.context.is_none() => {
                Config::incluster().map_err(|_| first_line(error))
            }
            Err(error) => Err(first_line(error)),
        };
        let mut config = config.with_context(source)?;
        config.connect_timeout = Some(Duration::from_secs(10));
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config.clone()).map_err(explain).with_context(source)?;
        Ok(Cluster { client, server, config: Some(config.into()) })
    }

    async fn configure(&self, mut file: Kubeconfig) -> Result<Config> {
        let context = self.context.as_ref().or(file.current_context.as_ref());
        let context = file.contexts.iter().find(|one| Some(&one.name) == context).and_then(|one| one.context.as_ref());
        let chosen = file.clusters.iter_mut().find(|one| context.is_some_and(|context| context.cluster == one.name));
        let (mut has_own_proxy, mut is_guessed_plain) = (false, false);
        if let Some(cluster) = chosen.and_then(|one| one.cluster.as_mut()) {
            has_own_proxy = cluster.proxy_url.as_ref().is_some_and(|url| !url.is_empty());
            let uses_tls = cluster.certificate_authority.is_some()
                || cluster.certificate_authority_data.is_some()
                || cluster.insecure_skip_tls_verify == Some(true);
            if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
                server.insert_str(0, if uses_tls { "https://" } else { "http://" });
                is_guessed_plain = !uses_tls;
            }
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(first_line)?;
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        ensure!(!host.is_empty(), "its server names no host");
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        if is_loopback && !has_own_proxy {
            config.proxy_url = None;
        }
        // Nobody has asked for credentials to be sent in the clear.
        if is_guessed_plain {
            config.auth_info = AuthInfo::default();
        }
        Ok(config)
    }
}

/// Files that do not exist are passed over, unless none does. The first to set a value wins.
fn merge_existing(paths: &[PathBuf]) -> Result<Kubeconfig, KubeconfigError> {
    let existing: Vec<&PathBuf> = paths.iter().filter(|path| path.exists()).collect();
    let wanted = if existing.is_empty() { paths.iter().collect() } else { existing };
    wanted.into_iter().try_fold(Kubeconfig::default(), |merged, path| {
        let mut next = Kubeconfig::read_from(path)?;
        next.current_context.take_if(|name| name.is_empty());
        merged.merge(next)
    })
}

/// kube calls every fault in a client's identity an invalid private key.
fn explain(error: kube::Error) -> anyhow::Error {
    let kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(rustls::Error::InvalidCertificate(fault))) = &error
    else {
        return first_line(error);
    };
    match fault {
        CertificateError::Other(other) if other.0.downcast_ref() == Some(&webpki::Error::UnsupportedCertVersion) => {
            anyhow!(
                "the client certificate is X.509 v1, and only v3 is supported; issue it again with an extension, such as \
             extendedKeyUsage=clientAuth"
            )
        }
        other => anyhow!("the client certificate is not valid: {other}"),
    }
}

/// The lines after the first quote the file, which holds credentials.
fn first_line(error: impl std::error::Error) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
