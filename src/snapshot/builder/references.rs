//! Following the references from claims to volumes, and from webhooks to Services, once all have been read.

use std::collections::BTreeMap;

use super::Builder;
use crate::snapshot::webhook::ServiceRef;
use crate::snapshot::{DNS_NAMESPACE, ResourceKind, Topology, UnreplicatedVolume};
use crate::workload::{Labels, Selector, TEMPLATE_HASH_LABEL};

/// The name of the Service, and the value of its pods' label `k8s-app`.
const DNS_NAME: &str = "kube-dns";

impl Builder {
    pub(super) fn bind_claims(&mut self, topology: &Topology) {
        for volume in self.volumes.values_mut() {
            volume.tie_to_its_node(topology);
            if let Some(name) = volume.unreplicated_name.take() {
                self.snapshot.unreplicated_volumes.push(UnreplicatedVolume { name, affinity: volume.affinity.clone() });
            }
        }
        self.snapshot.unreplicated_volumes.sort_by(|a, b| a.name.cmp(&b.name));
        if self.has_csi_volumes()
            && [ResourceKind::CsiDriver, ResourceKind::CsiNode].iter().any(|kind| self.lacking.contains(kind))
        {
            self.cannot_see("how volumes are attached");
        }
        for claim in self.claims.values_mut().flat_map(BTreeMap::values_mut) {
            if let Some(volume) = self.volumes.remove(&claim.volume) {
                claim.bind(volume, &self.snapshot.csi_drivers);
            }
        }
        let unclaimed = std::mem::take(&mut self.volumes).into_values();
        self.snapshot.available_volumes = unclaimed.filter(|volume| volume.is_available).collect();
    }

    pub(super) fn resolve_services(&mut self) {
        let services = std::mem::take(&mut self.services);
        let selector = |match_labels: Labels| Selector { match_labels, ..Selector::default() };
        for webhook in &mut self.snapshot.webhooks {
            webhook.pods = webhook.service().and_then(|service| services.get(service)).cloned().map(selector);
        }
        self.snapshot.webhooks.sort_by(|a, b| a.name.cmp(&b.name));
        for (ServiceRef { namespace, name }, labels) in &services {
            let of_one_revision =
                labels.get(TEMPLATE_HASH_LABEL).map(|hash| ((namespace.clone(), hash.clone()), name.clone()));
            self.snapshot.services_of_one_revision.extend(of_one_revision);
        }
        let of_dns = services.get(&ServiceRef { namespace: DNS_NAMESPACE.to_owned(), name: DNS_NAME.to_owned() });
        self.snapshot.dns_selector =
            selector(of_dns.cloned().unwrap_or_else(|| [("k8s-app", DNS_NAME)].into_iter().collect()));
    }

    pub(super) fn note_what_is_unseen(&mut self) {
        let has_claims = self.has_claims(None);
        for (kind, matters, what) in [
            (ResourceKind::Pdb, true, "PodDisruptionBudgets"),
            (ResourceKind::Claim, has_claims, "volumes"),
            (ResourceKind::Volume, has_claims, "volumes"),
            (ResourceKind::MutatingWebhooks, true, "admission webhooks"),
            (ResourceKind::ValidatingWebhooks, true, "admission webhooks"),
            (ResourceKind::Service, !self.snapshot.webhooks.is_empty(), "admission webhooks"),
        ] {
            if matters && self.lacking.contains(&kind) {
                self.cannot_see(what);
            }
        }
    }
}
