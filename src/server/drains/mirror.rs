//! The pods, controllers and PDBs of the protected namespaces, so that most evictions take no request to judge.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use arcstr::ArcStr;

use crate::cluster::{ByNamespace, Freshness, Mirror};
use crate::server::moves::template_hash;
use crate::server::pods::{CachedPod, NamespaceCache, NamespaceCaches, SharedSpec};
use crate::server::state::State;
use crate::server::view::View;
use crate::snapshot::{Builder, Pdb, ResourceKind, Snapshot};
use crate::workload::{Controller, Invalid, Kind, OwnerRef, Selector, parse};

pub struct DrainMirror {
    pub pods: NamespaceCaches,
    pods_seen: Freshness,
    deployments: Objects<Arc<Controller>>,
    stateful_sets: Objects<Arc<Controller>>,
    pdbs: Objects<Pdb>,
}

/// The objects of one kind.
struct Objects<T> {
    kind: ResourceKind,
    read: fn(&str) -> Result<T, Invalid>,
    /// By namespace and name.
    all: RefCell<HashMap<String, HashMap<String, T>>>,
    listed: RefCell<HashSet<String>>,
    seen: Freshness,
}

impl DrainMirror {
    pub fn new() -> Self {
        fn controller(kind: Kind, json: &str) -> Result<Arc<Controller>, Invalid> {
            Controller::read(kind, &parse(json)?).map(Arc::new)
        }

        Self {
            pods: NamespaceCaches::default(),
            pods_seen: Freshness::new(),
            deployments: Objects::new(ResourceKind::Controller(Kind::Deployment), |json| {
                controller(Kind::Deployment, json)
            }),
            stateful_sets: Objects::new(ResourceKind::Controller(Kind::StatefulSet), |json| {
                controller(Kind::StatefulSet, json)
            }),
            pdbs: Objects::new(ResourceKind::Pdb, |json| Pdb::read(json, "")),
        }
    }

    /// Never returns.
    pub async fn watch(&self, state: &State) {
        let watch = |kind: ResourceKind, freshness| state.view.watch(&state.cluster, kind, freshness);
        let wanted = || state.view.protected.subscribe();
        let Self { pods, pods_seen, deployments, stateful_sets, pdbs } = self;
        tokio::join!(
            watch(ResourceKind::Pod, pods_seen).run_among(wanted(), pods),
            watch(deployments.kind, &deployments.seen).run_among(wanted(), deployments),
            watch(stateful_sets.kind, &stateful_sets.seen).run_among(wanted(), stateful_sets),
            watch(pdbs.kind, &pdbs.seen).run_among(wanted(), pdbs),
        );
    }

    pub fn is_listed(&self, namespace: &str) -> bool {
        let others = [&self.deployments.listed, &self.stateful_sets.listed, &self.pdbs.listed];
        self.pods.get(namespace).is_some() && others.iter().all(|listed| listed.borrow().contains(namespace))
    }

    pub fn is_stale(&self, view: &View) -> bool {
        view.lags(&[&self.pods_seen, &self.deployments.seen, &self.stateful_sets.seen, &self.pdbs.seen])
    }

    /// The Deployment or the StatefulSet behind a pod's owner.
    pub fn controller_of(&self, namespace: &str, spec: &SharedSpec) -> Option<Arc<Controller>> {
        let template = spec.template.as_ref()?;
        let owner = template.owner.as_ref()?;
        let controller = match Kind::of(owner)? {
            Kind::StatefulSet => self.stateful_sets.get(namespace, &owner.name),
            Kind::ReplicaSet => self.deployments.get(namespace, deployment_name(owner)?),
            _ => None,
        };
        controller.filter(|found| found.selector.as_ref().is_some_and(|selector| selector.matches(&template.labels)))
    }

    /// Of the pod's workload, the pods that its rules count as replicas, and those under its PDBs. A pod that
    /// `is_leaving` is not ready there.
    pub fn snapshot_around(
        &self,
        namespace: &str,
        cache: &NamespaceCache,
        pod: &CachedPod,
        view: &View,
        is_leaving: impl Fn(&CachedPod) -> bool,
    ) -> Option<Snapshot> {
        let template = pod.shared_spec.template.as_ref()?;
        let all_pdbs = self.pdbs.all.borrow();
        let pdbs: Vec<Pdb> = all_pdbs.get(namespace)?.values().filter(|pdb| pdb.covers(template)).cloned().collect();
        let controller = self.controller_of(namespace, &pod.shared_spec);
        let selectors: Vec<&Selector> = (template.spreading_rules(&template.placement).map(|rule| rule.selector))
            .chain(pdbs.iter().filter_map(|pdb| pdb.spec.selector.as_ref()))
            .chain(controller.iter().filter_map(|own| own.selector.as_ref()))
            .collect();

        let mut builder = Builder::default();
        let mut related = foldhash::HashSet::default();
        for spec in cache.shared_specs() {
            let Some(other) = &spec.template else { continue };
            if other.owner == template.owner || selectors.iter().any(|selector| selector.matches(&other.labels)) {
                related.insert(Rc::as_ptr(spec));
                if let (Some(owner), Some(controller)) = (&other.owner, self.controller_of(namespace, spec)) {
                    builder.add_controller_of(namespace, owner, controller);
                }
            }
        }
        let is_related = |_: &str, other: &CachedPod| related.contains(&Rc::as_ptr(&other.shared_spec));
        let mut snapshot = cache.snapshot(namespace, view, builder, is_related, |other, mut copy| {
            copy.is_ready &= !is_leaving(other) && !copy.is_terminating;
            // A member is replaced only once it has gone, and is its own replacement until then.
            copy.is_terminating &= other.shared_spec.owner.as_ref().is_none_or(|owner| owner.is(Kind::is_replica_set));
            copy.unschedulable_message = other.is_unschedulable.then(ArcStr::new);
            copy.nominated_node = other.is_nominated.then(ArcStr::new);
            copy
        });
        snapshot.pdbs = pdbs;
        Some(snapshot)
    }
}

fn deployment_name(replica_set: &OwnerRef) -> Option<&str> {
    replica_set.name.strip_suffix(template_hash(replica_set))?.strip_suffix('-')
}

impl<T: Clone> Objects<T> {
    fn new(kind: ResourceKind, read: fn(&str) -> Result<T, Invalid>) -> Self {
        Self { kind, read, all: RefCell::default(), listed: RefCell::default(), seen: Freshness::new() }
    }

    fn get(&self, namespace: &str, name: &str) -> Option<T> {
        self.all.borrow().get(namespace)?.get(name).cloned()
    }
}

impl<T> Mirror for &Objects<T> {
    fn apply(&mut self, key: &str, json: &str) -> Result<(), Invalid> {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        if let Some(objects) = self.all.borrow_mut().get_mut(namespace) {
            objects.insert(name.to_owned(), (self.read)(json)?);
        }
        Ok(())
    }

    fn remove(&mut self, key: &str) {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        if let Some(objects) = self.all.borrow_mut().get_mut(namespace) {
            objects.remove(name);
        }
    }

    fn keep_only(&mut self, namespaces: &HashSet<String>) {
        self.all.borrow_mut().retain(|name, _| namespaces.contains(name));
        self.listed.borrow_mut().clone_from(namespaces);
    }
}

impl<T> ByNamespace for &Objects<T> {
    fn begin(&mut self, namespace: &str) {
        self.listed.borrow_mut().remove(namespace);
        self.all.borrow_mut().insert(namespace.to_owned(), HashMap::new());
    }
}
