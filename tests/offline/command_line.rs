//! Flags, output formats and exit codes.

use std::process::Stdio;

use serde_json::Value;

use crate::{Run, command, finish, project_text, run};

const EXAMPLES: &str = "preview -f examples/workloads --nodes examples/nodes.yaml";

#[test]
fn previews_the_examples() {
    let Run { code, out, err } = run(EXAMPLES, "");
    assert_eq!((code, err.as_str()), (1, ""));
    insta::assert_snapshot!(out);
}

#[test]
fn prints_json_and_patches() {
    let words = "preview -f examples/workloads/api.yaml --nodes examples/nodes.yaml -o";
    let (json, patch) = (run(&format!("{words} json"), ""), run(&format!("{words} patch"), ""));
    insta::assert_snapshot!(json.out);
    assert_eq!(
        serde_json::from_str::<Value>(&patch.out).unwrap(),
        serde_json::from_str::<Value>(&json.out).unwrap()["workloads"][0]["patch"]
    );
    assert!(patch.err.contains("only known at admission"));
}

#[test]
fn a_healthy_workload_exits_0() {
    let healthy =
        project_text("examples/workloads/web.yaml").replace("topology.kubernetes.io/zone", "kubernetes.io/arch");
    let Run { code, out, .. } = run("preview -f - --nodes examples/nodes.yaml", healthy);
    assert_eq!((code, out.lines().next()), (0, Some("No workload has a finding.")));
}

#[test]
fn says_when_only_a_soft_rule_is_added() {
    assert!(
        run(&format!("{EXAMPLES} --policy policies/soft.yaml"), "").out.contains("A soft rule is only a preference")
    );
}

#[test]
fn colours_only_where_wanted() {
    let is_coloured = |variables: &[&str]| {
        finish(command(EXAMPLES).envs(variables.iter().map(|name| (name, "1"))), b"").out.contains("\x1b[32m")
    };
    assert_eq!(
        [is_coloured(&[]), is_coloured(&["CLICOLOR_FORCE"]), is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"])],
        [false, true, false]
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(EXAMPLES).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}

#[test]
fn explains_every_rule_as_the_docs_do() {
    let (docs, list) = (project_text("docs/rules.md"), run("explain", "").out);
    let rules: Vec<&str> =
        list.lines().take_while(|line| !line.is_empty()).map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(rules, docs.lines().filter_map(|line| line.strip_prefix("## ")).collect::<Vec<_>>());
    for rule in rules {
        let text = run(&format!("explain {rule}"), "").out;
        assert!(text.lines().count() > 5 && docs.contains(&format!("## {text}")), "{text}");
    }
    assert!(run("explain dead-sprad", "").err.contains("dead-spread'"));
}

#[test]
fn the_docs_name_every_flag() {
    let docs = project_text("docs/commands.md");
    for subcommand in ["serve", "preview", "fix", "audit", "drill", "probe"] {
        let help = run(&format!("{subcommand} --help"), "").out;
        for flag in help.split([' ', '\n', ')', ',']).filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(docs.contains(flag), "{flag}");
        }
    }
}

#[cfg(unix)]
#[test]
fn works_as_a_kubectl_plugin() {
    use std::os::unix::process::CommandExt;
    assert!(
        finish(command("preview --help").arg0("/bin/kubectl-spreadguard"), b"")
            .out
            .contains("Usage: kubectl spreadguard preview")
    );
    assert!(run("completion bash", "").out.contains("--all-namespaces"));
}

#[test]
fn a_bad_start_is_one_line_that_names_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let [one, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
    write("good.crt", &one.cert.pem());
    write("good.key", &one.signing_key.serialize_pem());
    write("other.key", &other.signing_key.serialize_pem());
    write("junk", "remdy: [hunter2");
    write("policy.yaml", "remdy: soft");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    write(
        "config",
        &format!(
            "clusters: [{{name: c, cluster: {{server: 'http://{address}'}}}}]\ncontexts: [{{name: c, context: {{cluster: c}}}}]\ncurrent-context: c"
        ),
    );

    let serve = |flags: &str| format!("serve --listen 127.0.0.1:0 --kubeconfig config {flags}");
    for (words, cause) in [
        ("serve".to_owned(), "--listen"),
        ("serve --listen 8443".to_owned(), "--listen"),
        (serve("--polcy x"), "--policy"),
        (serve("--tls-cert good.crt"), "--tls-key"),
        (serve("--max-cache-age soon"), "--max-cache-age"),
        (serve("--policy policy.yaml"), "policy.yaml: line 1"),
        (serve("--policy absent.yaml"), "absent.yaml"),
        (serve("--tls-cert absent.crt --tls-key good.key"), "absent.crt"),
        (serve("--tls-cert junk --tls-key good.key"), "not in PEM form"),
        (serve("--tls-cert good.crt --tls-key other.key"), "does not go with"),
        (serve("--context other"), "other"),
        (serve(&format!("--metrics-listen {address}")), "--metrics-listen"),
        (format!("serve --kubeconfig config --listen {address}"), "--listen"),
        ("serve --listen 127.0.0.1:0 --kubeconfig junk".to_owned(), "kubeconfig junk"),
        ("audit".to_owned(), "no-such-kubeconfig"),
        ("audit --listen 127.0.0.1:0".to_owned(), "no-such-kubeconfig"),
        ("audit --listen 127.0.0.1:0 -o html".to_owned(), "only -o prometheus"),
        ("audit --listen 127.0.0.1:0 --from -".to_owned(), "standard input"),
        ("audit --every 1m".to_owned(), "--listen"),
        (format!("audit --kubeconfig config --listen {address}"), "--listen"),
        ("audit -n ../secrets".to_owned(), "--namespace"),
        ("preview -f junk".to_owned(), "--nodes"),
        ("preview -f - --nodes -".to_owned(), "standard input"),
    ] {
        let Run { code, err, .. } = finish(command(&words).current_dir(&folder), b"");
        assert!(
            code == 2 && err.lines().count() == 1 && err.contains(cause) && !err.contains("hunter2"),
            "{words}: {err}"
        );
    }
}

#[test]
fn preview_shows_the_lines_that_fix_would_write() {
    // The file's own style decides how a list is typed, so the values are compared.
    let added = |text: &str| -> Value {
        let lines =
            text.lines().filter_map(|line| line.trim_start().strip_prefix('+')).filter(|line| !line.starts_with("++"));
        serde_saphyr::from_str(&lines.collect::<Vec<_>>().join("\n")).unwrap()
    };
    let input = "-f examples/workloads/api.yaml --nodes examples/nodes.yaml";
    let shown = added(&run(&format!("preview {input}"), "").out);
    assert_eq!(shown, added(&run(&format!("fix --diff {input}"), "").out)["topologySpreadConstraints"]);
    assert_eq!(shown[0]["matchLabelKeys"][0], "pod-template-hash");
}
