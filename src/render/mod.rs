//! Reports as text, JSON, the formats of CI services, and kubectl commands. Nothing is decided here.

pub mod audit;
mod diff;
mod drawing;
pub mod drill;
mod failure_domains;
mod findings;
pub mod fix;
mod footer;
pub mod gate;
mod kubectl;
mod page;
pub mod preview;
mod upgrade;

use self::diff::placement_diff;
use self::drawing::Drawing;
use self::findings::findings;
pub use self::footer::unchecked_lines;
use self::page::{BAD, DIM, GOOD};
pub use self::page::{PLAIN, Page, STRONG, json, write_json};

/// Which workloads the text shows. The JSON always has all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    ForAction,
    All,
}
