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
    #[cfg(unix)]
    if !can_keep_the_owner(path) {
        return not_safe("it belongs to another user, and saving it would change its owner");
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
    // A file of our own may be replaced even so. A user's has been asked about.
    #[cfg(unix)]
    let _ = take_the_owner(new.as_file(), &old);
    new.as_file().set_permissions(old.permissions())?;
    new.as_file().sync_all()?;
    let is_allowed = may_replace(&target)?;
    if is_allowed {
        new.persist(&target)?;
    }
    Ok(is_allowed)
}

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> Remark {
    Remark::on_file(path.display(), format!("cannot be written: {error}"))
}

/// Tried on a file beside it. Only root may give a file to another user.
#[cfg(unix)]
fn can_keep_the_owner(path: &Path) -> bool {
    let real = super::repository::real_path(path);
    match (tempfile::tempfile_in(real.parent().unwrap_or(&real)), real.metadata()) {
        (Ok(trial), Ok(old)) => take_the_owner(&trial, &old).is_ok(),
        // Saving will fail too, and say why.
        _ => true,
    }
}

#[cfg(unix)]
fn take_the_owner(new: &fs::File, old: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};
    fchown(new, Some(old.uid()), Some(old.gid()))
}
