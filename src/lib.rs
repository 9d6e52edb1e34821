//! spreadguard fixes Kubernetes placement rules that cannot work on the nodes that really exist.
//!
//! It is used through its command line. `docs/architecture.md` is the map of this crate.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod analysis;
mod cli;
mod cluster;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod limits;
mod manifest;
mod names;
mod patch;
mod policy;
mod render;
mod scheduler;
mod server;
mod snapshot;
mod text;
mod workload;

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
