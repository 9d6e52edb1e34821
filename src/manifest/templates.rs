//! Telling a Helm template from a manifest. Braces are no sign: alerts and Vault's annotations have them too.

use std::path::Path;

use super::{Remark, Source};

const OBJECTS: [&str; 5] = [".Values", ".Release", ".Chart", ".Capabilities", "include \""];

pub fn check(source: &Source) -> Result<(), Remark> {
    let advice = "it is a Helm template; pipe `helm template` into `-f -`, where `fix --diff` prints the lines to add";
    if is_template(source) { Err(Remark::on_file(&source.name, advice)) } else { Ok(()) }
}

fn is_template(source: &Source) -> bool {
    let Some(path) = &source.path else { return false };
    let is_a_charts = |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists();
    let is_in_a_chart = || std::path::absolute(path).is_ok_and(|whole| whole.ancestors().any(is_a_charts));
    let lines = source.text().lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut actions =
        lines.flat_map(|line| line.split("{{").skip(1)).filter_map(|rest| rest.split("}}").next()).peekable();
    actions.peek().is_some()
        && (actions.any(|action| OBJECTS.iter().any(|name| action.contains(name))) || is_in_a_chart())
}
