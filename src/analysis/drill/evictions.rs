//! The pods that an event moves, and what becomes of each.

use std::ops::Range;
use std::rc::Rc;

use crate::analysis::cluster_services::ServedWebhook;
use crate::analysis::drains::Protection;
use crate::scheduler::{Hold, PdbStatus, PreFilterState};
use crate::snapshot::{IsCalled, NodeId, Nodes, PodId, WorkloadRef};

pub(super) struct Evictions<'a> {
    /// Those that are not replaced come first: that is the worst order for a PDB.
    pub evicted_pods: Vec<EvictedPod<'a>>,
    pub workloads: Vec<&'a WorkloadRef>,
    /// For each of those, its part of `evicted_pods`.
    pub pods_of: Vec<Range<usize>>,
    pub pending_pods: Rc<[PendingPod<'a>]>,
    pub lowest_priority: i32,
    /// The nodes beside which no autoscaler can add another.
    pub lost_with_their_domain: Nodes<'a>,
}

/// A pod that is Pending already, and could take the capacity that a replacement needs.
pub(super) struct PendingPod<'a> {
    pub pod: PodId,
    pub state: PreFilterState<'a>,
    /// Whether the filters say why it has no node. Only then is it known to run once one of them lets it in.
    pub becomes_ready: bool,
    pub pdbs: Vec<&'a PdbStatus<'a>>,
}

#[expect(clippy::struct_excessive_bools, reason = "they are separate facts about a pod")]
pub(super) struct EvictedPod<'a> {
    pub pod: PodId,
    pub node: NodeId,
    /// A position in [`Evictions::workloads`].
    pub workload: usize,
    pub pdbs: Vec<&'a PdbStatus<'a>>,
    pub hold: Option<Hold<'a>>,
    pub protection: Option<Protection>,
    /// Under drain protection, how many ready pods its service can spare.
    pub spare: usize,
    /// The webhooks that may have to admit its replacement, and that the event may leave without a pod.
    pub webhooks: Vec<(&'a ServedWebhook<'a>, IsCalled)>,
    /// The other pods that use one of its volumes that attach to one node, each with the name of that claim.
    pub sharing_a_volume: Vec<(PodId, &'a str)>,
    /// Whether its operator has tied it to its node, and does without it while that is away.
    pub is_meant_to_wait: bool,
    pub is_ready: bool,
    /// Whether it left its node in an earlier drain of an upgrade, and has had no other since.
    pub was_evicted: bool,
    /// Whether it goes with its node, whatever its PDBs say.
    pub is_lost: bool,
    /// Whether so many nodes of its zone are down that Kubernetes evicts nothing there.
    pub is_eviction_paused: bool,
    pub recreation: Recreation<'a>,
    /// The evicted pod that its StatefulSet creates before it.
    pub follows: Option<usize>,
}

pub(super) enum Recreation<'a> {
    /// It has no owner.
    NoOwner,
    /// It has no owner, and has a PDB. In an upgrade, something is taken to make it again when its node is back.
    WithItsNode,
    /// It was Pending before the drill, and is one of the [`PendingPod`]s again.
    WasPending,
    /// Its Job fails with it.
    JobFails,
    /// It stays on its lost node, for this reason, and so nothing replaces it.
    NotEvicted { why: &'static str, advice: Option<&'static str> },
    /// It stays Terminating on its lost node, and the volume of this claim stays attached there.
    VolumeStaysAttached(&'a str),
    /// Its template names its node.
    Pinned,
    /// Its StatefulSet waits for this earlier member, which is not ready.
    Awaits(&'a str),
    /// With `may_wait`, it is the one member that rescue leaves to wait for its own node.
    Replaced { by: Rc<Replacement<'a>>, may_wait: bool },
}

pub(super) struct Replacement<'a> {
    pub admitted: PreFilterState<'a>,
    pub after_rescue: Option<PreFilterState<'a>>,
    pub has_own_domain: bool,
    /// The nodes of autoscaled pools whose like it could use.
    pub pool: Option<Rc<Nodes<'a>>>,
    /// Whether those are known to have an autoscaler.
    pub is_autoscaled: bool,
}

impl<'a> EvictedPod<'a> {
    /// Whether nothing is meant to take its place.
    pub fn ends_for_good(&self) -> bool {
        matches!(self.recreation, Recreation::NoOwner | Recreation::JobFails)
    }

    pub fn is_under(&self, status: &PdbStatus) -> bool {
        self.pdbs.iter().any(|own| own.id == status.id)
    }

    /// The rules that its replacement has, and those of the next if that is rescued.
    pub fn states(&self) -> impl Iterator<Item = &PreFilterState<'a>> {
        let both = match &self.recreation {
            Recreation::Replaced { by, may_wait } => {
                [Some(&by.admitted), by.after_rescue.as_ref().filter(|_| !may_wait)]
            }
            _ => [None, None],
        };
        both.into_iter().flatten()
    }

    /// Whether the two fit on the same nodes, whatever the other pods do.
    pub fn is_like(&self, other: &Self) -> bool {
        match (&self.recreation, &other.recreation) {
            (Recreation::Replaced { by: own, .. }, Recreation::Replaced { by: theirs, .. }) => Rc::ptr_eq(own, theirs),
            _ => false,
        }
    }
}
