//! YAML that kubectl reads differently from our parser, which has no option for it. It is refused, not guessed at.

use super::Origin;
use super::outline::{Node, Outline};
use super::prune::STRING_MAPS;
use super::{Remark, Source};

/// As keys, kubectl turns these into "true" and "false".
const BOOLEANS: [&str; 6] = ["y", "n", "yes", "no", "on", "off"];

/// `object` is the value at `origin`.
pub fn check(origin: &Origin, object: &serde_json::Value) -> Result<(), Remark> {
    let source = &origin.source;
    // Positions take a second reading of the file, which few need.
    if !source.has_a_merge_key() && !has_a_boolean_key(object) {
        return Ok(());
    }
    let Some(outline) = source.outline() else { return Ok(()) };
    let root = outline.find(origin.document, &origin.path).map(|(_, node)| node);
    let found = root.and_then(|root| {
        root.find(&|node| overridden_key(outline, node).or_else(|| boolean_key(source, outline, node)))
    });
    found.map_or(Ok(()), |(at, message)| {
        Err(Remark { line: Some(source.line_at(at)), ..Remark::on_file(&source.name, message) })
    })
}

fn is_boolean(key: &str) -> bool {
    BOOLEANS.iter().any(|word| key.eq_ignore_ascii_case(word))
}

fn has_a_boolean_key(value: &serde_json::Value) -> bool {
    let mut fields = value.as_object().into_iter().flatten();
    fields.any(|(key, child)| is_boolean(key) || has_a_boolean_key(child))
        || value.as_array().into_iter().flatten().any(has_a_boolean_key)
}

fn boolean_key(source: &Source, outline: &Outline, node: &Node) -> Option<(usize, String)> {
    let label_maps = node
        .parts
        .iter()
        .filter(|part| part.key.as_deref().is_some_and(|key| key != "annotations" && STRING_MAPS.contains(&key)));
    label_maps.flat_map(|part| outline.resolve(&part.value).parts.iter()).find_map(|label| {
        let key =
            label.key.as_deref().filter(|key| is_boolean(key) && source.text()[label.start..].starts_with(key))?;
        Some((
            label.start,
            format!("kubectl reads the key {key} as a boolean, and sends \"true\" or \"false\"; put it in quotes"),
        ))
    })
}

/// In YAML a mapping's own key wins wherever it stands. In kubectl, a merge that comes later does.
fn overridden_key(outline: &Outline, node: &Node) -> Option<(usize, String)> {
    let merge = node.position("<<")?;
    let mut earlier = node.parts[..merge].iter().filter_map(|part| part.key.as_deref());
    let key = earlier.find(|key| *key == "<<" || outline.merged(&node.parts[merge].value, key).is_some())?;
    let advice = if key == "<<" { "write one, as `<<: [*a, *b]`" } else { "move it to the top of the mapping" };
    Some((
        node.parts[merge].start,
        format!("kubectl lets this `<<` override the `{key}` above it, and other tools do not; {advice}"),
    ))
}
