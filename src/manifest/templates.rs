//! Telling a Helm template from a manifest. Braces are no sign: alerts and Vault's annotations have them too.

use std::path::Path;

use super::outline::Part;
use super::{Remark, Source};

const OBJECTS: [&str; 5] = [".Values", ".Release", ".Chart", ".Capabilities", "include \""];

pub fn check(source: &Source) -> Result<(), Remark> {
    let advice = "it is a Helm template; pipe `helm template` into `-f -`, where `fix --diff` prints the lines to add";
    if is_template(source) { Err(Remark::on_file(&source.name, advice)) } else { Ok(()) }
}

/// For a file that could not be read. Jinja's and Go's templates count too.
pub fn is_any_template(source: &Source) -> bool {
    let has_a_statement = || source.text().lines().any(|line| line.trim_start().starts_with("{%"));
    is_template(source) || has_a_statement() || (source.manifests().is_err() && !actions(source).is_empty())
}

fn is_template(source: &Source) -> bool {
    let Some(path) = &source.path else { return false };
    let is_a_charts = |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists();
    let is_in_a_chart = || std::path::absolute(path).is_ok_and(|whole| whole.ancestors().any(is_a_charts));
    (source.text().contains("{{") && is_in_a_chart())
        || actions(source).iter().any(|action| OBJECTS.iter().any(|name| action.contains(name)))
}

/// What stands between braces, but not in a comment or in the data of a ConfigMap, which may be a template itself.
fn actions(source: &Source) -> Vec<&str> {
    let text = source.text();
    if !text.contains("{{") {
        return Vec::new();
    }
    let roots = source.outline().into_iter().flat_map(|outline| &outline.documents).map(|document| &document.root);
    let is_data = |part: &&Part| matches!(part.key.as_deref(), Some("data" | "stringData"));
    let mut outside = Vec::new();
    let mut done = 0;
    for data in roots.flat_map(|root| root.parts.iter().filter(is_data)) {
        outside.push(&text[done..data.start]);
        done = data.value.range.end.max(data.start);
    }
    outside.push(&text[done..]);
    let lines = outside.into_iter().flat_map(str::lines).filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split("{{").skip(1)).filter_map(|rest| rest.split("}}").next()).collect()
}
