//! A file's name as git and the CI services know it.

use std::path::{Component, Path, PathBuf};

use super::Source;

pub fn name_of(source: &Source) -> String {
    source.path.as_deref().map_or_else(|| source.name.clone(), path_of)
}

/// From the root of its repository. Outside one, from the working directory if it is below that, or else as given.
pub fn path_of(file: &Path) -> String {
    let within = |whole: PathBuf| {
        let root = root_above(&whole).or_else(|| Path::new(".").canonicalize().ok())?;
        whole.strip_prefix(root).ok().map(with_slashes)
    };
    within(real_path(file)).unwrap_or_else(|| with_slashes(file))
}

/// Whether a name from [`path_of`] is that of a file, for a run beside the file `near`.
pub fn has_file(near: &Path, name: &str) -> bool {
    let root = near.canonicalize().ok().and_then(|whole| root_above(&whole));
    root.unwrap_or_default().join(name).exists()
}

pub fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub(super) fn root_above(file: &Path) -> Option<PathBuf> {
    file.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}

/// With its links resolved, as far as it exists.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let whole = std::path::absolute(Path::new(".").join(path)).unwrap_or_default();
    let existing =
        whole.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(whole.strip_prefix(part).ok()?)));
    without_dots(&existing.unwrap_or(whole))
}

/// As kustomize reads it, where `..` undoes the name before it even if that is a link.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// A real path, from the working directory.
pub(super) fn shown(real: &Path) -> String {
    let relative = pathdiff::diff_paths(real, real_path(Path::new("."))).unwrap_or_else(|| real.to_owned());
    if relative.as_os_str().is_empty() { ".".to_owned() } else { with_slashes(&relative) }
}
