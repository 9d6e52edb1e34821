//! What would happen: the worst placement that a pod's rules allow, a drill, a restart, and a Pending pod's replacement.

pub mod drill;
mod live;
mod replacement;
mod restart;
mod search;
mod tally;
mod worst_case;

pub use self::live::Live;
pub use self::replacement::Suspect;
pub use self::restart::{Outlook, Restart};
pub use self::tally::{Load, Tally};
pub use self::worst_case::WorstCase;
