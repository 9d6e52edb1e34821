//! The pod that an owner would make in place of another, and the claims that it would have.

use std::sync::Arc;

use super::{Claim, ClaimLifetime, Pod, PodResources, Snapshot};
use crate::names::ANTI_AFFINITY_LABEL;
use crate::workload::{AFFINITY, CONSTRAINTS, Kind, NodeTerms, PER_POD_LABELS, ordinal};
use serde_json::Value;

impl Snapshot {
    /// It is made from the owner's template. Where that was not read, it is like the old pod.
    pub fn replacement_of(&self, old: &Pod) -> Pod {
        let spec = self.spec_of(old);
        let mut new = Pod { is_replacement: true, ..old.clone() };
        // It would keep a rescued replacement from the domains of its siblings.
        new.labels.remove(ANTI_AFFINITY_LABEL);
        let is_below_partition = spec.controller.as_ref().is_some_and(|controller| {
            spec.template.owner_kind() == Some(Kind::StatefulSet)
                && ordinal(&old.name) < Some(controller.first_updated_ordinal)
        });
        let keeps_its_revision = spec.successor.is_some() && is_below_partition;
        if let Some(successor) = spec.successor
            && !keeps_its_revision
        {
            let template = &self.specs[successor].template;
            new.spec = successor;
            new.labels = template.labels.clone();
            let own = old.labels.iter().filter(|(key, _)| PER_POD_LABELS.contains(&key.as_str()));
            new.labels.extend(own.map(|(key, value)| (key.clone(), value.clone())));
            new.claims.retain(|claim| claim.contains(&old.name));
            new.claims.extend_from_slice(&template.claims);
        }
        if let Some(resources) = &old.resources {
            let mut requests = match &spec.template_resources {
                Some(template) if !keeps_its_revision => resources.remade_from(template).requests(&[]),
                _ => resources.requests(&[]),
            };
            self.unlisted_resources(old).for_each(|name| requests.remove(name));
            new.requests = Some(Arc::new(requests));
        }
        if let Some(admitted) = self.admitted_requests.get(old.uid.as_str()) {
            new.requests = Some(admitted.clone());
        }
        new
    }

    /// Why a replacement would not run what this pod does, if it would not.
    pub fn why_replacement_differs(&self, old: &Pod) -> Option<&'static str> {
        let spec = self.spec_of(old);
        let new = self.replacement_of(old);
        let is_outdated = match (&spec.template_json, &old.spec_json) {
            (Some(template), Some(pod)) => {
                let [template, pod]: [Value; 2] =
                    [&**template, pod].map(|json| serde_json::from_str(json).unwrap_or_default());
                // Admission rewrites the placement fields, and they do not change what runs.
                let mut fields = template["spec"].as_object().into_iter().flatten();
                fields.any(|(name, value)| {
                    ![AFFINITY, CONSTRAINTS].contains(&name.as_str()) && !is_contained(value, &pod[name])
                })
            }
            _ => spec.template.owner_kind() == Some(Kind::StatefulSet) && new.spec != old.spec,
        };
        let is_autoscaled = old.resources.as_ref().is_some_and(|resources| resources.is_autoscaled);
        if is_outdated {
            Some("its template has changed since its pods were created")
        } else if old.is_edited && !is_autoscaled && new.requests != old.requests {
            Some("its pods were resized in place, and a replacement would not be")
        } else {
            None
        }
    }

    /// The names of the resources that a replacement may request.
    pub fn resources_in_templates(&self) -> impl Iterator<Item = &str> {
        let admitted = self.admitted_requests.values().flat_map(|requests| requests.iter()).map(|(name, _)| name);
        self.specs
            .iter()
            .filter_map(|spec| spec.template_resources.as_deref())
            .flat_map(PodResources::names)
            .chain(admitted)
    }

    /// Those that a running pod uses, and that its node does not list. Something other than the scheduler's own
    /// filter accounts for them, so they are no shortage.
    pub fn unlisted_resources<'p>(&self, pod: &'p Pod) -> impl Iterator<Item = &'p str> {
        let listed = self.allocatable.get(pod.node.as_str());
        let requested = pod.requests.iter().flat_map(|requests| requests.iter());
        requested
            .filter(move |(name, amount)| *amount > 0 && listed.is_some_and(|all| !all.has(name)))
            .map(|(name, _)| name)
    }

    /// Those that exist, with the nodes that each allows the pod.
    pub fn claims_of(&self, pod: &Pod) -> Vec<Claim> {
        let is_member =
            self.specs.get(pod.spec).is_some_and(|spec| spec.template.owner_kind() == Some(Kind::StatefulSet));
        let mut claims = self.claims(&pod.namespace, &pod.claims).unwrap_or_default();
        for claim in &mut claims {
            let is_made_again = match claim.lifetime {
                ClaimLifetime::Ephemeral => true,
                ClaimLifetime::Terminating => is_member && claim.name.ends_with(&pod.name),
                ClaimLifetime::Lasting | ClaimLifetime::New => false,
            };
            if pod.is_replacement && is_made_again {
                claim.lifetime = ClaimLifetime::New;
                claim.affinity = self.nodes_with_a_volume_for(claim);
            } else if claim.lifetime == ClaimLifetime::Terminating {
                claim.affinity = Some(NodeTerms::default());
            }
        }
        claims
    }

    /// `None` for any node, as where a provisioner makes volumes on demand.
    fn nodes_with_a_volume_for(&self, claim: &Claim) -> Option<NodeTerms> {
        let class = claim.static_class.as_ref()?;
        let mut terms = Vec::new();
        for volume in self.available_volumes.iter().filter(|one| one.static_class.as_ref() == Some(class)) {
            if volume.size >= claim.size {
                terms.extend_from_slice(&volume.affinity.as_ref()?.terms);
            }
        }
        Some(NodeTerms { terms })
    }
}

/// Whether a pod has all that a template says. Admission adds to a pod, so it may have more.
fn is_contained(template: &Value, pod: &Value) -> bool {
    match (template, pod) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| is_contained(value, &pod[name])),
        (Value::Array(items), Value::Array(theirs)) => {
            items.iter().all(|item| theirs.iter().any(|other| is_contained(item, other)))
        }
        _ => template == pod,
    }
}
