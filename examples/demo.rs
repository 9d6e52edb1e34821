//! `cargo run --example demo`: the same workloads on a throwaway real control plane, without and with spreadguard.

#[path = "../tests/harness/mod.rs"]
mod harness;

use std::process::ExitCode;

use clap::Parser;
use harness::{Cluster, Webhook, eventually, items, let_watches_catch_up, project_file, read_yaml};
use serde_json::{Value, json};

const NODES: [&str; 3] = ["worker-0", "worker-1", "worker-2"];
const WORKLOADS: [(&str, &str); 2] = [
    ("api", "Deployment api: 3 replicas, \"one in each zone\", on nodes that have no zones"),
    ("agent", "DaemonSet agent: \"Linux\" and \"amd64\" as two nodeSelectorTerms; worker-2 is arm64"),
];

/// Shows where pods land without and with spreadguard, on a real control plane that it starts on loopback.
#[derive(Parser)]
struct Flags {
    /// Keep the cluster up until Ctrl-C, and print a kubeconfig for it
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    // Cargo builds no binary for an example to run, so the demo starts itself again as the webhook.
    if std::env::args().nth(1).is_some_and(|command| command == "serve") {
        return spreadguard::run();
    }
    let flags = Flags::parse();
    println!("Starting etcd, kube-apiserver, kube-scheduler, kube-controller-manager and spreadguard on loopback...");
    let cluster = Cluster::start();
    items(&read_yaml(&project_file("examples/nodes.yaml"))[0]).iter().for_each(|node| cluster.add_node(node, 8));
    let policy = cluster.write("policy.yaml", "rebalance: {after: 2s}");
    let _webhook = Webhook::start(&std::env::current_exe().unwrap(), &cluster, &["--policy", policy.to_str().unwrap()]);
    cluster.add_namespace("plain", None);
    cluster.add_namespace("guarded", Some("enforce"));

    for (name, story) in WORKLOADS {
        println!("\n{story}");
        for (namespace, label) in [("plain", "as written"), ("guarded", "spreadguard.io/mode=enforce")] {
            let mut object = read_yaml(&project_file(&format!("examples/workloads/{name}.yaml"))).remove(0);
            object["metadata"]["namespace"] = namespace.into();
            let stored = wait_for_pods(&cluster, &cluster.create(&object));
            draw(&cluster, label, namespace, name);
            explain(&stored);
            explain(&cluster.pods(namespace, &format!("app={name}"))[0]);
        }
    }

    upgrade_and_rebalance(&cluster);

    if flags.keep {
        println!("\nThe cluster stays up until Ctrl-C. In another shell:\n");
        println!("  export KUBECONFIG={}", shlex::try_quote(&cluster.kubeconfig.to_string_lossy()).unwrap());
        println!("  kubectl get pods -A -o wide");
        println!("  cargo run -- audit -A");
        println!("  cargo run -- drill");
        actix_web::rt::System::new().block_on(tokio::signal::ctrl_c()).unwrap();
    }
    ExitCode::SUCCESS
}

fn upgrade_and_rebalance(cluster: &Cluster) {
    println!("\nThe guarded api again, after each node has been drained and put back in turn");
    let api = cluster.get("/apis/apps/v1/namespaces/guarded/deployments/api");
    for node in NODES {
        cluster.cordon(node, true);
        for pod in cluster.pods("guarded", "app=api").iter().filter(|pod| pod["spec"]["nodeName"] == node) {
            cluster.evict(pod);
            let_watches_catch_up();
            wait_for_pods(cluster, &api);
        }
        cluster.cordon(node, false);
    }
    draw(cluster, "spreadguard.io/mode=enforce", "guarded", "api");
    cluster.label_namespace("guarded", &json!({"spreadguard.io/rebalance": "true"}));
    let moved = eventually("the move", || {
        items(&cluster.get("/api/v1/namespaces/guarded/events?fieldSelector=reason=PodMoved"))
            .pop()
            .ok_or_else(String::new)
    });
    draw(cluster, "spreadguard.io/rebalance=true", "guarded", "api");
    println!("    {}", moved["message"].as_str().unwrap().replace(": ", ":\n    "));
}

/// Returns the workload as it then is.
fn wait_for_pods(cluster: &Cluster, workload: &Value) -> Value {
    eventually("the pods to run", || {
        let stored = cluster.get(&harness::path_of(workload));
        let (status, replicas) = (&stored["status"], stored["spec"]["replicas"].as_u64());
        let ready = status["readyReplicas"].as_u64().or(status["numberReady"].as_u64());
        let is_done = ready > Some(0) && ready == replicas.or(status["desiredNumberScheduled"].as_u64());
        if is_done { Ok(stored) } else { Err(status.to_string()) }
    })
}

fn draw(cluster: &Cluster, label: &str, namespace: &str, app: &str) {
    let placement = cluster.placement(namespace, &format!("app={app}"));
    let cells = NODES.map(|node| format!("{node} {:5}", "●".repeat(*placement.get(node).unwrap_or(&0))));
    println!("  {label:31}{}", cells.concat().trim_end());
}

fn explain(object: &Value) {
    let Some(record) = object["metadata"]["annotations"]["spreadguard.io/applied"].as_str() else { return };
    for finding in serde_json::from_str::<Value>(record).unwrap()["findings"].as_array().unwrap() {
        let [rule, evidence, fix] = ["rule", "evidence", "fix"].map(|field| finding[field].as_str().unwrap());
        println!("    {rule}: {evidence}\n    fix: {fix}");
    }
}
