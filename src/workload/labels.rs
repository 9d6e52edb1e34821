//! String maps, and the syntax of label keys and values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::read::check_length;

/// Labels, annotations or a node selector, sorted by key. A list takes a fifth of the memory of a small tree. Planning
/// copies selectors often and changes few, so copies share it.
#[derive(Debug, Clone, Default)]
pub struct Labels(Option<Arc<Vec<(String, String)>>>);

impl Labels {
    pub fn get_key_value(&self, key: &str) -> Option<(&String, &String)> {
        let (key, value) = &self.pairs()[self.position(key).ok()?];
        Some((key, value))
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        self.get_key_value(key).map(|(_, value)| value)
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_ok()
    }

    pub fn is_empty(&self) -> bool {
        self.pairs().is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> + Clone {
        self.pairs().iter().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.iter().map(|(key, _)| key)
    }

    pub fn insert(&mut self, key: String, value: String) {
        match self.position(&key) {
            Ok(position) => self.pairs_mut()[position].1 = value,
            Err(position) => self.pairs_mut().insert(position, (key, value)),
        }
    }

    pub fn extend(&mut self, pairs: impl IntoIterator<Item = (String, String)>) {
        pairs.into_iter().for_each(|(key, value)| self.insert(key, value));
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let position = self.position(key).ok()?;
        Some(self.pairs_mut().remove(position).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&String, &String) -> bool) {
        self.pairs_mut().retain(|(key, value)| keep(key, value));
    }

    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.0.map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    fn pairs(&self) -> &[(String, String)] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    fn pairs_mut(&mut self) -> &mut Vec<(String, String)> {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.pairs().binary_search_by(|(own, _)| own.as_str().cmp(key))
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.pairs() == other.pairs()
    }
}

impl Eq for Labels {}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.pairs().hash(state);
    }
}

/// Of two values for one key, the later counts.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(String, String)> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        if !pairs.is_sorted_by(|a, b| a.0 < b.0) {
            pairs.reverse();
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            pairs.dedup_by(|a, b| a.0 == b.0);
        }
        pairs.shrink_to_fit();
        Self((!pairs.is_empty()).then(|| Arc::new(pairs)))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.iter())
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
                let mut labels = Vec::with_capacity(1);
                while let Some((key, value)) = pairs.next_entry::<String, Option<String>>()? {
                    check_length(labels.len())?;
                    labels.push((key, value.unwrap_or_default()));
                }
                Ok(labels.into_iter().collect())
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
