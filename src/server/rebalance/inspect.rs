//! From a workload that looks stacked to a move that holds on what is there now: its pods, its controller, PDBs and
//! volumes, and the pods of the node that the replacement would go to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use serde_json::Value;

use super::leader::Leader;
use super::preflight::{check_detaching, check_members, try_replacement};
use crate::analysis::LiveCluster;
use crate::analysis::rebalance::{Move, MoveBlocker, MoveDecision, MovePlanner};
use crate::analysis::running::RunningWorkload;
use crate::cluster::{ApiError, RawObject, UNFINISHED, optional, resource};
use crate::server::moves::{AvoidedNode, MoveRecord, ReadyCount, Surge};
use crate::server::pods::{CachedPod, group_of};
use crate::snapshot::{Builder, Pod, PodId, ResourceKind, Resources, Snapshot, VolumeObject};
use crate::text::count;
use crate::workload::{Controller, Kind, Labels, OwnerRef, parse};

/// Of the nodes that could take the replacement, so many are read at a time, and so many in all.
const NODES_AT_ONCE: usize = 4;
const MOST_NODES: usize = 48;
const PAGE: u32 = 100;
/// The eviction of so many pods is tried. A PodDisruptionBudget that refuses one may allow its sibling.
const MOST_REFUSALS: usize = 3;
const LONGEST_SOAK: Duration = Duration::from_mins(1);

pub enum InspectionResult {
    Apart,
    Blocked { stacking: String, blocker: MoveBlocker },
    Move(Box<MovePlan>),
}

pub struct MovePlan {
    pub entry: MoveRecord,
    /// The nodes that were read, and have free capacity.
    pub feasible_nodes: Vec<String>,
    /// The moved pod's.
    pub labels: Labels,
    /// The UIDs of the owners whose pods are counted with it.
    pub owners: HashSet<String>,
    pub snapshot: Snapshot,
}

pub struct Inspection<'a> {
    leader: &'a Leader<'a>,
    namespace: &'a str,
    owner: &'a OwnerRef,
    builder: Builder,
    /// What has been read afresh: pods as `namespace/name`, and nodes.
    pods: HashSet<String>,
    nodes: HashSet<String>,
    /// The ReplicaSet or the StatefulSet, and the ReplicaSet's Deployment.
    controllers: Vec<Value>,
    /// By UID, the pods whose move has passed its dry runs, with their replacement's requests if those are known.
    vetted: HashMap<String, Option<Arc<Resources>>>,
    /// By UID, the pods whose eviction is refused.
    refused: Vec<(String, InspectionResult)>,
}

impl<'a> Inspection<'a> {
    pub fn new(leader: &'a Leader<'a>, namespace: &'a str, owner: &'a OwnerRef) -> Self {
        Self {
            leader,
            namespace,
            owner,
            builder: Builder::default(),
            pods: HashSet::new(),
            nodes: HashSet::new(),
            controllers: Vec::new(),
            vetted: HashMap::new(),
            refused: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Result<InspectionResult, ApiError> {
        // Most that cannot move can be told without a request.
        let cached_snapshot = self.snapshot();
        match self.ask(&cached_snapshot, |planner| Some((planner.stacking()?, planner.blocker_of_all()))) {
            None => return Ok(InspectionResult::Apart),
            Some((stacking, Some(blocker))) => return Ok(InspectionResult::Blocked { stacking, blocker }),
            Some((_, None)) => self.read_the_workload(&cached_snapshot).await?,
        }
        drop(cached_snapshot);
        loop {
            let snapshot = self.snapshot();
            let next = match self.verdict(&snapshot) {
                MoveDecision::Move(next) if self.refused.len() < MOST_REFUSALS => next,
                _ if !self.refused.is_empty() => return Ok(self.refused.swap_remove(0).1),
                MoveDecision::Blocked { stacking, blocker } => {
                    return Ok(InspectionResult::Blocked { stacking, blocker });
                }
                MoveDecision::Move(_) | MoveDecision::Apart => return Ok(InspectionResult::Apart),
            };
            let pod = &snapshot.pods[next.pod];
            // A node that has not been read seems to have free capacity, and to ask for nothing.
            let feasible_nodes =
                next.feasible_nodes.iter().map(|node| snapshot.topology.node_at(*node).name.to_string());
            let (feasible_nodes, mut unread): (Vec<String>, Vec<String>) =
                feasible_nodes.partition(|name| self.nodes.contains(name));
            if !self.nodes.contains(pod.node.as_str()) {
                self.read_node(&pod.node).await?;
            } else if !feasible_nodes.is_empty() {
                if self.vetted.contains_key(pod.uid.as_str()) || !self.leader.enforces_in(self.namespace) {
                    return Ok(InspectionResult::Move(Box::new(self.plan(next, feasible_nodes, snapshot))));
                }
                if let Err(blocker) = self.vet(&next, &snapshot).await {
                    return Ok(InspectionResult::Blocked { stacking: next.steering.why, blocker });
                }
            } else if self.nodes.len() > MOST_NODES {
                let detail = format!("{} were read, and others will be next time", count(self.nodes.len(), "node"));
                let blocker =
                    MoveBlocker::new("no node with enough free CPU and memory has been found").because(detail);
                return Ok(InspectionResult::Blocked { stacking: next.steering.why, blocker });
            }
            if feasible_nodes.is_empty() {
                fastrand::shuffle(&mut unread);
                for node in unread.iter().take(NODES_AT_ONCE) {
                    self.read_node(node).await?;
                }
            }
        }
    }

    /// Afterwards the pod is vetted or refused, and the move has to be planned again.
    async fn vet(&mut self, next: &Move, snapshot: &Snapshot) -> Result<(), MoveBlocker> {
        let leader = self.leader;
        let pod = &snapshot.pods[next.pod];
        if !self.owner.is(Kind::counts_replicas) {
            let members = group_of(snapshot, self.owner).map(|group| snapshot.pods_of(group)).unwrap_or_default();
            check_members(leader, self.namespace, self.owner, &members).await?;
        } else if self.controllers.is_empty() {
            return Err(MoveBlocker::changing());
        }
        if let Err(blocker) = leader.evict(self.namespace, &pod.name, &pod.uid, true).await {
            self.refused.push((
                pod.uid.to_string(),
                InspectionResult::Blocked { stacking: next.steering.why.clone(), blocker },
            ));
            return Ok(());
        }
        if next.surges {
            check_detaching(leader, pod, self.owner).await?;
        }
        let requests = try_replacement(leader, pod, self.owner, self.controllers.first()).await?;
        self.vetted.insert(pod.uid.to_string(), requests);
        Ok(())
    }

    fn snapshot(&self) -> Snapshot {
        let Some(cache) = self.leader.caches.get(self.namespace) else { return Snapshot::default() };
        let is_unread = |name: &str, cached_pod: &CachedPod| {
            self.pods.is_empty()
                || !(cached_pod.is_of(self.owner) || self.pods.contains(&format!("{}/{name}", self.namespace)))
        };
        let mut snapshot =
            cache.snapshot(self.namespace, &self.leader.state.view, self.builder.clone(), is_unread, |_, pod| pod);
        snapshot.admitted_requests =
            self.vetted.iter().filter_map(|(uid, requests)| Some((uid.clone(), requests.clone()?))).collect();
        snapshot
    }

    fn ask<T>(&self, snapshot: &Snapshot, question: impl FnOnce(&mut MovePlanner) -> Option<T>) -> Option<T> {
        let policy = self.leader.state.policy.load();
        let live = LiveCluster::new(snapshot, &policy, self.leader.now());
        let mut simulation = live.simulation();
        let avoided_nodes = self.avoided_nodes();
        let workload = RunningWorkload::new(&live, &simulation, group_of(snapshot, self.owner)?)?;
        let mut planner = MovePlanner::new(&workload, &mut simulation);
        planner.avoided_nodes = &avoided_nodes;
        question(&mut planner)
    }

    fn avoided_nodes(&self) -> Vec<String> {
        let caches = self.leader.caches.0.borrow();
        let is_still_failing = |node: &AvoidedNode| {
            let pod = caches.get(&node.namespace).and_then(|cache| cache.pods.get(&*node.pod));
            pod.is_some_and(|pod| *pod.progress.node == node.name && !pod.progress.is_ready)
        };
        let journal = self.leader.state.journal.load();
        let avoided =
            journal.avoided_nodes.iter().filter(|node| self.leader.now() < node.until || is_still_failing(node));
        avoided.map(|node| node.name.clone()).collect()
    }

    fn verdict(&self, snapshot: &Snapshot) -> MoveDecision {
        let is_refused = |pod: &PodId| self.refused.iter().any(|(uid, _)| snapshot.pods[*pod].uid == *uid);
        let decision = self.ask(snapshot, |planner| {
            let pods: Vec<PodId> =
                planner.workload.pods.members.iter().copied().filter(|pod| !is_refused(pod)).collect();
            Some(planner.next_among(&pods))
        });
        decision.unwrap_or(MoveDecision::Apart)
    }

    fn plan(&self, next: Move, feasible_nodes: Vec<String>, snapshot: Snapshot) -> MovePlan {
        let pod = &snapshot.pods[next.pod];
        let Move { surges, key, selector, crowd, steering, .. } = next;
        let surge = match self.controllers.last() {
            Some(deployment) if surges => Some(Surge {
                deployment: deployment["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
                generation: deployment["metadata"]["generation"].as_u64().unwrap_or_default(),
            }),
            _ => None,
        };
        let soak = self.leader.rebalance_after(self.namespace).unwrap_or_default().min(LONGEST_SOAK).as_secs();
        let min_ready = snapshot.spec_of(pod).min_ready_seconds();
        let counted =
            || snapshot.pods.iter().filter(|other| other.namespace == pod.namespace && selector.matches(&other.labels));
        let owners = counted().filter_map(|other| Some(snapshot.spec_of(other).template.owner.as_ref()?.uid.clone()));
        let owners = owners.collect();
        let ready = counted().filter(|other| other.is_ready).count();
        let entry = MoveRecord {
            namespace: pod.namespace.to_string(),
            owner: self.owner.clone(),
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            node: pod.node.to_string(),
            why: steering.why.clone(),
            key,
            counted: ReadyCount { selector, ready },
            crowd,
            steering: Some(Arc::new(steering)),
            soak: Some(soak.max(min_ready)),
            surge,
            ..MoveRecord::default()
        };
        MovePlan { entry, feasible_nodes, labels: pod.labels.clone(), owners, snapshot }
    }

    /// From etcd, since the watch may lag.
    async fn read_the_workload(&mut self, cached_snapshot: &Snapshot) -> Result<(), ApiError> {
        let own = group_of(cached_snapshot, self.owner).map(|group| cached_snapshot.pods_of(group)).unwrap_or_default();
        let labels = Pod::selector_of(&own).to_query();
        self.read_pods(Some(self.namespace), ListParams::default().labels(&labels).fields(UNFINISHED).limit(PAGE))
            .await?;

        // The capacity that preemption is freeing for them is not free.
        self.read_pods(None, ListParams::default().fields("spec.nodeName=,status.nominatedNodeName!=").match_any())
            .await?;
        let mut controller = Some(self.owner.clone());
        for is_next in [Kind::counts_replicas, Kind::is_deployment] {
            if let Some(OwnerRef { name, .. }) = &controller
                && let Some(kind) = controller.as_ref().and_then(Kind::of).filter(|kind| is_next(*kind))
            {
                let json = self.read(ResourceKind::Controller(kind), name).await?;
                self.controllers.extend(json.as_deref().and_then(|json| parse::<Value>(json).ok()));
                controller = json.and_then(|json| Some(Controller::read(kind, &parse(&json).ok()?).ok()?.workload));
            }
        }
        let cluster = self.leader.cluster;
        let pdbs = resource(ResourceKind::Pdb.type_names());
        let add = |pdb: &RawObject, _| drop(self.builder.add(ResourceKind::Pdb, pdb.json(), ""));
        cluster.list(&pdbs, Some(self.namespace), ListParams::default(), add).await?;

        let snapshot = self.snapshot();
        let own = group_of(&snapshot, self.owner).map(|group| snapshot.pods_of(group)).unwrap_or_default();
        for claim in own.iter().flat_map(|pod| &pod.claims).collect::<HashSet<_>>() {
            let json = self.read(ResourceKind::Claim, claim).await?;
            let volume = json.and_then(|json| Some(parse::<VolumeObject>(&json).ok()?.into_claim().volume));
            if let Some(volume) = volume.filter(|name| !name.is_empty()) {
                self.read(ResourceKind::Volume, &volume).await?;
            }
        }
        Ok(())
    }

    async fn read_node(&mut self, name: &str) -> Result<(), ApiError> {
        if self.nodes.insert(name.to_owned()) {
            let cluster = self.leader.cluster;
            cluster
                .get(&resource(ResourceKind::Node.type_names()), None, name, |json| self.builder.add_node(json))
                .await?;
            // The API server's cache has pods by node. etcd would have to read them all.
            self.read_pods(
                None,
                ListParams::default().fields(&format!("spec.nodeName={name},{UNFINISHED}")).match_any(),
            )
            .await?;
        }
        Ok(())
    }

    async fn read_pods(&mut self, namespace: Option<&str>, params: ListParams) -> Result<(), ApiError> {
        let add = |pod: &RawObject, _| {
            if self.pods.insert(pod.key()) {
                drop(self.builder.add(ResourceKind::Pod, pod.json(), ""));
            }
        };
        self.leader.cluster.list(&resource(ResourceKind::Pod.type_names()), namespace, params, add).await.map(drop)
    }

    /// Adds the object, if there is one, and returns its JSON.
    async fn read(&mut self, resource_kind: ResourceKind, name: &str) -> Result<Option<String>, ApiError> {
        let add = |json: &str| self.builder.add(resource_kind, json, "").map(|()| json.to_owned());
        let namespace = resource_kind.is_namespaced().then_some(self.namespace);
        optional(self.leader.cluster.get(&resource(resource_kind.type_names()), namespace, name, add).await)
    }
}
