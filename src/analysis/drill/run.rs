//! Evicting and placing the evicted pods, one step at a time.

use foldhash::HashMap;

use super::evictions::{EvictedPod, Evictions, PendingPod, Recreation};
use crate::analysis::cluster_services::ServedWebhook;
use crate::analysis::drains::Protection;
use crate::scheduler::{Checkpoint, PdbStatus, SimulatedCluster};
use crate::snapshot::{IsCalled, NodeId, Nodes, PdbId, Pod, PodId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PodState {
    Staying,
    /// It has left its node, and no replacement has one.
    Gone,
    Placed(NodeId),
}

/// What may happen next. Each holds the position of an evicted pod, or of a Pending one.
#[derive(Clone, Copy)]
enum Action {
    Evict(usize),
    Replace(usize),
    Start(usize),
}

/// What was learnt while a replacement did not start.
#[derive(Clone, Copy, Default)]
pub(super) struct Attempts<'a> {
    /// Whether the scheduler could have preempted for it.
    pub may_preempt: bool,
    /// Whether a new node would take it, in a pool that may have an autoscaler.
    pub may_get_a_node: bool,
    /// If its last attempt got a node: the pod that has its volume attached elsewhere, and the name of the claim.
    pub multi_attach: Option<(PodId, &'a str)>,
    /// Whether it had to go before its replacement had started.
    has_gone_first: bool,
}

pub(super) struct DrillRun<'a, 's> {
    pub simulation: &'s mut SimulatedCluster<'a>,
    start: Checkpoint,
    /// By PDB, the ready pods that are gone and not yet replaced.
    disrupted: HashMap<PdbId, usize>,
    pub evictions: &'s Evictions<'a>,
    /// For each evicted pod.
    pub steps: Vec<PodState>,
    /// For each evicted pod.
    pub attempts: Vec<Attempts<'a>>,
    /// For each workload, the most ready pods that it can lack at once.
    pub most_lacking: Vec<usize>,
}

impl<'a, 's> DrillRun<'a, 's> {
    pub fn new(simulation: &'s mut SimulatedCluster<'a>, evictions: &'s Evictions<'a>) -> Self {
        let steps = vec![PodState::Staying; evictions.evicted_pods.len()];
        Self {
            start: simulation.checkpoint(),
            simulation,
            disrupted: HashMap::default(),
            evictions,
            attempts: vec![Attempts::default(); steps.len()],
            steps,
            most_lacking: vec![0; evictions.workloads.len()],
        }
    }

    pub fn pod(&self, evicted: &EvictedPod) -> &'a Pod {
        &self.simulation.snapshot.pods[evicted.pod]
    }

    pub fn can_preempt(&self, evicted: &EvictedPod) -> bool {
        self.pod(evicted).preempts_below > self.evictions.lowest_priority
    }

    /// Notes a step that the simulation has taken. A replacement becomes ready if the pod was: a move fixes no fault of the
    /// pod's own.
    fn note(&mut self, position: usize, step: PodState) {
        let evicted = &self.evictions.evicted_pods[position];
        let was_gone = std::mem::replace(&mut self.steps[position], step) == PodState::Gone;
        if self.pod(evicted).is_ready && was_gone != (step == PodState::Gone) {
            for status in &evicted.pdbs {
                let disrupted = self.disrupted.entry(status.id).or_default();
                *disrupted = if was_gone { *disrupted - 1 } else { *disrupted + 1 };
            }
        }
    }

    /// Goes back to before the event, and then removes the pods that `is_gone` picks.
    pub fn restart(&mut self, is_gone: impl Fn(&EvictedPod) -> bool) {
        self.simulation.undo(self.start);
        for (position, evicted) in self.evictions.evicted_pods.iter().enumerate() {
            self.note(position, PodState::Staying);
            if evicted.was_evicted || is_gone(evicted) {
                self.evict(position);
            }
        }
    }

    fn evict(&mut self, position: usize) {
        let evicted = &self.evictions.evicted_pods[position];
        self.attempts[position].has_gone_first = true;
        if !matches!(evicted.recreation, Recreation::NotEvicted { .. }) {
            self.simulation.remove(evicted.pod);
        }
        self.note(position, PodState::Gone);
    }

    pub fn ready_under(&self, status: &PdbStatus) -> usize {
        let started = self.started().filter(|pending| pending.pdbs.iter().any(|own| own.id == status.id));
        status.ready + started.count() - self.disrupted.get(&status.id).copied().unwrap_or(0)
    }

    /// The pods that were Pending, and run now.
    fn started(&self) -> impl Iterator<Item = &PendingPod<'a>> {
        self.evictions
            .pending_pods
            .iter()
            .filter(|pending| pending.becomes_ready && self.simulation.node_of(pending.pod).is_some())
    }

    fn may_evict(&self, position: usize) -> bool {
        let evicted = &self.evictions.evicted_pods[position];
        let pod = self.pod(evicted);
        self.steps[position] == PodState::Staying
            && evicted.hold.as_ref().is_none_or(|hold| hold.is_released(self.simulation))
            && match evicted.pdbs[..] {
                [] => true,
                _ if !pod.has_started && !evicted.is_ready => true,
                [only] => only.allows_evicting(evicted.is_ready, self.ready_under(only)),
                _ => false,
            }
    }

    /// Whether a pod that it covers is still on its node.
    pub fn is_blocked_by(&self, status: &PdbStatus) -> bool {
        let mut pods = self.evictions.evicted_pods.iter().zip(&self.steps);
        pods.any(|(evicted, step)| *step == PodState::Staying && evicted.is_under(status))
    }

    /// Whether its replacement exists, and has not started.
    pub fn is_pending(&self, position: usize) -> bool {
        let mut earlier = std::iter::successors(self.evictions.evicted_pods[position].follows, |at| {
            self.evictions.evicted_pods[*at].follows
        });
        self.steps[position] == PodState::Gone
            && matches!(
                self.evictions.evicted_pods[position].recreation,
                Recreation::Replaced { .. } | Recreation::Pinned
            )
            && earlier.all(|before| self.steps[before] != PodState::Gone)
            && self.refusing_webhook(position).is_none()
    }

    /// One that has to admit its replacement, and has no pod to answer.
    pub fn refusing_webhook(&self, position: usize) -> Option<&'a ServedWebhook<'a>> {
        let mut webhooks = self.evictions.evicted_pods[position].webhooks.iter();
        webhooks
            .find(|(served, is_called)| *is_called == IsCalled::Yes && !self.answers(served))
            .map(|(served, _)| *served)
    }

    pub fn answers(&self, served: &ServedWebhook) -> bool {
        let snapshot = self.simulation.snapshot;
        let is_ready = |id: PodId| {
            let pod = &snapshot.pods[id];
            pod.is_ready && (!snapshot.is_on_a_dead_node(pod) || self.simulation.node_name_of(id) != Some(&pod.node))
        };
        served.pods.iter().any(|pod| is_ready(*pod) && self.simulation.is_running(*pod))
    }

    /// Whether its volumes or its selector allow only the node that it had, which is absent.
    pub fn is_tied_to_a_deleted_node(&self, position: usize) -> bool {
        let evicted = &self.evictions.evicted_pods[position];
        let is_tied = matches!(evicted.recreation, Recreation::Pinned)
            || evicted.states().last().is_some_and(|state| state.selectable.ids().all(|node| node == evicted.node));
        is_tied && self.simulation.absent.has(evicted.node)
    }

    /// As `kubectl drain` does, it evicts all that the PDBs allow, and tries the rest again later. If the simulation has
    /// a random number generator, that decides the order.
    pub fn play(&mut self) {
        self.attempts.fill(Attempts::default());
        self.restart(|evicted| evicted.is_lost);
        self.most_lacking.fill(0);
        self.note_what_can_be_lacking();
        while self.take_a_turn(true) {
            self.note_what_can_be_lacking();
        }
        for (workload, positions) in self.evictions.pods_of.iter().enumerate() {
            self.most_lacking[workload] = self.lacking_with_holds(positions.clone(), self.most_lacking[workload]);
        }
    }

    /// What drain protection makes of the `lacking` pods of one service. It lets go only those that can be spared, until
    /// the replacements that never start have used that up. The rest then go at the limit.
    fn lacking_with_holds(&self, positions: impl Iterator<Item = usize> + Clone, lacking: usize) -> usize {
        let pods =
            positions.map(|at| (&self.evictions.evicted_pods[at], self.steps[at])).filter(|(pod, _)| pod.is_ready);
        let Some((held, _)) = pods.clone().find(|(pod, _)| pod.protection == Some(Protection::Wait) && pod.spare > 0)
        else {
            return lacking;
        };
        let for_good = pods.clone().filter(|(pod, step)| pod.is_lost || *step == PodState::Gone).count();
        // Of pods that are alike, the first to go are those that find a node.
        let are_alike = pods.clone().all(|(pod, _)| !pod.is_lost && pod.is_like(held));
        if for_good < held.spare || are_alike { lacking.min(held.spare.max(for_good)) } else { lacking }
    }

    /// Starts the replacement beside the old pod, which then goes. Returns whether it has.
    fn surge(&mut self, position: usize) -> bool {
        let evicted = &self.evictions.evicted_pods[position];
        let may_surge = evicted.protection == Some(Protection::Surge)
            && evicted.is_ready
            && self.steps[position] == PodState::Staying
            && self.refusing_webhook(position).is_none()
            && evicted.pdbs.iter().all(|status| status.allows_evicting(true, self.ready_under(status) + 1));
        if !may_surge {
            return false;
        }
        let node = self.schedule(position).or_else(|| self.add_a_node_for(position));
        node.inspect(|node| self.note(position, PodState::Placed(*node))).is_some()
    }

    /// Places what can be placed, and evicts no more.
    pub fn place_pending_pods(&mut self) {
        while self.take_a_turn(false) {}
    }

    /// For a pod that no scheduler places.
    pub fn put_back(&mut self, position: usize, node: NodeId) {
        let evicted = &self.evictions.evicted_pods[position];
        self.simulation.bind(evicted.pod, node, self.simulation.request_for(self.pod(evicted)));
        self.note(position, PodState::Placed(node));
    }

    /// Tries each action once, and returns whether any had an effect.
    fn take_a_turn(&mut self, evicts: bool) -> bool {
        let evictions = self.evictions;
        let evicted_pods = &evictions.evicted_pods;
        let mut actions: Vec<Action> =
            if evicts { (0..evicted_pods.len()).map(Action::Evict).collect() } else { Vec::new() };
        let placements = actions.len();
        actions.extend((0..evictions.pending_pods.len()).map(Action::Start));
        actions.extend((0..evicted_pods.len()).map(Action::Replace));
        if let Some(rng) = &mut self.simulation.rng {
            // A drain may be quicker than the scheduler, or not.
            let split = if rng.bool() { placements } else { 0 };
            rng.shuffle(&mut actions[..split]);
            rng.shuffle(&mut actions[split..]);
        }

        let mut has_progressed = false;
        let mut unschedulable: Option<&EvictedPod> = None;
        for action in actions {
            match action {
                Action::Evict(position) if self.surge(position) => has_progressed = true,
                Action::Evict(position) if self.may_evict(position) => {
                    self.evict(position);
                    has_progressed = true;
                }
                Action::Replace(position)
                    if self.is_pending(position)
                        && !unschedulable.is_some_and(|last| last.is_like(&evicted_pods[position])) =>
                {
                    if self.replace(position) {
                        has_progressed = true;
                    } else {
                        unschedulable = Some(&evicted_pods[position]);
                    }
                }
                Action::Start(position) => has_progressed |= self.start(&evictions.pending_pods[position]),
                _ => {}
            }
        }
        has_progressed
    }

    /// Returns whether the replacement has started.
    fn replace(&mut self, position: usize) -> bool {
        let evicted = &self.evictions.evicted_pods[position];
        self.attempts[position].multi_attach = None;
        let Some(node) = self.schedule(position).or_else(|| self.add_a_node_for(position)) else { return false };
        // The scheduler does not look at where a volume is attached.
        let simulation = &*self.simulation;
        let is_elsewhere = |other: PodId| {
            let are_alike = simulation.is_on_a_new_node(other) == simulation.is_on_a_new_node(evicted.pod);
            simulation.node_of(other).is_some_and(|theirs| theirs != node || !are_alike)
        };
        let multi_attach =
            evicted.sharing_a_volume.iter().copied().find(|(other, _)| evicted.is_ready && is_elsewhere(*other));
        self.attempts[position].multi_attach = multi_attach;
        if multi_attach.is_some() {
            self.simulation.remove(evicted.pod);
        } else {
            self.note(position, PodState::Placed(node));
        }
        multi_attach.is_none()
    }

    fn schedule(&mut self, position: usize) -> Option<NodeId> {
        let evicted = &self.evictions.evicted_pods[position];
        for state in evicted.states() {
            if let Some(node) = self.simulation.schedule(evicted.pod, state) {
                return Some(node);
            }
            if self.can_preempt(evicted) && !self.attempts[position].may_preempt {
                self.attempts[position].may_preempt =
                    self.simulation.could_preempt(state, self.pod(evicted).preempts_below);
            }
        }
        None
    }

    /// As an autoscaler would. Returns the node that the new one is like.
    fn add_a_node_for(&mut self, position: usize) -> Option<NodeId> {
        let evicted = &self.evictions.evicted_pods[position];
        let Recreation::Replaced { by, .. } = &evicted.recreation else { return None };
        let pool = Nodes::clone(by.pool.as_ref()?).without(&self.evictions.lost_with_their_domain);
        let original = self.simulation.whose_copy_is_allowed(pool, evicted.states().last()?).ids().next();
        self.attempts[position].may_get_a_node = original.is_some();
        original
            .filter(|_| by.is_autoscaled)
            .inspect(|original| self.simulation.bind_to_a_copy_of(evicted.pod, *original))
    }

    /// A sibling's replacement goes first. It makes no difference which of the two waits, and the event is not to blame.
    fn start(&mut self, pending: &PendingPod<'a>) -> bool {
        let spec = self.simulation.snapshot.pods[pending.pod].spec;
        let is_a_waiting_sibling = |(position, evicted): (usize, &EvictedPod)| {
            self.pod(evicted).spec == spec && self.pod(evicted).claims.is_empty() && self.is_pending(position)
        };
        self.simulation.node_of(pending.pod).is_none()
            && !self.evictions.evicted_pods.iter().enumerate().any(is_a_waiting_sibling)
            && self.simulation.schedule(pending.pod, &pending.state).is_some()
    }

    /// The most of these pods, which are of several workloads, that can be lacking at once.
    pub fn most_lacking_among(&self, pods: &[PodId]) -> usize {
        let mut by_pdb: HashMap<PdbId, usize> = HashMap::default();
        let mut lacking = 0;
        // Those that go with their node, or never come back, use up a PDB first.
        let mut own: Vec<(&EvictedPod, PodState)> = self
            .evictions
            .evicted_pods
            .iter()
            .zip(self.steps.iter().copied())
            .filter(|(evicted, _)| pods.contains(&evicted.pod) && self.most_lacking[evicted.workload] > 0)
            .filter(|(evicted, step)| evicted.hold.is_none() || *step != PodState::Staying)
            .collect();
        own.sort_by_key(|(evicted, step)| !evicted.is_lost && *step != PodState::Gone);
        for (evicted, step) in own {
            let is_allowed = evicted.pdbs.iter().all(|status| {
                let used = by_pdb.entry(status.id).or_default();
                *used += 1;
                status.allows_evicting(evicted.is_ready, (status.ready + 1).saturating_sub(*used))
            });
            lacking += usize::from(is_allowed || evicted.is_lost || step == PodState::Gone);
        }
        let positions = (0..self.steps.len()).filter(|at| pods.contains(&self.evictions.evicted_pods[*at].pod));
        self.lacking_with_holds(positions, lacking)
    }

    /// Workloads that share a PDB are evicted in any order, so each may be the one to use up what it allows.
    fn note_what_can_be_lacking(&mut self) {
        let snapshot = self.simulation.snapshot;
        let mut lacking = vec![0_usize; self.most_lacking.len()];
        let mut used: HashMap<(usize, PdbId), usize> = HashMap::default();
        for (position, evicted) in self.evictions.evicted_pods.iter().enumerate() {
            let is_lacking = match evicted.pdbs[..] {
                _ if !evicted.is_ready || snapshot.is_on_a_dead_node(self.pod(evicted)) => false,
                // Once it has gone, it is no longer among those that have started.
                _ if matches!(evicted.recreation, Recreation::WasPending) && self.steps[position] == PodState::Gone => {
                    false
                }
                _ if evicted.protection == Some(Protection::Surge) => self.attempts[position].has_gone_first,
                _ if !self.may_evict(position) => self.steps[position] == PodState::Gone,
                [only] => {
                    let used = used.entry((evicted.workload, only.id)).or_default();
                    let ready = self.ready_under(only).saturating_sub(*used);
                    *used += 1;
                    only.allows_evicting(evicted.is_ready, ready)
                }
                _ => true,
            };
            lacking[evicted.workload] += usize::from(is_lacking);
        }
        for pending in self.started() {
            let own = &snapshot.spec_of(&snapshot.pods[pending.pod]).workload;
            if let Some(workload) = self.evictions.workloads.iter().position(|name| *name == own) {
                lacking[workload] = lacking[workload].saturating_sub(1);
            }
        }
        for (most, now) in self.most_lacking.iter_mut().zip(lacking) {
            *most = now.max(*most);
        }
    }
}
