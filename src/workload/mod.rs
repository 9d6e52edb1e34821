//! The few fields of a pod or a pod template that placement depends on.

mod container;
mod controller;
mod field;
mod kind;
mod labels;
mod maps_only;
mod namespace;
mod object;
mod placement;
pub mod read;
mod selector;
mod selector_syntax;
pub mod validate;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub use self::container::{Container, HostPort};
pub use self::controller::{Controller, IntOrPercent};
pub use self::field::{
    AFFINITY, CONSTRAINTS, EDITED_FIELDS, Field, NODE_SELECTOR, NODE_TERMS_PATH, PREFERRED, REQUIRED, RuleList,
};
pub use self::kind::{
    Kind, MEMBER_REVISION_LABEL, OTHER_PLACEHOLDER, PER_POD_LABELS, PLACEHOLDER, TEMPLATE_HASH_LABEL, is_a_placeholder,
    ordinal, revision_labels,
};
pub use self::labels::{Labels, is_dns_name, is_label_key, is_label_value};
pub use self::namespace::{Mode, NAME_LABEL, Namespace, NamespaceSelector};
pub use self::object::{Metadata, Object, OwnerRef, Spec, Toleration, is_openshifts_own};
pub use self::placement::{
    Affinity, Constraint, FULL_WEIGHT, InclusionPolicy, NodeAffinity, NodeTerm, NodeTerms, Placement, PodAffinity,
    PodTerm, Strength, TermStrength, WeightedTerm,
};
pub use self::read::{Invalid, parse};
pub use self::selector::{Clause, Operator, Requirement, Selector, UnknownFields};
use crate::text::shorten;
use crate::{limits, names};

/// A pod, or the pod that a template will become.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodTemplate {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// The pod's labels. Those that a controller will add hold [`PLACEHOLDER`].
    pub labels: Labels,
    /// The annotations beside which ours go: the pod's, or a DaemonSet's own.
    pub annotations: Labels,
    pub skip: Option<String>,
    pub merge_terms: Option<String>,
    /// One of those two that is on the object, where it does nothing, and not on its template.
    pub misplaced_annotation: Option<&'static str>,
    /// Who manages the pod, or the DaemonSet.
    pub owner: Option<OwnerRef>,
    /// What a template's own object says. A pod's controller has to be looked up.
    pub controller: Option<Box<Controller>>,
    pub placement: Placement,
    pub tolerations: Arc<[Toleration]>,
    pub claims: Vec<String>,
    pub host_ports: Vec<HostPort>,
    /// Whether it asks for devices through `resourceClaims`.
    pub claims_devices: bool,
    /// A template's pods may be given tolerations for its extended resources, or by its runtime class.
    pub extended_resources: Vec<String>,
    pub has_runtime_class: bool,
    pub node_name: String,
    pub scheduler_name: String,
    /// Whether the scheduler places it together with others, all or none.
    pub has_scheduling_group: bool,
    /// The scheduler may evict pods of a priority below this for it.
    pub preempts_below: i32,
}

/// A spread constraint or an anti-affinity term that selects its own pod.
pub struct SpreadingRule<'a> {
    pub key: &'a str,
    pub selector: &'a Selector,
    pub is_hard: bool,
}

impl PodTemplate {
    /// `namespace` applies if the object names none.
    pub fn read(kind: Kind, object: &Object, namespace: &str) -> Result<Self, Invalid> {
        let metadata = object.metadata.as_ref().ok_or_else(|| Invalid::new(&[], "missing field `metadata`"))?;
        let mut workload =
            if kind == Kind::Pod { Self::of_pod(object)? } else { Self::of_template(kind, object, metadata)? };
        workload.name.clone_from(if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name });
        workload.namespace.push_str(metadata.namespace_or(namespace));
        Ok(workload)
    }

    fn of_pod(pod: &Object) -> Result<Self, Invalid> {
        let metadata = pod.metadata.as_ref();
        let spec = &pod.spec;
        let placement = Placement {
            affinity: field(AFFINITY, spec.affinity)?,
            constraints: field(CONSTRAINTS, spec.topology_spread_constraints)?,
            node_selector: field(NODE_SELECTOR, spec.node_selector)?,
        };
        placement.check_limits().map_err(|fault| fault.under(&["spec"]))?;
        let annotations = metadata.map(|metadata| metadata.annotations.clone()).unwrap_or_default();
        let directive = |key: &str| annotations.get(key).map(|text| shorten(text.clone(), limits::KIB));
        let claims = spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        Ok(Self {
            kind: Kind::Pod,
            namespace: String::new(),
            name: String::new(),
            labels: metadata.map(|metadata| metadata.labels.clone()).unwrap_or_default(),
            skip: directive(names::SKIP),
            merge_terms: directive(names::MERGE_TERMS),
            misplaced_annotation: None,
            annotations,
            owner: metadata.and_then(Metadata::controller).cloned(),
            controller: None,
            placement,
            tolerations: spec.tolerations.as_slice().into(),
            claims: claims.map(|claim| claim.claim_name.clone()).collect(),
            host_ports: spec.host_ports(),
            claims_devices: !spec.resource_claims.is_empty(),
            extended_resources: Vec::new(),
            has_runtime_class: spec.runtime_class_name.is_some(),
            node_name: spec.node_name.clone(),
            scheduler_name: spec.scheduler_name.clone(),
            has_scheduling_group: spec.scheduling_group.is_some() || spec.workload_ref.is_some(),
            preempts_below: spec.preempts_below(),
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
        workload.extended_resources = template.spec.containers.iter().flat_map(Container::extended_resources).collect();
        let is_misplaced =
            |key: &&str| metadata.annotations.contains_key(key) && !workload.annotations.contains_key(key);
        workload.misplaced_annotation = [names::SKIP, names::MERGE_TERMS].into_iter().find(is_misplaced);
        if kind == Kind::DaemonSet {
            workload.annotations.clone_from(&metadata.annotations);
            workload.owner = metadata.controller().cloned();
            return Ok(workload);
        }
        // A selector that was copied from a preview must not seem to match.
        let is_pasted = workload.placement.selectors().any(Selector::holds_the_placeholder);
        let mut controller = Controller::read(kind, object)?;
        if kind.selects_by_map() && controller.selector.is_none() {
            controller.selector = Some(Selector { match_labels: workload.labels.clone(), ..Selector::default() });
        }
        if kind == Kind::DeploymentConfig {
            let selected = controller.selector.as_mut().map(|own| &mut own.match_labels);
            for labels in selected.into_iter().chain([&mut workload.labels]) {
                labels.insert(kind::CONFIG_LABEL.to_owned(), metadata.name.clone());
                labels.remove(kind.added_labels()[0]);
            }
        }
        for key in kind.added_labels() {
            let value = if is_pasted { OTHER_PLACEHOLDER } else { PLACEHOLDER };
            workload.labels.insert((*key).to_owned(), value.to_owned());
        }
        if kind.has_revisions() {
            controller.selector = controller.selector.map(|own| own.pinned_to(kind.added_labels(), &workload.labels));
        }
        let first = object.spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        let claims = object.spec.volume_claim_templates.iter().filter_map(|claim| claim.metadata.as_ref());
        workload.claims.extend(claims.map(|claim| format!("{}-{}-{first}", claim.name, metadata.name)));
        workload.owner = Some(kind.pod_owner().reference(&metadata.name, ""));
        workload.controller = Some(Box::new(controller));
        Ok(workload)
    }

    /// The placement fields of a custom resource, which its operator will give to pods that nothing else is known of.
    pub fn of_resource(fields: &Object, namespace: &str, name: &str) -> Result<Self, Invalid> {
        let namespace = namespace.to_owned();
        let name = name.to_owned();
        Ok(Self { kind: Kind::Resource, namespace, name, ..Self::of_pod(fields)? })
    }

    /// The words of its skip annotation.
    pub fn skipped_rules(&self) -> impl Iterator<Item = &str> {
        self.skip.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty())
    }

    pub fn skips_every_rule(&self) -> bool {
        self.skipped_rules().any(|name| name.eq_ignore_ascii_case("true"))
    }

    pub fn owner_kind(&self) -> Option<Kind> {
        self.owner.as_ref().and_then(Kind::of)
    }

    pub fn is_owned_by(&self, test: fn(Kind) -> bool) -> bool {
        self.owner_kind().is_some_and(test)
    }

    /// Whether an anti-affinity term keeps this pod from its like, in its namespace or beyond.
    pub fn is_selected_by(&self, term: &PodTerm) -> bool {
        term.reaches(&self.namespace)
            && term.label_selector.as_ref().is_some_and(|selector| selector.matches(&self.labels))
            && !term.mismatch_label_keys.iter().any(|key| self.labels.contains_key(key))
    }

    /// Those of `placement`, which is its own or a planned one.
    pub fn spreading_rules<'a>(&self, placement: &'a Placement) -> impl Iterator<Item = SpreadingRule<'a>> {
        let terms = placement.affinity.pod_anti_affinity.terms().filter(|(term, _)| self.is_selected_by(term));
        let terms =
            terms.map(|(term, demand)| (&term.topology_key, &term.label_selector, demand == TermStrength::Required));
        let constraints = placement.constraints.iter().filter(|one| one.selects(&self.labels));
        let all = terms.chain(constraints.map(|one| (&one.topology_key, &one.label_selector, one.is_hard())));
        all.filter_map(|(key, selector, is_hard)| Some(SpreadingRule { key, selector: selector.as_ref()?, is_hard }))
    }

    /// Whether a host port or its anti-affinity allows only one replica on a node.
    pub fn takes_a_node_each(&self) -> bool {
        let mut terms = self.placement.affinity.pod_anti_affinity.required.iter();
        !self.host_ports.is_empty()
            || terms.any(|term| {
                term.topology_key == "kubernetes.io/hostname"
                    && self.is_selected_by(term)
                    && self.shares(term.selector(&self.labels))
            })
    }

    /// Whether a spread constraint can say what this term says: it is about this pod's like and no other namespace.
    pub fn is_only_target_of(&self, term: &PodTerm) -> bool {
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

/// A field of `spec` that was set aside unread, so that its size could be checked first.
fn field<T: DeserializeOwned + Default>(name: &str, raw: Option<&RawValue>) -> Result<T, Invalid> {
    let over = |limit: usize, unit: &str| Err(Invalid::new(&[], format!("over the limit of {limit} {unit}")));
    let value = match raw.map(RawValue::get) {
        None => Ok(T::default()),
        Some(json) if json.len() > limits::FIELD_BYTES => over(limits::FIELD_BYTES / limits::KIB, "KiB"),
        Some(json) if json.len() > limits::FIELD_OBJECTS && json.matches('{').count() > limits::FIELD_OBJECTS => {
            over(limits::FIELD_OBJECTS, "objects")
        }
        Some(json) => parse(json),
    };
    value.map_err(|fault| fault.under(&["spec", name]))
}

fn nested<'a>(raw: Option<&'a RawValue>, field: &str) -> Result<Object<'a>, Invalid> {
    let raw = raw.ok_or_else(|| Invalid::new(&["spec"], format!("missing field `{field}`")))?;
    parse(raw.get()).map_err(|error| error.under(&["spec", field]))
}
