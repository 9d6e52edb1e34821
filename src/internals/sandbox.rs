//! Admission, `preview` and `fix`, with the answers that look-ups would give.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::policy;
use crate::analysis::fix::FixedWorkload;
use crate::analysis::preview::{Drawn, Preview};
use crate::analysis::{InputAssessor, InputWorkload, NodeLayout, apply_autoscalers};
use crate::manifest::fix::{File, by_file};
use crate::manifest::{ClusterPreview, Manifests, Origin, Reading, Source, each_offline};
use crate::policy::{Assessment, Facts, Lookup, Need, Policy};
use crate::render::{Page, Shown, fix, preview};
use crate::server::admission::{self, Context, ReviewReport};
use crate::snapshot::{Claim, NodeObject, NodeStore, Snapshot, Topology};
use crate::workload::{Controller, Kind, Mode, Namespace, NodeTerms, PodTemplate, parse};

/// Nodes, a policy, and the answers that look-ups would give.
pub struct Sandbox {
    store: NodeStore,
    topology: Arc<Topology>,
    policy: Arc<Policy>,
    facts: Facts,
    namespace: Arc<Namespace>,
}

impl Context for Sandbox {
    fn topology(&self) -> Option<Arc<Topology>> {
        Some(self.topology.clone())
    }

    fn policy(&self) -> Arc<Policy> {
        self.policy.clone()
    }

    async fn namespace(&self, _: &PodTemplate, _: Instant) -> Arc<Namespace> {
        self.namespace.clone()
    }

    async fn settle(
        &self,
        _: &PodTemplate,
        facts: Facts,
        _: Instant,
        assess: impl Fn(&Facts) -> Result<Assessment, Need>,
    ) -> Assessment {
        let Facts { namespace_selector, holds_evictions, .. } = facts;
        assess(&Facts { namespace_selector, holds_evictions, ..self.facts.clone() }).expect("every fact is given")
    }

    fn is_steering(&self, _: &str, _: &str) -> bool {
        self.facts.steering.is_some()
    }

    fn report(&self, _: &ReviewReport) {}
}

impl Sandbox {
    pub fn new(nodes: impl IntoIterator<Item = Value>) -> Self {
        let mut store = NodeStore::default();
        nodes.into_iter().for_each(|node| _ = store.apply(NodeObject::deserialize(node).expect("a node")));
        let namespace = Arc::new(Namespace { mode: Some(Mode::Enforce), ..Namespace::default() });
        Self { topology: Arc::new(store.index()), store, policy: Arc::default(), facts: Facts::offline(), namespace }
    }

    /// As the watch does, this rebuilds the index only if the store says that something changed.
    pub fn apply_node(&mut self, json: &str) {
        if self.store.apply(parse(json).expect("a node")) {
            self.topology = Arc::new(self.store.index());
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        if self.store.remove(name) {
            self.topology = Arc::new(self.store.index());
        }
    }

    pub fn set_policy(&mut self, yaml: &str) {
        self.policy = Arc::new(policy(yaml));
    }

    pub fn set_namespace(&mut self, namespace: &Value) {
        let mut namespace = Namespace::deserialize(namespace).expect("a namespace");
        namespace.mode.get_or_insert(Mode::Enforce);
        self.facts.namespace_selector.clone_from(&namespace.node_selector);
        self.namespace = Arc::new(namespace);
    }

    pub fn set_controller(&mut self, object: &Value) {
        let kind = Kind::ALL.into_iter().find(|kind| object["kind"] == kind.name()).expect("a controller's kind");
        let controller = parse(&object.to_string()).and_then(|object| Controller::read(kind, &object));
        self.facts.controller = Lookup::Known(Arc::new(controller.expect("a controller")));
    }

    /// A list of bound volumes' node selectors, or `null` for a failed look-up.
    pub fn set_volumes(&mut self, selectors: &Value) {
        let affinities: Option<Vec<NodeTerms>> = Option::deserialize(selectors).expect("node selectors");
        let claim = |affinity| Claim { affinity: Some(affinity), ..Claim::default() };
        self.facts.volumes = affinities.map(|all| all.into_iter().map(claim).collect()).into();
    }

    pub fn set_rescued(&mut self) {
        self.facts.replaces_rescued = true;
    }

    pub fn set_steering(&mut self, steering: &Value) {
        self.facts.steering = Deserialize::deserialize(steering).expect("steering");
    }

    /// The answer to an AdmissionReview, or `None` where the server would say 400.
    pub fn review(&self, body: &[u8]) -> Option<Vec<u8>> {
        let answer = admission::review(self, body, None).now_or_never().expect("nothing here waits");
        assert_ne!(answer.result, "panicked");
        answer.body.ok()
    }

    /// What `preview -o json` prints, and what `preview` prints.
    pub fn preview(&self, file: &[u8]) -> (Value, String) {
        let (Manifests { workloads, resources, remarks, .. }, input) = manifests(file);
        let judge = self.assessor(&workloads, &input);
        let ask = |subject: InputWorkload, origin: &Origin| {
            Preview::of(&judge, InputWorkload { facts: &self.facts, ..subject }, &origin.silenced, Drawn::All)
        };
        let mut previews = each_offline(&workloads, &input, ask);
        previews
            .extend(resources.iter().map(|(resource, origin)| origin.attach(Preview::of_resource(&judge, resource))));
        let listed: Vec<&Preview> = previews.iter().map(|(preview, _)| preview).collect();
        let report = json!({"workloads": listed, "errors": remarks.errors.list, "warnings": remarks.warnings.list});
        let round = ClusterPreview {
            cluster: None,
            is_one_of_several: false,
            layout: NodeLayout::without_levels(self.topology.clone()),
            previews,
            unchecked: Vec::new(),
        };
        (report, preview::render(Page::default(), &[round], &remarks.unchecked, Shown::ForAction))
    }

    /// What `fix -f -` makes of a file, and its report.
    pub fn fix(&self, file: &[u8]) -> (Vec<u8>, String) {
        let (Manifests { sources, workloads, .. }, input) = manifests(file);
        let judge = self.assessor(&workloads, &input);
        let ask = |subject: InputWorkload, origin: &Origin| {
            FixedWorkload::of(&judge, InputWorkload { facts: &self.facts, ..subject }, &origin.silenced)
        };
        let mut files = by_file(&sources, each_offline(&workloads, &input, ask));
        let fixed =
            files.first_mut().and_then(File::rewrite).map_or_else(|| file.to_vec(), |change| change.new.bytes());
        let report = fix::FixReport { files, nodes: self.topology.len(), ..fix::FixReport::default() };
        (fixed, fix::render(Page::default(), &report))
    }

    fn assessor<'a>(&'a self, workloads: &'a [(PodTemplate, Origin)], input: &'a Snapshot) -> InputAssessor<'a> {
        InputAssessor::new(workloads.iter().map(|(workload, _)| workload), input, None, &self.topology, &self.policy)
    }

    /// The names of a pod's usable nodes, in order.
    pub fn usable_nodes(&self, pod: &Value) -> Vec<String> {
        let pod = parse(&pod.to_string()).and_then(|object| PodTemplate::read(Kind::Pod, &object, "")).expect("a pod");
        self.topology.usable(&pod.placement, &pod.tolerations).iter().map(|node| node.name.to_string()).collect()
    }
}

/// A file with no workload in it is read as nodes too.
fn manifests(file: &[u8]) -> (Manifests, Snapshot) {
    let mut manifests = Manifests::default();
    match Source::read("input", file).map(Rc::new) {
        Ok(source) => {
            manifests.add(&source, Reading::Named, "default");
            if manifests.workloads.is_empty() && manifests.resources.is_empty() && manifests.remarks.errors.is_empty() {
                manifests.add_nodes(&source);
            }
        }
        Err(error) => manifests.remarks.errors.push(error),
    }
    let input = std::mem::take(&mut manifests.snapshot).finish();
    apply_autoscalers(manifests.workloads.iter_mut().map(|(workload, _)| workload), &[&input]);
    (manifests, input)
}
