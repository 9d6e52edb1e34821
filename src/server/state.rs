//! What the request handlers and the background work share, and admission's way to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::time::Instant;
use tracing::warn;

use super::admission::{BodyBudget, Context, ReviewReport};
use super::certificates::Certificate;
use super::clock::Clock;
use super::events::Events;
use super::evictions::EvictionQueue;
use super::metrics::Metrics;
use super::moves::{Journal, Mover};
use super::softened::Softened;
use super::view::View;
use crate::cluster::{Cluster, Failure, LookupTarget, Lookups};
use crate::policy::{Assessment, Facts, Need, Policy, Settings};
use crate::snapshot::Topology;
use crate::workload::{Namespace, PodTemplate};

pub struct State {
    pub cluster: Cluster,
    without_retries: Cluster,
    pub clock: Clock,
    pub view: View,
    pub policy: ArcSwap<Policy>,
    pub lookups: Lookups,
    pub softened: Softened,
    pub journal: ArcSwap<Journal>,
    pub evictions: EvictionQueue,
    /// Whether it is known to lack the permissions for that.
    pub may_not_protect_drains: AtomicBool,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    pub certificate: Arc<Certificate>,
    pub budget: BodyBudget,
    pub is_stopping: AtomicBool,
}

impl State {
    pub fn new(cluster: Cluster, clock: Clock, policy: Policy, max_cache_age: Duration) -> anyhow::Result<Self> {
        let metrics = Arc::new(Metrics::new());
        let counted = metrics.clone();
        let lookups = Lookups::new(cluster.clone(), move |LookupTarget { namespace, kind, name }, failure| {
            counted.lookups.count(if failure.is_some() { "failed" } else { "ok" });
            match failure {
                None => {}
                Some(Failure::Refused(error)) => warn!(namespace, kind, name, %error, "look-up failed"),
                Some(Failure::TimedOut) => warn!(namespace, kind, name, "look-up timed out"),
            }
        });
        Ok(Self {
            without_retries: cluster.without_retries()?,
            cluster,
            clock,
            view: View::new(max_cache_age),
            policy: ArcSwap::from_pointee(policy),
            lookups,
            softened: Softened::new(),
            journal: ArcSwap::default(),
            evictions: EvictionQueue::new(),
            may_not_protect_drains: AtomicBool::new(false),
            events: Events::new(metrics.clone()),
            metrics,
            certificate: Arc::new(Certificate::new()?),
            budget: BodyBudget::default(),
            is_stopping: AtomicBool::new(false),
        })
    }

    pub fn mover(&self) -> Mover<'_> {
        Mover { cluster: &self.without_retries, events: &self.events }
    }

    pub fn holds_evictions_in(&self, namespace: &str) -> bool {
        self.view.namespace(namespace).is_some_and(|known| known.holds_evictions())
            && !self.may_not_protect_drains.load(Ordering::Relaxed)
    }

    /// Asks the settings that are in force in a namespace.
    pub fn settings<T>(&self, namespace: &str, ask: impl FnOnce(&Settings) -> T) -> T {
        ask(self.policy.load().of(namespace, self.view.namespace(namespace).as_deref()))
    }
}

impl Context for State {
    fn topology(&self) -> Option<Arc<Topology>> {
        (!self.view.is_stale()).then(|| self.view.topology.load_full())
    }

    fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// The watch may lag behind a label set a moment ago, so only `enforce` is taken from it unchecked.
    async fn namespace(&self, workload: &PodTemplate, deadline: Instant) -> Arc<Namespace> {
        match self.view.namespace(&workload.namespace) {
            Some(known) if known.enforces() => known,
            known => {
                self.lookups.namespace(workload.into(), deadline).await.map(Arc::new).or(known).unwrap_or_default()
            }
        }
    }

    async fn settle(
        &self,
        workload: &PodTemplate,
        facts: Facts,
        deadline: Instant,
        assess: impl Fn(&Facts) -> Result<Assessment, Need>,
    ) -> Assessment {
        let is_rebalanced = self.view.rebalancing.borrow().contains(&workload.namespace);
        let steering = if is_rebalanced { self.journal.load().steering_for(workload, self.clock.now()) } else { None };
        let replaces_rescued = self.softened.includes(workload);
        let holds_evictions = self.holds_evictions_in(&workload.namespace);
        let facts = Facts {
            replaces_rescued,
            steering,
            holds_evictions,
            lowest_priority: self.view.lowest_priority(),
            ..facts
        };
        self.lookups.settle(workload, facts, deadline, assess).await
    }

    fn is_steering(&self, namespace: &str, owner: &str) -> bool {
        self.journal.load().move_of(namespace, owner).is_some_and(|one| one.steering.is_some())
    }

    fn report(&self, report: &ReviewReport) {
        report.findings().for_each(|finding| self.metrics.count_finding(finding));
        if !report.is_dry_run {
            self.events.report(report);
        }
    }
}
