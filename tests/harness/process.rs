//! Child processes that end with their owner, and ports for them.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        log[log.floor_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.child.try_wait().unwrap().is_none(), "it exited:\n{}", self.log_tail());
    }

    /// `name` is TERM, STOP or CONT.
    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    pub fn wait(&mut self) -> ExitStatus {
        super::eventually("a process to exit", || self.child.try_wait().unwrap().ok_or_else(|| self.log_tail()))
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// From below the kernel's ephemeral range, so that no outgoing connection takes it before it is used.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || 12_000 + (std::process::id().wrapping_mul(997).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000);
    let mut ports = std::iter::repeat_with(candidate).take(20_000).map(|port| u16::try_from(port).unwrap());
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
