//! What each PodDisruptionBudget selects, and which evictions it allows.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::lifted_pdbs::{is_lifted, replica_to_promote};
use crate::snapshot::{Pdb, PdbId, Peer, PodId, Snapshot, WorkloadSet};
use crate::workload::{Kind, PER_POD_LABELS, Selector};

/// So many pods that only a PDB which allows nothing at any count has no slack.
const ANY_COUNT: usize = 1_000_000;
/// Of a StatefulSet in a manifest, so many members are matched one by one.
const MOST_MEMBERS: usize = 256;

/// What the disruption controller makes of one PDB.
pub struct PdbStatus<'a> {
    /// It tells apart only the statuses of one [`Pdbs`].
    pub id: PdbId,
    pub pdb: &'a Pdb,
    /// The pods that it selects while all their workloads are fully ready, if that is known.
    pub selected: Option<usize>,
    /// The number that `maxUnavailable` and percentages are of.
    pub expected: usize,
    /// The replicas that its pods' owners want.
    scale: usize,
    pub ready: usize,
    /// The workloads that it selects, as positions among the peers.
    pub peers: Vec<usize>,
    /// One of those that has no scale. While a pod of it runs, a PDB that counts by scale allows no eviction.
    pub peer_without_scale: Option<usize>,
    /// Whether an operator gets it out of the way of a drain.
    pub is_lifted: bool,
}

#[derive(Default)]
pub struct Pdbs<'a> {
    statuses: TiVec<PdbId, PdbStatus<'a>>,
    /// For each running pod that a PDB selects, those that do.
    pods: HashMap<PodId, Vec<PdbId>>,
    /// The same for each peer from a manifest, with the ordinals if only some of a StatefulSet's members are selected.
    templates: HashMap<usize, BTreeMap<PdbId, Option<Vec<usize>>>>,
    /// By namespace.
    pub selecting_nothing: HashMap<&'a str, Vec<&'a Pdb>>,
}

impl<'a> PdbStatus<'a> {
    /// For a PDB that selects all the replicas of one workload, and nothing else.
    pub fn over(pdb: &'a Pdb, replicas: Option<usize>) -> Self {
        Self {
            id: PdbId::default(),
            pdb,
            selected: replicas,
            expected: replicas.unwrap_or(ANY_COUNT),
            scale: replicas.unwrap_or(ANY_COUNT),
            ready: 0,
            peers: Vec::new(),
            peer_without_scale: None,
            is_lifted: false,
        }
    }

    /// What this would be if its PDB were edited, and went on selecting the same pods.
    pub fn with_spec_of<'e>(&self, edited: &'e Pdb) -> PdbStatus<'e> {
        let expected = if edited.counts_by_scale() { self.scale } else { self.expected };
        PdbStatus { selected: self.selected, expected, ready: self.ready, ..PdbStatus::over(edited, None) }
    }

    /// `None` where it allows no eviction, whatever is ready.
    pub fn desired_healthy(&self) -> Option<usize> {
        self.pdb.desired_healthy(self.expected)
    }

    /// Whether it allows no eviction even while all its pods are ready.
    pub fn never_allows(&self) -> bool {
        self.desired_healthy().is_none_or(|desired| desired >= self.selected.unwrap_or(ANY_COUNT))
    }

    /// Whether it allows an eviction once one pod more is ready than its workloads ask for.
    pub fn is_met_by_a_surge(&self) -> bool {
        self.peer_without_scale.is_none() && self.allows_evicting(true, self.selected.unwrap_or(ANY_COUNT) + 1)
    }

    /// As the Eviction API answers, for a pod that is ready or not, while `ready` of its pods are.
    pub fn allows_evicting(&self, is_ready: bool, ready: usize) -> bool {
        let desired = self.desired_healthy();
        let is_met = desired.is_some_and(|desired| desired > 0 && ready >= desired);
        desired.is_some_and(|desired| ready > desired) || (!is_ready && (is_met || self.pdb.lets_unready_pods_go()))
    }
}

impl<'a> Pdbs<'a> {
    pub fn new(pdbs: impl Iterator<Item = &'a Pdb>, workload_set: &WorkloadSet) -> Self {
        let mut all = Self::default();
        pdbs.for_each(|pdb| all.add(pdb, workload_set));
        all
    }

    fn add(&mut self, pdb: &'a Pdb, workload_set: &WorkloadSet) {
        let Some(selector) = &pdb.spec.selector else { return };
        let snapshot = workload_set.pods.snapshot;
        let mut status = PdbStatus { id: self.statuses.next_key(), ..PdbStatus::over(pdb, None) };

        // By peer, how many of its pods are selected. `None` is all of them.
        let mut workloads: BTreeMap<usize, Option<usize>> = BTreeMap::new();
        let pods = workload_set.pods.select(&pdb.namespace, selector);
        for at in pods.iter().copied() {
            let pod = &snapshot.pods[at];
            self.pods.entry(at).or_default().push(status.id);
            if pod.is_terminating {
                continue;
            }
            status.ready += usize::from(pod.is_ready);
            if let Some(peer) = workload_set.position(&snapshot.spec_of(pod).workload)
                && !workload_set.peers[peer].members.is_empty()
            {
                *workloads.entry(peer).or_default().get_or_insert(0) += 1;
            }
        }
        for (peer, members) in selected_templates(workload_set, &pdb.namespace, selector) {
            self.templates.entry(peer).or_default().insert(status.id, members.clone());
            workloads.insert(peer, members.map(|ordinals| ordinals.len()));
        }
        status.is_lifted = is_lifted(snapshot, pdb, &pods);

        let mut selected = 0;
        let mut scale = 0;
        let mut is_count_known = true;
        for (at, pods) in workloads {
            let peer = &workload_set.peers[at];
            status.peers.push(at);
            let is_job = peer.template.owner_kind() == Some(Kind::Job);
            let is_daemon_set = peer.kind == Kind::DaemonSet.name();
            if (is_job || is_daemon_set) && pdb.counts_by_scale() {
                status.peer_without_scale.get_or_insert(at);
            }
            if is_job {
                continue;
            }
            // The controller can read an operator's scale, which may count members that have no pod.
            let has_unknown_scale = !peer.members.is_empty() && !peer.template.is_owned_by(Kind::counts_replicas);
            let replicas = match pdb.reported {
                Some(reported) if has_unknown_scale && pdb.counts_by_scale() => {
                    reported.expected_pods.saturating_sub(scale)
                }
                _ => peer.replicas,
            };
            selected += match pods {
                Some(some) if some != peer.members.len() => some,
                _ => replicas,
            };
            scale += replicas;
            is_count_known &= !is_daemon_set;
        }
        if is_count_known {
            status.selected = Some(selected);
            status.scale = scale;
            status.expected = if pdb.counts_by_scale() { scale } else { selected.max(status.ready).max(1) };
        }
        if pods.is_empty() && status.peers.is_empty() {
            self.selecting_nothing.entry(&pdb.namespace).or_default().push(pdb);
        }
        self.statuses.push(status);
    }

    /// Those that select a running pod.
    pub fn of_pod(&self, pod: PodId) -> Vec<&PdbStatus<'a>> {
        self.pods.get(&pod).into_iter().flatten().map(|id| &self.statuses[*id]).collect()
    }

    /// Those that a drain has to get past. A primary is evicted as a replica, after a switchover.
    pub fn during_a_drain(&self, snapshot: &Snapshot, pod: PodId) -> Vec<&PdbStatus<'a>> {
        let mut statuses = self.of_pod(pod);
        if statuses.iter().any(|status| status.is_lifted)
            && let Some(replica) = replica_to_promote(snapshot, pod)
        {
            statuses = self.of_pod(replica);
        }
        statuses.retain(|status| !status.is_lifted);
        statuses
    }

    /// The same for each pod of a peer. A template stands for all its pods that no PDB picks out.
    pub fn of_each_pod(&self, workload_set: &WorkloadSet, peer: usize) -> Vec<Vec<&PdbStatus<'a>>> {
        let members = workload_set.peers[peer].members;
        if !members.is_empty() {
            return members.iter().map(|pod| self.during_a_drain(workload_set.pods.snapshot, *pod)).collect();
        }
        let selecting = || self.templates.get(&peer).into_iter().flatten();
        let picked_out: BTreeSet<usize> =
            selecting().filter_map(|(_, ordinals)| ordinals.as_ref()).flatten().copied().collect();
        let of_member = |member: Option<usize>| {
            let own = selecting().filter(|(_, ordinals)| {
                ordinals.as_ref().is_none_or(|some| member.is_some_and(|one| some.contains(&one)))
            });
            own.map(|(id, _)| &self.statuses[*id]).collect()
        };
        [None].into_iter().chain(picked_out.into_iter().map(Some)).map(of_member).collect()
    }
}

/// The peers without running pods that a selector matches. Where it names members of a StatefulSet, their ordinals.
fn selected_templates(
    workload_set: &WorkloadSet,
    namespace: &str,
    selector: &Selector,
) -> Vec<(usize, Option<Vec<usize>>)> {
    let names_members = selector.mentions(&PER_POD_LABELS);
    let common = selector.clone().without(&PER_POD_LABELS);
    let mut found = Vec::new();
    for at in workload_set.label_index.select(namespace, &common) {
        let peer = &workload_set.peers[at];
        if !peer.members.is_empty() {
            continue;
        }
        if names_members && peer.kind == Kind::StatefulSet.name() {
            let ordinals = selected_members(peer, selector);
            if !ordinals.is_empty() {
                found.push((at, Some(ordinals)));
            }
        } else if selector.matches(&peer.template.labels) {
            found.push((at, None));
        }
    }
    found
}

fn selected_members(stateful_set: &Peer, selector: &Selector) -> Vec<usize> {
    let [name_label, index_label, _] = PER_POD_LABELS;
    let is_selected = |ordinal: &usize| {
        let mut labels = stateful_set.template.labels.clone();
        labels.insert(name_label.to_owned(), format!("{}-{ordinal}", stateful_set.name));
        labels.insert(index_label.to_owned(), ordinal.to_string());
        selector.matches(&labels)
    };
    (0..stateful_set.replicas.min(MOST_MEMBERS)).filter(is_selected).collect()
}
