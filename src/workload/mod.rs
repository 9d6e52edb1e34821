//! The few fields of a pod or a pod template that placement depends on.

mod controller;
mod kind;
mod labels;
mod namespace;
mod object;
mod placement;
pub mod read;
mod selector;
pub mod validate;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub use self::controller::Controller;
pub use self::kind::{Kind, PER_POD_LABELS, PLACEHOLDER, REVISION_LABELS};
pub use self::labels::{Labels, is_dns_name, is_label_key};
pub use self::namespace::{Mode, Namespace, NamespaceSelector};
pub use self::object::{Metadata, Object, Owner, Toleration};
pub use self::placement::{
    Constraint, Demand, Inclusion, NodeTerm, NodeTerms, Placement, PodTerm, Strength, WeightedTerm,
};
pub use self::read::{Invalid, parse};
pub use self::selector::{Clause, Operator, Requirement, Selector};
use crate::{limits, names};

pub const AFFINITY: &str = "affinity";
pub const CONSTRAINTS: &str = "topologySpreadConstraints";
pub const NODE_SELECTOR: &str = "nodeSelector";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const NODE_TERMS_PATH: [&str; 4] = [AFFINITY, "nodeAffinity", REQUIRED, "nodeSelectorTerms"];

/// A pod, or the pod that a template will become.
#[derive(Debug, Clone)]
pub struct Workload {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// The pod's labels. Those that a controller will add hold [`PLACEHOLDER`].
    pub labels: Labels,
    /// The annotations beside which ours go: the pod's, or a DaemonSet's own.
    pub annotations: Labels,
    pub skip: Option<String>,
    pub merge_terms: Option<String>,
    /// Who manages the pod, or the DaemonSet.
    pub owner: Option<Owner>,
    /// What a template's own object says. A pod's controller has to be looked up.
    pub controller: Option<Controller>,
    pub placement: Placement,
    pub written: Written,
    pub tolerations: Vec<Toleration>,
    pub claims: Vec<String>,
    pub node_name: String,
    pub scheduler_name: String,
}

/// The placement fields as they came, which is what a patch has to fit: JSON text by field name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Written(pub Vec<(&'static str, String)>);

impl Workload {
    /// `namespace` applies if the object names none.
    pub fn read(kind: Kind, object: &Object, namespace: &str) -> Result<Self, Invalid> {
        let metadata = object.metadata.as_ref().ok_or_else(|| Invalid::new(&[], "missing field `metadata`"))?;
        let mut workload =
            if kind == Kind::Pod { Self::of_pod(object)? } else { Self::of_template(kind, object, metadata)? };
        workload.name.clone_from(if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name });
        workload.namespace.push_str(if metadata.namespace.is_empty() { namespace } else { &metadata.namespace });
        Ok(workload)
    }

    fn of_pod(pod: &Object) -> Result<Self, Invalid> {
        let (metadata, spec) = (pod.metadata.as_ref(), &pod.spec);
        let mut written = Written::default();
        let placement = Placement {
            affinity: written.keep(AFFINITY, spec.affinity)?,
            constraints: written.keep(CONSTRAINTS, spec.topology_spread_constraints)?,
            node_selector: written.keep(NODE_SELECTOR, spec.node_selector)?,
        };
        if placement.pod_rule_count() > limits::POD_RULES {
            let cause = format!("over the limit of {} spread constraints and pod affinity terms", limits::POD_RULES);
            return Err(Invalid::new(&["spec"], cause));
        }
        if placement.node_terms().is_some_and(|terms| terms.len() > limits::NODE_TERMS) {
            let cause = format!("over the limit of {} terms", limits::NODE_TERMS);
            return Err(Invalid::new(&NODE_TERMS_PATH, cause).under(&["spec"]));
        }
        let annotations = metadata.map(|metadata| metadata.annotations.clone()).unwrap_or_default();
        let claims = spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        Ok(Self {
            kind: Kind::Pod,
            namespace: String::new(),
            name: String::new(),
            labels: metadata.map(|metadata| metadata.labels.clone()).unwrap_or_default(),
            skip: annotations.get(names::SKIP).cloned(),
            merge_terms: annotations.get(names::MERGE_TERMS).cloned(),
            annotations,
            owner: metadata.and_then(Metadata::controller).cloned(),
            controller: None,
            placement,
            written,
            tolerations: spec.tolerations.clone(),
            claims: claims.map(|claim| claim.claim_name.clone()).collect(),
            node_name: spec.node_name.clone(),
            scheduler_name: spec.scheduler_name.clone(),
        })
    }

    fn of_template(kind: Kind, object: &Object, metadata: &Metadata) -> Result<Self, Invalid> {
        if kind == Kind::CronJob {
            let mut job = nested(object.spec.job_template, "jobTemplate")?;
            job.metadata = Some(metadata.clone());
            let workload = Self::of_template(Kind::Job, &job, metadata);
            return Ok(Self { kind, ..workload.map_err(|error| error.under(&["spec", "jobTemplate"]))? });
        }
        let template = nested(object.spec.template, "template")?;
        let mut workload = Self::of_pod(&template).map_err(|error| error.under(&["spec", "template"]))?;
        workload.kind = kind;
        if kind == Kind::DaemonSet {
            workload.annotations.clone_from(&metadata.annotations);
            workload.owner = metadata.controller().cloned();
            return Ok(workload);
        }
        for key in kind.added_labels() {
            workload.labels.insert((*key).to_owned(), PLACEHOLDER.to_owned());
        }
        let mut controller = Controller::read(kind, object)?;
        if matches!(kind, Kind::Deployment | Kind::Rollout) {
            controller.selector = controller.selector.map(|own| own.pinned_to(kind.added_labels(), &workload.labels));
        }
        let first = object.spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        let claims = object.spec.volume_claim_templates.iter().filter_map(|claim| claim.metadata.as_ref());
        workload.claims.extend(claims.map(|claim| format!("{}-{}-{first}", claim.name, metadata.name)));
        workload.owner = Some(kind.pod_owner().reference(&metadata.name, ""));
        workload.controller = Some(controller);
        Ok(workload)
    }

    /// This workload with the placement fields of another pod spec.
    pub fn with_spec(&self, spec: &serde_json::Value) -> Result<Self, Invalid> {
        let json = spec.to_string();
        let Self { placement, written, .. } = Self::of_pod(&Object { metadata: None, spec: parse(&json)? })?;
        Ok(Self { placement, written, ..self.clone() })
    }

    pub fn owner_kind(&self) -> Option<Kind> {
        self.owner.as_ref().and_then(Kind::of)
    }

    /// Whether an anti-affinity term keeps this pod from its like, in its namespace or beyond.
    pub fn is_selected_by(&self, term: &PodTerm) -> bool {
        term.reaches(&self.namespace)
            && term.label_selector.as_ref().is_some_and(|selector| selector.matches(&self.labels))
            && !term.mismatch_label_keys.iter().any(|key| self.labels.contains_key(key))
    }

    /// Whether a spread constraint can say what this term says: it is about this pod's like and no other namespace.
    pub fn is_sole_subject_of(&self, term: &PodTerm) -> bool {
        let picks_some = term.label_selector.as_ref().is_some_and(|selector| selector.clauses().next().is_some())
            || term.match_label_keys.iter().any(|key| self.labels.contains_key(key));
        picks_some && term.is_confined_to(&self.namespace) && self.is_selected_by(term)
    }

    /// Whether a selector that matches this pod matches its siblings too.
    pub fn shares(&self, selector: Option<Selector>) -> bool {
        let is_per_pod = |clause: Clause| clause.operator == Operator::In && PER_POD_LABELS.contains(&clause.key);
        selector.is_some_and(|selector| selector.matches(&self.labels) && !selector.clauses().any(is_per_pod))
    }
}

impl Written {
    fn keep<T: DeserializeOwned + Default>(
        &mut self,
        field: &'static str,
        raw: Option<&RawValue>,
    ) -> Result<T, Invalid> {
        let Some(json) = raw else { return Ok(T::default()) };
        let value = bounded(raw).and_then(parse).map_err(|error| error.under(&["spec", field]))?;
        // Skipped fields are not checked for depth, and a patch is worked out from all of them.
        if json.get().bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() >= limits::FILE_DEPTH {
            parse::<serde_json::Value>(json.get()).map_err(|error| Invalid::new(&["spec", field], error.cause))?;
        }
        self.0.push((field, json.get().to_owned()));
        Ok(value)
    }

    /// A pod spec with nothing but the placement fields.
    pub fn to_spec(&self) -> serde_json::Value {
        let fields = self
            .0
            .iter()
            .filter_map(|(field, json)| Some((*field, serde_json::from_str::<serde_json::Value>(json).ok()?)));
        fields.collect()
    }
}

fn bounded(raw: Option<&RawValue>) -> Result<&str, Invalid> {
    match raw.map_or("null", RawValue::get) {
        json if json.len() <= limits::FIELD_BYTES => Ok(json),
        _ => Err(Invalid::new(&[], format!("over the limit of {} KiB", limits::FIELD_BYTES / limits::KIB))),
    }
}

fn nested<'a>(raw: Option<&'a RawValue>, field: &str) -> Result<Object<'a>, Invalid> {
    let raw = raw.ok_or_else(|| Invalid::new(&["spec"], format!("missing field `{field}`")))?;
    parse(raw.get()).map_err(|error| error.under(&["spec", field]))
}
