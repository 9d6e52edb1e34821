//! `spreadguard audit`.

use anyhow::{Result, bail};
use clap::Args;
use indicatif::ProgressBar;
use k8s_openapi::jiff::Timestamp;

use super::dump::DumpFlag;
use super::live_policy::LivePolicy;
use super::{Common, Format, Status, Verbosity, complain, emit, emit_stream, progress};
use crate::analysis::LiveCluster;
use crate::analysis::audit::{self, Audit, Scope, Target, WorkloadAudit};
use crate::cluster::{ApiError, Cluster, SnapshotReader};
use crate::manifest::dump::Dump;
use crate::policy::Policy;
use crate::render::{self, Shown};
use crate::snapshot::{Gaps, ResourceKind, Snapshot};
use crate::text::nearest;

#[derive(Args)]
pub struct AuditCommand {
    /// One workload or pod, to explain node group by node group
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    /// The namespace to audit [default: the context's; in a dump, all]
    #[arg(short, long, value_name = "NS", value_parser = super::object_name)]
    namespace: Option<String>,
    /// Audit every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    dump: DumpFlag,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    common: Common,
}

impl AuditCommand {
    pub async fn run(self) -> Result<Status> {
        let bar = progress::bar()?;
        let (audit, namespace) = match self.dump.read(&self.common, &bar)? {
            Some((dump, policy)) => self.of_dump(dump, &policy, &bar)?,
            None => self.of_cluster(&bar).await?,
        };
        bar.finish_and_clear();
        let access = self.common.access();

        let shown = if self.target.is_some() { Shown::All } else { self.verbosity.shown() };
        match self.output {
            Format::Text if self.target.is_some() && audit.workloads.is_empty() => {}
            Format::Text => emit(&render::audit::render(&audit, &access, shown))?,
            Format::Json => emit_stream(|out| render::audit::json(out, &audit, &access))?,
        }
        if let (Some(namespace), true) = (namespace, audit.workloads.is_empty() && audit.errors.is_empty()) {
            complain("note", &format!("namespace {namespace} has no workload; -A audits every namespace"));
        }
        audit.warnings.iter().for_each(|warning| complain("warning", warning));
        audit.errors.iter().for_each(|error| complain("error", error));
        Ok(Status::of(!audit.errors.is_empty(), audit.workloads.iter().any(WorkloadAudit::needs_attention)))
    }

    /// With the namespace that it is of.
    fn of_dump(&self, dump: Dump, policy: &Policy, bar: &ProgressBar) -> Result<(Audit, Option<String>)> {
        let namespace = self.namespace.as_deref().filter(|_| !self.all_namespaces);
        if let Some(name) = namespace
            && !dump.namespaces.iter().any(|known| known == name)
        {
            let hint = nearest(name, dump.namespaces.iter().map(String::as_str)).unwrap_or_default();
            bail!("the dump has no namespace {name}; the nearest is {hint}");
        }
        let live = LiveCluster::new(&dump.snapshot, policy, dump.taken);
        let scope = Scope { namespace, target: self.target.as_ref() };
        Ok((
            audit::audit(&live, dump.gaps, scope, &progress::of(bar, "judging workloads")),
            namespace.map(str::to_owned),
        ))
    }

    async fn of_cluster(&self, bar: &ProgressBar) -> Result<(Audit, Option<String>)> {
        let LivePolicy { cluster, policy, unchecked } = LivePolicy::connect(&self.common).await?;
        let namespace =
            (!self.all_namespaces).then(|| self.namespace.as_deref().unwrap_or(cluster.client.default_namespace()));
        let scope = Scope { namespace, target: self.target.as_ref() };
        let judge = async |is_wide: bool| -> Result<_> {
            let (snapshot, mut gaps) = read(&cluster, namespace, is_wide, bar).await?;
            gaps.unchecked.extend(unchecked.clone());
            let live = LiveCluster::new(&snapshot, &policy, Timestamp::now().as_second());
            Ok(audit::audit(&live, gaps, scope, &progress::of(bar, "judging workloads")))
        };
        // Other namespaces' pods explain a Pending pod and vet a cure, so a healthy namespace is spared reading them.
        let is_wide = namespace.is_none() || self.target.is_some();
        let mut audit = judge(is_wide).await?;
        if !is_wide && audit.workloads.iter().any(WorkloadAudit::needs_attention) {
            audit = judge(true).await?;
        }
        Ok((audit, namespace.map(str::to_owned)))
    }
}

/// With `is_wide`, the pods of every namespace, where that is allowed.
async fn read(
    cluster: &Cluster,
    namespace: Option<&str>,
    is_wide: bool,
    bar: &ProgressBar,
) -> Result<(Snapshot, Gaps), ApiError> {
    let mut reader = SnapshotReader::new(cluster, bar);
    reader.require(&[ResourceKind::Node, ResourceKind::Namespace], namespace).await?;
    reader.require(&ResourceKind::CONTROLLERS, namespace).await?;
    let is_widened = is_wide
        && namespace.is_some()
        && reader.attempt(&[ResourceKind::Pod], None, "the room and the rules that other namespaces' pods take").await;
    if is_widened {
        reader.attempt(&[ResourceKind::Namespace], None, "namespace selectors").await;
    } else {
        reader.require(&[ResourceKind::Pod], namespace).await?;
    }
    reader.follow_owners(namespace).await;
    reader.require(&[ResourceKind::Claim, ResourceKind::Volume], namespace).await?;
    reader.attempt(&[ResourceKind::Pdb], namespace, "blocked-drain").await;
    if is_wide {
        reader.attempt(&[ResourceKind::Registration], None, "whether the webhook is called").await;
    }
    let (snapshot, mut gaps) = reader.finish();
    if snapshot.topology.is_empty() && gaps.errors.is_empty() {
        gaps.errors.push("the cluster has no node, so no rule was checked".to_owned());
    }
    Ok((snapshot, gaps))
}
