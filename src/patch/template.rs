//! A fix of the workload itself, and not of its pods.

use serde_json::{Map, Value};

use crate::workload::{EDITED_FIELDS, Kind, Placement};

#[derive(Clone)]
pub struct TemplatePatch {
    pub kind: Kind,
    pub before: Placement,
    pub after: Placement,
    pub sets_max_unavailable: bool,
}

impl TemplatePatch {
    pub fn is_empty(&self) -> bool {
        self.before == self.after && !self.sets_max_unavailable
    }

    /// The paths in an object of the fields that it edits, each with what it expects there.
    fn edited_fields(&self) -> Vec<(Vec<&'static str>, Value)> {
        let [before, after] =
            [&self.before, &self.after].map(|placement| serde_json::to_value(placement).unwrap_or_default());
        let edited = EDITED_FIELDS.into_iter().filter(|field| at(&before, field) != at(&after, field));
        edited.map(|field| ([self.kind.pod_spec_path(), field].concat(), at(&before, field).clone())).collect()
    }

    /// Whether another object, such as the source of a built one, has as many rules in each field that it edits.
    pub fn fits(&self, object: &Value) -> bool {
        let size = |value: &Value| value.as_array().map(Vec::len).or(value.as_object().map(Map::len)).unwrap_or(0);
        self.edited_fields().iter().all(|(path, expected)| size(at(object, path)) == size(expected))
    }

    pub fn edits_a_field_of(&self, object: &Value) -> bool {
        self.edited_fields().iter().any(|(path, _)| !at(object, path).is_null())
    }

    /// The same fix for `source`, without the labels that a build adds to its selectors on the way to `built`.
    #[must_use]
    pub fn without_labels_added(&self, source: &Value, built: &Value) -> Self {
        let added = self.labels_added(source, built);
        let mut stripped = self.clone();
        for selector in stripped.before.selectors_mut().chain(stripped.after.selectors_mut()) {
            // kustomize adds none to a selector that has none.
            if selector.match_labels.keys().any(|key| !added.contains(&key.as_str())) {
                selector.match_labels.retain(|key, _| !added.contains(&key.as_str()));
            }
        }
        stripped
    }

    /// Whether `built` has what `wanted` has in each field that it edits, but for labels that were added to `source`.
    pub fn has_the_same_rules(&self, source: &Value, wanted: &Value, built: &Value) -> bool {
        fn strip(value: &mut Value, added: &[&str]) {
            if let Some(labels) = value.get_mut("matchLabels").and_then(Value::as_object_mut) {
                labels.retain(|key, _| !added.contains(&key.as_str()));
            }
            match value {
                Value::Array(items) => items.iter_mut().for_each(|item| strip(item, added)),
                Value::Object(fields) => fields.values_mut().for_each(|child| strip(child, added)),
                _ => {}
            }
        }
        let added = self.labels_added(source, built);
        let strategy = self.sets_max_unavailable.then(|| vec!["spec", "strategy"]);
        self.edited_fields().into_iter().map(|(path, _)| path).chain(strategy).all(|path| {
            let [mut ours, mut theirs] = [wanted, built].map(|object| at(object, &path).clone());
            strip(&mut ours, &added);
            strip(&mut theirs, &added);
            ours == theirs
        })
    }

    fn labels_added<'a>(&self, source: &Value, built: &'a Value) -> Vec<&'a str> {
        let pod_spec = self.kind.pod_spec_path();
        let path = [&pod_spec[..pod_spec.len() - 1], &["metadata", "labels"]].concat();
        let keys = at(built, &path).as_object().into_iter().flat_map(Map::keys);
        keys.filter(|key| at(source, &path).get(key).is_none()).map(String::as_str).collect()
    }

    /// What does not change stays as it is stored, with any empty field that reading it drops.
    pub fn apply(&self, object: &mut Value) {
        let both = [&self.before, &self.after].map(|placement| serde_json::to_value(placement).unwrap_or_default());
        for field in EDITED_FIELDS {
            let [before, after] = both.each_ref().map(|whole| at(whole, field));
            let path = [self.kind.pod_spec_path(), field].concat();
            if before == after {
                continue;
            }
            let stored = at(object, &path);
            let as_stored = |item: &Value| {
                let position = before.as_array().and_then(|old| old.iter().position(|one| one == item));
                position.map_or(item, |position| &stored[position]).clone()
            };
            let wanted = after.as_array().map_or_else(|| after.clone(), |items| items.iter().map(as_stored).collect());
            set(object, &path, wanted);
        }
        if self.sets_max_unavailable {
            set(object, &[&self.kind.rolling_update_path()[..], &["maxUnavailable"]].concat(), 1.into());
        }
    }
}

fn at<'a>(whole: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(whole, |value, name| &value[*name])
}

/// `null` removes the field.
fn set(value: &mut Value, path: &[&str], wanted: Value) {
    match (value.as_object_mut(), path) {
        (Some(fields), [name]) if wanted.is_null() => drop(fields.shift_remove(*name)),
        (Some(fields), [name]) => drop(fields.insert((*name).to_owned(), wanted)),
        (Some(fields), [name, rest @ ..]) => set(fields.entry(*name).or_insert(Map::new().into()), rest, wanted),
        _ => {}
    }
}
