//! What to do about a workload. Nothing here does I/O or knows of JSON pointers.
//!
//! ```text
//! workload ─┐
//! topology ─┼─> plan ─> rules/* ─> remedy ─> Plan { findings, edits }
//! facts    ─┤     └───> Need: the caller looks the fact up, and asks again
//! settings ─┘
//! ```

mod case;
mod edit;
mod facts;
mod finding;
mod growth;
mod obstacle;
mod plan;
mod remedy;
pub mod rescue;
mod rules;
mod settings;
mod skew;

pub use self::case::Case;
pub use self::edit::Edit;
pub use self::facts::{Facts, Lookup, Need};
pub use self::finding::{Fault, Finding, Outcome, Rule};
pub use self::plan::{Plan, exemption, plan};
pub use self::settings::{Action, Settings};
