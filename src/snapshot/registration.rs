//! The namespaces for which the API server calls the webhook.

use serde::Deserialize;

use super::Snapshot;
use crate::names::{MODE_LABEL, WEBHOOK_SUFFIX};
use crate::workload::read::{list, or_default};
use crate::workload::{Invalid, Labels, NAME_LABEL, Namespace, Selector, parse};

/// The namespace selectors of our webhooks in a `MutatingWebhookConfiguration`.
pub(super) fn read(json: &str) -> Result<impl Iterator<Item = Selector>, Invalid> {
    #[derive(Deserialize)]
    struct Configuration {
        #[serde(default, deserialize_with = "list")]
        webhooks: Vec<Webhook>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Webhook {
        name: String,
        #[serde(default, deserialize_with = "or_default")]
        namespace_selector: Selector,
    }

    let Configuration { webhooks } = parse(json)?;
    Ok(webhooks.into_iter().filter(|one| one.name.ends_with(WEBHOOK_SUFFIX)).map(|one| one.namespace_selector))
}

impl Snapshot {
    /// `None` if the configurations were not read.
    pub fn has_the_webhook(&self) -> Option<bool> {
        self.registrations.as_ref().map(|selectors| !selectors.is_empty())
    }

    /// Whether opting in would change nothing. Where that is not known, the shipped configuration is assumed.
    pub fn excludes(&self, namespace: &str) -> bool {
        let mut labels = self.labels_of(namespace);
        labels.insert(MODE_LABEL.to_owned(), "enforce".to_owned());
        match self.registrations.as_deref() {
            None | Some([]) => namespace == "kube-system",
            Some(selectors) => !selectors.iter().any(|selector| selector.matches(&labels)),
        }
    }

    /// Whether a new pod there gets its fixes.
    pub fn enforces_in(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(Namespace::enforces)
            && self.has_the_webhook() != Some(false)
            && !self.excludes(namespace)
    }

    pub fn asks_for_rebalancing(&self, namespace: &str) -> bool {
        self.enforces_in(namespace) && self.namespaces.get(namespace).is_some_and(Namespace::rebalances)
    }

    /// Of a namespace that was not read, only the one that all have.
    pub(super) fn labels_of(&self, namespace: &str) -> Labels {
        let mut labels = self.namespaces.get(namespace).map(|known| known.labels.clone()).unwrap_or_default();
        if !labels.contains_key(NAME_LABEL) {
            labels.insert(NAME_LABEL.to_owned(), namespace.to_owned());
        }
        labels
    }
}
