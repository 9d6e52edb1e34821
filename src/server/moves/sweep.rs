//! Finding detached and held pods by their own metadata, whatever has become of the journal or of their namespace's label.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kube::api::ListParams;
use tokio::time::sleep;
use tracing::warn;

use super::mover::{DrainMarks, Mover, PodVersion};
use crate::cluster::{ApiError, RawObject, UNFINISHED, resource};
use crate::server::clock::{AGAIN_IF_FAILED, TICK};
use crate::server::view::View;
use crate::snapshot::ResourceKind;
use crate::workload::{Metadata, TEMPLATE_HASH_LABEL};

const PAGE: u32 = 250;
/// A leader that has not yet seen a label go may detach one more pod.
const SECOND_LOOK: Duration = Duration::from_secs(10);

/// Takes back the pods in namespaces that nothing looks after: all of them at the start, and then each that loses
/// a label. Every replica does, since there may be no leader. Never returns.
pub async fn sweep_unlabelled(mover: &Mover<'_>, view: &View) {
    while !view.is_listed() {
        sleep(TICK).await;
    }
    let mut labelled = [view.rebalancing.subscribe(), view.protected.subscribe()];
    let mut known = labelled.each_mut().map(|names| names.borrow_and_update().clone());
    // Side by side, so that a pod which cannot be taken back holds up no other.
    let mut sweeps = FuturesUnordered::new();
    sweeps.push(sweep(mover, view, None, Duration::ZERO));
    loop {
        let [rebalancing, protected] = &mut labelled;
        tokio::select! {
            Some(()) = sweeps.next() => continue,
            _ = rebalancing.changed() => {}
            _ = protected.changed() => {}
        }
        let current = labelled.each_mut().map(|names| names.borrow_and_update().clone());
        for namespace in known.iter().zip(&current).flat_map(|(before, now)| before.difference(now)) {
            sweeps
                .extend([Duration::ZERO, SECOND_LOOK].map(|delay| sweep(mover, view, Some(namespace.clone()), delay)));
        }
        known = current;
    }
}

async fn sweep(mover: &Mover<'_>, view: &View, namespace: Option<String>, delay: Duration) {
    sleep(delay).await;
    let mut pause = AGAIN_IF_FAILED;
    while let Err(error) = sweep_once(mover, view, namespace.as_deref()).await {
        warn!(%error, "detached pods were not looked for, or not all taken back");
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_mins(1));
    }
}

async fn sweep_once(mover: &Mover<'_>, view: &View, namespace: Option<&str>) -> Result<(), ApiError> {
    if !mover.cluster.is_allowed("patch", ("", "pods"), None, None).await? {
        return Ok(());
    }
    // A label that does nothing, for lack of permissions, must not keep a move's pod detached.
    let is_any_protected = !view.protected.borrow().is_empty();
    let protects_drains =
        is_any_protected && mover.cluster.is_allowed("watch", ("apps", "statefulsets"), None, None).await?;
    let mut found = Vec::new();
    let each = |pod: &RawObject, _| {
        let Ok(metadata) = Metadata::read(pod.json()) else { return };
        let is_detached = metadata.detached_from().is_some();
        let is_forgotten = if protects_drains && view.protected.borrow().contains(&metadata.namespace) {
            false
        } else {
            DrainMarks::read(&metadata.annotations).is_some()
                || (is_detached && !view.rebalancing.borrow().contains(&metadata.namespace))
        };
        if let Some(owner) = metadata.detached_from().or(metadata.controller()).filter(|_| is_forgotten).cloned() {
            let Metadata { namespace, name, resource_version, .. } = metadata;
            found.push(PodVersion { namespace, name, resource_version, owner, is_detached });
        }
    };
    let mut params = ListParams::default().fields(UNFINISHED).limit(PAGE);
    // To look for mere annotations is not worth reading every pod of the cluster.
    params.label_selector = namespace.is_none().then(|| format!("!{TEMPLATE_HASH_LABEL}"));
    mover.cluster.list(&resource(ResourceKind::Pod.type_names()), namespace, params, each).await?;
    let mut outcome = Ok(());
    for pod in found {
        outcome = outcome.and(mover.take_back_forgotten(&pod).await);
    }
    outcome
}
