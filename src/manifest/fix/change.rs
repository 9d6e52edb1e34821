//! The new text of a file, and saving several such changes together.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::manifest::Source;
use crate::manifest::save::{self, Unsaved};

#[derive(Clone)]
pub struct Change {
    /// `None` for a file that does not exist yet.
    pub old: Option<Rc<Source>>,
    pub new: Rc<Source>,
}

impl Change {
    pub(super) fn path(&self) -> &Path {
        self.new.path.as_deref().unwrap_or(Path::new("-"))
    }

    fn save(&self, new_folders: &mut Vec<PathBuf>) -> Result<(), Unsaved> {
        let path = self.path();
        if let Some(old) = &self.old {
            return save::replace(path, old, &self.new);
        }
        let failed = |error| Unsaved::Failed(save::cannot_write(path, &error));
        new_folders.extend(path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(failed)?;
        let written = fs::File::create_new(path).map_err(failed)?.write_all(&self.new.bytes());
        written.inspect_err(|_| self.undo()).map_err(failed)
    }

    /// If this fails too, the error that called for it is the one to report.
    fn undo(&self) {
        match &self.old {
            Some(old) => drop(save::replace(self.path(), &self.new, old)),
            None => drop(fs::remove_file(self.path())),
        }
    }
}

/// All of them or none, since they were only tried together.
pub fn save_all(changes: &[Change]) -> Result<(), Unsaved> {
    let mut new_folders = Vec::new();
    for (saved, change) in changes.iter().enumerate() {
        if let Err(why) = change.save(&mut new_folders) {
            changes[..saved].iter().rev().for_each(Change::undo);
            new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
            return Err(why);
        }
    }
    Ok(())
}
