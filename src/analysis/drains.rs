//! What drain protection does for a running pod. The server and `drill` both ask here.

use serde::Serialize;

use super::{LiveCluster, SiblingGroup};
use crate::names::{REMEDY_HARD, REMEDY_LABEL};
use crate::policy::{Availability, NodeAutoscaling, Service, can_be_held, why_a_service_allows_no_surge, why_no_surge};
use crate::snapshot::{Pod, PodId};
use crate::text::listing;
use crate::workload::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protection {
    /// The pod is detached, so that its replacement starts first.
    Surge,
    /// The pod stays until its service can spare it.
    Wait,
}

/// A pod of a service, as drain protection sees it.
pub struct ProtectedPod<'a> {
    live: &'a LiveCluster<'a>,
    id: PodId,
    /// The pods that count as its replicas.
    siblings: SiblingGroup<'a>,
    pub availability: Availability,
    /// An error says why its replacement cannot start first, where nothing else would keep the service up.
    pub protection: Result<Protection, String>,
}

/// What would come of evicting a ready pod now.
#[derive(Debug, PartialEq, Eq)]
pub enum EvictionEffect {
    /// With `is_contended`, the service could not spare all its pods that are on nodes being drained.
    Spared { is_contended: bool },
    /// `why_futile` is a clause.
    Harmful { hold: Hold, why_futile: Option<String> },
}

/// Why an eviction is held, and until when. Both are clauses.
#[derive(Debug, PartialEq, Eq)]
pub struct Hold {
    pub harm: String,
    pub awaited: String,
    /// Whether the pod is detached meanwhile.
    pub surges: bool,
}

impl<'a> ProtectedPod<'a> {
    /// `None` for a pod that is never held. `surge_obstacle` is one that the snapshot does not show.
    pub fn new(live: &'a LiveCluster<'a>, id: PodId, surge_obstacle: Option<&str>) -> Option<Self> {
        let snapshot = live.snapshot;
        let pod = &snapshot.pods[id];
        let spec = snapshot.spec_of(pod);
        if !can_be_held(&spec.template, live.settings(&pod.namespace)) {
            return None;
        }
        let workload = snapshot.workloads.get(&spec.workload)?;
        let alone = SiblingGroup::alone(workload);
        let own = live.availability(workload, alone)?;
        let pdbs = live.pdbs.during_a_drain(snapshot, id);
        let obstacle = || match pdbs[..] {
            [_, _, ..] => Some("two PodDisruptionBudgets cover its pods".to_owned()),
            [only] if !only.is_met_by_a_surge() => Some(format!("{} would still allow no eviction", only.pdb.title())),
            _ => surge_obstacle.map(str::to_owned).or_else(|| {
                let claims = snapshot.claims(&pod.namespace, &pod.claims);
                why_no_surge(&spec.template, spec.controller.as_deref(), claims.as_deref())
                    .or_else(|| snapshot.service_of_its_revision(&spec.template).map(why_a_service_allows_no_surge))
            }),
        };
        let needs_a_surge = own.can_never_spare_one() || pdbs.iter().any(|status| status.never_allows());
        let obstacle = if needs_a_surge { obstacle() } else { None };
        if needs_a_surge && obstacle.is_none() {
            return Some(Self { live, id, siblings: alone, availability: own, protection: Ok(Protection::Surge) });
        }
        let siblings = live.sibling_groups.of(snapshot, workload);
        let availability = live.availability(workload, siblings)?;
        let protection = match obstacle {
            Some(why) if availability.can_never_spare_one() => Err(why),
            _ => Ok(Protection::Wait),
        };
        Some(Self { live, id, siblings, availability, protection })
    }

    /// Whether holding its eviction could keep its service up.
    pub fn can_protect(live: &'a LiveCluster<'a>, id: PodId) -> bool {
        Self::new(live, id, None).is_some_and(|pod| pod.protection.is_ok())
    }

    pub fn effect(&self) -> EvictionEffect {
        let snapshot = self.live.snapshot;
        let name = &snapshot.spec_of(&snapshot.pods[self.id]).workload;
        let surges = self.protection == Ok(Protection::Surge);
        let pdbs = self.live.pdbs.during_a_drain(snapshot, self.id);
        let unmet =
            pdbs.iter().find(|status| surges && status.never_allows() && !status.allows_evicting(true, status.ready));
        let harm = match (self.availability.without(1).service(), unmet) {
            (Service::Down, _) => format!("{name} would be down without this pod"),
            (Service::NoQuorum, _) => format!("{name} would have no quorum without this pod"),
            (_, Some(status)) => format!("{} of {name} has no pod to spare", status.pdb.title()),
            (_, None) => {
                let is_leaving = |pod: &&Pod| snapshot.is_serving(pod) && snapshot.topology.is_being_drained(&pod.node);
                let is_contended = surges || self.pods().filter(is_leaving).count() > self.availability.spare();
                return EvictionEffect::Spared { is_contended };
            }
        };
        let unready: Vec<&Pod> = self.pods().filter(|pod| !snapshot.is_serving(pod)).collect();
        let awaited = if surges {
            "its replacement is ready".to_owned()
        } else if self.availability.is_stateful() && !unready.is_empty() {
            let names = listing(unready.iter().map(|pod| &pod.name), unready.len());
            format!("{names} {} ready", if unready.len() == 1 { "is" } else { "are" })
        } else {
            "another replica is ready".to_owned()
        };
        EvictionEffect::Harmful { hold: Hold { harm, awaited, surges }, why_futile: self.why_futile(&unready) }
    }

    /// Why none of the pods that it waits for is on its way.
    fn why_futile(&self, unready: &[&Pod]) -> Option<String> {
        let snapshot = self.live.snapshot;
        let pod = &snapshot.pods[self.id];
        let template = &snapshot.spec_of(pod).template;
        let Some(first) = unready.first() else {
            // An operator may take its time to create a member.
            return template.is_owned_by(Kind::counts_replicas).then(|| "no replacement was created".to_owned());
        };
        let usable = snapshot.topology.usable(&template.placement, &template.tolerations);
        let is_stuck = |other: &&Pod| {
            other.unschedulable_message.is_some()
                && other.nominated_node.is_none()
                && other.labels.value(REMEDY_LABEL) != Some(REMEDY_HARD)
        };
        // In an upgrade, the pod that was let go first waits for its own node to come back.
        let may_get_its_node_back = self.protection == Ok(Protection::Wait)
            && usable.iter().any(|node| node.name != pod.node && node.absence().is_some());
        let may_get_a_new_node =
            NodeAutoscaling::of(&usable, self.live.settings(&pod.namespace)) != NodeAutoscaling::Fixed;
        (unready.iter().all(is_stuck) && !may_get_its_node_back && !may_get_a_new_node)
            .then(|| format!("the replacement {} is unschedulable", first.name))
    }

    fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.siblings.members.iter().map(|id| &self.live.snapshot.pods[*id])
    }
}
