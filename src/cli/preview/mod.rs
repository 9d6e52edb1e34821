//! `spreadguard preview`.

mod cluster;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::{Common, Status, Verbosity, complain, emit};
use crate::manifest::{Manifests, Remark, Source, load_policy};
use crate::output::json;
use crate::output::preview::{self, Drawn, Judge, Preview};
use crate::workload::Kind;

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
    verbosity: Verbosity,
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
    unchecked: &'a [String],
    errors: &'a [Remark],
    warnings: &'a [Remark],
}

impl PreviewCommand {
    pub async fn run(self) -> Result<Status> {
        let from_input =
            self.files.iter().chain(&self.nodes).chain(&self.common.policy).filter(|path| *path == Path::new("-"));
        ensure!(from_input.count() < 2, "standard input (-) can only be read once");
        let settings = load_policy(self.common.policy.as_deref()).context("--policy")?;
        let cluster = match self.nodes {
            Some(_) => None,
            None => Some(self.common.access().connect().await.context("no --nodes file, and no cluster to ask")?),
        };
        let namespace = self
            .namespace
            .as_deref()
            .or(cluster.as_ref().map(|cluster| cluster.client.default_namespace()))
            .unwrap_or("default");
        let mut manifests = Manifests::open(&self.files, namespace);
        if manifests.workloads.is_empty() && manifests.resources.is_empty() && manifests.remarks.errors.is_empty() {
            let names: Vec<_> = self.files.iter().map(|path| Source::name_of(path)).collect();
            manifests
                .remarks
                .errors
                .push(Remark::on_file(names.join(", "), "no workload in it, so nothing was checked"));
        }
        let has_all_nodes = match &self.nodes {
            Some(path) => manifests.add_nodes(&Rc::new(Source::open(path).context("--nodes")?)),
            None => true,
        };
        let Manifests { mut workloads, resources, snapshot, mut remarks } = manifests;
        let input = snapshot.finish();
        let (live, unchecked) = match &cluster {
            Some(cluster) => cluster::read(cluster, &workloads).await.map(|(live, gaps)| (Some(live), gaps))?,
            None => (None, Vec::new()),
        };
        let nodes = live.as_ref().unwrap_or(&input);
        preview::apply_autoscalers(&mut workloads, &[&input, nodes]);
        let drawn = match self.output {
            Format::Json => Drawn::All,
            Format::Text => Drawn::WithFindings,
            Format::Patch => Drawn::None,
        };
        let judge = Judge::new(&workloads, &input, live.as_ref(), &nodes.topology, &settings, drawn);
        let mut previews = match cluster {
            Some(cluster) => cluster::judge_all(cluster, &workloads, &input, &judge, &mut remarks).await,
            None if has_all_nodes => judge.all_offline(),
            None => Vec::new(),
        };
        previews.extend(resources.iter().filter(|_| has_all_nodes).map(|resource| judge.resource(resource)));

        let (errors, warnings) = (&remarks.errors.list, &remarks.warnings.list);
        emit(&match self.output {
            Format::Json => json(&Report { workloads: &previews, unchecked: &unchecked, errors, warnings }, true),
            Format::Patch => patches(&previews),
            Format::Text if previews.is_empty() => String::new(),
            Format::Text => preview::render(&previews, nodes.topology.len(), &unchecked, self.verbosity.shown()),
        })?;
        warnings.iter().for_each(|remark| complain("warning", &remark.to_string()));
        errors.iter().for_each(|remark| complain("error", &remark.to_string()));
        Ok(Status::of(!errors.is_empty(), previews.iter().any(|one| one.entry.faults().next().is_some())))
    }
}

/// One patch a line, so that standard output holds nothing else. A custom resource has none.
fn patches(previews: &[Preview]) -> String {
    let previews: Vec<&Preview> = previews.iter().filter(|preview| preview.kind != Kind::Resource).collect();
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
