//! RFC 6902 operations. An `add` needs its parent, and an empty map may not be in the object at all.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use serde_json::Value;

use crate::workload::Labels;

/// The operations that turn one pod spec into another, at `prefix`.
pub fn between(before: &Value, after: &Value, prefix: &[&str]) -> Vec<PatchOperation> {
    let mut operations = json_patch::diff(before, after).0;
    let prefix = PointerBuf::from_tokens(prefix.iter().copied());
    for operation in &mut operations {
        match operation {
            PatchOperation::Add(add) => add.path = prefix.concat(&add.path),
            PatchOperation::Remove(remove) => remove.path = prefix.concat(&remove.path),
            PatchOperation::Replace(replace) => replace.path = prefix.concat(&replace.path),
            PatchOperation::Move(_) | PatchOperation::Copy(_) | PatchOperation::Test(_) => {}
        }
    }
    operations
}

/// Makes `key` in the object's labels or annotations be `wanted`, or absent.
pub fn set(field: &str, current: &Labels, key: &str, wanted: Option<String>) -> Option<PatchOperation> {
    if current.get(key) == wanted.as_ref() {
        return None;
    }
    let entry = || PointerBuf::from_tokens(["metadata", field, key]);
    Some(match wanted {
        None => PatchOperation::Remove(RemoveOperation { path: entry() }),
        Some(value) if current.is_empty() => {
            let path = PointerBuf::from_tokens(["metadata", field]);
            PatchOperation::Add(AddOperation { path, value: Value::from_iter([(key, value)]) })
        }
        Some(value) => PatchOperation::Add(AddOperation { path: entry(), value: value.into() }),
    })
}
