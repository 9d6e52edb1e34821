//! Files that follow from the rules and the settings. With `SPREADGUARD_REWRITE=1`, these tests bring them up to date.

use std::fmt::Write;

use spreadguard::internals::{policy_schema, rules};

use crate::{project_file, project_text};

fn must_be(path: &str, wanted: &str) {
    if std::env::var_os("SPREADGUARD_REWRITE").is_some() {
        std::fs::write(project_file(path), wanted).unwrap();
    }
    assert!(project_text(path) == wanted, "{path} is out of date; run this test with SPREADGUARD_REWRITE=1");
}

#[test]
fn the_policy_schema_is_current() {
    let mut schema = policy_schema();
    schema.sort_all_objects();
    must_be("policies/policy.schema.json", &(serde_json::to_string_pretty(&schema).unwrap() + "\n"));
}

#[test]
fn the_charts_schema_names_every_rule() {
    let (path, start) = ("manifests/chart/values.schema.json", "\"propertyNames\": {\n            \"enum\": [\n");
    let text = project_text(path);
    let (before, rest) = text.split_once(start).unwrap();
    let names: Vec<String> = rules().map(|(name, _)| format!("              \"{name}\"")).collect();
    must_be(path, &format!("{before}{start}{}\n            ]{}", names.join(",\n"), rest.split_once(']').unwrap().1));
}

#[test]
fn the_manual_has_each_rules_own_documentation() {
    let mut page = project_text("docs/rules.md").split("\n## ").next().unwrap().to_owned();
    rules().for_each(|(name, documentation)| write!(page, "\n## {name}\n\n{documentation}\n").unwrap());
    must_be("docs/rules.md", &page);
}
