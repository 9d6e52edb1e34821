//! The policy file. Doc comments here become the descriptions in its JSON Schema.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Rule;
use crate::document::{Remark, Source};
use crate::text::nearest;
use crate::workload::{Invalid, Kind, Owner, is_dns_name, is_label_key, parse};

/// Operators that are known to replace a pod of theirs that is removed.
const RECREATING_OPERATORS: [(&str, &str); 2] =
    [("StrimziPodSet", "core.strimzi.io"), ("Cluster", "postgresql.cnpg.io")];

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
#[serde(default, deny_unknown_fields, expecting = "a mapping with `fallbacks`")]
pub struct TopologySettings {
    /// Node labels for the site's own failure domains, widest first. They are tried before hostname.
    pub fallbacks: Vec<LabelKey>,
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
#[serde(default, deny_unknown_fields, expecting = "a mapping with `after`")]
pub struct Rescue {
    /// How long a hard remedy may keep a pod unscheduled, such as 5m or 90s, or `never`.
    pub after: Patience,
}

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
        let koperator = OwnerKind { kind: "KafkaCluster".into(), group: "kafka.banzaicloud.io".into() };
        Self { recreating: Vec::new(), skip: vec![koperator] }
    }
}

impl Default for Rescue {
    fn default() -> Self {
        Self { after: Patience(Some(Duration::from_mins(5))) }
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
