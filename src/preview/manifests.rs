//! Workloads, namespaces and nodes, from files, folders and standard input.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::objects::{Found, Remarks, objects};
use super::spelling;
use crate::document::{Remark, Source};
use crate::text::within_edits;
use crate::topology::{NodeObject, NodeStore, Topology};
use crate::workload::{Invalid, Kind, Namespace, Workload, parse, validate};

#[derive(Default)]
pub struct Manifests {
    pub workloads: Vec<Workload>,
    pub namespaces: HashMap<String, Namespace>,
    pub remarks: Remarks,
}

impl Manifests {
    /// `namespace` is for the objects that name none. A bad file or object is remarked on, and the rest are read.
    pub fn open(paths: &[PathBuf], namespace: &str) -> Self {
        let mut manifests = Self::default();
        for file in paths.iter().flat_map(|path| files(path)) {
            match file.and_then(|file| Source::open(&file)) {
                Ok(source) => manifests.add(&source, namespace),
                Err(error) => manifests.remarks.errors.push(error),
            }
        }
        manifests
    }

    pub fn add(&mut self, source: &Source, namespace: &str) {
        for mut found in objects(source, &mut self.remarks) {
            if let Err(fault) = self.add_object(&mut found, namespace) {
                self.remarks.errors.push(found.remark(&fault));
            }
        }
    }

    fn add_object(&mut self, found: &mut Found, namespace: &str) -> Result<(), Invalid> {
        if found.kind == "Namespace" && found.api_version == "v1" {
            let namespace: Namespace = typed(found, &mut self.remarks)?;
            self.namespaces.insert(namespace.name.clone(), namespace);
            return Ok(());
        }
        let Some(kind) = workload_kind(found)? else { return Ok(()) };
        let mut warn = |found: &Found, field, cause| {
            self.remarks.warnings.push(found.remark(&Invalid::new(&["spec", field], cause)));
        };
        if found.value["spec"].get("workloadRef").is_some() && found.value["spec"].get("template").is_none() {
            warn(found, "workloadRef", "skipped: preview the workload that it refers to");
            return Ok(());
        }
        spelling::check(kind, &found.value)?;
        found.quote_scalars(&mut self.remarks);
        let workload = Workload::read(kind, &parse(&found.value.to_string())?, namespace)?;
        if workload.name.is_empty() {
            return Err(Invalid::new(&["metadata"], "missing field `name`"));
        }
        let spec = kind.pod_spec_path();
        validate::placement(&workload.placement).map_err(|fault| fault.under(spec))?;
        validate::labels(&workload.labels)
            .map_err(|fault| fault.under(&["metadata", "labels"]).under(&spec[..spec.len() - 1]))?;
        let selector =
            workload.controller.as_ref().filter(|_| workload.owner_kind() != Some(Kind::Job)).map(|own| &own.selector);
        if selector.is_some_and(|selector| selector.as_ref().is_none_or(|selector| !selector.matches(&workload.labels)))
        {
            let fault =
                Invalid::new(&["spec", "selector"], "does not select the template's labels, so Kubernetes refuses it");
            self.remarks.warnings.push(found.remark(&fault));
        }
        self.workloads.push(workload);
        Ok(())
    }
}

/// Fails if any node is unreadable: one missing node can change every diagnosis.
pub fn read_nodes(source: &Source, remarks: &mut Remarks) -> Option<Topology> {
    let (mut store, mut names, errors_before) = (NodeStore::default(), HashSet::new(), remarks.errors.len());
    let is_node =
        |found: &Found| !found.api_version.contains('/') && within_edits(&found.kind.to_lowercase(), "node", 1);
    for mut found in objects(source, remarks).into_iter().filter(is_node) {
        let checked = typed(&mut found, remarks).and_then(|node: NodeObject| {
            validate::labels(&node.metadata.labels).map_err(|fault| fault.under(&["metadata", "labels"]))?;
            if node.metadata.labels.is_empty() {
                remarks
                    .warnings
                    .push(found.remark(&Invalid::new(&["metadata"], "this node has no labels; a real one always has")));
            }
            let is_new = names.insert(node.metadata.name.clone());
            let changes = store.apply(node);
            if changes && !is_new {
                Err(Invalid::new(&["metadata", "name"], "another node has this name"))
            } else {
                Ok(())
            }
        });
        remarks.errors.extend(checked.err().map(|fault| found.remark(&fault)));
    }
    if names.is_empty() && remarks.errors.len() == errors_before {
        remarks
            .errors
            .push(Remark::on_file(&source.name, "no node in it; expected what `kubectl get nodes -o yaml` prints"));
    }
    (remarks.errors.len() == errors_before).then(|| store.index())
}

fn typed<T: DeserializeOwned>(found: &mut Found, remarks: &mut Remarks) -> Result<T, Invalid> {
    found.quote_scalars(remarks);
    parse(&found.value.to_string())
}

/// `None` for other kinds, also those of other projects that share a name with one of ours.
fn workload_kind(found: &Found) -> Result<Option<Kind>, Invalid> {
    let group = found.api_version.split_once('/').map_or("", |(group, _)| group);
    let name = found.kind.to_lowercase();
    let meant = Kind::ALL.into_iter().find(|kind| {
        (!group.contains('.') || group == kind.group()) && within_edits(&name, &kind.name().to_lowercase(), 1)
    });
    match meant {
        Some(kind) if kind.name() != found.kind => {
            Err(Invalid::new(&["kind"], format!("did you mean {}?", kind.name())))
        }
        Some(kind) if kind.api_version() != found.api_version => {
            Err(Invalid::new(&["apiVersion"], format!("must be {} for a {}", kind.api_version(), kind.name())))
        }
        other => Ok(other),
    }
}

/// A file itself, or the manifests anywhere below a folder, in order of name.
fn files(path: &Path) -> Vec<Result<PathBuf, Remark>> {
    if path == Path::new("-") || !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let is_manifest = |file: &Path| {
        file.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let visible =
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let found = visible.filter_map(|entry| match entry {
        Ok(entry) => (entry.file_type().is_file() && is_manifest(entry.path())).then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(Remark::on_file(error.path().unwrap_or(path).display(), &error))),
    });
    found.collect()
}
