//! Reading JSON as the API server does, where `null` means empty, and within [`crate::limits`].

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::maps_only::MapsOnly;
use crate::limits;

/// A field that cannot be read, or that the API server would refuse.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", if path.is_empty() { String::new() } else { format!("{}: ", path.join(".")) })]
pub struct Invalid {
    /// Field names and list indices, from the object's root.
    pub path: Vec<String>,
    pub cause: String,
}

impl Invalid {
    pub fn new(path: &[&str], cause: impl Into<String>) -> Self {
        Self { path: Vec::new(), cause: cause.into() }.under(path)
    }

    #[must_use]
    pub fn under(mut self, parents: &[&str]) -> Self {
        self.path.splice(..0, parents.iter().map(ToString::to_string));
        self
    }
}

/// Parses JSON, naming the field at fault.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Invalid> {
    let mut input = serde_json::Deserializer::from_str(json);
    let read = T::deserialize(MapsOnly(&mut input)).and_then(|value| input.end().map(|()| value));
    read.map_err(|error| explain::<T>(&error, MapsOnly(&mut serde_json::Deserializer::from_str(json))))
}

/// The same, but a list is accepted in place of a map. Version 1 of the policy file allows `topology: []`.
pub fn parse_policy<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Invalid> {
    serde_json::from_str(json).map_err(|error| explain::<T>(&error, &mut serde_json::Deserializer::from_str(json)))
}

/// Reads `input` again to find the field. Tracking the path costs time, so only a failure pays for it.
fn explain<'a, T: Deserialize<'a>>(error: &serde_json::Error, input: impl Deserializer<'a>) -> Invalid {
    let segments = serde_path_to_error::deserialize::<_, T>(input).err().map(|traced| traced.path().clone());
    let path = segments.iter().flatten().map(|segment| match segment {
        serde_path_to_error::Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    });
    let position = format!(" at line {} column {}", error.line(), error.column());
    let path: Vec<String> = path.collect();
    let cause = match error.to_string().trim_end_matches(&position) {
        // All that serde_json says when one of a fixed set of words is not a string.
        "expected value" if !path.is_empty() => "expected a string".to_owned(),
        // The name of our own type would mean nothing to the reader.
        cause if let Some((found, _)) = cause.rsplit_once(", expected struct ") => format!("{found}, expected a map"),
        cause => cause
            .replace("expected u32", "expected a whole number, 0 or more")
            .replace("expected i32", "expected a whole number"),
    };
    Invalid { path, cause }
}

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list")
        }

        fn visit_unit<E>(self) -> Result<Vec<T>, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
            let mut list = Vec::new();
            while let Some(item) = items.next_element()? {
                check_length(list.len())?;
                list.push(item);
            }
            Ok(list)
        }
    }

    input.deserialize_any(Items(PhantomData))
}

/// Fails if a collection of this length may take no more.
pub fn check_length<E: Error>(length: usize) -> Result<(), E> {
    if length < limits::ITEMS { Ok(()) } else { Err(E::custom(format!("over the limit of {} entries", limits::ITEMS))) }
}
