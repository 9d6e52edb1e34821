//! Asking for a feature's permissions before using them, so that their lack is said once and in plain words.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::warn;

use super::clock::AGAIN_IF_FAILED;
use super::events::EventTarget;
use super::state::State;
use crate::cluster::{ApiError, Cluster};
use crate::names::{PROTECT_DRAINS_LABEL, REBALANCE_LABEL};

const AGAIN_IF_LACKING: Duration = Duration::from_secs(10);
/// What it takes to replace a running pod.
const OF_BOTH: [Permission; 4] = [
    Permission::everywhere(&["create"], ("", "pods/eviction")),
    Permission::everywhere(&["list", "watch", "patch"], ("", "pods")),
    Permission::everywhere(&["get"], ("", "nodes")),
    Permission::everywhere(&["list"], ("", "services")),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    Rebalancing,
    DrainProtection,
}

pub struct Permission<'a> {
    pub verbs: &'a [&'a str],
    /// With its API group.
    pub resource: (&'a str, &'a str),
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

pub struct Access<'a> {
    feature: Feature,
    needs: Vec<Permission<'a>>,
    /// The namespaces that have been told of a lack.
    told: HashSet<String>,
}

impl<'a> Permission<'a> {
    pub const fn everywhere(verbs: &'a [&'a str], resource: (&'a str, &'a str)) -> Self {
        Self { verbs, resource, namespace: None, name: None }
    }
}

impl<'a> Access<'a> {
    pub fn new(feature: Feature, needs: Vec<Permission<'a>>) -> Self {
        Self { feature, needs, told: HashSet::new() }
    }

    /// If they are not granted, it tells each labelled namespace once, and returns when it is time to ask again.
    pub async fn is_granted(&mut self, state: &State) -> bool {
        let (labelled, reason, label, value) = match self.feature {
            Feature::Rebalancing => (&state.view.rebalancing, "RebalancingUnavailable", REBALANCE_LABEL, "rebalance"),
            Feature::DrainProtection => {
                (&state.view.protected, "DrainProtectionUnavailable", PROTECT_DRAINS_LABEL, "protectDrains")
            }
        };
        let mut labelled = labelled.subscribe();
        let lacking = match self.first_lacking(&state.cluster).await {
            Ok(lacking) => lacking,
            Err(error) => {
                warn!(%error, label, "permissions not checked");
                sleep(AGAIN_IF_FAILED).await;
                return false;
            }
        };
        if self.feature == Feature::DrainProtection {
            state.may_not_protect_drains.store(lacking.is_some(), Ordering::Relaxed);
        }
        let Some(lacking) = lacking else {
            self.told.clear();
            return true;
        };
        let names = labelled.borrow_and_update().clone();
        self.told.retain(|name| names.contains(name));
        for name in names.into_iter().filter(|name| self.told.insert(name.clone())) {
            state.events.say(&EventTarget::namespace(&name), reason, reason, || {
                format!(
                    "{label} does nothing: spreadguard may not {lacking}. Set {value}.enabled=true in its chart. New pods \
                     are still fixed"
                )
            });
        }
        drop(timeout(AGAIN_IF_LACKING, labelled.changed()).await);
        false
    }

    async fn first_lacking(&self, cluster: &Cluster) -> Result<Option<String>, ApiError> {
        for Permission { verbs, resource, namespace, name } in OF_BOTH.iter().chain(&self.needs) {
            for verb in *verbs {
                if !cluster.is_allowed(verb, *resource, *namespace, *name).await? {
                    let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
                    return Ok(Some(format!("{verb} {}{place}", resource.1)));
                }
            }
        }
        Ok(None)
    }
}
