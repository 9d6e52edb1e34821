//! spreadguard repairs Kubernetes placement rules that cannot work on the nodes that really exist.
//!
//! It is used through its command line. `docs/architecture.md` is the map of this crate.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod audit;
mod cli;
mod cluster;
mod document;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod limits;
mod metrics;
mod names;
mod patch;
mod policy;
mod preview;
mod report;
mod text;
mod topology;
mod webhook;
mod workload;

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
