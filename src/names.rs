//! The labels and annotations that are spreadguard's interface.

pub const PREFIX: &str = "spreadguard.io/";
pub const MODE_LABEL: &str = "spreadguard.io/mode";
pub const REBALANCE_LABEL: &str = "spreadguard.io/rebalance";
pub const PROTECT_DRAINS_LABEL: &str = "spreadguard.io/protect-drains";
pub const REMEDY_LABEL: &str = "spreadguard.io/remedy";
pub const REMEDY_HARD: &str = "hard";
/// On a pod whose remedy has a required anti-affinity term. The term selects only such pods, so that a rescued
/// replacement is not kept away by its siblings.
pub const ANTI_AFFINITY_LABEL: &str = "spreadguard.io/anti-affinity";
pub const ANTI_AFFINITY_REQUIRED: &str = "required";
pub const SKIP: &str = "spreadguard.io/skip";
pub const MERGE_TERMS: &str = "spreadguard.io/merge-terms";
pub const APPLIED: &str = "spreadguard.io/applied";
pub const PREVIEW: &str = "spreadguard.io/preview";
/// A copy of the deletion cost that we wrote, which tells it from anyone else's.
pub const OWN_COST: &str = "spreadguard.io/deletion-cost";
/// On a pod: when its eviction was first held. Every replica counts `protectDrains.maxWait` from it.
pub const HELD_SINCE: &str = "spreadguard.io/held-since";
/// On a pod: when its eviction was allowed. Every replica then counts it as gone.
pub const LET_GO_AT: &str = "spreadguard.io/let-go-at";
/// On a dry run by which the leader learns whether the webhook is called. It holds an owner's UID.
pub const PROBE: &str = "spreadguard.io/probe";
/// cluster-autoscaler ignores a Pending pod for the time that this gives.
pub const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
/// How the name of our entry in a webhook configuration ends.
pub const WEBHOOK_SUFFIX: &str = "spreadguard.io";
