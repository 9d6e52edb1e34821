//! Which files and folders a kustomization names. What it does with them is left to kustomize.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use crate::manifest::{Source, repository};

pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Fields that hold a path or a list of paths, at any depth.
const PATH_FIELDS: [&str; 16] = [
    "resources",
    "bases",
    "components",
    "crds",
    "configurations",
    "generators",
    "transformers",
    "validators",
    "patchesStrategicMerge",
    "patches",
    "path",
    "paths",
    "files",
    "envs",
    "env",
    "valuesFile",
];
/// The files in these name more files.
const PLUGIN_FIELDS: [&str; 2] = ["generators", "transformers"];
const PATCH_FIELDS: [&str; 2] = ["patches", "patchesStrategicMerge"];

/// All that a build reads, by real paths.
#[derive(Default)]
pub struct Uses {
    pub files: BTreeSet<PathBuf>,
    /// Those that are patches, the outermost first.
    pub patches: Vec<PathBuf>,
    /// Each path that leads through a link, and where it ends.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub(super) folders: BTreeSet<PathBuf>,
}

pub struct Root {
    pub file: PathBuf,
    pub uses: Uses,
    pub is_a_component: bool,
}

/// Those that have been read, by their folders. A base that many overlays share is read once.
#[derive(Default)]
pub struct Kustomizations(HashMap<PathBuf, Rc<Value>>);

impl Kustomizations {
    /// Those of `folders` that no other one includes. Of any that include each other, the first stands for all.
    pub fn roots(&mut self, folders: &[&Path]) -> Vec<Root> {
        let all: Vec<(&Path, Uses)> = folders.iter().map(|folder| (*folder, self.uses_of(folder))).collect();
        let included: HashSet<PathBuf> = all
            .iter()
            .flat_map(|(own, uses)| uses.folders.iter().filter(move |folder| folder != own))
            .cloned()
            .collect();
        let (outermost, inner): (Vec<_>, Vec<_>) = all.into_iter().partition(|(folder, _)| !included.contains(*folder));
        let mut reached = HashSet::new();
        let mut roots = Vec::new();
        for (folder, uses) in outermost.into_iter().chain(inner) {
            if let Some(file) = kustomization_in(folder)
                && !reached.contains(folder)
            {
                reached.extend(uses.folders.iter().cloned());
                roots.push(Root { file, uses, is_a_component: self.read(folder)["kind"] == "Component" });
            }
        }
        roots
    }

    /// For one that is not saved yet.
    pub fn uses_with(mut self, folder: &Path, kustomization: Value) -> Uses {
        self.0.insert(folder.to_owned(), Rc::new(kustomization));
        self.uses_of(folder)
    }

    fn uses_of(&mut self, folder: &Path) -> Uses {
        let mut uses = Uses::default();
        self.follow(folder, &mut uses);
        uses
    }

    fn follow(&mut self, folder: &Path, uses: &mut Uses) {
        if !uses.folders.insert(folder.to_owned()) {
            return;
        }
        uses.files.extend(kustomization_in(folder));
        let kustomization = self.read(folder);
        let mut named = Vec::new();
        for (field, value) in kustomization.as_object().into_iter().flatten() {
            let mut paths = Vec::new();
            collect_paths(field, value, &mut paths);
            if PLUGIN_FIELDS.contains(&field.as_str()) {
                let configurations: Value = paths.iter().flat_map(|path| documents(&folder.join(path))).collect();
                collect_paths("", &configurations, &mut paths);
            }
            named.extend(paths.into_iter().map(|path| (repository::without_dots(&folder.join(path)), field.as_str())));
        }
        let mut folders = Vec::new();
        for (path, field) in named {
            let Ok(real) = path.canonicalize() else { continue };
            if real.is_dir() {
                folders.push(real.clone());
            } else if uses.files.insert(real.clone()) && PATCH_FIELDS.contains(&field) {
                uses.patches.push(real.clone());
            }
            if real != path {
                uses.links.insert(path, real);
            }
        }
        folders.iter().for_each(|inner| self.follow(inner, uses));
    }

    /// One that cannot be read names nothing, and kustomize will say what is wrong with it.
    fn read(&mut self, folder: &Path) -> Rc<Value> {
        let first =
            || kustomization_in(folder).and_then(|file| documents(&file).into_iter().next()).unwrap_or_default();
        self.0.entry(folder.to_owned()).or_insert_with(|| Rc::new(first())).clone()
    }
}

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.into_iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

fn documents(file: &Path) -> Vec<Value> {
    if !file.is_file() {
        return Vec::new();
    }
    Source::open(file).and_then(|source| source.whole()).unwrap_or_default()
}

fn collect_paths(field: &str, value: &Value, paths: &mut Vec<String>) {
    match value {
        // A generator's file may be given as `key=path`.
        Value::String(text) if field == "files" => paths.extend(text.rsplit('=').next().map(str::to_owned)),
        Value::String(text) if PATH_FIELDS.contains(&field) && !text.is_empty() => paths.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_paths(field, item, paths)),
        Value::Object(fields) => fields.iter().for_each(|(name, child)| collect_paths(name, child, paths)),
        _ => {}
    }
}
