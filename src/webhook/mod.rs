//! The admission webhook.
//!
//! ```text
//! routes ─> body ─> admit ─> review ─> verdict ─> answer        (actix's workers)
//!                     ^ └─> metrics, Events
//! serve: watches, rescue, certificates, reloads, Event writing   (the main thread)
//! ```

mod admit;
mod body;
mod burst;
mod reload;
pub mod review;
mod routes;
mod serve;
mod tls;
pub mod verdict;
mod warnings;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::ArcSwap;

pub use self::serve::{Options, Tls, serve};
use crate::cluster::{Events, Lookups, Softened, View};
use crate::metrics::Metrics;
use crate::policy::Settings;

/// What the request handlers and the background work share.
struct State {
    view: View,
    settings: ArcSwap<Settings>,
    lookups: Lookups,
    softened: Softened,
    events: Events,
    metrics: Arc<Metrics>,
    certificate: Arc<tls::Certificate>,
    budget: body::Budget,
    is_stopping: AtomicBool,
}
