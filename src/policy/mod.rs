//! What to do about a workload. Nothing here does I/O or knows of JSON pointers.
//!
//! ```text
//! workload ─┐
//! topology ─┼─> assess: undo ─> plan: rules/* ─> remedy ─> obstacle, skew ─> Assessment
//! facts    ─┤             └───> Need: the caller looks the fact up, and asks again
//! settings ─┘
//! ```

mod assessment;
mod autoscaling;
mod availability;
mod case;
mod change;
mod code;
mod domain_needs;
mod edit;
mod facts;
mod finding;
mod harmless;
pub mod levels;
mod namespaces;
mod obstacle;
mod other_workloads;
mod plan;
mod quorum;
pub mod record;
mod remedy;
mod rule;
mod rules;
mod settings;
mod skew;
mod small_domains;
mod steering;
mod step;
mod surge;
mod template_fix;
mod undo;
mod workloads;

pub use self::assessment::{Assessment, EarlierFix, ScaleUpDelay, assess};
pub use self::autoscaling::{NewNode, NodeAutoscaling, SCALE_UP_DELAY};
pub use self::availability::{Availability, Service};
pub use self::case::{Case, PeerContext};
pub use self::change::{Change, NewRule};
pub use self::code::Code;
pub use self::edit::Edit;
pub use self::facts::{Facts, Lookup, Need};
pub use self::finding::{Fault, Finding, Outcome, Severity};
pub use self::namespaces::{Policy, PolicySource};
use self::plan::Plan;
pub use self::rule::Rule;
use self::rule::RuleTarget;
pub use self::rules::{
    ALL as RULES, SINGLE_DNS_POD, SPLIT_TERMS, STACKED_REPLICAS, UNSCHEDULABLE, terms_about_other_pods,
};
pub use self::settings::{Action, DEFAULT_WHEN_FULL, Settings};
pub use self::small_domains::SmallDomains;
pub use self::steering::Steering;
pub use self::step::{PdbEdit, Step};
pub use self::surge::{can_be_held, why_a_service_allows_no_surge, why_claims_allow_no_surge, why_no_surge};
pub use self::template_fix::{TemplateFix, fix_template};
pub use self::undo::undo;
pub use self::workloads::{Acceptance, Accepted, names_level};
