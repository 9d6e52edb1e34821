//! A move and a drain between the two real nodes, as a client of the workload's Service sees it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::site::Site;
use harness::{eventually, eventually_equal, find_program, kubelet, path_of};
use support::{node_terms, with, workload};

const NAMESPACE: &str = "web";
const PORT: u16 = 8080;

pub fn no_request_fails_during_a_move(site: &Site) {
    site.add_namespace(NAMESPACE, Some("enforce"));
    eventually("an account", || site.probe(&format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default")));
    site.cordon("second", true);
    // As process 1 it ignores SIGTERM, and so serves through its grace period, as a server with a preStop hook does.
    let server = json!({"name": "main", "image": "localhost/pause:1", "args": ["httpd", "-f", "-p", PORT.to_string(), "-h", "/bin"],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1}});
    let spec = with(
        node_terms("kubernetes.io/hostname In real,second"),
        &json!({"containers": [server], "terminationGracePeriodSeconds": 5}),
    );
    site.create(&with(workload("Deployment", 2, &spec), &json!({"metadata": {"namespace": NAMESPACE}})));
    let service = json!({"metadata": {"name": "api"}, "spec": {"selector": {"app": "api"}, "ports": [{"port": PORT}]}});
    let service = site.post(&format!("/api/v1/namespaces/{NAMESPACE}/services"), &service);
    let address = address_of(&service);
    eventually_equal("ready pods", &2, || site.pods(NAMESPACE, "").iter().filter(|pod| kubelet::is_ready(pod)).count());
    eventually("the Service", || call(address));
    site.cordon("second", false);

    while_calling(address, || {
        site.label_namespace(NAMESPACE, &json!({"spreadguard.io/rebalance": "true"}));
        site.expect_per_node(NAMESPACE, "", &[1, 1]);
    });
}

/// spreadguard's own pods are on the other node.
pub fn no_request_fails_during_a_drain(site: &Site) {
    site.label_namespace(NAMESPACE, &json!({"spreadguard.io/rebalance": null}));
    let deployment = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/api");
    let on_the_first_node = site.pods(NAMESPACE, "").into_iter().find(|pod| pod["spec"]["nodeName"] == "real").unwrap();
    let cheapest = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-2000000"}}});
    site.patch(&path_of(&on_the_first_node), &cheapest);
    site.patch(&deployment, &json!({"spec": {"replicas": 1}}));
    eventually_equal("the only replica", &[("second".to_owned(), 1)].into(), || site.placement(NAMESPACE, ""));
    site.protect_drains(NAMESPACE);
    let service = site.get(&format!("/api/v1/namespaces/{NAMESPACE}/services/api"));
    while_calling(address_of(&service), || {
        let drain = Command::new(find_program("kubectl"))
            .args(["drain", "second", "--timeout=90s", "--cache-dir="])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&drain.stderr);
        assert!(drain.status.success() && printed.contains("is held until its replacement is ready"), "{printed}");
    });
    assert_eq!(site.placement(NAMESPACE, ""), [("real".to_owned(), 1)].into());
    site.cordon("second", false);
}

fn address_of(service: &Value) -> SocketAddr {
    SocketAddr::new(service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap(), PORT)
}

/// No call may fail while `change` is made.
fn while_calling(address: SocketAddr, change: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    let answers: Vec<Result<(), String>> = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let mut answers = Vec::new();
            while !is_done.load(Ordering::Relaxed) {
                answers.push(call(address));
                std::thread::sleep(Duration::from_millis(10));
            }
            answers
        });
        let changed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change));
        is_done.store(true, Ordering::Relaxed);
        changed.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        client.join().unwrap()
    });
    let failures: Vec<&String> = answers.iter().filter_map(|answer| answer.as_ref().err()).collect();
    println!("  meanwhile: {} requests, {} failed", answers.len(), failures.len());
    assert!(failures.is_empty() && answers.len() > 100, "{failures:?}");
}

/// On a new connection, so that each is balanced anew.
fn call(address: SocketAddr) -> Result<(), String> {
    let patience = Duration::from_secs(3);
    let mut answer = String::new();
    let calling = TcpStream::connect_timeout(&address, patience).and_then(|mut stream| {
        stream.set_read_timeout(Some(patience))?;
        stream.write_all(b"GET /absent HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)
    });
    calling.map_err(|error| error.to_string())?;
    // The image has no page to serve, so this is the server's own answer.
    if answer.contains(" 404 Not Found") { Ok(()) } else { Err(answer) }
}
