//! The findings that a repository had when its gate was set up. Users commit this file, so its JSON form is a format.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::legacy_key::legacy_key;
use super::{ClusterPreview, LocatedFinding, Remark, Source, repository};
use crate::analysis::{ReportedFinding, Silenced};
use crate::policy::Severity;
use crate::workload::{Invalid, parse};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    version: u64,
    pub findings: Vec<BaselineEntry>,
}

/// It has no line and no count of nodes, since those change while the fault stays.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BaselineEntry {
    file: String,
    kind: String,
    namespace: String,
    name: String,
    rule: String,
    /// Text, so that a later release's code still opens. An entry without one is known by its `problem`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    about: Vec<String>,
    problem: String,
    severity: Severity,
    /// Without one, it is known on any cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
}

impl Baseline {
    pub fn of(findings: &[LocatedFinding]) -> Self {
        let each = findings.iter().map(|LocatedFinding { preview, item, path, .. }| BaselineEntry {
            file: path.clone(),
            kind: preview.entry.kind.clone(),
            namespace: preview.entry.namespace.clone(),
            name: preview.entry.name.clone(),
            rule: item.rule.to_owned(),
            code: Some(item.code.to_string()),
            about: about(item),
            problem: item.finding.fault.problem.clone(),
            severity: item.severity,
            cluster: preview.cluster.clone(),
        });
        let mut findings: Vec<BaselineEntry> = each.collect();
        findings.sort();
        Self { version: VERSION, findings }
    }

    pub fn read(source: &Source) -> Result<Self, Remark> {
        let fault = match source.whole()?.as_slice() {
            [document] if document["version"] == VERSION => match parse(&document.to_string()) {
                Ok(baseline) => return Ok(baseline),
                Err(fault) => fault,
            },
            [document] if document["version"].is_u64() => Invalid::new(&["version"], "it needs a newer spreadguard"),
            _ => Invalid::new(&[], "not a baseline; --write-baseline makes one"),
        };
        Err(source.remark(0, &fault))
    }

    /// A mistyped flag must not cost a manifest. A baseline with a merge conflict in it may go.
    pub fn may_replace(old: &Source) -> bool {
        old.text().trim().is_empty() || ["\"version\"", "\"findings\""].iter().all(|key| old.text().contains(key))
    }

    /// Marks the findings that are known, and returns the entries that were looked for and not found.
    pub fn silence(self, rounds: &mut [ClusterPreview], files: &[PathBuf]) -> Vec<BaselineEntry> {
        let read: HashSet<String> = files.iter().map(|file| repository::path_of(file)).collect();
        let near = files.iter().map(PathBuf::as_path).find(|file| file.exists()).unwrap_or(Path::new("."));
        // A run on part of a repository says nothing about the rest.
        let is_in_view =
            |known: &&BaselineEntry| read.contains(&known.file) || !repository::has_file(near, &known.file);
        let (mut sought, mut found) = (HashSet::new(), HashSet::new());
        for round in rounds {
            let is_here = |known: &&BaselineEntry| known.cluster.is_none() || known.cluster == round.cluster;
            let numbered = self.findings.iter().enumerate();
            let due: Vec<(usize, &BaselineEntry)> =
                numbered.filter(|(_, known)| is_here(known) && is_in_view(known)).collect();
            sought.extend(due.iter().map(|(at, _)| *at));
            found.extend(mark(round, &due));
        }
        let numbered = self.findings.into_iter().enumerate();
        numbered.filter(|(at, _)| sought.contains(at) && !found.contains(at)).map(|(_, known)| known).collect()
    }
}

/// An entry stands for one finding that is no worse: one in its own file if there is any, or else one that has moved.
fn mark(round: &mut ClusterPreview, due: &[(usize, &BaselineEntry)]) -> HashSet<usize> {
    let mut alike: HashMap<[&str; 4], Vec<(usize, &BaselineEntry)>> = HashMap::new();
    let mut used = HashSet::new();
    for (at, known) in due {
        let key = [&known.kind, &known.namespace, &known.name, &known.rule].map(String::as_str);
        alike.entry(key).or_default().push((*at, known));
    }
    for may_have_moved in [false, true] {
        for (preview, origin) in round.previews.iter_mut().filter(|(one, _)| !one.entry.findings.is_empty()) {
            let entry = &mut preview.entry;

            for item in entry.findings.iter_mut().filter(|item| item.silenced.is_none()) {
                let path = repository::name_of(origin.place_of(&item.path).0);
                let key = [&*entry.kind, &entry.namespace, &entry.name, item.rule];
                let fits = |(at, known): &&(usize, &BaselineEntry)| {
                    !used.contains(at)
                        && known.stands_for(item)
                        && known.severity <= item.severity
                        && (may_have_moved || known.file == path)
                };
                if let Some((at, _)) = alike.get(&key).into_iter().flatten().find(fits) {
                    used.insert(*at);
                    item.silenced = Some(Silenced::Baseline);
                }
            }
        }
    }
    used
}

fn about(item: &ReportedFinding) -> Vec<String> {
    item.site.iter().chain(&item.finding.fault.about).cloned().collect()
}

impl BaselineEntry {
    fn stands_for(&self, item: &ReportedFinding) -> bool {
        match &self.code {
            Some(code) => *code == item.code.to_string() && self.about == about(item),
            None => self.problem == legacy_key(item),
        }
    }
}

impl fmt::Display for BaselineEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, kind, namespace, name, rule, problem, .. } = self;
        write!(out, "{file}: {kind} {namespace}/{name}")?;
        self.cluster.iter().try_for_each(|cluster| write!(out, " on {cluster}"))?;
        write!(out, ": {rule}: {problem}")
    }
}
