//! Noticing that files have changed.
//!
//! Their contents are polled. That also works for ConfigMap and Secret volumes, where a symbolic link is swapped
//! above the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(400);

type Contents = Vec<Option<Vec<u8>>>;

pub struct Files {
    paths: Vec<PathBuf>,
    loaded: Contents,
}

impl Files {
    /// To be called before the files are first loaded, so that no change falls in between.
    pub fn new(paths: &[&Path]) -> Self {
        // A pipe can be read only once.
        let paths = paths.iter().filter(|path| path.is_file()).map(|path| path.to_path_buf()).collect();
        let mut files = Self { paths, loaded: Vec::new() };
        files.loaded = files.read();
        files
    }

    /// Never returns.
    pub async fn on_change(mut self, reload: impl Fn()) {
        let mut previous = self.loaded.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let current = self.read();
            // Only once they hold still: a policy file that has just been truncated is a valid, empty policy.
            if current == previous && current != self.loaded {
                self.loaded.clone_from(&current);
                reload();
            }
            previous = current;
        }
    }

    fn read(&self) -> Contents {
        self.paths.iter().map(|path| std::fs::read(path).ok()).collect()
    }
}
