//! The chart as it ships: installed by Helm, run by a real kubelet, and called through its Service.
//!
//! It starts itself again under `isolate` and `node`. `docs/testing.md` says what those need.

mod certificates;
mod reachability;
mod site;
mod traffic;

use std::process::{Command, ExitCode};
use std::time::Instant;

use harness::{CONFIGURATIONS, eventually, eventually_equal, find_program, items, path_of, project_file};
use serde_json::json;
use site::{Site, on_workers};
use support::live::asking;
use support::{NAMESPACE, ZONE, apart, term, with, workload};

type Stage = (&'static str, fn(&Site));

const STAGES: [Stage; 15] = [
    ("install", install),
    ("a fix", fix),
    ("a rescue", rescue),
    ("a move", moves),
    ("a move under load", traffic::no_request_fails_during_a_move),
    ("a drain under load", traffic::no_request_fails_during_a_drain),
    ("a change of policy", change_the_policy),
    ("the audit's metrics", audit),
    ("helm test, and hostNetwork", reachability::host_network_helps_where_pods_cannot_be_reached),
    ("uninstall", uninstall),
    ("install the first release", certificates::install_the_first_release),
    ("upgrade from it", certificates::upgrade),
    ("a switch of certificates that goes wrong", certificates::switch_to_a_wrong_authority),
    ("a switch of certificates", certificates::switch),
    ("uninstall", uninstall),
];

fn main() -> ExitCode {
    let Some(folder) = std::env::var_os("IN_CLUSTER") else { return enter() };
    let (site, started) = (Site::open(folder.into()), Instant::now());
    for (name, stage) in STAGES {
        println!("{name} ({} s)", started.elapsed().as_secs());
        stage(&site);
    }
    println!("in_cluster: {} stages passed", STAGES.len());
    ExitCode::SUCCESS
}

fn enter() -> ExitCode {
    // There is no network inside to install it from.
    find_program("helm");
    let current = env!("CARGO_BIN_EXE_spreadguard");
    let mut command = Command::new(project_file("tests/in_cluster/isolate"));
    command.arg(project_file("tests/in_cluster/node")).arg(find_program("kube-apiserver").parent().unwrap());
    command.arg(current).arg(std::env::var_os("SPREADGUARD_RELEASED").unwrap_or_else(|| current.into()));
    if command.arg(std::env::current_exe().unwrap()).status().unwrap().success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn install(site: &Site) {
    site.install(
        "manifests/chart",
        "--set image.tag=current,rebalance.enabled=true,protectDrains.enabled=true,policy.rebalance.after=2s",
    );
    expect_the_fence(site);
}

fn expect_the_fence(site: &Site) {
    eventually("the fence, with no type error", || {
        let policies = items(&site.get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"));
        let checks: Vec<_> = policies.iter().map(|one| one["status"]["typeChecking"].clone()).collect();
        if checks == [json!({}), json!({}), json!({})] { Ok(()) } else { Err(json!(checks).to_string()) }
    });
}

fn fix(site: &Site) {
    site.create(&workload("Deployment", 3, &on_workers(with(apart(&[term(ZONE)]), &asking("1")))));
    site.expect_per_node(NAMESPACE, "spreadguard.io/remedy=hard", &[1, 1, 1]);
    expect_event(site, "PlacementFixed");
}

/// One node is full, so the hard remedy lets the others have only one replica each.
fn rescue(site: &Site) {
    site.create(&filler());
    site.remove(&site.pods_on("worker-0").into_iter().find(|pod| pod["metadata"]["namespace"] == NAMESPACE).unwrap());
    site.expect_per_node(NAMESPACE, "app=api", &[2, 1]);
    expect_event(site, "PodRescued");
}

fn filler() -> serde_json::Value {
    let pod = support::pod("", &with(asking("8"), &json!({"nodeName": "worker-0"})));
    with(pod, &json!({"metadata": {"name": "filler", "namespace": "default"}}))
}

fn moves(site: &Site) {
    site.delete(&path_of(&filler()));
    site.label_namespace(NAMESPACE, &json!({"spreadguard.io/rebalance": "true"}));
    expect_event(site, "PodMoved");
    site.expect_per_node(NAMESPACE, "app=api", &[1, 1, 1]);
}

/// When Helm returns, no pod is left that would add a hard remedy which it may no longer rescue.
fn change_the_policy(site: &Site) {
    site.without_a_gap(|| site.upgrade("--set policy.remedy=soft,policy.rescue.after=never"));
    let pod = with(support::operators_pod(), &json!({"spec": on_workers(json!({}))}));
    assert_eq!(support::annotation(&site.dry_run(&pod).json(), support::APPLIED)["hard"], false);
}

fn audit(site: &Site) {
    site.upgrade("--set audit.enabled=true");
    eventually("the audit's metrics", || {
        let text = site.probe("/api/v1/namespaces/spreadguard/services/spreadguard-audit:metrics/proxy/metrics")?.text;
        let series = r#"spreadguard_audit_namespace_potential_outages{namespace="shop",level="node"} 0"#;
        if text.contains(series) { Ok(()) } else { Err(text) }
    });
}

fn uninstall(site: &Site) {
    site.helm("uninstall spreadguard --wait").unwrap();
    let ours = [
        CONFIGURATIONS,
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=app.kubernetes.io/name=spreadguard",
        "/api/v1/namespaces/spreadguard/pods?labelSelector=app.kubernetes.io/name!=spreadguard-test",
        "/api/v1/namespaces/spreadguard/secrets?fieldSelector=metadata.name=spreadguard-tls",
    ];
    for path in ours {
        eventually_equal(path, &0, || items(&site.get(path)).len());
    }
    assert_eq!(site.create_a_pod(), "unpatched");
    site.expect_per_node(NAMESPACE, "app=api", &[1, 1, 1]);
}

fn expect_event(site: &Site, reason: &str) {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=source=spreadguard");
    eventually(reason, || {
        let events = items(&site.get(&path));
        events.iter().any(|event| event["reason"] == reason).then_some(()).ok_or_else(|| json!(events).to_string())
    });
}
