//! A policy as a whole: the settings for every namespace, and the entries that override them for some.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::{
    Owners, ProtectDrains, Rebalance, RemedyStyle, Rescue, Rules, SchedulerName, Settings, TopologySettings,
};
use crate::workload::read::parse_policy;
use crate::workload::{Invalid, NAME_LABEL, Namespace, Selector, is_dns_name, validate};

const NAMESPACES: &str = "namespaces";

#[derive(Debug, Clone, Default)]
pub struct Policy {
    general: Settings,
    entries: Vec<(NamespaceMatch, Settings)>,
    pub source: PolicySource,
}

/// Where a command has found its policy.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(tag = "source", rename_all = "lowercase")]
pub enum PolicySource {
    #[default]
    Defaults,
    File {
        path: String,
    },
    /// The ConfigMap that the installed webhook reads.
    Cluster {
        namespace: String,
        name: String,
    },
}

#[derive(Debug, Clone)]
enum NamespaceMatch {
    Names(Vec<String>),
    Selector(Selector),
}

/// Either `names` or `selector`, and any of the policy's other fields. A mapping is merged key by key; a list is replaced.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a mapping with `names` or `selector`, and policy fields"
)]
pub struct NamespaceEntry {
    /// Namespaces, by their exact names.
    names: Option<Vec<String>>,
    /// A label selector on namespaces.
    selector: Option<Selector>,
    // These are read only to place a fault at its line. The settings come from the merged document.
    remedy: RemedyStyle,
    topology: TopologySettings,
    rules: Rules,
    owners: Owners,
    rescue: Rescue,
    rebalance: Rebalance,
    protect_drains: ProtectDrains,
    schedulers: Vec<SchedulerName>,
}

impl Policy {
    pub fn read(document: &Value) -> Result<Self, Invalid> {
        let mut general: Settings = parse_policy(&document.to_string())?;
        let each = std::mem::take(&mut general.namespaces).into_iter().enumerate().map(|(index, entry)| {
            let read = || Ok((entry.scope()?, overridden(document, index)?));
            read().map_err(|fault: Invalid| fault.under(&[NAMESPACES, &index.to_string()]))
        });
        Ok(Self { entries: each.collect::<Result<_, _>>()?, general, source: PolicySource::Defaults })
    }

    /// Of a namespace that is not `known`, the only label is its name.
    pub fn of(&self, name: &str, known: Option<&Namespace>) -> &Settings {
        let first = self.entries.iter().find(|(scope, _)| scope.holds(name, known));
        first.map_or(&self.general, |(_, settings)| settings)
    }

    /// The entry that could apply instead of the one that [`Self::of`] gives for a namespace that is not known.
    pub fn entry_in_doubt(&self, name: &str) -> Option<&str> {
        let deciding = self.entries.iter().find(|(scope, _)| scope.needs_labels() || scope.holds(name, None));
        deciding.filter(|(scope, _)| scope.needs_labels())?.1.entry.as_deref()
    }

    /// Those of a namespace that no entry matches.
    pub fn general(&self) -> &Settings {
        &self.general
    }

    /// Those of any namespace.
    pub fn all(&self) -> impl Iterator<Item = &Settings> {
        [&self.general].into_iter().chain(self.entries.iter().map(|(_, settings)| settings))
    }
}

fn overridden(document: &Value, index: usize) -> Result<Settings, Invalid> {
    let fields = |value: &Value| -> Value {
        let is_a_setting = |name: &str| ![NAMESPACES, "names", "selector"].contains(&name);
        let all = value.as_object().into_iter().flatten();
        all.filter(|(name, _)| is_a_setting(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let mut merged = fields(document);
    json_patch::merge(&mut merged, &fields(&document[NAMESPACES][index]));
    Ok(Settings { entry: Some(format!("{NAMESPACES}[{index}]")), ..parse_policy(&merged.to_string())? })
}

impl NamespaceEntry {
    fn scope(self) -> Result<NamespaceMatch, Invalid> {
        match (self.names, self.selector) {
            (Some(names), None) if names.is_empty() => Err(Invalid::new(&["names"], "needs at least one name")),
            (Some(names), None) => match names.iter().position(|name| !is_dns_name(name) || name.contains('.')) {
                Some(at) => {
                    let cause = format!("`{}` is not a namespace's name; for a group, use `selector`", names[at]);
                    Err(Invalid::new(&["names", &at.to_string()], cause))
                }
                None => Ok(NamespaceMatch::Names(names)),
            },
            // Passed over, a label that is not under `matchLabels` would leave a selector of every namespace.
            (None, Some(selector)) => match selector.unknown.keys().next() {
                Some(name) => Err(Invalid::new(
                    &["selector", name],
                    "unknown field; expected `matchLabels` or `matchExpressions`",
                )),
                None => match validate::selector(&selector) {
                    Ok(()) => Ok(NamespaceMatch::Selector(selector)),
                    Err(fault) => Err(fault.under(&["selector"])),
                },
            },
            _ => Err(Invalid::new(&[], "needs either `names` or `selector`")),
        }
    }
}

impl NamespaceMatch {
    fn holds(&self, name: &str, known: Option<&Namespace>) -> bool {
        let label = |key: &str| if key == NAME_LABEL { Some(name) } else { known?.labels.value(key) };
        match self {
            Self::Names(names) => names.iter().any(|listed| listed == name),
            Self::Selector(selector) => selector.clauses().all(|clause| clause.admits(label(clause.key))),
        }
    }

    fn needs_labels(&self) -> bool {
        matches!(self, Self::Selector(selector) if selector.clauses().any(|clause| clause.key != NAME_LABEL))
    }
}
