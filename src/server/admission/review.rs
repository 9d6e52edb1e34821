//! AdmissionReview v1, in and out.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json_patch::Patch;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::text::json;
use crate::workload::read::or_default;
use crate::workload::{Invalid, Kind, Object, parse};

const API_VERSION: &str = "admission.k8s.io/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: Option<&'a str>,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    kind: GroupKind<'a>,
    pub operation: &'a str,
    #[serde(default, deserialize_with = "or_default")]
    sub_resource: &'a str,
    #[serde(default, deserialize_with = "or_default")]
    pub namespace: &'a str,
    #[serde(default, deserialize_with = "or_default")]
    pub dry_run: bool,
    #[serde(borrow)]
    pub object: Option<Object<'a>>,
    #[serde(borrow)]
    old_object: Option<OldObject<'a>>,
}

#[derive(Deserialize)]
struct GroupKind<'a> {
    #[serde(default)]
    group: &'a str,
    kind: &'a str,
}

#[derive(Deserialize)]
struct OldObject<'a> {
    #[serde(borrow)]
    spec: Option<OldSpec<'a>>,
}

#[derive(Deserialize)]
struct OldSpec<'a> {
    #[serde(borrow)]
    template: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self, Invalid> {
        let review: Review = parse(str::from_utf8(body).map_err(|_| Invalid::new(&[], "not UTF-8"))?)?;
        if review.api_version.is_some_and(|version| version != API_VERSION) {
            return Err(Invalid::new(&["apiVersion"], format!("only {API_VERSION} is understood")));
        }
        if review.request.uid.is_empty() {
            return Err(Invalid::new(&["request", "uid"], "is empty"));
        }
        Ok(review.request)
    }

    /// The object's kind, if this is a request that we look at. A pod's rules cannot change after CREATE.
    pub fn kind(&self) -> Option<Kind> {
        Kind::find(self.kind.group, self.kind.kind).filter(|kind| match (kind, self.operation) {
            (Kind::Pod, "CREATE")
            | (Kind::DaemonSet | Kind::Deployment | Kind::DeploymentConfig | Kind::StatefulSet, "CREATE" | "UPDATE") => {
                self.sub_resource.is_empty()
            }
            _ => false,
        })
    }

    /// Whether this UPDATE leaves the template as it was, so that patching it would start a rollout.
    pub fn keeps_template(&self) -> bool {
        let old = self.old_object.as_ref().and_then(|old| old.spec.as_ref()?.template);
        let new = self.object.as_ref().and_then(|new| new.spec.template);
        // The API server writes both the same way. Other senders may only differ in layout.
        let as_value = |raw: &RawValue| serde_json::from_str::<serde_json::Value>(raw.get()).ok();
        let is_same = |(old, new): (&RawValue, &RawValue)| {
            old.get() == new.get()
                || (old.get().len().max(new.get().len()) <= crate::limits::FIELD_BYTES
                    && as_value(old) == as_value(new))
        };
        self.operation == "UPDATE" && old.zip(new).is_none_or(is_same)
    }
}

/// `request.uid` of a body that is otherwise beyond us. With `is_cut`, the JSON may break off after it.
pub fn find_uid(body: &[u8], is_cut: bool) -> Option<String> {
    let mut uid = None;
    let mut input = serde_json::Deserializer::from_slice(body);
    let read =
        Descend { path: &["request", "uid"], found: &mut uid }.deserialize(&mut input).and_then(|()| input.end());
    uid.filter(|uid| !uid.is_empty() && (is_cut || read.is_ok()))
}

struct Descend<'a> {
    path: &'a [&'a str],
    found: &'a mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Descend<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(String::deserialize(input)?);
            return Ok(());
        }
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Descend<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            if key == self.path[0] {
                fields.next_value_seed(Descend { path: &self.path[1..], found: self.found })?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    kind: &'a str,
    api_version: &'a str,
    response: Response<'a>,
}

/// kube's own type writes the patch as an array of numbers, and can refuse.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

/// A whole AdmissionReview. There is no way to refuse.
pub fn allow(uid: &str, patch: &Patch, warnings: &[String]) -> Vec<u8> {
    let patch = (!patch.is_empty()).then(|| STANDARD.encode(json(patch)));
    let response = Response { uid, allowed: true, warnings, patch_type: patch.is_some().then_some("JSONPatch"), patch };
    json(&Answer { kind: "AdmissionReview", api_version: API_VERSION, response }).into_bytes()
}
