//! The webhook's running view of the nodes, the PriorityClasses, and the namespaces that have opted in.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tokio::sync::{Notify, watch};

use crate::cluster::{Cluster, Freshness, Mirror, UNFINISHED, Watch};
use crate::names::MODE_LABEL;
use crate::snapshot::{NodeStore, PriorityClass, ResourceKind, Topology};
use crate::workload::{Invalid, Namespace, parse};

const LONGEST_HEARTBEAT: Duration = Duration::from_secs(30);
/// After each rebuild of the index it rests this many times as long, so churn takes a tenth of a core at most.
const REST: u32 = 9;

pub struct View {
    pub topology: ArcSwap<Topology>,
    namespaces: RwLock<HashMap<String, Arc<Namespace>>>,
    /// The names of those that ask for rebalancing.
    pub rebalancing: watch::Sender<BTreeSet<String>>,
    /// The names of those that ask for drain protection.
    pub protected: watch::Sender<BTreeSet<String>>,
    /// When the index of the nodes was last replaced.
    pub nodes_changed: ArcSwap<tokio::time::Instant>,
    lowest_priority: AtomicI32,
    nodes_seen: Freshness,
    namespaces_seen: Freshness,
    max_age: Duration,
}

impl View {
    pub fn new(max_age: Duration) -> Self {
        let (nodes_seen, namespaces_seen) = (Freshness::new(), Freshness::new());
        Self {
            topology: ArcSwap::default(),
            namespaces: RwLock::default(),
            rebalancing: watch::Sender::default(),
            protected: watch::Sender::default(),
            nodes_changed: ArcSwap::from_pointee(tokio::time::Instant::now()),
            lowest_priority: AtomicI32::new(i32::MIN),
            nodes_seen,
            namespaces_seen,
            max_age,
        }
    }

    pub fn is_listed(&self) -> bool {
        self.nodes_seen.is_listed() && self.namespaces_seen.is_listed()
    }

    pub fn age(&self) -> Duration {
        self.nodes_seen.age().max(self.namespaces_seen.age())
    }

    /// Whether it is too old to base a patch on.
    pub fn is_stale(&self) -> bool {
        !self.is_listed() || self.age() > self.max_age
    }

    /// Admission puts up with minutes. Running pods are touched only while its watches, and these, are in time.
    pub fn lags(&self, others: &[&Freshness]) -> bool {
        let age = others.iter().map(|seen| seen.age()).fold(self.age(), Duration::max);
        self.is_stale() || age > self.heartbeat() * 2
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.namespaces.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// 0 at most. Until the PriorityClasses have been listed, every pod is taken to be able to preempt.
    pub fn lowest_priority(&self) -> i32 {
        self.lowest_priority.load(Ordering::Relaxed)
    }

    pub(super) fn heartbeat(&self) -> Duration {
        LONGEST_HEARTBEAT.min(self.max_age / 3)
    }

    /// Of the whole cluster, but for the pods that have finished.
    pub(super) fn watch<'a>(&self, cluster: &'a Cluster, kind: ResourceKind, freshness: &'a Freshness) -> Watch<'a> {
        Watch {
            cluster,
            kind: kind.type_names(),
            namespace: None,
            labels: None,
            fields: (kind == ResourceKind::Pod).then(|| UNFINISHED.to_owned()),
            heartbeat: self.heartbeat(),
            freshness,
        }
    }

    /// Never returns.
    pub async fn run(&self, cluster: &Cluster) {
        let nodes = NodeMirror { view: self, store: RefCell::default(), changed: Notify::new() };
        let namespaces = self.watch(cluster, ResourceKind::Namespace, &self.namespaces_seen);
        let classes_seen = Freshness::new();
        tokio::join!(
            self.watch(cluster, ResourceKind::Node, &self.nodes_seen).run(&nodes),
            Watch { labels: Some(MODE_LABEL.to_owned()), ..namespaces }.run(NamespaceMirror(self)),
            self.watch(cluster, ResourceKind::PriorityClass, &classes_seen)
                .run(PriorityMirror { view: self, values: HashMap::new() }),
            nodes.publish_changes(),
        );
    }
}

struct NodeMirror<'a> {
    view: &'a View,
    store: RefCell<NodeStore>,
    changed: Notify,
}

impl NodeMirror<'_> {
    async fn publish_changes(&self) {
        loop {
            self.changed.notified().await;
            let started = Instant::now();
            self.publish();
            tokio::time::sleep(started.elapsed() * REST).await;
        }
    }

    fn publish(&self) {
        self.view.nodes_changed.store(Arc::new(tokio::time::Instant::now()));
        self.view.topology.store(Arc::new(self.store.borrow_mut().index()));
    }
}

impl Mirror for &NodeMirror<'_> {
    fn apply(&mut self, _: &str, json: &str) -> Result<(), Invalid> {
        if self.store.borrow_mut().apply(parse(json)?) && self.view.nodes_seen.is_listed() {
            self.changed.notify_one();
        }
        Ok(())
    }

    fn remove(&mut self, name: &str) {
        if self.store.borrow_mut().remove(name) {
            self.changed.notify_one();
        }
    }

    fn keep_only(&mut self, names: &HashSet<String>) {
        self.store.borrow_mut().retain(|name| names.contains(name));
        self.publish();
    }
}

struct NamespaceMirror<'a>(&'a View);

impl NamespaceMirror<'_> {
    fn all(&self) -> RwLockWriteGuard<'_, HashMap<String, Arc<Namespace>>> {
        self.0.namespaces.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Mirror for NamespaceMirror<'_> {
    fn apply(&mut self, name: &str, json: &str) -> Result<(), Invalid> {
        let namespace: Namespace = parse(json)?;
        let labels = [(&self.0.rebalancing, namespace.rebalances()), (&self.0.protected, namespace.protects_drains())];
        self.all().insert(name.to_owned(), Arc::new(namespace));
        for (labelled, asks) in labels {
            labelled.send_if_modified(|all| if asks { all.insert(name.to_owned()) } else { all.remove(name) });
        }
        Ok(())
    }

    fn remove(&mut self, name: &str) {
        self.all().remove(name);
        for labelled in [&self.0.rebalancing, &self.0.protected] {
            labelled.send_if_modified(|all| all.remove(name));
        }
    }

    fn keep_only(&mut self, names: &HashSet<String>) {
        self.all().retain(|name, _| names.contains(name));
        for labelled in [&self.0.rebalancing, &self.0.protected] {
            labelled.send_modify(|all| all.retain(|name| names.contains(name)));
        }
    }
}

struct PriorityMirror<'a> {
    view: &'a View,
    /// By the name of the class.
    values: HashMap<String, i32>,
}

impl PriorityMirror<'_> {
    fn publish(&self) {
        self.view.lowest_priority.store(self.values.values().copied().fold(0, i32::min), Ordering::Relaxed);
    }
}

impl Mirror for PriorityMirror<'_> {
    fn apply(&mut self, name: &str, json: &str) -> Result<(), Invalid> {
        self.values.insert(name.to_owned(), parse::<PriorityClass>(json)?.value);
        self.publish();
        Ok(())
    }

    fn remove(&mut self, name: &str) {
        self.values.remove(name);
        self.publish();
    }

    fn keep_only(&mut self, names: &HashSet<String>) {
        self.values.retain(|name, _| names.contains(name));
        self.publish();
    }
}
