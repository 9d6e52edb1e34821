//! RFC 6902 operations. Their values are kept as JSON text: a tree would be built only to be written out again.

use json_patch::jsonptr::PointerBuf;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

pub type Patch = Vec<Operation>;

#[derive(Debug, Clone, Serialize)]
pub struct Operation {
    op: &'static str,
    path: PointerBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

impl Operation {
    pub(super) fn add(path: PointerBuf, value: &impl Serialize) -> Self {
        Self { op: "add", path, value: to_raw_value(value).ok() }
    }

    pub(super) fn replace(path: PointerBuf, value: &impl Serialize) -> Self {
        Self { op: "replace", ..Self::add(path, value) }
    }

    pub(super) fn remove(path: PointerBuf) -> Self {
        Self { op: "remove", path, value: None }
    }
}

/// A value inside an object for each of the names, outermost first.
pub(super) struct Nested<'a, T>(pub &'a [&'a str], pub &'a T);

impl<T: Serialize> Serialize for Nested<'_, T> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.split_first() {
            Some((name, inner)) => out.collect_map([(name, Nested(inner, self.1))]),
            None => self.1.serialize(out),
        }
    }
}
