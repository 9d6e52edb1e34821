//! A `PodDisruptionBudget`.

use serde::{Deserialize, Serialize};

use crate::workload::{Amount, Invalid, Metadata, Selector, parse};

#[derive(Debug, Serialize)]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    pub spec: BudgetSpec,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    /// Without one it covers no pod, and an empty one covers the whole namespace.
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub unhealthy_pod_eviction_policy: Option<String>,
}

impl Budget {
    /// `namespace` applies if the object names none.
    pub fn read(json: &str, namespace: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
            #[serde(default)]
            spec: BudgetSpec,
        }

        let Object { metadata, spec } = parse(json)?;
        Ok(Self { namespace: metadata.namespace_or(namespace).to_owned(), name: metadata.name, spec })
    }
}
