//! The files that a path stands for.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Remark;

/// A file itself, or the manifests anywhere below a folder, in order of name.
pub fn files(path: &Path) -> Vec<Result<PathBuf, Remark>> {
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
