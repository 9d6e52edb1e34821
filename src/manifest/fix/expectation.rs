//! What a build has to come out as once its workloads are fixed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use super::File;
use super::trial::comparable;
use crate::manifest::build::Build;
use crate::manifest::{Origin, repository};

/// An object in a source file: the file's real path, the document, and the path inside that.
pub(super) type SourceKey = (PathBuf, usize, Vec<String>);

/// Each list has an entry for each object that it builds.
pub(super) struct Expectation {
    pub build: Rc<Build>,
    pub before: Vec<Value>,
    pub intended: Vec<Value>,
    /// For each object, where it and its patches are written.
    pub sources: Vec<Vec<SourceKey>>,
    /// The changes with which it was last found to be right.
    pub accepted: Vec<(PathBuf, String)>,
}

impl Expectation {
    pub fn new(build: Rc<Build>, output: &File) -> Self {
        let before = output.source.manifests().unwrap_or_default();
        let mut intended = before.clone();
        let mut sources = vec![Vec::new(); before.len()];
        for (fixed, origin) in &output.workloads {
            if let Some((template_patch, object)) =
                fixed.template_patch().zip(origin.find_mut(&mut intended[origin.document]))
            {
                template_patch.apply(object);
            }
            sources[origin.document]
                .extend(origin.built.iter().flat_map(|built| built.files()).map(|found| key_of(&found.origin)));
        }
        let [before, intended] = [before, intended].map(|objects| objects.into_iter().map(comparable).collect());
        Self { build, before, intended, sources, accepted: Vec::new() }
    }

    pub fn is_due(&self, texts: &BTreeMap<PathBuf, &str>) -> bool {
        let seen = self.seen(texts);
        !seen.is_empty() && seen != self.accepted
    }

    /// Those of the changed files that it uses. A change of form alters the kustomization, so new files need no look.
    pub fn seen(&self, texts: &BTreeMap<PathBuf, &str>) -> Vec<(PathBuf, String)> {
        self.build.uses.files.iter().filter_map(|file| Some((file.clone(), (*texts.get(file)?).to_owned()))).collect()
    }
}

pub(super) fn key_of(origin: &Origin) -> SourceKey {
    (origin.source.path.as_deref().map(repository::real_path).unwrap_or_default(), origin.document, origin.path.clone())
}
