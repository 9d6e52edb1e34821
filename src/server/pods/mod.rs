//! A copy of the pods in some namespaces. Rebalancing's leader keeps one, and so does drain protection in every replica.

mod cached_pod;
mod mirror;

pub use self::cached_pod::{COST, CachedPod, Cost, SharedSpec};
pub use self::mirror::{NamespaceCache, NamespaceCaches, OwnerState, group_of};
