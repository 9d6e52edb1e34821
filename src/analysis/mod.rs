//! The engines behind the commands and rebalancing: a snapshot, a policy and a time in, a typed report out.

pub mod audit;
mod cluster_services;
pub mod drains;
pub mod drill;
pub mod fix;
mod judge;
mod live;
mod node_layout;
mod pdb_steps;
pub mod preview;
pub mod rebalance;
mod replacement;
mod replicas_by_node;
mod report;
pub mod running;
mod sibling_groups;
mod worst_case;

pub use self::cluster_services::ClusterService;
pub use self::judge::{CustomResource, InputAssessor, InputWorkload, PlacementSite, apply_autoscalers};
pub use self::live::LiveCluster;
pub use self::node_layout::NodeLayout;
pub use self::replacement::PendingPodCheck;
pub use self::replicas_by_node::{NodeReplicas, ReplicasByNode};
pub use self::report::{ReportedFinding, Silenced, WorkloadReport};
pub use self::sibling_groups::SiblingGroup;
pub use self::worst_case::WorstCase;
