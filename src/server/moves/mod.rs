//! Replacing a running pod: detaching it, giving it back and evicting it, and the journal from which any replica can
//! carry on. Nothing here decides which pod is moved, or reads the system's clock.

mod journal;
mod lifecycle;
mod mover;
mod preconditions;
mod store;
mod sweep;

pub use self::journal::{AvoidedNode, Journal, MoveRecord, ReadyCount, Surge, later};
pub use self::lifecycle::{
    Failure, LATEST_START, MoveAction, MoveLifecycle, Observation, OldPod, Outcome, Placement, Replacement,
};
pub use self::mover::{DrainMarks, Mover, PodVersion, template_hash};
pub use self::preconditions::{members_by_ordinal, members_wanted, why_not_detachable};
pub use self::store::JournalStore;
pub use self::sweep::sweep_unlabelled;
