//! A scratch git repository with the example manifests in it.

use std::path::PathBuf;
use std::process::Command;

use crate::{Run, command, finish, project_text};

pub struct Repository(tempfile::TempDir);

pub fn example(name: &str) -> String {
    project_text(&format!("examples/workloads/{name}.yaml"))
}

impl Repository {
    /// With the examples under `apps/`, and `nodes.yaml`.
    pub fn new() -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        this.git("init --quiet", "");
        this.write("nodes.yaml", project_text("examples/nodes.yaml"));
        ["agent", "api", "web"].iter().for_each(|name| this.write(&format!("apps/{name}.yaml"), example(name)));
        this
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = command(words);
        command.current_dir(self.0.path());
        command
    }

    /// On the nodes of `nodes.yaml`, and any others that `words` name.
    pub fn run(&self, words: &str) -> Run {
        finish(&mut self.command(&format!("{words} --nodes nodes.yaml")), b"")
    }

    #[track_caller]
    pub fn git(&self, words: &str, input: &str) {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(self.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let run = finish(git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE"), input.as_bytes());
        assert_eq!(run.code, 0, "{}", run.err);
    }
}
