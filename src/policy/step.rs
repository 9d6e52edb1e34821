//! Advice as data: an edit of the cluster's objects. None is made without seeing that it has its effect.

use serde::Serialize;
use serde_json::{Value, json};

use crate::names::{MODE_LABEL, PROTECT_DRAINS_LABEL};
use crate::snapshot::{Pdb, WorkloadRef};
use crate::workload::Selector;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Step {
    /// A JSON merge patch. A node or a namespace has no namespace.
    Patch {
        #[serde(flatten)]
        target: WorkloadRef,
        patch: Value,
    },
    Create {
        object: Value,
    },
    AddNodes {
        /// The name of a node that exists.
        like: String,
        count: usize,
        /// A key of which each needs a value that no node has yet.
        #[serde(skip_serializing_if = "Option::is_none")]
        new_domains_of: Option<String>,
    },
}

/// A change to a PDB.
pub enum PdbEdit<'a> {
    AllowOneEviction,
    LetUnreadyPodsGo,
    Select(&'a Selector),
}

impl PdbEdit<'_> {
    /// The PDB as it would then be, and the step that leads there.
    pub fn apply(&self, pdb: &Pdb) -> (Pdb, Step) {
        let mut edited = pdb.clone();
        let spec = match self {
            Self::AllowOneEviction => {
                edited.allow_one_eviction();
                json!({"minAvailable": null, "maxUnavailable": 1})
            }
            Self::LetUnreadyPodsGo => {
                edited.spec.unhealthy_pod_eviction_policy = Some("AlwaysAllow".to_owned());
                json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})
            }
            Self::Select(selector) => {
                // A merge patch would keep the labels that it does not name.
                let old_keys = pdb.spec.selector.iter().flat_map(|old| old.match_labels.keys());
                let mut labels: Value = old_keys.map(|key| (key.clone(), Value::Null)).collect();
                selector.match_labels.iter().for_each(|(key, value)| labels[key] = json!(value));
                edited.spec.selector = Some(Selector::clone(selector));
                json!({"selector": {"matchLabels": labels, "matchExpressions": selector.match_expressions}})
            }
        };
        let target = WorkloadRef {
            namespace: pdb.namespace.clone(),
            kind: "PodDisruptionBudget".to_owned(),
            name: pdb.name.clone(),
        };
        (edited, Step::Patch { target, patch: json!({"spec": spec}) })
    }
}

impl Step {
    pub fn protect_drains_in(namespace: &str) -> Self {
        let target = WorkloadRef { namespace: String::new(), kind: "Namespace".to_owned(), name: namespace.to_owned() };
        Self::Patch {
            target,
            patch: json!({"metadata": {"labels": {MODE_LABEL: "enforce", PROTECT_DRAINS_LABEL: "true"}}}),
        }
    }

    /// With `maxUnavailable: 1`.
    pub fn new_pdb(namespace: &str, name: &str, selector: &Selector) -> Self {
        let metadata = json!({"name": name, "namespace": namespace});
        let spec = json!({"maxUnavailable": 1, "selector": selector});
        Self::Create {
            object: json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}),
        }
    }
}
