//! `serve`: the supervisor, and a folder or a file for each thing that it runs. `exporter` is `audit --listen`.
//!
//! ```text
//! routes ─> admission ─> policy::assess ─> patch ─> answer                (actix's workers)
//!     └─> evictions   └─> metrics, events
//!             v
//! supervisor: drains, view, rescue, rebalancing, certificates, reload, Events  (the main thread)
//! ```

mod access;
pub mod admission;
pub mod certificates;
mod clock;
mod drains;
mod events;
mod evictions;
mod exporter;
mod metrics;
mod moves;
mod pods;
mod probe;
mod rebalance;
mod reload;
mod rescue;
mod routes;
mod softened;
mod state;
mod supervisor;
mod view;

pub use self::exporter::export;
pub use self::probe::{ProbeAnswer, probe, probe_evictions};
pub use self::rebalance::LeaderConfig;
pub use self::supervisor::{Options, Tls, serve};
