//! `spreadguard preview`.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use kube::api::ListParams;
use serde::Serialize;
use tokio::time::Instant;

use super::{Common, Status, complain, emit};
use crate::cluster::{Api, Lookups, Resource};
use crate::document::{Remark, Source};
use crate::metrics::Metrics;
use crate::policy::{Case, Facts, Settings};
use crate::preview::{self, Manifests, Preview};
use crate::report::json;
use crate::topology::{NodeStore, Topology};
use crate::workload::parse;

const LOOKUP_TIME: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct PreviewCommand {
    /// Manifests: files, folders, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// What `kubectl get nodes -o yaml` or `-o json` prints [default: ask the cluster]
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NS", value_parser = super::object_name)]
    namespace: Option<String>,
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
    Patch,
}

#[derive(Serialize)]
struct Report<'a> {
    workloads: &'a [Preview],
    errors: &'a [Remark],
    warnings: &'a [Remark],
}

impl PreviewCommand {
    pub async fn run(self) -> Result<Status> {
        let from_input =
            self.files.iter().chain(&self.nodes).chain(&self.common.policy).filter(|path| *path == Path::new("-"));
        ensure!(from_input.count() < 2, "standard input (-) can only be read once");
        let settings = Settings::load(self.common.policy.as_deref()).context("--policy")?;
        let api = match self.nodes {
            Some(_) => None,
            None => Some(self.common.access().connect().await.context("no --nodes file, and no cluster to ask")?),
        };
        let namespace = self.namespace.as_deref().or(api.as_ref().map(Api::default_namespace)).unwrap_or("default");
        let mut manifests = Manifests::open(&self.files, namespace);
        if manifests.workloads.is_empty() && manifests.remarks.errors.is_empty() {
            let names: Vec<_> = self.files.iter().map(|path| Source::name_of(path)).collect();
            manifests
                .remarks
                .errors
                .push(Remark::on_file(names.join(", "), "no workload in it, so nothing was checked"));
        }
        let topology = match (&self.nodes, &api) {
            (Some(path), _) => preview::read_nodes(&Source::open(path).context("--nodes")?, &mut manifests.remarks),
            (None, Some(api)) => Some(live_nodes(api).await?),
            (None, None) => None,
        };
        let previews = match &topology {
            Some(topology) => preview_all(&mut manifests, topology, &settings, api).await,
            None => Vec::new(),
        };

        let Manifests { remarks, .. } = manifests;
        emit(&match self.output {
            Format::Json => {
                json(&Report { workloads: &previews, errors: &remarks.errors, warnings: &remarks.warnings }, true)
            }
            Format::Patch => patches(&previews),
            Format::Text if previews.is_empty() => String::new(),
            Format::Text => preview::render(&previews, topology.map_or(0, |nodes| nodes.len())),
        })?;
        remarks.warnings.iter().for_each(|remark| complain("warning", &remark.to_string()));
        remarks.errors.iter().for_each(|remark| complain("error", &remark.to_string()));
        Ok(Status::of(!remarks.errors.is_empty(), previews.iter().any(|one| !one.entry.findings.is_empty())))
    }
}

async fn live_nodes(api: &Api) -> Result<Topology> {
    let (mut store, mut read) = (NodeStore::default(), Ok(()));
    let add = |json: &str, _| match parse(json) {
        Ok(node) => _ = store.apply(node),
        Err(fault) => read = Err(fault),
    };
    api.list(Resource::NODES, None, ListParams::default().limit(250), add).await?;
    read.context("a node is unreadable")?;
    let topology = store.index();
    ensure!(!topology.is_empty(), "the cluster has no node, so nothing was checked");
    Ok(topology)
}

/// With a cluster at hand, it is asked what admission would ask it.
async fn preview_all(
    manifests: &mut Manifests,
    topology: &Topology,
    settings: &Settings,
    api: Option<Api>,
) -> Vec<Preview> {
    let lookups = api.map(|api| Lookups::new(api, Arc::new(Metrics::new())));
    let mut previews = Vec::with_capacity(manifests.workloads.len());
    for workload in &manifests.workloads {
        let deadline = Instant::now() + LOOKUP_TIME;
        if let (Some(lookups), Entry::Vacant(unknown)) =
            (&lookups, manifests.namespaces.entry(workload.namespace.clone()))
        {
            unknown.insert(lookups.namespace(workload.into(), deadline).await.unwrap_or_default());
        }
        let namespace_selector =
            manifests.namespaces.get(&workload.namespace).and_then(|known| known.node_selector.clone());
        let judge = |facts: &Facts| preview::preview(Case { workload, topology, facts, settings });
        match &lookups {
            Some(lookups) => previews.push(
                lookups.settle(workload, Facts { namespace_selector, ..Facts::default() }, deadline, judge).await,
            ),
            None => previews.extend(judge(&Facts { namespace_selector, ..Facts::offline() })),
        }
    }
    previews
}

/// One patch a line, so that standard output holds nothing else.
fn patches(previews: &[Preview]) -> String {
    for (index, preview) in previews.iter().enumerate() {
        let about = format!("line {} is for {}", index + 1, preview.entry.title());
        match preview.placeholder_note() {
            Some(note) => complain("note", &format!("{about}; {note}")),
            None if previews.len() > 1 => complain("note", &about),
            None => {}
        }
    }
    previews.iter().map(|preview| json(&preview.entry.patch, false)).collect()
}
