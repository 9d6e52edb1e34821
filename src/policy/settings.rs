//! The policy file. `policies/policy.schema.json` has the same fields.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::namespaces::NamespaceEntry;
use super::workloads::WorkloadEntry;
use super::{RULES, Rule};
use crate::snapshot::Node;
use crate::workload::{Kind, OwnerRef, is_dns_name, is_label_key};

static RULE_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| RULES.iter().map(|rule| rule.name).collect());

pub const DEFAULT_WHEN_FULL: Duration = Duration::from_secs(3);
/// cluster-autoscaler gives up on a drain after two minutes, and a spot instance goes after as long.
const LONGEST_HOLD_ON_A_REMOVED_NODE: Duration = Duration::from_secs(90);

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
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping of policy fields")]
pub struct Settings {
    pub remedy: RemedyStyle,
    pub topology: TopologySettings,
    /// What each rule does. All fix what they can by default, except namespace-selector, which warns.
    pub rules: Rules,
    pub owners: Owners,
    pub rescue: Rescue,
    pub rebalance: Rebalance,
    pub protect_drains: ProtectDrains,
    /// More scheduler names that mean kube-scheduler, such as its profiles. Other schedulers' pods are left alone.
    pub schedulers: Vec<SchedulerName>,
    /// What is known of some workloads.
    pub workloads: Vec<WorkloadEntry>,
    /// Other settings for some namespaces. The first entry that matches overrides the fields that it names.
    pub(super) namespaces: Vec<NamespaceEntry>,
    /// The entry that these settings come from.
    #[serde(skip)]
    pub entry: Option<String>,
}

pub(super) type Rules = BTreeMap<RuleName, Action>;

/// How a required rule that cannot work is fixed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemedyStyle {
    /// A hard spread constraint where rescue can take it back, and a soft one elsewhere.
    #[default]
    Auto,
    /// Required anti-affinity is copied to the fallback key as it is, and never rescued.
    AntiAffinity,
    /// No hard rule is ever added.
    Soft,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Fix,
    Warn,
    Off,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `discover`, `fallbacks`, `ignore` or `elastic`")]
pub struct TopologySettings {
    /// Whether to find hypervisors, racks and other failure domains in the nodes' labels.
    pub discover: bool,
    /// Node labels for more failure domains, widest first. They count even where discovery is off.
    pub fallbacks: Vec<LabelKey>,
    /// Node labels that are no failure domains here, whatever their names say.
    pub ignore: Vec<LabelKey>,
    /// Whether a Pending pod can bring a node. `auto` goes by Karpenter's and the clouds' node pool labels.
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

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `recreating` or `skip`")]
pub struct Owners {
    /// More owner kinds that replace a removed pod. Only such owners' pods get a hard remedy.
    pub recreating: Vec<OwnerKind>,
    /// Owner kinds whose pods are left alone: operators that compare live pods with their own spec.
    pub skip: Vec<OwnerKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `after` or `whenFull`")]
pub struct Rescue {
    /// The longest that a fix may keep a pod unscheduled, such as 5m or 90s. `never` switches rescue off.
    pub after: DurationOrNever,
    /// How long a pod waits where waiting cannot help, as beside a full node. `after` stays the upper bound.
    pub when_full: DurationOrNever,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping with `after`")]
pub struct Rebalance {
    /// How long a workload must have been fully ready, unchanged and stacked before a pod is moved. `never` moves none.
    pub after: DurationOrNever,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `maxWait`")]
pub struct ProtectDrains {
    /// The longest that an eviction is held. `never` sets no limit.
    pub max_wait: DurationOrNever,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct SchedulerName(String);

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct LabelKey(String);

/// Kind.group, such as Database.db.example.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct OwnerKind {
    kind: String,
    group: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct DurationOrNever(pub Option<Duration>);

impl Default for TopologySettings {
    fn default() -> Self {
        Self { discover: true, fallbacks: Vec::new(), ignore: Vec::new(), elastic: Elastic::default() }
    }
}

impl Default for Owners {
    fn default() -> Self {
        let skip = COMPARING_OPERATORS.map(|(kind, group)| OwnerKind { kind: kind.into(), group: group.into() });
        Self { recreating: Vec::new(), skip: skip.to_vec() }
    }
}

impl Default for Rescue {
    fn default() -> Self {
        Self {
            after: DurationOrNever(Some(Duration::from_mins(5))),
            when_full: DurationOrNever(Some(DEFAULT_WHEN_FULL)),
        }
    }
}

impl Rescue {
    /// How long a pod waits where waiting cannot help. `None` if rescue is off.
    pub fn short_wait(self) -> Option<Duration> {
        let long = self.after.0?;
        Some(self.when_full.0.map_or(long, |short| short.min(long)))
    }
}

impl Default for Rebalance {
    fn default() -> Self {
        Self { after: DurationOrNever(Some(Duration::from_mins(10))) }
    }
}

impl Default for ProtectDrains {
    fn default() -> Self {
        Self { max_wait: DurationOrNever(Some(Duration::from_mins(3))) }
    }
}

impl ProtectDrains {
    /// The longest that the eviction of a pod on this node is held. `None` is for ever.
    pub fn limit_on(self, node: Option<&Node>) -> Option<Duration> {
        let of_the_node = node.is_some_and(Node::is_being_removed).then_some(LONGEST_HOLD_ON_A_REMOVED_NODE);
        [self.max_wait.0, of_the_node].into_iter().flatten().min()
    }
}

impl Settings {
    /// Why a moved pod's replacement may not be given a hard rule, if there is a reason.
    pub fn against_steering(&self) -> Option<&'static str> {
        let is_soft = (self.remedy == RemedyStyle::Soft).then_some("the policy's remedy is soft");
        is_soft.or(self.rescue.after.0.is_none().then_some("the policy has rescue off"))
    }

    pub(super) fn action(&self, rule: &Rule) -> Action {
        self.rules.get(&RuleName(rule.name)).copied().unwrap_or(rule.default)
    }

    pub fn fallbacks(&self) -> impl Iterator<Item = &str> + Clone {
        self.topology.fallbacks.iter().map(|key| key.0.as_str())
    }

    pub fn ignored_keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.topology.ignore.iter().map(|key| key.0.as_str())
    }

    /// Whether this owner is known to replace a pod that is removed.
    pub fn recreates(&self, owner: &OwnerRef) -> bool {
        owner.is(Kind::counts_replicas)
            || RECREATING_OPERATORS.contains(&(owner.kind.as_str(), owner.group()))
            || self.owners.recreating.iter().any(|listed| listed.names(owner))
    }

    pub fn is_kube_scheduler(&self, name: &str) -> bool {
        KUBE_SCHEDULER_NAMES.contains(&name) || self.schedulers.iter().any(|listed| listed.0 == name)
    }

    pub fn skips(&self, owner: &OwnerRef) -> bool {
        self.owners.skip.iter().any(|listed| listed.names(owner))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleName(pub(super) &'static str);

/// By way of a string, so that an error under a rule's name in a policy can be traced to its line.
impl<'de> Deserialize<'de> for RuleName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let name = String::deserialize(input)?;
        let known = RULE_NAMES.iter().find(|known| **known == name);
        known.map(|known| Self(known)).ok_or_else(|| D::Error::unknown_variant(&name, &RULE_NAMES))
    }
}

impl OwnerKind {
    fn names(&self, owner: &OwnerRef) -> bool {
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

impl TryFrom<String> for DurationOrNever {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            _ if text == "never" => Ok(Self(None)),
            Ok(after) if after >= Duration::from_secs(1) => Ok(Self(Some(after))),
            _ => Err(format!("`{text}` is neither `never` nor a time of 1s or more, such as 5m")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::snapshot::NodeStore;

    #[test]
    fn a_node_that_is_being_removed_caps_even_an_endless_hold() {
        let limit = |max_wait: &str, taint: &str| {
            let mut nodes = NodeStore::default();
            let node = json!({"metadata": {"name": "a"}, "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}});
            nodes.apply(serde_json::from_value(node).unwrap());
            let settings: ProtectDrains = serde_json::from_value(json!({"maxWait": max_wait})).unwrap();
            settings.limit_on(nodes.index().node("a")).map(|limit| limit.as_secs())
        };
        assert_eq!(
            ["never", "3m"].map(|max_wait| limit(max_wait, "node.kubernetes.io/unschedulable")),
            [None, Some(180)]
        );
        assert_eq!(
            ["never", "10s"].map(|max_wait| limit(max_wait, "ToBeDeletedByClusterAutoscaler")),
            [Some(90), Some(10)]
        );
        assert_eq!(limit("3m", "aws-node-termination-handler/spot-itn"), Some(90));
    }
}
