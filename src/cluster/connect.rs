//! Finding the cluster, as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::Api;

#[derive(Debug, Clone, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Access {
    /// Reads credentials, and makes no request. Without any kubeconfig, it takes those of the pod that it runs in.
    pub async fn connect(&self) -> Result<Api> {
        let from_environment = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()).map(PathBuf::from);
        let named = self.kubeconfig.as_ref().or(from_environment.as_ref());
        let source = || format!("kubeconfig {}", named.map_or("~/.kube/config".into(), |path| path.to_string_lossy()));
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let config = match file {
            Ok(file) => Config::from_custom_kubeconfig(file, &options).await.map_err(first_line),
            Err(error) if named.is_none() && self.context.is_none() => {
                Config::incluster().map_err(|_| first_line(error))
            }
            Err(error) => Err(first_line(error)),
        };
        let mut config = config.with_context(source)?;
        config.connect_timeout = Some(Duration::from_secs(10));
        let server = config.cluster_url.to_string();
        Ok(Api::new(Client::try_from(config).map_err(first_line).with_context(source)?, server))
    }
}

/// The lines after the first quote the file, which holds credentials.
fn first_line(error: impl std::error::Error) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
