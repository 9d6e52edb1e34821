//! Builds a document's value, leaving out `null` fields and, for manifests, the bulk that is never read.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::limits;

/// Fields whose keys are the user's, and whose values must be strings.
pub const STRING_MAPS: [&str; 4] = ["labels", "annotations", "matchLabels", "nodeSelector"];
pub const BULK: [&str; 7] =
    ["status", "managedFields", "containers", "initContainers", "data", "binaryData", "openAPIV3Schema"];

/// What a map takes with one entry in it.
const MAP_BYTES: usize = 640;

thread_local! {
    /// Per thread, since a parser of several documents takes no state to pass along.
    static KEPT: Cell<usize> = const { Cell::new(0) };
}

/// Reads one file within [`limits::KEPT_BYTES`].
pub fn counting<T>(read: impl FnOnce() -> T) -> T {
    KEPT.set(0);
    read()
}

fn charge<E: Error>(bytes: usize) -> Result<(), E> {
    KEPT.set(KEPT.get() + bytes);
    if KEPT.get() <= limits::KEPT_BYTES {
        Ok(())
    } else {
        Err(E::custom(format!("its values take over the limit of {} MiB", limits::KEPT_BYTES / limits::MIB)))
    }
}

pub struct Manifest(pub Value);
pub struct Whole(pub Value);

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Builder { skipped: &BULK, is_string_map: false }.deserialize(input).map(Self)
    }
}

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Builder { skipped: &[], is_string_map: false }.deserialize(input).map(Self)
    }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    skipped: &'a [&'a str],
    is_string_map: bool,
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        charge(size_of::<Value>())?;
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a YAML or JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// kubectl turns `3.0` into `3` on its way to JSON.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.to_string().parse::<i64>().map_or_else(|_| value.into(), Value::from))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        charge(value.len()).map(|()| value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(Self { is_string_map: false, ..self })? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        charge(MAP_BYTES)?;
        let mut map = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            if !self.is_string_map && self.skipped.contains(&key.as_str()) {
                fields.next_value::<IgnoredAny>()?;
                continue;
            }
            charge(size_of::<String>() + key.len())?;
            match fields.next_value_seed(Self { is_string_map: STRING_MAPS.contains(&key.as_str()), ..self })? {
                Value::Null if self.is_string_map => map.insert(key, "".into()),
                Value::Null => map.remove(&key),
                value => map.insert(key, value),
            };
        }
        Ok(Value::Object(map))
    }
}
