//! `spreadguard serve`, and its registration with the API server.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Client, Cluster, Process, Trust, eventually, eventually_equal, free_port, project_file, read_yaml};

pub const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

pub struct Webhook {
    pub process: Process,
    pub port: u16,
    pub client: Client,
    metrics: Client,
}

pub fn shipped_manifests() -> Vec<Value> {
    read_yaml(&project_file("manifests/spreadguard.yaml"))
}

pub fn drain_protection_manifests() -> Vec<Value> {
    read_yaml(&project_file("manifests/protect-drains.yaml"))
}

impl Webhook {
    /// With the cluster's own certificate and full permissions. It is ready and registered on return.
    pub fn start(binary: &Path, cluster: &Cluster, flags: &[&str]) -> Self {
        let mut webhook = Self::with_files(binary, cluster, flags);
        webhook.wait_until_ready();
        // A failed call fails the request, so that it shows.
        webhook.register(cluster, "Fail");
        webhook
    }

    pub fn with_files(binary: &Path, cluster: &Cluster, flags: &[&str]) -> Self {
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| cluster.file(name).display().to_string());
        Self::spawn(
            binary,
            cluster,
            &cluster.kubeconfig,
            free_port(),
            &[&["--tls-cert", &certificate, "--tls-key", &key], flags].concat(),
        )
    }

    pub fn spawn(binary: &Path, cluster: &Cluster, kubeconfig: &Path, port: u16, flags: &[&str]) -> Self {
        let (address, metrics) = (format!("127.0.0.1:{port}"), format!("127.0.0.1:{}", free_port()));
        let mut command = Command::new(binary);
        command
            .args(["serve", "--listen", &address, "--metrics-listen", &metrics, "--kubeconfig"])
            .arg(kubeconfig)
            .args(flags);
        Self {
            process: Process::spawn(&mut command, &cluster.file(&format!("webhook-{port}.log"))),
            port,
            client: Client::new(&format!("https://{address}"), Trust::Anyone, ""),
            metrics: Client::new(&format!("http://{metrics}"), Trust::Anyone, ""),
        }
    }

    pub fn wait_until_ready(&mut self) {
        eventually("the webhook", || {
            self.process.assert_running();
            self.client.probe("/readyz").map_err(|error| format!("{error}\n{}", self.process.log_tail()))
        });
    }

    /// The shipped configuration, pointed at this process.
    pub fn register(&self, cluster: &Cluster, failure_policy: &str) {
        let mut configuration =
            shipped_manifests().into_iter().find(|one| one["kind"] == "MutatingWebhookConfiguration").unwrap();
        let webhook = &mut configuration["webhooks"][0];
        webhook["clientConfig"] =
            json!({"url": format!("{}/mutate", self.client.url), "caBundle": STANDARD.encode(&cluster.certificate)});
        webhook["failurePolicy"] = failure_policy.into();
        if failure_policy == "Fail" {
            webhook["timeoutSeconds"] = 30.into();
        }
        cluster.create(&configuration);
        self.wait_until_called(cluster);
    }

    /// The shipped configuration for evictions, pointed at this process.
    pub fn register_for_evictions(&self, cluster: &Cluster) {
        let mut configuration = drain_protection_manifests().pop().unwrap();
        configuration["webhooks"][0]["clientConfig"] =
            json!({"url": format!("{}/evict", self.client.url), "caBundle": STANDARD.encode(&cluster.certificate)});
        cluster.create(&configuration);
    }

    /// Pods are then admitted as written, as under the shipped failure policy.
    pub fn kill(&mut self, cluster: &Cluster) {
        cluster.delete(&format!("{CONFIGURATIONS}/spreadguard"));
        super::let_watches_catch_up();
        self.process.kill();
    }

    /// The API server learns of a configuration a moment after storing it.
    pub fn wait_until_called(&self, cluster: &Cluster) {
        cluster.call(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "canary", "labels": {"spreadguard.io/mode": "enforce"}}}),
        );
        self.wait_until_called_for(cluster, "canary");
    }

    /// Likewise of a namespace's label.
    pub fn wait_until_called_for(&self, cluster: &Cluster, namespace: &str) {
        let spec =
            json!({"nodeSelector": {"kubernetes.io/os": "none"}, "containers": [{"name": "main", "image": "none"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "canary", "namespace": namespace}, "spec": spec});
        let before = self.metric("review_duration_seconds_count");
        eventually("the API server to call the webhook", || {
            let answer = cluster.dry_run(&pod);
            if self.metric("review_duration_seconds_count") > before { Ok(()) } else { Err(format!("{answer:?}")) }
        });
    }

    pub fn metrics(&self) -> String {
        eventually("metrics", || self.metrics.probe("/metrics")).text
    }

    /// The whole part of one series, named without the prefix and with its labels.
    #[track_caller]
    pub fn metric(&self, series: &str) -> u64 {
        let (all, start) = (self.metrics(), format!("spreadguard_{series} "));
        let value =
            all.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_else(|| panic!("no {series} in\n{all}"));
        value.split('.').next().unwrap().parse().unwrap()
    }

    #[track_caller]
    pub fn expect_metric(&self, series: &str, wanted: u64) {
        eventually_equal(series, &wanted, || self.metric(series));
    }
}

impl Client {
    /// Labels a namespace that has a mode, and waits until drain protection answers for it.
    pub fn protect_drains(&self, namespace: &str) {
        self.label_namespace(namespace, &json!({"spreadguard.io/protect-drains": "true"}));
        self.wait_until_drain_protection_answers(namespace, "spreadguard-probe-0");
    }

    /// `probe` is a pod's name that begins with `spreadguard-probe-`.
    pub fn wait_until_drain_protection_answers(&self, namespace: &str, probe: &str) {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": probe}});
        let path = format!("/api/v1/namespaces/{namespace}/pods/{probe}/eviction?dryRun=All");
        eventually("drain protection to answer", || {
            let answer = self.call("POST", &path, &eviction);
            if answer.warnings.concat().contains("probe heard") { Ok(()) } else { Err(format!("{answer:?}")) }
        });
    }
}
