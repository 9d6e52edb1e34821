//! What a rule found, on what evidence, and what came of it.

use std::fmt;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    DeadAntiAffinity,
    DeadSpread,
    NoSpread,
    SplitTerms,
    NamespaceSelector,
    DeadSelector,
    UnusableDomain,
    DeadAffinity,
    TooFewDomains,
    RolloutDeadlock,
    StackedReplicas,
}

impl Rule {
    pub const ALL: [Self; 11] = [
        Self::DeadAntiAffinity,
        Self::DeadSpread,
        Self::NoSpread,
        Self::SplitTerms,
        Self::NamespaceSelector,
        Self::DeadSelector,
        Self::UnusableDomain,
        Self::DeadAffinity,
        Self::TooFewDomains,
        Self::RolloutDeadlock,
        Self::StackedReplicas,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::DeadAntiAffinity => "dead-anti-affinity",
            Self::DeadSpread => "dead-spread",
            Self::NoSpread => "no-spread",
            Self::SplitTerms => "split-terms",
            Self::NamespaceSelector => "namespace-selector",
            Self::DeadSelector => "dead-selector",
            Self::UnusableDomain => "unusable-domain",
            Self::DeadAffinity => "dead-affinity",
            Self::TooFewDomains => "too-few-domains",
            Self::RolloutDeadlock => "rollout-deadlock",
            Self::StackedReplicas => "stacked-replicas",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule| rule.name() == name)
    }
}

/// By way of a string, so that an error under a rule's name in a policy can be traced to its line.
impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        static NAMES: LazyLock<[&str; Rule::ALL.len()]> = LazyLock::new(|| Rule::ALL.map(Rule::name));
        let name = String::deserialize(input)?;
        Self::named(&name).ok_or_else(|| D::Error::unknown_variant(&name, &*NAMES))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub rule: Rule,
    /// What is wrong. It does not change as nodes come and go, so it identifies the fault.
    pub problem: String,
    pub evidence: String,
}

impl Fault {
    pub fn new(rule: Rule, problem: impl Into<String>, evidence: impl fmt::Display) -> Self {
        Self { rule, problem: problem.into(), evidence: evidence.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.problem, self.evidence)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The plan repairs it, in this way.
    Fixed(String),
    /// A live object was repaired in this way.
    InPlace(String),
    /// This repair exists, and the policy or the namespace's mode holds it back.
    Withheld(String),
    /// Another rule of the author's already does all that a remedy could.
    Covered(String),
    /// Only a person can mend it, like this.
    Advice(String),
}

impl Outcome {
    /// How it is introduced, and what it says.
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Fixed(text) => ("fix", text),
            Self::InPlace(text) => ("remedy in place", text),
            Self::Withheld(text) => ("fix not applied", text),
            Self::Covered(text) => ("nothing added", text),
            Self::Advice(text) => ("to do", text),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (lead, text) = self.parts();
        write!(out, "{lead}: {text}")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub fault: Fault,
    pub outcome: Outcome,
}

impl Finding {
    pub fn is_fixed(&self) -> bool {
        matches!(self.outcome, Outcome::Fixed(_))
    }

    /// Says that the fix, if there is one, is not being made.
    pub fn withhold(&mut self, why: &str) {
        if let Outcome::Fixed(fix) = &self.outcome {
            self.outcome = Outcome::Withheld(format!("{fix} ({why})"));
        }
    }

    pub fn message(&self) -> String {
        format!("{}; {}", self.fault, self.outcome)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}; {}", self.fault.rule, self.fault, self.outcome)
    }
}
