//! A real Kubernetes control plane on loopback, and spreadguard behind it. The demo, the end-to-end tests and the load
//! benchmark all use it.
//!
//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager are the upstream programs. Nodes are only API
//! objects, and a thread stands in for their kubelets.

#![allow(
    clippy::missing_errors_doc,
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    clippy::return_self_not_must_use,
    reason = "it is for this repository's tests, which a panic should stop"
)]

mod binaries;
mod client;
mod cluster;
mod connection;
mod control_plane;
mod dump;
mod example;
pub mod kubelet;
mod losses;
mod objects;
mod operations;
mod pool;
mod process;
mod webhook;

use std::path::Path;
use std::time::{Duration, Instant};

pub use binaries::find as find_program;
pub use client::{Answer, Client, Trust};
pub use cluster::{Cluster, Setup};
pub use connection::Connection;
pub use losses::Losses;
pub use objects::{items, path_of};
pub use operations::{HIGH_PRIORITY, NEGATIVE_PRIORITY, let_watches_catch_up, local_claim, local_volume};
pub use process::{Process, free_port};
use serde_json::Value;
pub use webhook::{CONFIGURATIONS, Webhook, drain_protection_manifests, shipped_manifests};

/// Polls until `attempt` succeeds. If it never does, its last complaint is the failure.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    let deadline = started + Duration::from_secs(90);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(complaint) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {complaint}"),
        }
        // In a long wait, polling would be most of the test's CPU time.
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_millis(300)));
    }
}

#[track_caller]
pub fn eventually_equal<T: PartialEq + std::fmt::Debug>(what: &str, wanted: &T, mut actual: impl FnMut() -> T) {
    eventually(what, || {
        let got = actual();
        if got == *wanted { Ok(()) } else { Err(format!("got {got:?}, wanted {wanted:?}")) }
    });
}

/// Does the work for each item in a thread of its own.
pub fn side_by_side<T: Send, U: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn project_file(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

pub fn read_yaml(path: &Path) -> Vec<Value> {
    serde_saphyr::from_str_multiple(&std::fs::read_to_string(path).unwrap()).unwrap()
}
