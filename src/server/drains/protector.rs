//! Judging one pod on what the mirror shows, and writing on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::mirror::DrainMirror;
use crate::analysis::LiveCluster;
use crate::analysis::drains::{EvictionEffect, Hold, ProtectedPod};
use crate::cluster::{ApiError, optional, resource};
use crate::server::events::EventTarget;
use crate::server::moves::{DrainMarks, PodVersion};
use crate::server::pods::{CachedPod, SharedSpec};
use crate::server::state::State;
use crate::snapshot::{NodeObject, ResourceKind};
use crate::workload::{Controller, Selector, parse};

/// For so long, a pod that was let go counts as gone. If it is still there then, its eviction was refused.
pub const LET_GO_TIME: Duration = Duration::from_secs(10);
/// A Service's endpoints reach the nodes a moment after a pod has become ready.
const SHORTEST_SOAK: Duration = Duration::from_secs(2);
/// Each takes a connection of its own.
const REQUESTS_AT_ONCE: usize = 8;
const POLL: Duration = Duration::from_millis(2);

pub struct Protector<'a> {
    pub state: &'a State,
    pub mirror: DrainMirror,
    /// By the pod's UID.
    pub notes: RefCell<HashMap<Box<str>, Notes>>,
    pub requests: Semaphore,
    /// Our own evictions come back through the webhook, where they may need one of the `requests`.
    pub evictions: Semaphore,
}

/// What one replica remembers of a pod. A replica that lacks it only takes a few seconds longer.
pub struct Notes {
    pub last_used: Instant,
    /// Why it turned out that its replacement cannot start first.
    pub surge_obstacle: Option<String>,
    /// What its owner asks for, where the mirror does not have that.
    pub members_wanted: Option<usize>,
    outlook: Option<(Discriminant<Outlook>, Instant)>,
}

/// One version of a pod that has an owner and is not terminating.
pub struct KnownPod {
    pub version: PodVersion,
    pub uid: Box<str>,
    pub node: Box<str>,
    pub claims: Box<[String]>,
    pub spec: Rc<SharedSpec>,
    pub marks: DrainMarks,
    /// When this replica first saw that it has been let go.
    pub let_go: Option<Instant>,
}

impl KnownPod {
    /// Whether it has been held, and not let go since.
    pub fn is_still_held(&self) -> bool {
        self.marks.held_since.is_some() && self.marks.let_go_at.is_none()
    }
}

/// What holding a pod can do just now.
#[derive(Debug)]
pub enum Outlook {
    /// It is not ready, or is of no service.
    NothingToProtect,
    Spared {
        is_contended: bool,
        soak: Duration,
    },
    Waiting(Hold),
    /// Nothing is on its way just now, for this reason.
    Stuck(Hold, String),
    /// It says what harm the eviction does, and why nothing can prevent that.
    Unprotected(String),
    /// It says what harm the eviction does, and what did not happen in time.
    AtTheLimit(String),
}

impl<'a> Protector<'a> {
    pub fn new(state: &'a State) -> Self {
        Self {
            state,
            mirror: DrainMirror::new(),
            notes: RefCell::default(),
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            evictions: Semaphore::new(REQUESTS_AT_ONCE),
        }
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<KnownPod> {
        let cache = self.mirror.pods.get(namespace)?;
        let pod = cache.pods.get(name).filter(|pod| !pod.progress.is_terminating)?;
        let owner = pod.shared_spec.owner.as_ref().or(pod.shared_spec.detached_from.as_ref())?;
        Some(KnownPod {
            version: pod.version(namespace, name, owner),
            uid: pod.uid.clone(),
            node: pod.progress.node.clone(),
            claims: pod.claims.clone(),
            spec: pod.shared_spec.clone(),
            marks: pod.marks.as_deref().map(|(marks, _)| *marks).unwrap_or_default(),
            let_go: let_go(pod),
        })
    }

    pub fn note<T>(&self, pod: &KnownPod, edit: impl FnOnce(&mut Notes) -> T) -> T {
        let mut all = self.notes.borrow_mut();
        let last_used = Instant::now();
        let notes = all.entry(pod.uid.clone()).or_insert(Notes {
            last_used,
            surge_obstacle: None,
            members_wanted: None,
            outlook: None,
        });
        notes.last_used = last_used;
        edit(notes)
    }

    /// With the time for which it has been of this kind.
    pub fn outlook(&self, pod: &KnownPod) -> (Outlook, Duration) {
        let outlook = self.judge(pod).unwrap_or(Outlook::NothingToProtect);
        let kind = discriminant(&outlook);
        let since = self.note(pod, |notes| {
            notes.outlook.take_if(|(known, _)| *known != kind);
            notes.outlook.get_or_insert((kind, Instant::now())).1
        });
        (outlook, since.elapsed())
    }

    /// Of two pods that were let go at once, the one that was marked first wins: it does not count the other.
    fn judge(&self, pod: &KnownPod) -> Option<Outlook> {
        let PodVersion { namespace, name, owner, .. } = &pod.version;
        let is_leaving = |other: &CachedPod| {
            other.uid != pod.uid && let_go(other).is_some_and(|theirs| pod.let_go.is_none_or(|own| theirs <= own))
        };
        let cache = self.mirror.pods.get(namespace)?;
        let mut snapshot =
            self.mirror.snapshot_around(namespace, &cache, cache.pods.get(&**name)?, &self.state.view, is_leaving)?;
        let (surge_obstacle, members_wanted) =
            self.note(pod, |notes| (notes.surge_obstacle.clone(), notes.members_wanted));
        if let Some(wanted) = members_wanted {
            for spec in snapshot.specs.iter_mut().filter(|spec| spec.template.owner.as_ref() == Some(owner)) {
                spec.controller = Some(Arc::new(Controller::assumed(owner, wanted, Selector::default())));
            }
        }
        let (id, own) =
            snapshot.pods.iter_enumerated().find(|(_, one)| one.name == *name && snapshot.is_serving(one))?;
        let min_ready = Duration::from_secs(snapshot.spec_of(own).min_ready_seconds());

        let policy = self.state.policy.load();
        let live = LiveCluster::new(&snapshot, &policy, self.state.clock.now());
        let protected = ProtectedPod::new(&live, id, surge_obstacle.as_deref())?;
        let (hold, why_futile) = match protected.effect() {
            EvictionEffect::Harmful { hold, why_futile } => (hold, why_futile),
            EvictionEffect::Spared { is_contended } => {
                return Some(Outlook::Spared { is_contended, soak: SHORTEST_SOAK.max(min_ready) });
            }
        };
        let Hold { harm, awaited, surges } = &hold;
        Some(if let Err(why) = protected.protection {
            Outlook::Unprotected(format!("{harm}, and {why}"))
        } else if self.is_past_the_limit(pod) {
            Outlook::AtTheLimit(format!("{harm}, and it has waited until {awaited} for as long as it may"))
        } else if let Some(why) = why_futile.filter(|_| !surges || pod.version.is_detached) {
            Outlook::Stuck(hold, why)
        } else {
            Outlook::Waiting(hold)
        })
    }

    /// `None` where there is no limit.
    pub fn time_left(&self, pod: &KnownPod) -> Option<Duration> {
        let settings = self.state.settings(&pod.version.namespace, |settings| settings.protect_drains);
        let limit = settings.limit_on(self.state.view.topology.load().node(&pod.node))?;
        Some(limit.saturating_sub(self.time_held(pod)))
    }

    pub fn is_past_the_limit(&self, pod: &KnownPod) -> bool {
        self.time_left(pod) == Some(Duration::ZERO)
    }

    /// A time that is far in the future was not written by us, and must not prolong a hold.
    pub fn time_held(&self, pod: &KnownPod) -> Duration {
        Duration::from_secs(pod.marks.held_since.map_or(0, |since| self.state.clock.now().abs_diff(since)))
    }

    /// The watch of the nodes may lag behind a cordon. If it does, this waits for it, since other nodes may have been
    /// cordoned too.
    pub async fn is_being_drained(&self, node: &str) -> Result<bool, ApiError> {
        let is_seen = || self.state.view.topology.load().is_being_drained(node);
        if is_seen() {
            return Ok(true);
        }
        let stored = {
            let _turn = self.requests.acquire().await;
            let nodes = resource(ResourceKind::Node.type_names());
            optional(self.state.cluster.get(&nodes, None, node, |json| parse::<NodeObject>(json)).await)?
        };
        let is_drained = stored.is_none_or(|stored| stored.is_being_drained());
        if is_drained {
            until(is_seen).await;
        }
        Ok(is_drained)
    }

    /// Makes a write that is based on this version of the pod, and waits until the mirror has a later one. Returns
    /// whether the write was made, and not another replica's.
    pub async fn write(
        &self,
        pod: &KnownPod,
        write: impl Future<Output = Result<(), ApiError>>,
    ) -> Result<bool, ApiError> {
        let outcome = {
            let _turn = self.requests.acquire().await;
            write.await
        };
        let is_written = match outcome {
            Ok(()) => true,
            Err(error) if error.is_conflict() || error.is_not_found() => false,
            Err(error) => return Err(error),
        };
        let PodVersion { namespace, name, resource_version, .. } = &pod.version;
        let is_unchanged = || {
            let cache = self.mirror.pods.get(namespace);
            cache.is_some_and(|cache| {
                cache.pods.get(&**name).is_some_and(|now| *now.resource_version == **resource_version)
            })
        };
        until(|| !is_unchanged()).await;
        Ok(is_written)
    }

    /// An Event on the pod's workload. Each is said once for each hold.
    pub fn say(&self, pod: &KnownPod, reason: &'static str, message: String) {
        let about = EventTarget::owner(&pod.version.namespace, &pod.version.owner);
        self.state.events.say(&about, reason, (reason, &pod.uid, pod.marks.held_since), || message);
    }

    pub fn count_the_end_of_a_hold(&self, pod: &KnownPod, result: &'static str) {
        self.state.metrics.holds.count(result);
        self.state.metrics.hold_seconds.observe(self.time_held(pod).as_secs_f64());
    }
}

/// The caller has a deadline.
pub async fn until(is_so: impl Fn() -> bool) {
    while !is_so() {
        sleep(POLL).await;
    }
}

fn let_go(pod: &CachedPod) -> Option<Instant> {
    let (marks, seen) = pod.marks.as_deref()?;
    (marks.let_go_at.is_some() && seen.elapsed() < LET_GO_TIME).then_some(*seen)
}
