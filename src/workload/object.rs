//! Kubernetes objects as they arrive. Whatever placement does not need is skipped unread.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::container::{Container, HostPort};
use super::kind::{Kind, TEMPLATE_HASH_LABEL};
use super::labels::Labels;
use super::read::{Invalid, list, or_default, parse};
use crate::limits;

/// A label's key, its value unless any will do, and the platform that sets it on its own objects.
const PLATFORM_LABELS: [(&str, Option<&str>, &str); 4] = [
    ("kubernetes.azure.com/managedby", None, "AKS"),
    ("eks.amazonaws.com/component", None, "EKS"),
    ("objectset.rio.cattle.io/hash", None, "k3s or Rancher"),
    ("addonmanager.kubernetes.io/mode", Some("Reconcile"), "the platform's add-on manager"),
];

/// A pod, a pod template or a controller. One shape for all lets a review be read in a single pass.
#[derive(Debug, Deserialize)]
pub struct Object<'a> {
    pub metadata: Option<Metadata>,
    #[serde(borrow)]
    pub spec: Spec<'a>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub generate_name: String,
    #[serde(deserialize_with = "or_default")]
    pub namespace: String,
    #[serde(deserialize_with = "or_default")]
    pub uid: String,
    #[serde(deserialize_with = "or_default")]
    pub resource_version: String,
    #[serde(deserialize_with = "or_default")]
    pub creation_timestamp: String,
    pub deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub generation: u64,
    pub labels: Labels,
    pub annotations: Labels,
    #[serde(deserialize_with = "list")]
    pub owner_references: Vec<OwnerRef>,
}

impl Metadata {
    /// That of an object of any kind.
    pub fn read(json: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Stored {
            metadata: Metadata,
        }

        parse(json).map(|Stored { metadata }| metadata)
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        if self.namespace.is_empty() { default } else { &self.namespace }
    }

    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The operator or the platform that would undo an edit of the object, if there is one.
    pub fn manager(&self) -> Option<String> {
        let owner = self.owner_references.first().map(|owner| format!("{} {}", owner.kind, owner.name));
        let platform = PLATFORM_LABELS
            .iter()
            .find(|(key, value, _)| self.labels.value(key).is_some_and(|own| value.is_none_or(|value| own == value)));
        let openshift = is_openshifts_own(&self.namespace).then_some("OpenShift");
        openshift.or(platform.map(|(.., name)| *name)).map(str::to_owned).or(owner)
    }

    /// The ReplicaSet of a pod that a move or a held eviction has detached: it is still its owner, and no longer selects or controls it.
    pub fn detached_from(&self) -> Option<&OwnerRef> {
        if self.controller().is_some()
            || self.labels.contains_key(TEMPLATE_HASH_LABEL)
            || self.deletion_timestamp.is_some()
        {
            return None;
        }
        self.owner_references.iter().find(|owner| {
            Kind::of(owner) == Some(Kind::ReplicaSet) && self.generate_name.strip_suffix('-') == Some(&owner.name)
        })
    }
}

/// Whether the platform manages this namespace, and all that is in it.
pub fn is_openshifts_own(namespace: &str) -> bool {
    namespace.starts_with("openshift-")
}

/// A reference to an object, usually the one that manages another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(deserialize_with = "or_default")]
    pub controller: bool,
}

impl OwnerRef {
    pub fn is(&self, test: fn(Kind) -> bool) -> bool {
        Kind::of(self).is_some_and(test)
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec<'a> {
    #[serde(borrow)]
    pub affinity: Option<&'a RawValue>,
    #[serde(borrow)]
    pub topology_spread_constraints: Option<&'a RawValue>,
    #[serde(borrow)]
    pub node_selector: Option<&'a RawValue>,
    #[serde(deserialize_with = "list")]
    pub tolerations: Vec<Toleration>,
    #[serde(borrow, deserialize_with = "list")]
    pub volumes: Vec<Volume<'a>>,
    #[serde(borrow, deserialize_with = "list")]
    pub containers: Vec<Container<'a>>,
    #[serde(borrow, deserialize_with = "list")]
    pub init_containers: Vec<Container<'a>>,
    #[serde(borrow)]
    pub resources: Option<&'a RawValue>,
    #[serde(borrow)]
    pub overhead: Option<&'a RawValue>,
    #[serde(deserialize_with = "or_default")]
    host_network: bool,
    #[serde(deserialize_with = "list")]
    pub resource_claims: Vec<IgnoredAny>,
    pub runtime_class_name: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    pub node_name: String,
    #[serde(deserialize_with = "or_default")]
    pub scheduler_name: String,
    #[serde(deserialize_with = "list")]
    pub scheduling_gates: Vec<IgnoredAny>,
    pub scheduling_group: Option<IgnoredAny>,
    /// What Kubernetes 1.35 has in its place.
    pub workload_ref: Option<IgnoredAny>,
    pub priority: Option<i32>,
    pub termination_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub priority_class_name: String,
    #[serde(deserialize_with = "or_default")]
    pub preemption_policy: String,

    #[serde(borrow)]
    pub template: Option<&'a RawValue>,
    #[serde(borrow)]
    pub job_template: Option<&'a RawValue>,
    #[serde(borrow)]
    pub selector: Option<&'a RawValue>,
    #[serde(borrow)]
    pub strategy: Option<&'a RawValue>,
    pub update_strategy: Option<UpdateStrategy>,
    pub pod_management_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub paused: bool,
    pub replicas: Option<u32>,
    pub min_ready_seconds: Option<u32>,
    pub parallelism: Option<u32>,
    pub ordinals: Option<Ordinals>,
    #[serde(deserialize_with = "list")]
    pub volume_claim_templates: Vec<ClaimTemplate>,
}

impl Spec<'_> {
    /// The API server gives a pod its class's priority before webhooks see it. A template has only the name, and is
    /// taken to outrank every other pod.
    pub fn preempts_below(&self) -> i32 {
        match self.priority {
            _ if self.preemption_policy == "Never" => i32::MIN,
            Some(priority) => priority,
            None if self.priority_class_name.is_empty() => 0,
            None => i32::MAX,
        }
    }

    pub fn host_ports(&self) -> Vec<HostPort> {
        let running = self.containers.iter().chain(self.init_containers.iter().filter(|one| one.is_sidecar()));
        running.flat_map(|container| container.host_ports(self.host_network)).take(limits::HOST_PORTS).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "or_default")]
    pub key: String,
    #[serde(deserialize_with = "or_default")]
    pub operator: String,
    #[serde(deserialize_with = "or_default")]
    pub value: String,
    #[serde(deserialize_with = "or_default")]
    pub effect: String,
    #[serde(rename = "tolerationSeconds")]
    pub seconds: Option<i64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    pub persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    pub empty_dir: Option<IgnoredAny>,
}

impl Volume<'_> {
    /// A generic ephemeral volume has a claim that is named after the pod.
    pub fn claim(&self, pod: &str) -> Option<String> {
        if self.ephemeral.is_some() {
            return Some(format!("{pod}-{}", parse::<String>(self.name?.get()).ok()?));
        }
        Some(self.persistent_volume_claim.as_ref()?.claim_name.clone())
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSource {
    #[serde(default, deserialize_with = "or_default")]
    pub claim_name: String,
}

#[derive(Debug, Deserialize)]
pub struct ClaimTemplate {
    pub metadata: Option<Named>,
}

#[derive(Debug, Deserialize)]
pub struct Named {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateStrategy {
    pub r#type: Option<String>,
    pub rolling_update: Option<Partition>,
}

#[derive(Debug, Deserialize)]
pub struct Partition {
    pub partition: Option<u32>,
}

#[derive(Debug, Deserialize)]
pub struct Ordinals {
    pub start: Option<u32>,
}
