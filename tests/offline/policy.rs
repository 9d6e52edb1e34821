//! The policy file.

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
    assert!(preview_with("rules: {split-terms: off}").out.contains("2 would be patched, 1 fine"));
}

#[test]
fn accepts_the_shipped_policies() {
    for name in ["strict", "soft", "datacenter"] {
        let Run { code, err, .. } = preview_with(&project_text(&format!("policies/{name}.yaml")));
        assert_eq!((code, err.as_str()), (1, ""));
    }
}
