//! What would happen: the worst placement that a pod's rules allow, and whether a replacement would fare better.

mod replacement;
mod search;
mod tally;
mod worst_case;

pub use self::replacement::Suspect;
pub use self::tally::Tally;
pub use self::worst_case::WorstCase;
