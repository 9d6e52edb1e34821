//! `spreadguard audit`.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Common, Status, complain, emit};
use crate::cluster::survey;
use crate::manifest::load_policy;
use crate::output::audit::{self, Audited};
use crate::output::json;
use crate::snapshot::Part;

#[derive(Args)]
pub struct AuditCommand {
    /// The namespace to audit [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = super::object_name)]
    namespace: Option<String>,
    /// Audit every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl AuditCommand {
    pub async fn run(self) -> Result<Status> {
        let settings = load_policy(self.common.policy.as_deref()).context("--policy")?;
        let access = self.common.access();
        let cluster = access.connect().await?;
        let namespace =
            (!self.all_namespaces).then(|| self.namespace.as_deref().unwrap_or(cluster.client.default_namespace()));
        // indicatif draws nothing unless standard error is a terminal.
        let style = ProgressStyle::with_template("reading {msg:22} {bar:30} {pos}/{len}")?;
        let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        // No rule reads budgets, so no permission on them is asked for.
        let (snapshot, mut errors) = survey(&cluster, |part| part != Part::Budget, namespace, &progress).await?;
        drop(progress);
        if snapshot.topology.is_empty() && errors.is_empty() {
            errors.push("the cluster has no node, so no rule was checked".to_owned());
        }

        let audit = audit::audit(&snapshot, errors, &settings, &access);
        emit(&match self.output {
            Format::Text => audit::render(&audit),
            Format::Json => json(&audit, true),
        })?;
        if let (Some(namespace), true) = (namespace, audit.workloads.is_empty() && audit.errors.is_empty()) {
            complain("note", &format!("namespace {namespace} has no workload; -A audits every namespace"));
        }
        audit.errors.iter().for_each(|error| complain("error", error));
        Ok(Status::of(!audit.errors.is_empty(), audit.workloads.iter().any(Audited::needs_attention)))
    }
}
