//! String maps, and the syntax of label keys and values.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::read::check_length;

/// Labels, annotations or a node selector. Planning copies selectors often and changes few, so copies share the map.
#[derive(Debug, Clone, Default)]
pub struct Labels(Option<Arc<BTreeMap<String, String>>>);

impl Labels {
    pub fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.deref().is_empty()
    }
}

impl Deref for Labels {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        static EMPTY: BTreeMap<String, String> = BTreeMap::new();
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl DerefMut for Labels {
    fn deref_mut(&mut self) -> &mut Self::Target {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Labels {}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.deref().hash(state);
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(Some(Arc::new(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.deref().serialize(out)
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Pairs;

        impl<'de> Visitor<'de> for Pairs {
            type Value = Labels;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a map of strings")
            }

            fn visit_unit<E>(self) -> Result<Labels, E> {
                Ok(Labels::default())
            }

            fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Labels, A::Error> {
                let mut labels = Labels::default();
                while let Some((key, value)) = pairs.next_entry::<String, Option<String>>()? {
                    check_length(labels.len())?;
                    labels.insert(key, value.unwrap_or_default());
                }
                Ok(labels)
            }
        }

        input.deserialize_any(Pairs)
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, |c| c.is_ascii_alphanumeric(), "-_."))
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(is_dns_name)
}

/// The syntax of most object names, and of a label key's prefix.
pub fn is_dns_name(name: &str) -> bool {
    name.len() <= 253
        && name.split('.').all(|part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

fn is_word(word: &str, is_letter: fn(char) -> bool, inner: &str) -> bool {
    word.starts_with(is_letter) && word.ends_with(is_letter) && word.chars().all(|c| is_letter(c) || inner.contains(c))
}
