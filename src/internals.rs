//! The pure core without a server or a cluster, for this repository's tests, benchmarks and fuzzers.
//!
//! It is behind the `internals` feature, and may change in any release.

#![allow(
    clippy::expect_used,
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    reason = "bad fixtures should stop a test"
)]

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::document::Source;
use crate::policy::{Case, Facts, Lookup, Settings};
use crate::preview::{self, Manifests, Preview};
use crate::topology::{NodeObject, NodeStore, Topology};
use crate::webhook::review::{self, Request, Response};
use crate::webhook::verdict;
use crate::workload::{Controller, Kind, Mode, Namespace, Workload, parse};

/// Nodes, a policy, and the answers that look-ups would give.
pub struct Sandbox {
    store: NodeStore,
    topology: Topology,
    settings: Settings,
    facts: Facts,
    mode: Mode,
}

impl Sandbox {
    pub fn new(nodes: impl IntoIterator<Item = Value>) -> Self {
        let (store, topology, settings) = Default::default();
        let mut sandbox = Self { store, topology, settings, facts: Facts::offline(), mode: Mode::Enforce };
        nodes.into_iter().for_each(|node| _ = sandbox.store.apply(NodeObject::deserialize(node).expect("a node")));
        sandbox.topology = sandbox.store.index();
        sandbox
    }

    /// As the watch does, this rebuilds the index only if the store says that something changed.
    pub fn apply_node(&mut self, json: &str) {
        if self.store.apply(parse(json).expect("a node")) {
            self.topology = self.store.index();
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        if self.store.remove(name) {
            self.topology = self.store.index();
        }
    }

    pub fn set_policy(&mut self, yaml: &str) {
        self.settings =
            Source::read("policy", yaml.as_bytes()).and_then(|source| Settings::read(&source)).expect("a policy");
    }

    pub fn set_namespace(&mut self, namespace: &Value) {
        let namespace = Namespace::deserialize(namespace).expect("a namespace");
        self.mode = namespace.mode.unwrap_or(Mode::Enforce);
        self.facts.namespace_selector = namespace.node_selector;
    }

    pub fn set_controller(&mut self, object: &Value) {
        let kind = Kind::find("apps", object["kind"].as_str().unwrap_or_default()).expect("a controller's kind");
        let controller = parse(&object.to_string()).and_then(|object| Controller::read(kind, &object));
        self.facts.controller = Lookup::Known(Arc::new(controller.expect("a controller")));
    }

    /// A list of bound volumes' node selectors, or `null` for a failed look-up.
    pub fn set_volumes(&mut self, selectors: &Value) {
        self.facts.volumes = Option::deserialize(selectors).expect("node selectors").into();
    }

    pub fn set_rescued(&mut self) {
        self.facts.replaces_rescued = true;
    }

    /// The answer to an AdmissionReview, or `None` where the server would say 400.
    pub fn review(&self, body: &[u8]) -> Option<Vec<u8>> {
        let understood = Request::read(body).ok().and_then(|request| {
            let workload = Workload::read(request.kind()?, request.object.as_ref()?, request.namespace).ok()?;
            let verdict = verdict::decide(self.case(&workload), &self.mode, &request).expect("every fact is given");
            Some(verdict.response.to(&request.uid))
        });
        understood.or_else(|| Some(Response::default().to(&review::find_uid(body, false)?)))
    }

    /// What `preview -o json` prints, and what `preview` prints.
    pub fn preview(&self, file: &[u8]) -> (Value, String) {
        let mut manifests = Manifests::default();
        match Source::read("input", file) {
            Ok(source) => {
                manifests.add(&source, "default");
                // Errors are placed by a second reader, which has to cope with whatever the first did.
                _ = manifests
                    .workloads
                    .is_empty()
                    .then(|| preview::read_nodes(&source, &mut Manifests::default().remarks));
            }
            Err(error) => manifests.remarks.errors.push(error),
        }
        let each = manifests
            .workloads
            .iter()
            .map(|workload| preview::preview(self.case(workload)).expect("every fact is given"));
        let previews: Vec<Preview> = each.collect();
        let text = preview::render(&previews, self.topology.len());
        (
            json!({"workloads": previews, "errors": manifests.remarks.errors, "warnings": manifests.remarks.warnings}),
            text,
        )
    }

    /// The names of a pod's usable nodes, in order.
    pub fn usable_nodes(&self, pod: &Value) -> Vec<String> {
        let pod = parse(&pod.to_string()).and_then(|object| Workload::read(Kind::Pod, &object, "")).expect("a pod");
        self.topology.usable(&pod.placement, &pod.tolerations).iter().map(|node| node.name.to_string()).collect()
    }

    fn case<'a>(&'a self, workload: &'a Workload) -> Case<'a> {
        Case { workload, topology: &self.topology, facts: &self.facts, settings: &self.settings }
    }
}

pub fn policy_schema() -> Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Settings>().to_value()
}
