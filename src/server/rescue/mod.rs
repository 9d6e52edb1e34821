//! Taking a hard fix back. A pod's rules cannot be edited, so the pod is removed and its replacement softened.
//!
//! ```text
//! stuck ─> waiting ─> judge: is it ours? may it wait? ─> soften ─> remove
//! last nodes ──^
//! ```
//!
//! There is no leader. Every replica watches the same pods and softens a little before any of them deletes, so it
//! does not matter which one admits the replacement.

mod last_nodes;
mod stuck;
mod waiting;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kube::api::{DeleteParams, Preconditions};
use tokio::time::{Instant, sleep};
use tracing::warn;

use self::last_nodes::LastNodes;
use self::stuck::{Suspect, UnschedulablePod};
use self::waiting::{LastNode, NextAction, Waiting, WaitingPod};
use super::events::EventTarget;
use super::state::State;
use crate::analysis::PendingPodCheck;
use crate::cluster::{Freshness, Watch, resource};
use crate::names::{REMEDY_HARD, REMEDY_LABEL};
use crate::policy::{Availability, DEFAULT_WHEN_FULL, NewNode, Settings};
use crate::snapshot::{ResourceKind, Snapshot};

const TICK: Duration = Duration::from_millis(100);
/// Between softening and removing, at most.
const LEAD: Duration = Duration::from_secs(1);
/// How often a pod that may wait is judged again. One that its author's rules hold back takes a list, so less often.
const AGAIN_IF_WAITING: Duration = Duration::from_secs(1);
const AGAIN_IF_NOT_OURS: Duration = Duration::from_secs(3);
const AGAIN_IF_FAILED: Duration = Duration::from_secs(3);
const LOOKUP_TIME: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 16;
const MEMBER_LABEL: &str = "statefulset.kubernetes.io/pod-name";

pub struct Rescue<'a>(pub &'a State);

/// How long a pod waits where that may help, and where it cannot.
#[derive(Clone, Copy)]
struct Waits {
    long: Duration,
    short: Duration,
}

impl Waits {
    fn of(settings: &Settings, new_node: NewNode) -> Option<Self> {
        let long = settings.rescue.after.0?;
        let short = match new_node {
            NewNode::Awaited => long,
            NewNode::Needless => settings.rescue.short_wait()?,
            // A policy raises it to give an autoscaler time.
            NewNode::NeverComes => settings.rescue.short_wait()?.min(DEFAULT_WHEN_FULL),
        };
        Some(Self { long, short })
    }

    fn lead(self) -> Duration {
        LEAD.min(self.short / 3)
    }
}

impl Rescue<'_> {
    /// Never returns. While the policy has rescue off everywhere, it watches nothing, and so needs no permission.
    pub async fn run(self) {
        loop {
            while !self.is_on() {
                sleep(TICK).await;
            }
            let waiting = Waiting::default();
            let last_nodes = LastNodes::default();
            let freshness = Freshness::new();
            let watch = |labels: String, fields: &str| Watch {
                labels: Some(labels),
                fields: Some(fields.to_owned()),
                ..self.0.view.watch(&self.0.cluster, ResourceKind::Pod, &freshness)
            };
            let marked = format!("{REMEDY_LABEL}={REMEDY_HARD}");
            tokio::select! {
                () = watch(format!("{marked},{MEMBER_LABEL}"), "spec.nodeName!=").run(&last_nodes) => {}
                () = watch(marked, "spec.nodeName=").run(&waiting) => {}
                () = self.keep_judging(&waiting, &last_nodes) => {}
                () = self.keep_removing(&waiting) => {}
            }
        }
    }

    fn is_on(&self) -> bool {
        self.0.policy.load().all().any(|settings| settings.rescue.after.0.is_some())
    }

    /// `None` if the pod may not be removed.
    fn waits(&self, stuck: &UnschedulablePod) -> Option<Waits> {
        self.0.settings(&stuck.pod.namespace, |settings| {
            let is_replaced = settings.recreates(&stuck.owner) && !settings.skips(&stuck.owner);
            if !is_replaced || self.0.view.is_stale() {
                return None;
            }
            let topology = self.0.view.topology.load();
            let usable = topology.usable(&stuck.pod.placement, &stuck.pod.tolerations);
            Waits::of(settings, NewNode::of(&stuck.written, &stuck.pod.placement, &usable, settings))
        })
    }

    /// Returns when rescue is switched off.
    async fn keep_judging(&self, waiting: &Waiting, last_nodes: &LastNodes) {
        while self.is_on() {
            last_nodes.forget_the_old();
            waiting.learn_last_nodes(last_nodes);
            let due = waiting.those(|waiting_pod| {
                matches!(waiting_pod.next.get(), NextAction::Judge(at) if at <= Instant::now())
                    && self
                        .waits(&waiting_pod.stuck())
                        .is_some_and(|waits| waiting_pod.waited() + waits.lead() >= waits.short)
            });
            let mut by_owner: BTreeMap<String, Vec<Rc<WaitingPod>>> = BTreeMap::new();
            for waiting_pod in due {
                by_owner.entry(waiting_pod.stuck().owner.uid.clone()).or_default().push(waiting_pod);
            }
            stream::iter(by_owner.values()).for_each_concurrent(AT_ONCE, |siblings| self.judge(siblings)).await;
            sleep(TICK).await;
        }
    }

    async fn keep_removing(&self, waiting: &Waiting) {
        loop {
            let due = waiting
                .those(|waiting_pod| matches!(waiting_pod.next.get(), NextAction::Remove(at) if at <= Instant::now()));
            stream::iter(&due).for_each_concurrent(AT_ONCE, |waiting_pod| self.remove(waiting_pod)).await;
            sleep(TICK).await;
        }
    }

    async fn judge(&self, siblings: &[Rc<WaitingPod>]) {
        // A burst of pods that are alike is looked into once.
        let mut last: Option<(Rc<UnschedulablePod>, bool)> = None;
        for waiting_pod in siblings {
            let stuck = waiting_pod.stuck();
            let Some(waits) = self.waits(&stuck) else { continue };
            let is_alike = |other: &UnschedulablePod| {
                (&other.pod.placement, other.suspect) == (&stuck.pod.placement, stuck.suspect)
            };
            let is_nearly_out_of_time = waiting_pod.waited() + waits.lead() >= waits.long;
            if !is_nearly_out_of_time && self.may_wait(waiting_pod).await {
                waiting_pod.next.set(NextAction::Judge(Instant::now() + AGAIN_IF_WAITING.min(waits.lead())));
                continue;
            }
            let is_ours = match last.filter(|(other, _)| is_alike(other)) {
                Some((_, is_ours)) => is_ours,
                None => self.is_held_by_us(&stuck).await,
            };
            if is_ours {
                self.0.softened.add(&stuck.pod, &stuck.owner, stuck.has_own_domain());
                waiting_pod.next.set(NextAction::Remove(Instant::now() + waits.lead()));
            } else {
                waiting_pod.next.set(NextAction::Judge(Instant::now() + AGAIN_IF_NOT_OURS));
            }
            last = Some((stuck, is_ours));
        }
    }

    /// Only while pods are being preempted for it, or as the one member of a StatefulSet whose own node is away, while
    /// the others are a majority.
    async fn may_wait(&self, waiting_pod: &WaitingPod) -> bool {
        let stuck = waiting_pod.stuck();
        if stuck.is_nominated {
            return true;
        }
        if !stuck.has_own_domain() || !self.is_last_node_away(waiting_pod) {
            return false;
        }
        let members = self.0.lookups.members(&stuck.pod, Instant::now() + LOOKUP_TIME).await;
        members.is_some_and(|(desired, ready)| Availability::of_stateful_set(desired, ready).lets_a_member_wait())
    }

    fn is_last_node_away(&self, waiting_pod: &WaitingPod) -> bool {
        let topology = self.0.view.topology.load();
        let pod = &waiting_pod.stuck().pod;
        let usable = topology.usable(&pod.placement, &pod.tolerations);
        let away = usable.clone().without(&usable.present(&pod.tolerations));
        match &*waiting_pod.last_node.borrow() {
            LastNode::Node(name) => away.contains(name),
            LastNode::NoneSeen => false,
            // The drain that took its node may have restarted us too.
            LastNode::Unknown => !away.is_empty(),
        }
    }

    /// In doubt it is: a needless replacement does less harm than a pod that stays down.
    async fn is_held_by_us(&self, stuck: &UnschedulablePod) -> bool {
        if matches!(stuck.suspect, Suspect::SiblingsRemedy | Suspect::RequiredLabel) {
            return true;
        }
        let topology = self.0.view.topology.load_full();
        let check = self.0.settings(&stuck.pod.namespace, |settings| {
            PendingPodCheck::new(&stuck.pod, &stuck.written, &topology, settings)
        });
        let neighbours = match check.neighbours_to_read() {
            Some(selector) => self.0.lookups.neighbours(&stuck.pod, &selector, Instant::now() + LOOKUP_TIME).await,
            None => Some(Snapshot::default()),
        };
        neighbours.is_none_or(|neighbours| check.is_held_by_us(stuck.suspect == Suspect::OwnRemedy, &neighbours))
    }

    async fn remove(&self, waiting_pod: &WaitingPod) {
        let stuck = waiting_pod.stuck();
        let namespace = &stuck.pod.namespace;
        let name = &stuck.pod.name;
        // A pod that goes is never heard of again. One that stays is judged afresh.
        let step = waiting_pod.next.replace(NextAction::Judge(Instant::now() + AGAIN_IF_FAILED));
        if !matches!(step, NextAction::Remove(_)) || self.waits(&stuck).is_none() {
            return;
        }
        // Binding changes the resource version, so a pod that has just been scheduled is safe.
        let unchanged =
            Preconditions { uid: Some(stuck.uid.clone()), resource_version: Some(stuck.resource_version.clone()) };
        let pods = self.0.cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(namespace));
        let params = DeleteParams::default().preconditions(unchanged);
        match self.0.cluster.send("delete pods", pods.delete(name, &params)).await {
            Ok(_) => {
                self.0.metrics.rescues.count("removed");
                self.0.events.say(&EventTarget::owner(namespace, &stuck.owner), "PodRescued", &stuck.uid, || {
                    account(&stuck, waiting_pod.waited())
                });
            }
            Err(error) if error.is_conflict() => waiting_pod.next.set(NextAction::Judge(Instant::now())),
            Err(error) if error.is_not_found() => {}
            Err(error) => {
                self.0.metrics.rescues.count("failed");
                warn!(%error, namespace, pod = name, "rescue failed");
            }
        }
    }
}

fn account(stuck: &UnschedulablePod, waited: Duration) -> String {
    let name = &stuck.pod.name;
    let waited = humantime::format_duration(Duration::from_secs(waited.as_secs()));
    let (cause, remedy) = match stuck.suspect {
        Suspect::OwnRemedy | Suspect::SiblingsRemedy => ("a hard remedy kept", "gets the soft remedy"),
        Suspect::RequiredLabel => ("a hard remedy may have kept", "gets the soft remedy"),
        Suspect::MergedNodeTerms => ("merged node terms may have kept", "only prefers those nodes"),
    };
    format!("rescue: removed pod {name}, which {cause} unscheduled for {waited}; its replacement {remedy}")
}
