//! Admission webhooks: those that can keep a pod from being created, and the Services behind them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Snapshot;
use crate::workload::read::{list, or_default};
use crate::workload::{Invalid, Labels, Metadata, NAME_LABEL, PodTemplate, Selector, parse};

/// One webhook of a mutating or a validating configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    client_config: ClientConfig,
    failure_policy: Option<String>,
    #[serde(deserialize_with = "list")]
    rules: Vec<WebhookRule>,
    #[serde(deserialize_with = "or_default")]
    pub(super) namespace_selector: Selector,
    #[serde(deserialize_with = "or_default")]
    object_selector: Selector,
    #[serde(deserialize_with = "list")]
    match_conditions: Vec<IgnoredAny>,
    /// The selector of its Service, if that was read and has one.
    #[serde(skip)]
    pub pods: Option<Selector>,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct ClientConfig {
    service: Option<ServiceRef>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ServiceRef {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WebhookRule {
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    operations: Vec<String>,
    resources: Vec<String>,
    scope: String,
}

/// Whether the API server calls a webhook for a new pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IsCalled {
    No,
    /// That depends on its match conditions, or on the labels of a namespace that was not read.
    Perhaps,
    Yes,
}

impl Webhook {
    pub(super) fn read_all(configuration: &str) -> Result<Vec<Self>, Invalid> {
        #[derive(Deserialize)]
        struct Configuration {
            #[serde(default, deserialize_with = "list")]
            webhooks: Vec<Webhook>,
        }

        parse(configuration).map(|Configuration { webhooks }| webhooks)
    }

    /// `None` for one that has a URL. That is taken to be served outside the cluster.
    pub fn service(&self) -> Option<&ServiceRef> {
        self.client_config.service.as_ref()
    }

    /// Whether pods are refused while its Service has no ready pod.
    pub(super) fn can_refuse_pods(&self) -> bool {
        let has = |listed: &[String], wanted: &[&str]| listed.iter().any(|one| one == "*" || wanted.contains(&&**one));
        let is_for_new_pods = |rule: &WebhookRule| {
            has(&rule.api_groups, &[""])
                && has(&rule.api_versions, &["v1"])
                && has(&rule.operations, &["CREATE"])
                && has(&rule.resources, &["pods", "pods/*", "*/*"])
                && rule.scope != "Cluster"
        };
        self.service().is_some()
            && self.failure_policy.as_deref() != Some("Ignore")
            && self.rules.iter().any(is_for_new_pods)
    }

    pub fn is_served_by(&self, pod: &PodTemplate) -> bool {
        self.service().is_some_and(|service| service.namespace == pod.namespace)
            && self.pods.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// `snapshot` has the namespaces' labels.
    pub fn is_called_for(&self, pod: &PodTemplate, snapshot: &Snapshot) -> IsCalled {
        let labels = snapshot.labels_of(&pod.namespace);
        let is_known = |key: &str| key == NAME_LABEL || snapshot.namespaces.contains_key(&pod.namespace);
        let clauses = || self.namespace_selector.clauses();
        if !self.object_selector.matches(&pod.labels) || clauses().any(|one| is_known(one.key) && !one.matches(&labels))
        {
            IsCalled::No
        } else if self.match_conditions.is_empty() && clauses().all(|one| is_known(one.key)) {
            IsCalled::Yes
        } else {
            IsCalled::Perhaps
        }
    }
}

/// A Service's name and selector. One without a selector has endpoints that somebody else keeps.
pub fn read_service(json: &str, namespace: &str) -> Result<Option<(ServiceRef, Labels)>, Invalid> {
    #[derive(Deserialize)]
    struct Service {
        metadata: Metadata,
        #[serde(default, deserialize_with = "or_default")]
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        selector: Labels,
    }

    let Service { metadata, spec } = parse(json)?;
    let service = ServiceRef { namespace: metadata.namespace_or(namespace).to_owned(), name: metadata.name };
    Ok((!spec.selector.is_empty()).then_some((service, spec.selector)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_rule_that_the_api_server_matches_to_a_new_pod_counts() {
        let can_refuse = |field: &str, value: serde_json::Value| {
            let mut rule =
                json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
            rule[field] = value;
            let webhook = json!({"name": "a", "clientConfig": {"service": {"name": "a"}}, "rules": [rule]});
            Webhook::deserialize(webhook).unwrap().can_refuse_pods()
        };
        for (field, matching, others) in [
            ("resources", "pods * */* pods/*", "pods/eviction pods/exec */status deployments"),
            ("operations", "CREATE *", "UPDATE DELETE"),
            ("apiGroups", "*", "apps"),
            ("apiVersions", "v1 *", "v1beta1"),
        ] {
            matching.split(' ').for_each(|value| assert!(can_refuse(field, json!([value])), "{value}"));
            others.split(' ').for_each(|value| assert!(!can_refuse(field, json!([value])), "{value}"));
        }
        assert_eq!(["Namespaced", "Cluster"].map(|scope| can_refuse("scope", json!(scope))), [true, false]);
    }
}
