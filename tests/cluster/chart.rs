//! The chart's values schema, held against the binary by the real Helm.

use std::process::Command;

use serde_json::{Value, json};

use crate::binary;
use harness::{find_program, project_file, read_yaml};

/// Whether Helm takes it as the chart's policy, and whether the binary takes it.
fn verdicts(policy: &Value) -> [bool; 2] {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("values"), json!({"policy": policy}).to_string()).unwrap();
    std::fs::write(folder.path().join("policy"), policy.to_string()).unwrap();
    let (mut helm, mut preview) = (Command::new(find_program("helm")), Command::new(binary()));
    helm.args(["template", "--kube-version=1.29.0", "--values=values"]).arg(project_file("manifests/chart"));
    let examples = ["examples/workloads/api.yaml", "examples/nodes.yaml"].map(project_file);
    preview.args(["preview", "--policy=policy", "-f"]).arg(&examples[0]).arg("--nodes").arg(&examples[1]);
    [(helm, "schema"), (preview, "--policy")].map(|(mut command, blame)| {
        let error = String::from_utf8(command.current_dir(&folder).output().unwrap().stderr).unwrap();
        assert!(error.is_empty() || error.contains(blame), "{policy}: {error}");
        error.is_empty()
    })
}

/// Puts each good and each bad value in its place in a policy. The values have `|` between them.
#[track_caller]
fn agree(place: impl Fn(Value) -> Value, good: &str, bad: &str) {
    for (values, is_good) in [(good, true), (bad, false)] {
        for text in values.split('|') {
            let policy = place(serde_json::from_str(text).unwrap_or_else(|_| text.into()));
            assert_eq!(verdicts(&policy), [is_good; 2], "{policy}");
        }
    }
}

#[test]
fn it_takes_every_shipped_policy() {
    let files = std::fs::read_dir(project_file("policies")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().unwrap() == "yaml") {
        assert_eq!(verdicts(&read_yaml(&file)[0]), [true; 2], "{}", file.display());
    }
}

#[test]
fn it_refuses_what_the_binary_refuses() {
    agree(
        |time| json!({"rescue": {"after": time}}),
        "never|1s|90 seconds|1h 30m|0m30s|1000ms|1s500ms|1.5h|2weeks|05m",
        "0s|0m 0s|999ms|00999ms|5|soon|5parsecs|5M5|-1s|never 1s|1.5ns|99999999999999999999s|",
    );
    agree(|time| json!({"protectDrains": {"maxWait": time}}), "never", "0s");
    agree(|time| json!({"rebalance": {"after": time}}), "10m", "0s");
    agree(|time| json!({"namespaces": [{"names": ["a"], "rescue": {"whenFull": time}}]}), "3s", "0s");
    agree(
        |key| json!({"topology": {"fallbacks": [key]}}),
        "rack|example.com/Rack_1",
        "a b|/rack|Example.com/rack|a/b/c|rack-|",
    );
    agree(|word| json!({"topology": {"elastic": word}}), r#"auto|true|"false""#, "maybe");
    agree(|name| json!({"schedulers": [name]}), "example.com/bin-packer", "a,b|a b|");
    agree(
        |kind| json!({"owners": {"skip": [kind]}}),
        "Database.db.example|ReplicationController",
        "Database|database.example|A.b..c|A.-b",
    );
    agree(|action| json!({"rules": {"no-spread": action}}), "warn|off|false", "true|on");
    agree(|rule| json!({"rules": {rule.as_str().unwrap(): "off"}}), "blocked-drain", "no-sprad");
    agree(|pattern| json!({"workloads": [{"match": pattern, "quorum": false}]}), "shop/web-*|*/*", "web|a/b/c");
    agree(
        |accept| json!({"workloads": [{"match": "*/*", "accept": accept}]}),
        r#"{"reason": "known"}|{"reason": "known", "levels": ["rack"], "rules": ["no-spread"], "until": "2027-03-31"}"#,
        r#"{}|{"reason": " "}|{"reason": "known", "until": "March"}|{"reason": "known", "rules": ["no-sprad"]}"#,
    );
    agree(|style| json!({"remedy": style}), "soft", "hard");
    agree(
        |entry| json!({"namespaces": [entry]}),
        r#"{"names": ["a-1"]}|{"selector": {}}"#,
        r#"{}|{"names": []}|{"names": ["team-*"]}|{"names": ["a"], "selector": {}}"#,
    );
    agree(
        |selector| json!({"namespaces": [{"selector": selector}]}),
        r#"{"matchLabels": {"team": ""}}|{"matchExpressions": [{"key": "a", "operator": "Exists"}]}"#,
        r#"{"team": "a"}|{"matchLabels": {"a b": "c"}}|{"matchLabels": {"a": "b c"}}|{"matchExpressions": [{"key": "a", "operator": "In"}]}|{"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]}"#,
    );
}
