//! List, then watch, for ever.
//!
//! kube's own `watcher` cannot tell a quiet watch from a dead one. Here the server is asked to end each watch after a
//! short while, and every orderly end confirms that nothing was missed.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::{AsyncBufReadExt, StreamExt};
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{Api, ApiError, Resource};
use crate::workload::{Invalid, parse};

/// A page is held whole while it is read, and a node is some 10 KB.
const PAGE: u32 = 100;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(4);
const GRACE: Duration = Duration::from_secs(10);

/// A local copy of one resource. Objects are keyed by name, or by `namespace/name`.
pub trait Mirror {
    fn apply(&mut self, key: &str, json: &str) -> Result<(), Invalid>;
    fn remove(&mut self, key: &str);
    /// A list is complete. Whatever is not in it went while nobody was watching.
    fn keep_only(&mut self, keys: &HashSet<String>);
}

/// When a mirror was last known to be right.
#[derive(Debug)]
pub struct Freshness {
    start: Instant,
    /// Milliseconds after `start`, or 0 before the first list.
    confirmed: AtomicU64,
}

impl Freshness {
    pub fn new() -> Self {
        Self { start: Instant::now(), confirmed: AtomicU64::new(0) }
    }

    pub fn is_listed(&self) -> bool {
        self.confirmed.load(Ordering::Acquire) > 0
    }

    pub fn age(&self) -> Duration {
        self.start.elapsed().saturating_sub(Duration::from_millis(self.confirmed.load(Ordering::Acquire)))
    }

    fn confirm(&self) {
        self.confirmed
            .store(u64::try_from(self.start.elapsed().as_millis()).unwrap_or(u64::MAX).max(1), Ordering::Release);
    }
}

pub struct Watch<'a> {
    pub api: &'a Api,
    pub resource: Resource,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// How often a quiet watch is confirmed.
    pub heartbeat: Duration,
    pub freshness: &'a Freshness,
}

impl Watch<'_> {
    /// Never returns.
    pub async fn run(self, mut mirror: impl Mirror) {
        let mut pause = FIRST_RETRY;
        loop {
            let started = Instant::now();
            // After any failure it lists again, which is right even if etcd was restored from a backup.
            let Err(error) = self.follow(&mut mirror).await;
            if started.elapsed() > GRACE {
                pause = FIRST_RETRY;
            }
            warn!(%error, "watch interrupted");
            sleep(pause).await;
            pause = LAST_RETRY.min(pause * 2);
        }
    }

    async fn follow(&self, mirror: &mut impl Mirror) -> Result<std::convert::Infallible, ApiError> {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.clone());
        let listing = ListParams { label_selector, field_selector, limit: Some(PAGE), ..ListParams::default() };
        let mut keys = HashSet::new();
        let each = |json: &str, _| {
            keys.extend(parse(json).ok().map(|Identity { metadata }| self.apply(mirror, &metadata, json)));
        };
        let mut version = self.api.list(self.resource, None, listing.clone(), each).await?;
        mirror.keep_only(&keys);
        info!(resource = self.resource.plural, count = keys.len(), "listed");
        drop(keys);

        let seconds = u32::try_from(self.heartbeat.as_secs()).unwrap_or(u32::MAX).max(1);
        let ListParams { label_selector, field_selector, .. } = listing;
        let params = WatchParams { label_selector, field_selector, timeout: Some(seconds), ..WatchParams::default() };
        loop {
            self.freshness.confirm();
            // A server that ends watches at once is not to be hammered.
            let earliest_next = sleep(FIRST_RETRY);
            let watching = timeout(self.heartbeat + GRACE, self.watch_once(mirror, &params, &mut version));
            watching.await.map_err(|_| self.error("the API server went silent"))??;
            earliest_next.await;
        }
    }

    async fn watch_once(
        &self,
        mirror: &mut impl Mirror,
        params: &WatchParams,
        version: &mut String,
    ) -> Result<(), ApiError> {
        let mut lines = pin!(self.api.watch(self.resource, params, version).await?.lines());
        while let Some(line) = lines.next().await {
            let line = line.map_err(|error| self.error(error))?;
            let event: Event = parse(&line).map_err(|_| self.error("unreadable event"))?;
            let Identity { metadata } = parse(event.object.get()).map_err(|_| self.error("unreadable event"))?;
            match event.r#type {
                "ADDED" | "MODIFIED" => drop(self.apply(mirror, &metadata, event.object.get())),
                "DELETED" => mirror.remove(&metadata.key()),
                "BOOKMARK" => {}
                _ => return Err(self.error("the API server ended the watch")),
            }
            *version = metadata.resource_version;
            self.freshness.confirm();
        }
        Ok(())
    }

    fn apply(&self, mirror: &mut impl Mirror, names: &Names, json: &str) -> String {
        let key = names.key();
        if let Err(fault) = mirror.apply(&key, json) {
            warn!(resource = self.resource.plural, key, field = fault.path.join("."), "unreadable object left out");
            mirror.remove(&key);
        }
        key
    }

    fn error(&self, cause: impl std::fmt::Display) -> ApiError {
        ApiError::new("watch", self.resource, cause)
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Identity {
    #[serde(default)]
    metadata: Names,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names {
    name: String,
    namespace: String,
    resource_version: String,
}

impl Names {
    fn key(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }
}
