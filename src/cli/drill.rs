//! `spreadguard drill`.

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use k8s_openapi::jiff::Timestamp;

use super::live_policy::LivePolicy;
use super::{Common, Format, Status, Verbosity, complain, emit, progress};
use crate::analysis::LiveCluster;
use crate::analysis::drill::{Disruptions, DrillReport, DrillRunner, LostLabel, Verdict};
use crate::cluster::SnapshotReader;
use crate::render::{self, json};
use crate::snapshot::ResourceKind;

pub const EXIT_CODES: &str = "With neither --drain nor --lose, it tries each node and each failure domain, and ranks them.

Exits 1 if a quorum would be lost, a drain blocked, or a pod would or might not be replaced; 0 if not; and 2 on an error.";

#[derive(Args)]
pub struct DrillCommand {
    /// Cordon this node and evict its pods, within their PodDisruptionBudgets
    #[arg(long, value_name = "NODE")]
    drain: Vec<String>,
    /// Take the nodes with this label away at once. With only a key, try each of its values
    #[arg(long, value_name = "KEY[=VALUE]")]
    lose: Vec<LostLabel>,
    /// What makes the exit code 1
    #[arg(long, value_name = "WHAT", default_value = "unsafe")]
    fail_on: FailOn,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    /// The verdict is unsafe or uncertain
    Unsafe,
    /// A workload of two replicas or more would be down, or lose its quorum
    Outage,
}

impl DrillCommand {
    pub async fn run(self) -> Result<Status> {
        let LivePolicy { cluster, policy, unchecked } = LivePolicy::connect(&self.common).await?;
        let bar = progress::bar()?;
        let mut reader = SnapshotReader::new(&cluster, &bar);
        reader.require(&[ResourceKind::Node, ResourceKind::Namespace], None).await?;
        reader.require(&ResourceKind::CONTROLLERS, None).await?;
        reader
            .require(&[ResourceKind::Pod, ResourceKind::Claim, ResourceKind::Volume, ResourceKind::Pdb], None)
            .await?;
        reader.follow_owners(None).await;
        reader.attempt(&[ResourceKind::Registration], None, "whether the webhook is called").await;
        reader.follow_jobs().await;
        let (snapshot, mut gaps) = reader.finish();
        gaps.unchecked.extend(unchecked);
        if snapshot.topology.is_empty() {
            bail!("{}", gaps.errors.first().map_or("the cluster has no node", String::as_str));
        }

        let live = LiveCluster::new(&snapshot, &policy, Timestamp::now().as_second());
        let events = Disruptions::asked_for(&live, &self.drain, &self.lose).map_err(anyhow::Error::msg)?;
        let report = DrillReport::of(&mut DrillRunner::new(&live), &events, gaps, &progress::of(&bar, "drilling"))
            .context("the cluster has no node")?;
        bar.finish_and_clear();
        emit(&match self.output {
            Format::Text => render::drill::render(&report, self.verbosity.shown()),
            Format::Json => json(&report, true),
        })?;
        report.errors.iter().for_each(|error| complain("error", error));
        let fails = match self.fail_on {
            FailOn::Unsafe => report.drill.verdict <= Verdict::Uncertain,
            FailOn::Outage => report.drill.outages > 0,
        };
        Ok(Status::of(!report.errors.is_empty(), fails))
    }
}
