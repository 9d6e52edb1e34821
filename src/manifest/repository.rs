//! A file's name as git and the CI services know it.

use std::path::{Path, PathBuf};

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
    file.canonicalize().ok().and_then(within).unwrap_or_else(|| with_slashes(file))
}

/// Whether a name from [`path_of`] is that of a file, for a run beside the file `near`.
pub fn has_file(near: &Path, name: &str) -> bool {
    let root = near.canonicalize().ok().and_then(|whole| root_above(&whole));
    root.unwrap_or_default().join(name).exists()
}

pub fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn root_above(file: &Path) -> Option<PathBuf> {
    file.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}
