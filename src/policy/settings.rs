//! The policy file. Doc comments here become the descriptions in its JSON Schema.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Rule;
use crate::document::{Remark, Source};
use crate::text::nearest;
use crate::workload::{Invalid, Kind, Owner, is_dns_name, is_label_key, parse};

/// Operators that are known to replace a pod of theirs that is removed.
const RECREATING_OPERATORS: [(&str, &str); 2] =
    [("StrimziPodSet", "core.strimzi.io"), ("Cluster", "postgresql.cnpg.io")];
/// Operators that compare live pods with their own spec, and would replace a patched pod for ever.
const COMPARING_OPERATORS: [(&str, &str); 3] = [
    ("KafkaCluster", "kafka.banzaicloud.io"),
    ("NifiCluster", "nifi.konpyutaika.com"),
    ("VitessShard", "planetscale.com"),
];
/// GKE gives the last to pods that name no scheduler.
const KUBE_SCHEDULER_NAMES: [&str; 3] = ["", "default-scheduler", "gke.io/optimize-utilization-scheduler"];

/// A spreadguard policy. Every field is optional.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of policy fields")]
#[schemars(title = "spreadguard policy")]
pub struct Settings {
    pub remedy: RemedyStyle,
    pub topology: TopologySettings,
    /// What each rule does. All fix what they can by default, except namespace-selector, which warns.
    pub rules: BTreeMap<Rule, Action>,
    pub owners: Owners,
    pub rescue: Rescue,
    /// More scheduler names that mean kube-scheduler, such as its profiles. Other schedulers' pods are left alone.
    pub schedulers: Vec<SchedulerName>,
}

/// How a required rule that cannot work is repaired.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RemedyStyle {
    /// A hard spread constraint where rescue can take it back, and a soft one elsewhere.
    #[default]
    Auto,
    /// Required anti-affinity is copied to the stand-in key as it is, and never rescued.
    AntiAffinity,
    /// No hard rule is ever added.
    Soft,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Fix,
    Warn,
    Off,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `fallbacks` or `elastic`")]
pub struct TopologySettings {
    /// Node labels for the site's own failure domains, widest first. They are tried before hostname.
    pub fallbacks: Vec<LabelKey>,
    /// Whether a Pending pod can bring a node. `auto` goes by Karpenter's and the clouds' node pool labels.
    #[schemars(extend("enum" = ["auto", true, false, "true", "false"]), with = "Value")]
    pub elastic: Elastic,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Elastic {
    #[default]
    Auto,
    Yes,
    No,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `recreating` or `skip`")]
pub struct Owners {
    /// More owner kinds that replace a removed pod. Only such owners' pods get a hard remedy.
    pub recreating: Vec<OwnerKind>,
    /// Owner kinds whose pods are left alone: operators that compare live pods with their own spec.
    pub skip: Vec<OwnerKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `after` or `whenFull`")]
pub struct Rescue {
    /// The longest that a fix may keep a pod unscheduled, such as 5m or 90s. `never` switches rescue off.
    pub after: Patience,
    /// How long a pod waits where waiting cannot help, as beside a full node. `after` stays the upper bound.
    pub when_full: Patience,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct SchedulerName(String);

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct LabelKey(String);

/// Kind.group, such as Database.db.example.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct OwnerKind {
    kind: String,
    group: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Patience(pub Option<Duration>);

impl Default for Owners {
    fn default() -> Self {
        let skip = COMPARING_OPERATORS.map(|(kind, group)| OwnerKind { kind: kind.into(), group: group.into() });
        Self { recreating: Vec::new(), skip: skip.to_vec() }
    }
}

impl Default for Rescue {
    fn default() -> Self {
        Self { after: Patience(Some(Duration::from_mins(5))), when_full: Patience(Some(Duration::from_secs(3))) }
    }
}

impl Settings {
    /// Without a path, the defaults.
    pub fn load(path: Option<&Path>) -> Result<Self, Remark> {
        path.map_or_else(|| Ok(Self::default()), |path| Self::read(&Source::open(path)?))
    }

    pub fn read(source: &Source) -> Result<Self, Remark> {
        let mut documents = source.settings()?;
        // Helm, and every other reader of YAML 1.1, turns an unquoted `off` into `false`.
        let actions = documents.iter_mut().filter_map(|document| document.get_mut("rules")?.as_object_mut());
        actions
            .flat_map(|rules| rules.values_mut())
            .filter(|action| **action == false)
            .for_each(|action| *action = "off".into());
        match documents.as_slice() {
            [] => Ok(Self::default()),
            [document] if document.is_object() => {
                parse(&document.to_string()).map_err(|fault| source.remark(0, &with_hint(fault)))
            }
            [_] => Err(source.remark(0, &Invalid::new(&[], "expected a mapping of policy fields"))),
            _ => Err(source.remark(1, &Invalid::new(&[], "a policy is one YAML document, and this is a second"))),
        }
    }

    pub fn action(&self, rule: Rule) -> Action {
        let default = if rule == Rule::NamespaceSelector { Action::Warn } else { Action::Fix };
        self.rules.get(&rule).copied().unwrap_or(default)
    }

    pub fn fallbacks(&self) -> impl Iterator<Item = &str> + Clone {
        self.topology.fallbacks.iter().map(|key| key.0.as_str())
    }

    /// Whether this owner is known to replace a pod that is removed.
    pub fn recreates(&self, owner: &Owner) -> bool {
        matches!(Kind::of(owner), Some(Kind::ReplicaSet | Kind::StatefulSet))
            || RECREATING_OPERATORS.contains(&(owner.kind.as_str(), owner.group()))
            || self.owners.recreating.iter().any(|listed| listed.names(owner))
    }

    pub fn is_kube_scheduler(&self, name: &str) -> bool {
        KUBE_SCHEDULER_NAMES.contains(&name) || self.schedulers.iter().any(|listed| listed.0 == name)
    }

    pub fn skips(&self, owner: &Owner) -> bool {
        self.owners.skip.iter().any(|listed| listed.names(owner))
    }
}

/// serde's message quotes the unknown name and then every valid one.
fn with_hint(mut fault: Invalid) -> Invalid {
    let mut quoted = fault.cause.split('`').skip(1).step_by(2);
    if fault.cause.starts_with("unknown ")
        && let Some(unknown) = quoted.next()
        && let Some(meant) = nearest(unknown, quoted)
    {
        let (is_key, rest) = (fault.path.last().is_some_and(|last| last == unknown), fault.cause.split_once("`, "));
        let valid = rest.map_or("", |(_, valid)| valid);
        let what = if is_key { "field" } else { "value" };
        fault.cause = format!("unknown {what} `{unknown}`; did you mean `{meant}`? ({valid})");
    }
    fault
}

impl OwnerKind {
    fn names(&self, owner: &Owner) -> bool {
        self.kind == owner.kind && self.group == owner.group()
    }
}

impl TryFrom<String> for OwnerKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, group) = text.split_once('.').unwrap_or((&text, ""));
        let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(char::is_alphanumeric);
        // The core group has no name, and this is its one kind that owns pods.
        if is_kind && (is_dns_name(group) || text == "ReplicationController") {
            Ok(Self { kind: kind.to_owned(), group: group.to_owned() })
        } else {
            Err(format!("`{text}` is not of the form Kind.group, such as Database.db.example"))
        }
    }
}

impl TryFrom<String> for LabelKey {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        if is_label_key(&key) { Ok(Self(key)) } else { Err(format!("`{key}` is not a valid label key")) }
    }
}

impl TryFrom<String> for SchedulerName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == ',') {
            Err(format!("`{name}` is not one scheduler's name"))
        } else {
            Ok(Self(name))
        }
    }
}

impl TryFrom<Value> for Elastic {
    type Error = String;

    /// Helm's `--set-string`, and some templates, quote every value.
    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_str().map_or_else(|| value.to_string(), str::to_owned).as_str() {
            "auto" => Ok(Self::Auto),
            "true" => Ok(Self::Yes),
            "false" => Ok(Self::No),
            other => Err(format!("`{other}` is none of `auto`, `true` and `false`")),
        }
    }
}

impl TryFrom<String> for Patience {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            _ if text == "never" => Ok(Self(None)),
            Ok(after) if after >= Duration::from_secs(1) => Ok(Self(Some(after))),
            _ => Err(format!("`{text}` is neither `never` nor a time of 1s or more, such as 5m")),
        }
    }
}
