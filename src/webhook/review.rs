//! AdmissionReview v1, in and out.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::{self, general_purpose};
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::patch::Patch;
use crate::text::json;
use crate::workload::read::or_default;
use crate::workload::{Invalid, Kind, Object, parse};

const API_VERSION: &str = "admission.k8s.io/v1";

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static BASE64: std::sync::LazyLock<engine::Simd> =
    std::sync::LazyLock::new(|| engine::Simd::standard(general_purpose::PAD));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
static BASE64: engine::GeneralPurpose = general_purpose::STANDARD;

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
            (Kind::Pod, "CREATE") | (Kind::DaemonSet | Kind::Deployment | Kind::StatefulSet, "CREATE" | "UPDATE") => {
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

/// The fields of a response that follow `"allowed":true`. There is no way to refuse.
#[derive(Default)]
pub struct Response(String);

impl Response {
    pub fn allow(patch: &Patch, warnings: &[String]) -> Self {
        let mut fields = String::with_capacity(4096);
        if !warnings.is_empty() {
            fields.push_str(r#","warnings":"#);
            fields.push_str(&json(&warnings));
        }
        if !patch.is_empty() {
            // Base64 is most of the answer, and needs no escaping.
            fields.push_str(r#","patchType":"JSONPatch","patch":""#);
            BASE64.encode_string(json(patch), &mut fields);
            fields.push('"');
        }
        Self(fields)
    }

    /// The whole AdmissionReview.
    pub fn to(&self, uid: &str) -> Vec<u8> {
        let (start, uid) = (r#"{"kind":"AdmissionReview","apiVersion":""#, json(&uid));
        [start, API_VERSION, r#"","response":{"uid":"#, &uid, r#","allowed":true"#, &self.0, "}}"].concat().into_bytes()
    }
}
