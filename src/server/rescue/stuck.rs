//! Recognising a marked pod that the scheduler has found unschedulable for a rule that may be ours.

use serde::Deserialize;

use crate::snapshot::Status;
use crate::workload::Labels;
use crate::workload::{Invalid, Kind, Object, OwnerRef, Placement, PodTemplate, parse};
use crate::{names, policy};

/// The scheduler tests resources, taints and volumes first, so it says this only of nodes that would otherwise do.
const SPREAD: &str = "pod topology spread constraints";
const ANTI_AFFINITY: &str = "pod anti-affinity rules";
const EXISTING_ANTI_AFFINITY: &str = "existing pods anti-affinity rules";
const NODE_AFFINITY: &str = "node affinity/selector";

#[derive(Debug)]
pub struct UnschedulablePod {
    pub pod: PodTemplate,
    /// Its placement without our edits.
    pub written: Placement,
    pub uid: String,
    pub resource_version: String,
    pub owner: OwnerRef,
    /// By a spread constraint or, if its remedy has one, by an anti-affinity term.
    pub is_spread_blamed: bool,
    /// Whether the terms of other pods keep it away. Those may be remedies too.
    pub is_kept_away: bool,
    /// Whether other pods are being preempted for it.
    pub is_nominated: bool,
}

impl UnschedulablePod {
    pub fn read(json: &str) -> Result<Option<Self>, Invalid> {
        let Pod { status } = parse(json)?;
        let Some(unschedulable_message) = status.unschedulable_message() else { return Ok(None) };
        let object: Object = parse(json)?;
        let mut pod = PodTemplate::read(Kind::Pod, &object, "")?;
        let metadata = object.metadata.unwrap_or_default();
        // Anyone can copy a label. The record has to match the pod's rules too.
        let is_marked = pod.labels.value(names::REMEDY_LABEL) == Some(names::REMEDY_HARD);
        let Some(undone) = policy::undo(&pod).filter(|undone| is_marked && undone.record.hard) else { return Ok(None) };
        let written = undone.written;

        let has_term = pod.placement.has_anti_affinity_remedy();
        let is_kept_away = has_term && unschedulable_message.contains(EXISTING_ANTI_AFFINITY);
        let is_spread_blamed = unschedulable_message.contains(SPREAD)
            || (has_term && unschedulable_message.contains(ANTI_AFFINITY))
            || is_kept_away;
        let is_merge_blamed =
            unschedulable_message.contains(NODE_AFFINITY) && written.node_terms() != pod.placement.node_terms();
        let is_waiting = pod.node_name.is_empty() && metadata.deletion_timestamp.is_none();
        pod.annotations = Labels::default();
        if !is_waiting || !(is_spread_blamed || is_merge_blamed) {
            return Ok(None);
        }
        Ok(pod.owner.clone().map(|owner| Self {
            pod,
            written,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            owner,
            is_spread_blamed,
            is_kept_away,
            is_nominated: !status.nominated_node_name.is_empty(),
        }))
    }

    /// Whether it is a StatefulSet's member whose remedy keeps a domain for each.
    pub fn has_own_domain(&self) -> bool {
        let is_ours = |one| !self.written.constraints.contains(one);
        Kind::of(&self.owner) == Some(Kind::StatefulSet)
            && self.pod.placement.hard_constraints().any(|one| one.min_domains.is_some() && is_ours(one))
    }
}

#[derive(Deserialize)]
struct Pod {
    #[serde(default)]
    status: Status,
}
