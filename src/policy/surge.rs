//! Which pods drain protection leaves alone, and whose replacement it can start first.

use super::Settings;
use crate::snapshot::{AccessMode, Claim, ClaimLifetime, DoNotDisrupt};
use crate::workload::{Controller, Kind, PodTemplate, TEMPLATE_HASH_LABEL};

/// A pod that nothing replaces has nothing to wait for, and spreadguard must not be what holds up its own drain.
pub fn can_be_held(pod: &PodTemplate, settings: &Settings) -> bool {
    pod.owner.as_ref().is_some_and(|owner| settings.recreates(owner) && !settings.skips(owner))
        && !pod.skips_every_rule()
        && pod.labels.value("app.kubernetes.io/name") != Some("spreadguard")
}

/// Why the pod's replacement cannot start while the pod runs. `claims` is `None` if they were not read.
pub fn why_no_surge(pod: &PodTemplate, controller: Option<&Controller>, claims: Option<&[Claim]>) -> Option<String> {
    let Some(controller) = controller.filter(|own| Kind::of(&own.workload) == Some(Kind::Deployment)) else {
        return Some("only a Deployment can run a replacement beside the old pod".to_owned());
    };
    if !controller.may_surge() {
        Some("its strategy is Recreate or has maxSurge: 0".to_owned())
    } else if let Some(do_not_disrupt) = DoNotDisrupt::of_pod(&pod.annotations) {
        Some(format!("its pods are annotated {}", do_not_disrupt.annotation))
    } else if let Some(claims) = claims {
        why_claims_allow_no_surge(claims)
    } else {
        (!pod.claims.is_empty()).then(|| "its volumes could not be read".to_owned())
    }
}

/// For a Service that selects the pods of one revision.
pub fn why_a_service_allows_no_surge(service: &str) -> String {
    format!(
        "the Service {service} selects on {TEMPLATE_HASH_LABEL}, so a pod that is detached from its ReplicaSet would not serve"
    )
}

/// The scheduler would place the replacement, and the volume would then not attach.
pub fn why_claims_allow_no_surge(claims: &[Claim]) -> Option<String> {
    let is_exclusive =
        |claim: &&Claim| claim.access_mode != AccessMode::ManyNodes && claim.lifetime != ClaimLifetime::Ephemeral;
    let claim = claims.iter().find(is_exclusive)?;
    Some(format!("a replacement could not attach the claim {} while the old pod runs", claim.name))
}
