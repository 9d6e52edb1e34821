//! What would happen: the worst placement that a pod's rules allow, a drill, a restart, a Pending pod's
//! replacement, the next move and the order of a scale-down.

pub mod drill;
mod families;
mod live;
mod replacement;
mod restart;
mod search;
mod tally;
pub mod upkeep;
mod worst_case;

pub use self::families::{Families, Family};
pub use self::live::Live;
pub use self::replacement::Suspect;
pub use self::restart::{Outlook, Restart};
pub use self::tally::{Load, Tally};
pub use self::worst_case::WorstCase;
