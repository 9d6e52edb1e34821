//! The pods of the labelled namespaces, and the clocks of their owners.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use tokio::time::Instant;

use super::cached_pod::{CachedPod, SharedSpec};
use crate::cluster::{ByNamespace, Mirror};
use crate::server::view::View;
use crate::snapshot::{Builder, Pod, Snapshot, WorkloadPods};
use crate::workload::{Invalid, Namespace, OwnerRef};

#[derive(Default)]
pub struct NamespaceCaches(pub RefCell<HashMap<String, NamespaceCache>>);

/// One namespace.
#[derive(Default)]
pub struct NamespaceCache {
    pub is_listed: bool,
    pub pods: BTreeMap<Box<str>, CachedPod>,
    /// By the owner's UID.
    pub owners: HashMap<String, OwnerState>,
    /// The round of changes to nodes and policy that it was last reviewed in, and the namespace as it then was.
    pub reviewed: Option<(u64, Option<Arc<Namespace>>)>,
    shared_specs: HashSet<Rc<SharedSpec>>,
}

/// A ReplicaSet, a StatefulSet, or whatever else owns pods.
pub struct OwnerState {
    pub owner: OwnerRef,
    /// When a pod last came, went, was placed, or changed its readiness.
    pub changed: Instant,
    /// The first and the last change of any kind that has not been reviewed.
    pub unreviewed: Option<(Instant, Instant)>,
    pub stacked_since: Option<Instant>,
    /// Whether a closer look found it apart after all.
    pub is_cleared: bool,
    /// The most pods that it has been seen with.
    pub most_pods: usize,
    pub next_try: Instant,
    /// What has been said of this stacking.
    pub said: Vec<String>,
}

impl OwnerState {
    /// Starts its `rebalance.after` again.
    pub fn start_waiting(&mut self) {
        self.changed = Instant::now();
        self.next_try = self.changed;
        self.is_cleared = false;
    }

    pub fn reviewed(&mut self, is_stacked: bool) {
        self.unreviewed = None;
        self.stacked_since = is_stacked.then(|| self.stacked_since.unwrap_or_else(Instant::now));
        if !is_stacked {
            self.said.clear();
        }
    }
}

impl NamespaceCaches {
    /// `None` until it is listed.
    pub fn get(&self, namespace: &str) -> Option<RefMut<'_, NamespaceCache>> {
        RefMut::filter_map(self.0.borrow_mut(), |all| all.get_mut(namespace).filter(|cache| cache.is_listed)).ok()
    }

    pub fn owner_state(&self, namespace: &str, owner: &str) -> Option<RefMut<'_, OwnerState>> {
        RefMut::filter_map(self.get(namespace)?, |cache| cache.owners.get_mut(owner)).ok()
    }
}

impl NamespaceCache {
    /// Adds those of its pods that are `wanted` to those that `builder` has. `edit` may change each.
    pub fn snapshot(
        &self,
        name: &str,
        view: &View,
        mut builder: Builder,
        is_wanted: impl Fn(&str, &CachedPod) -> bool,
        edit: impl Fn(&CachedPod, Pod) -> Pod,
    ) -> Snapshot {
        let mut sorts: Vec<Vec<(&str, &CachedPod)>> = Vec::new();
        let mut positions = HashMap::new();
        for (pod, cached_pod) in self.pods.iter().filter(|(pod, cached_pod)| is_wanted(pod, cached_pod)) {
            let position = *positions.entry(Rc::as_ptr(&cached_pod.shared_spec)).or_insert(sorts.len());
            sorts.resize_with(sorts.len().max(position + 1), Vec::new);
            sorts[position].push((pod, cached_pod));
        }
        for sort in sorts {
            let shared_spec = &sort[0].1.shared_spec;
            let Some(template) = &shared_spec.template else { continue };
            let edit = &edit;
            let copies = |alike: Pod| sort.iter().map(move |(pod, cached)| edit(cached, cached.as_pod(pod, &alike)));
            builder.add_pods(shared_spec.as_pod(template), template.clone(), copies);
        }
        builder.add_namespace(Namespace::clone(&view.namespace(name).unwrap_or_default()));
        builder.add_priority(view.lowest_priority());
        builder.finish_on(view.topology.load_full())
    }

    /// With nothing read afresh.
    pub fn cached_snapshot(&self, name: &str, view: &View) -> Snapshot {
        self.snapshot(name, view, Builder::default(), |_, _| true, |_, pod| pod)
    }

    /// One for each set of pods that are alike.
    pub fn shared_specs(&self) -> impl Iterator<Item = &Rc<SharedSpec>> {
        self.shared_specs.iter()
    }

    pub fn pods_of(&self, owner: &OwnerRef) -> impl Iterator<Item = (&str, &CachedPod)> {
        self.pods
            .iter()
            .filter(|(_, cached_pod)| cached_pod.is_of(owner))
            .map(|(name, cached_pod)| (&**name, cached_pod))
    }

    pub fn detached_pods(&self) -> impl Iterator<Item = (&str, &CachedPod, &OwnerRef)> {
        let has_any = self.shared_specs.iter().any(|shared_spec| shared_spec.detached_from.is_some());
        let pods = self.pods.iter().take_while(move |_| has_any);
        pods.filter_map(|(name, pod)| Some((&**name, pod, pod.shared_spec.detached_from.as_ref()?)))
    }

    /// Forgets the owners and shared spec that no pod has any more.
    pub fn tidy(&mut self) {
        self.shared_specs.retain(|shared_spec| Rc::strong_count(shared_spec) > 1);
        let owners: HashSet<&String> =
            self.shared_specs.iter().filter_map(|one| Some(&one.owner.as_ref()?.uid)).collect();
        self.owners.retain(|uid, _| owners.contains(uid));
    }

    fn note(&mut self, cached_pod: &CachedPod, is_a_change: bool) {
        let (Some(owner), now) = (&cached_pod.shared_spec.owner, Instant::now()) else { return };
        let owner_state = self.owners.entry(owner.uid.clone()).or_insert_with(|| OwnerState {
            owner: owner.clone(),
            changed: now,
            unreviewed: None,
            stacked_since: None,
            is_cleared: false,
            most_pods: 0,
            next_try: now,
            said: Vec::new(),
        });
        owner_state.unreviewed = Some((owner_state.unreviewed.map_or(now, |(first, _)| first), now));
        if is_a_change {
            owner_state.start_waiting();
        }
    }

    fn let_go(&mut self, cached_pod: &CachedPod) {
        // That it was going has been counted.
        self.note(cached_pod, !cached_pod.progress.is_terminating);
        if Rc::strong_count(&cached_pod.shared_spec) == 2 {
            self.shared_specs.remove(&cached_pod.shared_spec);
        }
    }
}

/// The group of the pods that this owner has.
pub fn group_of<'a>(snapshot: &'a Snapshot, owner: &OwnerRef) -> Option<&'a WorkloadPods> {
    let is_its = |spec: &usize| snapshot.specs[*spec].template.owner.as_ref().is_some_and(|own| own.uid == owner.uid);
    snapshot.workloads.values().find(|group| group.specs.iter().any(is_its))
}

impl Mirror for &NamespaceCaches {
    fn apply(&mut self, key: &str, json: &str) -> Result<(), Invalid> {
        let mut all = self.0.borrow_mut();
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let Some(cache) = all.get_mut(namespace) else { return Ok(()) };
        let mut new = CachedPod::read(json)?;
        if let Some(known) = cache.shared_specs.get(&new.shared_spec) {
            new.shared_spec = known.clone();
        }
        cache.shared_specs.insert(new.shared_spec.clone());
        if let (Some((marks, seen)), Some((old_marks, first_seen))) =
            (new.marks.as_deref_mut(), cache.pods.get(name).and_then(|old| old.marks.as_deref()))
            && marks.let_go_at == old_marks.let_go_at
        {
            *seen = *first_seen;
        }
        match cache.pods.remove(name) {
            Some(old) if old.uid == new.uid && old.shared_spec.owner == new.shared_spec.owner => {
                let is_a_change = old.progress != new.progress && !old.progress.is_terminating;
                if is_a_change || old.cost != new.cost || old.shared_spec != new.shared_spec {
                    cache.note(&new, is_a_change);
                }
            }
            other => {
                other.inspect(|old| cache.let_go(old));
                cache.note(&new, true);
            }
        }
        cache.pods.insert(name.into(), new);
        Ok(())
    }

    fn remove(&mut self, key: &str) {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        if let Some(cache) = self.0.borrow_mut().get_mut(namespace) {
            cache.pods.remove(name).inspect(|old| cache.let_go(old));
        }
    }

    fn keep_only(&mut self, namespaces: &HashSet<String>) {
        self.0.borrow_mut().retain(|name, cache| {
            cache.is_listed = namespaces.contains(name);
            cache.is_listed
        });
    }
}

impl ByNamespace for &NamespaceCaches {
    fn begin(&mut self, namespace: &str) {
        self.0.borrow_mut().insert(namespace.to_owned(), NamespaceCache::default());
    }
}
