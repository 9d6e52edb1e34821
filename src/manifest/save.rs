//! Replacing a file in one step, so that a crash or a full disk leaves the old one.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::{Remark, Source};

pub enum Unsaved {
    /// Saving would lose something.
    Unsafe(Remark),
    Failed(Remark),
}

/// `new` takes the place of `old`, if that is still what the file holds.
pub fn replace(path: &Path, old: &Source, new: &Source) -> Result<(), Unsaved> {
    let not_safe = |why: &str| Err(Unsaved::Unsafe(Remark::on_file(&old.name, why)));
    if path.exists() && !path.is_file() {
        return not_safe("it is not a regular file");
    }
    let is_unchanged = |target: &Path| Ok(fs::read(target)? == old.bytes());
    match write_if(path, &new.bytes(), is_unchanged) {
        Ok(true) => Ok(()),
        Ok(false) => not_safe("it has changed since it was read"),
        Err(error) => Err(Unsaved::Failed(cannot_write(path, &error))),
    }
}

/// Creates or replaces a file of our own.
pub fn write(path: &Path, text: &str) -> Result<(), Remark> {
    let written =
        if path.is_file() { write_if(path, text.as_bytes(), |_| Ok(true)).map(drop) } else { fs::write(path, text) };
    written.map_err(|error| cannot_write(path, &error))
}

/// A symbolic link stays, and its target is replaced. `may_replace` is asked at the last moment.
fn write_if(path: &Path, bytes: &[u8], may_replace: impl FnOnce(&Path) -> io::Result<bool>) -> io::Result<bool> {
    let target = path.canonicalize()?;
    let old = fs::metadata(&target)?;
    let mut new = tempfile::Builder::new().prefix(".spreadguard-").tempfile_in(target.parent().unwrap_or(&target))?;
    new.write_all(bytes)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may, and root in a container is who would otherwise take the file from its owner.
        let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
    }
    new.as_file().set_permissions(old.permissions())?;
    new.as_file().sync_all()?;
    let is_allowed = may_replace(&target)?;
    if is_allowed {
        new.persist(&target)?;
    }
    Ok(is_allowed)
}

fn cannot_write(path: &Path, error: &io::Error) -> Remark {
    Remark::on_file(path.display(), format!("cannot be written: {error}"))
}
