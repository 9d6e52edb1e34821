//! `cargo bench --bench drains [-- NODES]`: the time of a real eviction that is not held, against the same
//! under a webhook that allows everything, and the server's memory while 100 pods are held.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use actix_web::web::{self, Json};
use actix_web::{App, HttpServer};
use harness::kubelet::set_ready;
use harness::{Cluster, Webhook, drain_protection_manifests, free_port, side_by_side};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use support::{realistic_node, typical_pod, with, workload};

const EVICTIONS: usize = 200;
const HELD: usize = 100;
const AT_ONCE: usize = 4;
/// Under the webhook that allows everything, and under drain protection.
const NAMESPACES: [&str; 2] = ["peer", "protected"];
/// The first two nodes are cordoned. Each row has the nodes of three replicas, and evicts the first replica.
const ROWS: [(&str, [usize; 3]); 3] = [
    ("its siblings are on other nodes", [0, 2, 3]),
    ("its own node is not being drained", [2, 3, 4]),
    ("all its siblings are being drained too", [0, 0, 1]),
];

static PEER_CALLS: AtomicUsize = AtomicUsize::new(0);

fn main() {
    let nodes: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(5_000);
    let cluster = &Cluster::api_only();
    in_parallel(nodes, |number| cluster.create(&realistic_node(number)));
    NAMESPACES.iter().for_each(|namespace| cluster.add_namespace(namespace, None));
    let to_evict = ROWS.map(|(_, nodes)| {
        let name = |number: usize| format!("service-{}-{}-{number}", nodes[0], nodes[1]);
        NAMESPACES
            .map(|namespace| in_parallel(EVICTIONS, |number| deployment(cluster, namespace, &name(number), &nodes)))
    });
    let lone = in_parallel(HELD, |number| deployment(cluster, "protected", &format!("lone-{number}"), &[0]));
    ["node-0", "node-1"].iter().for_each(|node| cluster.set_unschedulable(node, true));

    let webhook = Webhook::start(env!("CARGO_BIN_EXE_spreadguard").as_ref(), cluster, &[]);
    webhook.register_for_evictions(cluster);
    start_the_peer(cluster);
    cluster.label_namespace("protected", &json!({"spreadguard.io/mode": "enforce"}));
    cluster.protect_drains("protected");
    sleep(Duration::from_secs(2));

    println!("{nodes} nodes{:>42}{:>13}{:>8}", "allow all", "spreadguard", "ratio");
    for ((what, _), [of_the_peer, ours]) in ROWS.iter().zip(&to_evict) {
        let times: Vec<_> = of_the_peer
            .iter()
            .zip(ours)
            .map(|pair| <[_; 2]>::from(pair).map(|pod| time_to_evict(cluster, pod)))
            .collect();
        let [peer, own] = [0, 1]
            .map(|side| *times.iter().map(|pair| pair[side]).collect::<Vec<_>>().select_nth_unstable(EVICTIONS / 2).1);
        println!("{what:42}{peer:>10.2?}{own:>13.2?}{:>8.2}", own.div_duration_f64(peer));
    }
    assert_eq!(PEER_CALLS.load(Ordering::Relaxed), ROWS.len() * EVICTIONS);

    let peak = || support::peak_mebibytes(webhook.process.id()).unwrap_or_default();
    let before = peak();
    // No controller runs here, so after ten seconds the replacements would be taken for refused.
    for _ in 0..3 {
        let answers = side_by_side(&lone, |pod| cluster.ask_to_evict(pod).status);
        assert_eq!(answers, [429; HELD]);
        sleep(Duration::from_secs(1));
    }
    assert_eq!(webhook.metric("held_pods"), HELD as u64);
    println!("peak memory: {before} MiB before, and {} MiB with {HELD} pods held", peak());
}

/// Serves and registers a webhook that allows everything, on the same HTTP and TLS libraries.
fn start_the_peer(cluster: &Cluster) {
    let certificate = CertificateDer::from_pem_file(cluster.file("tls.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(cluster.file("tls.key")).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
    let allow = async |Json(review): Json<Value>| {
        PEER_CALLS.fetch_add(1, Ordering::Relaxed);
        let response = json!({"uid": review["request"]["uid"], "allowed": true});
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    let port = free_port();
    std::thread::spawn(move || {
        let server =
            HttpServer::new(move || App::new().default_service(web::to(allow))).keep_alive(Duration::from_mins(2));
        let serving = async {
            server.tcp_nodelay(true).disable_signals().bind_rustls_0_23(("127.0.0.1", port), tls)?.run().await
        };
        actix_web::rt::System::new().block_on(serving).unwrap();
    });

    let path = harness::path_of(&drain_protection_manifests().pop().unwrap());
    let mut webhook = cluster.get(&path)["webhooks"][0].take();
    webhook["clientConfig"]["url"] = format!("https://127.0.0.1:{port}/").into();
    webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": "peer"}});
    webhook["name"] = "peer.example.com".into();
    cluster.post(path.rsplit_once('/').unwrap().0, &json!({"metadata": {"name": "peer"}, "webhooks": [webhook]}));
}

/// With a ready pod on each of these nodes. Returns the first.
fn deployment(cluster: &Cluster, namespace: &str, name: &str, nodes: &[usize]) -> Value {
    let named = |object: Value| {
        let object = serde_json::from_str(&object.to_string().replace(r#""api""#, &format!("{name:?}"))).unwrap();
        with(object, &json!({"metadata": {"namespace": namespace, "managedFields": null}}))
    };
    cluster.create(&named(workload("Deployment", nodes.len(), &json!({}))));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-abc"), "uid": name, "controller": true});
    let metadata = json!({"generateName": format!("{name}-abc-"), "ownerReferences": [owner]});
    let pods = nodes.iter().map(|node| {
        let pod =
            with(named(typical_pod(0)), &json!({"metadata": metadata, "spec": {"nodeName": format!("node-{node}")}}));
        let stored = cluster.create(&pod);
        set_ready(cluster, &stored, true);
        stored
    });
    pods.collect::<Vec<_>>().swap_remove(0)
}

fn time_to_evict(cluster: &Cluster, pod: &Value) -> Duration {
    // Or the watch events of one eviction would be handled during the next.
    sleep(Duration::from_millis(20));
    let started = Instant::now();
    let answer = cluster.ask_to_evict(pod);
    assert!(answer.is_ok() && answer.warnings.is_empty(), "{answer:?}");
    started.elapsed()
}

fn in_parallel(count: usize, each: impl Fn(usize) -> Value + Sync) -> Vec<Value> {
    side_by_side(0..AT_ONCE, |first| (first..count).step_by(AT_ONCE).map(&each).collect::<Vec<_>>()).concat()
}
