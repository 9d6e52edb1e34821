//! Taking a hard remedy back. A pod's rules cannot be edited, so the pod is removed and its replacement softened.
//!
//! There is no leader. Every replica watches the same pods and softens a little before any of them deletes, so it
//! does not matter which one admits the replacement.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use kube::api::Preconditions;
use tokio::time::sleep;
use tracing::warn;

use super::recent::Recent;
use super::stuck::Stuck;
use super::watch::{Freshness, Mirror, Watch};
use super::{Api, Events, Resource, View};
use crate::metrics::Metrics;
use crate::names;
use crate::policy::Settings;
use crate::workload::{Invalid, Kind, Owner, Workload};

/// At most one pod is removed in each.
const TICK: Duration = Duration::from_millis(200);
const LONGEST_LEAD: Duration = Duration::from_secs(10);
const SOFT_FOR: Duration = Duration::from_mins(2);
const RETRY: Duration = Duration::from_secs(10);
const MOST_WATCHED: usize = 10_000;

pub struct Rescue {
    softened: Recent<()>,
}

/// What the loop needs from the rest of the server.
pub struct Rescuer<'a> {
    pub api: &'a Api,
    pub view: &'a View,
    pub settings: &'a ArcSwap<Settings>,
    pub events: &'a Events,
    pub metrics: &'a Metrics,
}

impl Rescue {
    pub fn new() -> Self {
        Self { softened: Recent::new(SOFT_FOR) }
    }

    pub fn softens(&self, pod: &Workload) -> bool {
        pod.owner.as_ref().is_some_and(|owner| self.softened.get(heir(&pod.namespace, owner, &pod.name)).is_some())
    }

    /// Never returns. While the policy has rescue off it watches nothing, and so needs no permission.
    pub async fn run(&self, with: Rescuer<'_>) {
        let patience = || with.settings.load().rescue.after.0;
        loop {
            while patience().is_none() {
                sleep(TICK).await;
            }
            let (waiting, freshness) = (Waiting::default(), Freshness::new());
            let watch = Watch {
                api: with.api,
                resource: Resource::PODS,
                labels: Some(format!("{}={}", names::REMEDY_LABEL, names::REMEDY_HARD)),
                fields: Some("spec.nodeName=".to_owned()),
                heartbeat: with.view.heartbeat(),
                freshness: &freshness,
            };
            let tending = async {
                while let Some(after) = patience() {
                    if let Some(pod) =
                        self.next_due(&waiting, after, &with.settings.load()).filter(|_| !with.view.is_stale())
                    {
                        with.remove(&pod, after).await;
                    }
                    sleep(TICK).await;
                }
            };
            tokio::select! { () = watch.run(&waiting) => {}, () = tending => {} }
        }
    }

    /// Softens for every pod that is nearly due, and picks the one that has been due longest.
    fn next_due(&self, waiting: &Waiting, after: Duration, settings: &Settings) -> Option<Stuck> {
        let (now, lead) = (Instant::now(), LONGEST_LEAD.min(after / 3));
        let mut pods = waiting.0.borrow_mut();
        let mut next: Option<&mut Stuck> = None;
        for pod in pods.values_mut().filter(|pod| settings.recreates(&pod.owner) && !settings.skips(&pod.owner)) {
            let waited = pod.since.elapsed().unwrap_or_default();
            if waited + lead < after {
                continue;
            }
            self.softened.put(heir(&pod.namespace, &pod.owner, &pod.name), ());
            let is_due = *pod.removable_at.get_or_insert(now + lead) <= now && waited >= after;
            if is_due && next.as_ref().is_none_or(|other| pod.since < other.since) {
                next = Some(pod);
            }
        }
        next.map(|pod| {
            pod.removable_at = Some(now + RETRY);
            pod.clone()
        })
    }
}

impl Rescuer<'_> {
    async fn remove(&self, pod: &Stuck, after: Duration) {
        // Binding changes the resource version, so a pod that has just been scheduled is safe.
        let unchanged =
            Preconditions { uid: Some(pod.uid.clone()), resource_version: Some(pod.resource_version.clone()) };
        match self.api.delete(Resource::PODS, &pod.namespace, &pod.name, unchanged).await {
            Ok(()) => {
                self.metrics.rescues.count("removed");
                self.events.say(&pod.namespace, &pod.owner, "PodRescued", &pod.uid, || {
                    let after = humantime::format_duration(after);
                    format!("rescue: removed pod {}, which a hard remedy kept unscheduled for {after}; its replacement gets the soft remedy", pod.name)
                });
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => {
                self.metrics.rescues.count("failed");
                warn!(%error, namespace = pod.namespace, pod = pod.name, "rescue failed");
            }
        }
    }
}

/// Who inherits a rescued pod's softness: the same member of a StatefulSet, and otherwise any pod of the owner.
fn heir<'a>(namespace: &'a str, owner: &'a Owner, pod: &'a str) -> (&'a str, &'a str, &'a str) {
    (namespace, &owner.uid, if Kind::of(owner) == Some(Kind::StatefulSet) { pod } else { "" })
}

#[derive(Default)]
struct Waiting(RefCell<BTreeMap<String, Stuck>>);

impl Mirror for &Waiting {
    fn apply(&mut self, key: &str, json: &str) -> Result<(), Invalid> {
        let mut pods = self.0.borrow_mut();
        let known = pods.remove(key);
        if let Some(mut pod) = Stuck::read(json)?.filter(|_| pods.len() < MOST_WATCHED) {
            pod.removable_at = known.filter(|known| known.uid == pod.uid).and_then(|known| known.removable_at);
            pods.insert(key.to_owned(), pod);
        }
        Ok(())
    }

    fn remove(&mut self, key: &str) {
        self.0.borrow_mut().remove(key);
    }

    fn keep_only(&mut self, keys: &HashSet<String>) {
        self.0.borrow_mut().retain(|key, _| keys.contains(key));
    }
}
