//! The real handler without a socket or a cluster, for this repository's tests, benchmarks and fuzzers.
//!
//! It is behind the `internals` feature, and may change in any release.

#![allow(
    clippy::expect_used,
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    reason = "bad fixtures should stop a test"
)]

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::{Access, Gaps, Survey};
use crate::forecast::Live;
use crate::forecast::drill::{Event, Rehearsal};
use crate::manifest::{Manifests, Source, read_policy};
use crate::output::preview::{self, Drawn, Judge};
use crate::output::{Shown, audit, drill};
use crate::policy::{Assessment, Case, Facts, Lookup, Need, RULES, Settings, assess};
use crate::server::admission::{self, Context, Report};
use crate::snapshot::fit::Scene;
use crate::snapshot::{Builder, Claim, NodeObject, NodeStore, Nodes, Part, Snapshot, Topology};
use crate::workload::{Controller, Invalid, Kind, Mode, Namespace, NodeTerms, Workload, parse};

/// Nodes, a policy, and the answers that look-ups would give.
pub struct Sandbox {
    store: NodeStore,
    topology: Arc<Topology>,
    settings: Arc<Settings>,
    facts: Facts,
    namespace: Arc<Namespace>,
}

impl Context for Sandbox {
    fn topology(&self) -> Option<Arc<Topology>> {
        Some(self.topology.clone())
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.clone()
    }

    async fn namespace(&self, _: &Workload, _: Instant) -> Arc<Namespace> {
        self.namespace.clone()
    }

    async fn settle(
        &self,
        _: &Workload,
        facts: Facts,
        _: Instant,
        assess: impl Fn(&Facts) -> Result<Assessment, Need>,
    ) -> Assessment {
        assess(&Facts { namespace_selector: facts.namespace_selector, ..self.facts.clone() })
            .expect("every fact is given")
    }

    fn report(&self, _: &Report) {}
}

impl Sandbox {
    pub fn new(nodes: impl IntoIterator<Item = Value>) -> Self {
        let mut store = NodeStore::default();
        nodes.into_iter().for_each(|node| _ = store.apply(NodeObject::deserialize(node).expect("a node")));
        let namespace = Arc::new(Namespace { mode: Some(Mode::Enforce), ..Namespace::default() });
        Self { topology: Arc::new(store.index()), store, settings: Arc::default(), facts: Facts::offline(), namespace }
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
        self.settings = Arc::new(settings(yaml));
    }

    pub fn set_namespace(&mut self, namespace: &Value) {
        let mut namespace = Namespace::deserialize(namespace).expect("a namespace");
        namespace.mode.get_or_insert(Mode::Enforce);
        self.facts.namespace_selector.clone_from(&namespace.node_selector);
        self.namespace = Arc::new(namespace);
    }

    pub fn set_controller(&mut self, object: &Value) {
        let kind = Kind::find("apps", object["kind"].as_str().unwrap_or_default()).expect("a controller's kind");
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

    /// The answer to an AdmissionReview, or `None` where the server would say 400.
    pub fn review(&self, body: &[u8]) -> Option<Vec<u8>> {
        let answer = admission::review(self, body, None).now_or_never().expect("nothing here waits");
        assert_ne!(answer.result, "panicked");
        answer.body.ok()
    }

    /// What `preview -o json` prints, and what `preview` prints.
    pub fn preview(&self, file: &[u8]) -> (Value, String) {
        let Manifests { mut workloads, resources, snapshot, remarks } = manifests(file);
        let input = snapshot.finish();
        preview::apply_autoscalers(&mut workloads, &[&input]);
        let judge = Judge::new(&workloads, &input, None, &self.topology, &self.settings, Drawn::All);
        let each =
            workloads.iter().map(|(workload, _)| judge.preview(workload, &self.facts).expect("every fact is given"));
        let previews: Vec<_> = each.chain(resources.iter().map(|resource| judge.resource(resource))).collect();
        let text = preview::render(&previews, self.topology.len(), &[], Shown::ForAction);
        (json!({"workloads": previews, "errors": remarks.errors.list, "warnings": remarks.warnings.list}), text)
    }

    /// For each finding in a file, its line, its field and its rule.
    pub fn locate(&self, file: &[u8]) -> Vec<String> {
        let mut located = Vec::new();
        for (workload, origin) in manifests(file).workloads {
            for finding in self.assess(&workload).plan.findings {
                let fault = Invalid { path: finding.fault.field.path(), cause: finding.fault.rule.name.to_owned() };
                located.push(origin.remark(&fault.under(workload.kind.pod_spec_path())).to_string());
            }
        }
        located
    }

    /// The names of a pod's usable nodes, in order.
    pub fn usable_nodes(&self, pod: &Value) -> Vec<String> {
        let pod = parse(&pod.to_string()).and_then(|object| Workload::read(Kind::Pod, &object, "")).expect("a pod");
        self.topology.usable(&pod.placement, &pod.tolerations).iter().map(|node| node.name.to_string()).collect()
    }

    fn assess(&self, workload: &Workload) -> Assessment {
        assess(Case::new(workload, &self.topology, &self.facts, &self.settings)).expect("every fact is given")
    }
}

/// A file with no workload in it is read as nodes too.
fn manifests(file: &[u8]) -> Manifests {
    let mut manifests = Manifests::default();
    match Source::read("input", file).map(Rc::new) {
        Ok(source) => {
            manifests.add(&source, "default");
            if manifests.workloads.is_empty() && manifests.resources.is_empty() && manifests.remarks.errors.is_empty() {
                manifests.add_nodes(&source);
            }
        }
        Err(error) => manifests.remarks.errors.push(error),
    }
    manifests
}

fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

fn settings(yaml: &str) -> Settings {
    Source::read("policy", yaml.as_bytes()).and_then(|source| read_policy(&source)).expect("a policy")
}

/// A cluster's objects, with no API server.
pub struct Stored {
    snapshot: Snapshot,
    settings: Settings,
}

impl Stored {
    pub fn from_file(file: &[u8]) -> Self {
        let (mut manifests, source) = (Manifests::default(), Rc::new(Source::read("input", file).expect("text")));
        manifests.add(&source, "default");
        assert!(manifests.add_nodes(&source) && manifests.remarks.errors.is_empty(), "{:?}", manifests.remarks);
        Self { snapshot: manifests.snapshot.finish(), settings: Settings::default() }
    }

    pub fn new(objects: impl IntoIterator<Item = Value>, policy: &str) -> Self {
        let mut builder = Builder::default();
        for object in objects {
            let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().expect("a type"));
            builder.add(Part::find(version, kind).expect("a part"), &object.to_string(), "default").expect("an object");
        }
        Self { snapshot: builder.finish(), settings: settings(policy) }
    }

    pub fn snapshot(&self) -> Value {
        json!(self.snapshot)
    }

    /// What `audit -A -o json` prints, and what `audit -A` prints. `target` is a `KIND/NAME`, or empty.
    pub fn audit(&self, target: &str) -> (Value, String) {
        let target = (!target.is_empty()).then(|| target.parse().expect("KIND/NAME"));
        let scope = audit::Scope { namespace: None, target: target.as_ref() };
        let audit =
            audit::audit(&self.snapshot, Gaps::default(), scope, (&self.settings, &Access::default()), &|_, _| {});
        (json!(audit), plain(&audit::render(&audit, if target.is_some() { Shown::All } else { Shown::ForAction })))
    }

    /// The same for `drill`, or its error. Each word of `event` is a node to drain, or a `KEY=VALUE` to lose.
    pub fn drill(&self, event: &str) -> (Value, String) {
        let drain: Vec<String> =
            event.split_whitespace().filter(|word| !word.contains('=')).map(String::from).collect();
        let lose = event.split_whitespace().filter_map(|word| word.split_once('='));
        let lose: Vec<(String, String)> = lose.map(|(key, value)| (key.into(), value.into())).collect();
        let live = Live::new(&self.snapshot, &self.settings);
        let mut rehearsal = Rehearsal::new(&live);
        let report = match Event::named(&self.snapshot.topology, &drain, &lose) {
            Ok(Some(event)) => drill::Report::of_one(&mut rehearsal, &event, Gaps::default()),
            Ok(None) => drill::Report::of_all(&mut rehearsal, Gaps::default(), &|_, _| {}).expect("a node"),
            Err(error) => return (Value::Null, error),
        };
        (json!(report), plain(&report.render(Shown::ForAction)))
    }

    /// The nodes that a pod fits on, and each filter's words with the nodes that it closes.
    pub fn fit(&self, namespace: &str, name: &str) -> (Vec<String>, Vec<(String, Vec<String>)>) {
        let (snapshot, topology) = (&self.snapshot, &self.snapshot.topology);
        let position =
            snapshot.pods.iter().position(|pod| pod.namespace == namespace && pod.name == name).expect("a pod");
        let (pod, mut scene) = (&snapshot.pods[position], Scene::new(snapshot, topology));
        scene.put(position, None);
        let applicant = scene.applicant(pod, &snapshot.shape_of(pod).pod.placement);
        let names = |nodes: Nodes| nodes.iter().map(|node| node.name.to_string()).collect();
        let refusals = scene.refusals(applicant).into_iter().map(|refusal| (refusal.reason, names(refusal.nodes)));
        (names(topology.none().with(scene.homes(&scene.candidate(applicant)))), refusals.collect())
    }
}

pub fn snapshot_of_cluster(kubeconfig: &Path) -> Value {
    actix_web::rt::System::new().block_on(async {
        let cluster =
            Access { kubeconfig: Some(kubeconfig.to_owned()), context: None }.connect().await.expect("a kubeconfig");
        let progress = ProgressBar::hidden();
        let mut survey = Survey::new(&cluster, &progress);
        survey.require(&Part::ALL, None).await.expect("a cluster");
        let (snapshot, gaps) = survey.finish();
        assert_eq!(gaps.errors, [""; 0]);
        json!(snapshot)
    })
}

/// Each rule's name and documentation.
pub fn rules() -> impl Iterator<Item = (&'static str, &'static str)> {
    RULES.iter().map(|rule| (rule.name, rule.documentation.trim()))
}

pub fn policy_schema() -> Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Settings>().to_value()
}
