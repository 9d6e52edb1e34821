//! Tests that need no control plane.

mod accepted_risks;
mod admission;
mod advice;
mod audit;
mod availability;
mod bundle;
mod causes;
mod command_line;
mod control_plane;
mod drains;
mod drill;
mod dumped;
mod dumps;
mod failure_domains;
mod files;
mod fix;
mod fix_properties;
mod folders;
mod gate;
mod generated_files;
mod hosts;
mod kubeconfig;
mod large_input;
mod layers;
mod manual;
mod one_answer;
mod policy;
mod properties;
mod rebalance;
mod recovery;
mod reports;
mod repository;
mod rules;
mod snapshot;
mod typist;
mod upgrade;
mod working_rules;
mod worst_case;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use spreadguard::internals::Sandbox;
use support::Admitted;

const ZONELESS: &[&str] = &["", "", "", "!control-plane"];
const ZONED: &[&str] = &["ZONE=a", "ZONE=b", "ZONE=c"];

fn sandbox(nodes: &[&str]) -> Sandbox {
    Sandbox::new(support::nodes(nodes))
}

/// Admits an object, and checks that admitting the result changes nothing.
#[track_caller]
fn admit(sandbox: &Sandbox, object: &Value) -> Admitted {
    let once =
        |object: &Value| Admitted::new(object, &sandbox.review(support::review(object, None).as_bytes()).unwrap());
    let admitted = once(object);
    assert_eq!(once(&admitted.object).patch.0, [], "a second pass changed it again");
    admitted
}

#[derive(Debug, PartialEq)]
struct Run {
    code: i32,
    out: String,
    err: String,
}

/// The binary, run in the project's root with no cluster to find.
fn command(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spreadguard"));
    command
        .args(words.split_whitespace())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("KUBECONFIG", "no-such-kubeconfig");
    command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command
}

fn run(words: &str, input: impl AsRef<[u8]>) -> Run {
    finish(&mut command(words), input.as_ref())
}

fn finish(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may have failed before reading.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

fn project_text(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

fn project_file(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
