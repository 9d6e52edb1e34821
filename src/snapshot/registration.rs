//! The namespaces for which the API server calls the webhook.

use super::Snapshot;
use crate::names::MODE_LABEL;
use crate::workload::{Labels, NAME_LABEL, Namespace, Selector};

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

    /// `None` if the configurations were not read.
    pub fn has_the_eviction_webhook(&self) -> Option<bool> {
        self.eviction_registrations.as_ref().map(|selectors| !selectors.is_empty())
    }

    /// Where the configurations were not read, the namespace's labels decide.
    pub fn holds_evictions_in(&self, namespace: &str) -> bool {
        let is_called = |selectors: &Vec<Selector>| selectors.iter().any(|one| one.matches(&self.labels_of(namespace)));
        self.namespaces.get(namespace).is_some_and(Namespace::holds_evictions)
            && self.enforces_in(namespace)
            && self.eviction_registrations.as_ref().is_none_or(is_called)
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
