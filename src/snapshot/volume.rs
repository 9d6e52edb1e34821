//! Persistent volumes and their claims, as far as they tie a pod to nodes.

use serde::Deserialize;

use crate::workload::read::or_default;
use crate::workload::{Metadata, NodeTerms};

/// A PersistentVolume or a claim.
#[derive(Deserialize)]
pub struct VolumeObject {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: VolumeSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    #[serde(default, deserialize_with = "or_default")]
    pub volume_name: String,
    node_affinity: Option<VolumeAffinity>,
}

#[derive(Deserialize)]
struct VolumeAffinity {
    required: Option<NodeTerms>,
}

impl VolumeObject {
    pub fn node_affinity(self) -> Option<NodeTerms> {
        self.spec.node_affinity?.required
    }
}
