//! The policy file.

use serde_json::json;

use crate::{Run, project_text, run};

fn preview_with(policy: &str) -> Run {
    run("preview -f examples/workloads --nodes examples/nodes.yaml --policy -", policy)
}

#[test]
fn rejects_a_bad_policy_with_its_line() {
    let policies = [
        "remedy: auto\nrescue:\n  afer: 5m",
        "remdy: soft",
        "remedy: hard",
        "rules:\n  no-spread: warn\n  dead-sprad: off",
        "rules: {no-spread: true}",
        "rescue: {after: 300}",
        "rescue: {after: 0s}",
        "rescue:\n  whenfull: 3s",
        "rescue: {whenFull: soon}",
        "topology:\n  elastic: yes",
        "schedulers: a",
        "schedulers:\n  - a\n  - b, c",
        "owners:\n  skip:\n    - db.example/Database",
        "topology:\n  fallbacks: datacenter",
        "topology: {fallbacks: [data center]}",
        "remedy: soft\nremedy: auto",
        "remedy: soft\n---\nremedy: auto",
        "- remedy",
        "remedy: [",
    ];
    let errors = policies.map(|policy| {
        let Run { code, out, err } = preview_with(policy);
        assert_eq!((code, out.as_str(), err.lines().count()), (2, "", 1), "{err}");
        err
    });
    insta::assert_snapshot!(errors.concat());
}

#[test]
fn accepts_the_defaults_in_every_form() {
    let expected = preview_with("{}");
    assert_eq!(expected.code, 1);
    for policy in ["", "# nothing\n---\n", "rules:\nrescue: {after: null}", &project_text("policies/default.yaml")] {
        assert_eq!(preview_with(policy), expected, "{policy}");
    }
}

#[test]
fn accepts_off_as_yaml_1_1_tools_rewrite_it() {
    assert_eq!(preview_with("rules: {split-terms: false}"), preview_with("rules: {split-terms: off}"));
    assert!(preview_with("rules: {split-terms: off}").out.contains("DaemonSet default/agent: no finding"));
}

#[test]
fn accepts_the_shipped_policies() {
    for name in ["strict", "soft", "datacenter"] {
        let Run { code, err, .. } = preview_with(&project_text(&format!("policies/{name}.yaml")));
        assert_eq!((code, err.as_str()), (1, ""));
    }
}

#[test]
fn the_shipped_schemas_are_current() {
    let (path, schema) = ("policies/policy.schema.json", spreadguard::internals::policy_schema());
    let wanted = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    if std::env::var_os("SPREADGUARD_WRITE_SCHEMA").is_some() {
        std::fs::write(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path), &wanted).unwrap();
    }
    assert!(project_text(path) == wanted, "{path} is out of date; run this test with SPREADGUARD_WRITE_SCHEMA=1");

    let chart: serde_json::Value = serde_json::from_str(&project_text("manifests/chart/values.schema.json")).unwrap();
    let mut in_chart =
        chart["properties"]["policy"]["properties"]["rules"]["propertyNames"]["enum"].as_array().unwrap().clone();
    in_chart.sort_by_key(ToString::to_string);
    assert_eq!(
        json!(in_chart),
        json!(schema["properties"]["rules"]["properties"].as_object().unwrap().keys().collect::<Vec<_>>())
    );
}
