//! The control plane. Everything that it starts is stopped and removed when it is dropped.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Client, Process, Trust, binaries, eventually, free_port, kubelet};

const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,persistentvolume-binder,disruption";

#[derive(Default)]
pub struct Setup {
    /// Without the scheduler and the controllers, it starts sooner and nothing happens by itself.
    pub api_only: bool,
    pub api_server_flags: Vec<String>,
}

pub struct Cluster {
    pub api: Client,
    /// In PEM. The API server serves it, and so does a webhook that is given files.
    pub certificate: String,
    pub kubeconfig: PathBuf,
    token: String,
    port: u16,
    etcd_port: u16,
    setup: Setup,
    api_server: Option<Process>,
    others: Vec<Process>,
    start_up: Arc<kubelet::StartUp>,
    folder: TempDir,
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl Cluster {
    pub fn start() -> Self {
        Self::with(Setup::default())
    }

    pub fn api_only() -> Self {
        Self::with(Setup { api_only: true, ..Setup::default() })
    }

    pub fn with(setup: Setup) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let folder = tempfile::Builder::new().prefix("spreadguard-").tempdir().unwrap();
        let (port, certificate) = (free_port(), identity.cert.pem());
        let token = format!("{:x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), port));
        let mut cluster = Self {
            api: Client::new(&format!("https://127.0.0.1:{port}"), Trust::Pem(&certificate), &token),
            kubeconfig: PathBuf::new(),
            etcd_port: free_port(),
            api_server: None,
            others: Vec::new(),
            start_up: Arc::new(Some(Duration::ZERO).into()),
            certificate,
            token,
            port,
            setup,
            folder,
        };
        cluster.write("tls.crt", &cluster.certificate);
        cluster.write("tls.key", &identity.signing_key.serialize_pem());
        cluster.write("tls.pub", &identity.signing_key.public_key_pem());
        cluster.write("tokens.csv", &format!("{},admin,admin,system:masters\n", cluster.token));
        cluster.kubeconfig = cluster.kubeconfig_for("admin", &cluster.token, "default");

        let (clients, peers) =
            (format!("http://127.0.0.1:{}", cluster.etcd_port), format!("http://127.0.0.1:{}", free_port()));
        let etcd = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers}"
        );
        cluster.others.push(cluster.spawn("etcd", &etcd, &[]));
        cluster.start_api_server();
        if !cluster.setup.api_only {
            let common = "--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500";
            cluster.others.push(cluster.spawn("kube-scheduler", common, &[]));
            cluster.others.push(cluster.spawn(
                "kube-controller-manager",
                &format!("{common} --controllers={CONTROLLERS}"),
                &[],
            ));
            let (api, start_up) = (cluster.api.clone(), Arc::downgrade(&cluster.start_up));
            std::thread::spawn(move || kubelet::run(&api, &start_up));
        }
        cluster
    }

    pub fn start_api_server(&mut self) {
        self.api_server = Some(self.api_server_on(self.port).0);
    }

    pub fn api_server(&self) -> &Process {
        self.api_server.as_ref().unwrap()
    }

    pub fn etcd(&self) -> &Process {
        &self.others[0]
    }

    pub fn controller_manager(&self) -> &Process {
        &self.others[2]
    }

    /// How long pods take to become ready from now on. With `None`, they do not until this is called again.
    pub fn set_start_up(&self, time: Option<Duration>) {
        *self.start_up.lock().unwrap() = time;
        items(&self.get("/api/v1/pods")).iter().for_each(|pod| kubelet::tend(self, pod, time));
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Another API server on the same etcd, which nothing else knows the address of.
    pub fn api_server_on(&self, port: u16) -> (Process, Client) {
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:{} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=127.96.0.0/24 --tls-cert-file=tls.crt \
             --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-issuer=https://127.0.0.1 --service-account-key-file=tls.pub \
             --service-account-signing-key-file=tls.key --enable-admission-plugins=PodNodeSelector \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            self.etcd_port
        );
        let mut process = self.spawn("kube-apiserver", &flags, &self.setup.api_server_flags);
        let api = Client::new(&format!("https://127.0.0.1:{port}"), Trust::Pem(&self.certificate), &self.token);
        eventually("kube-apiserver", || {
            process.assert_running();
            api.probe("/readyz").and_then(|_| api.probe("/api/v1/namespaces/default"))
        });
        (process, api)
    }

    fn spawn(&self, program: &str, flags: &str, more: &[String]) -> Process {
        let mut command = Command::new(binaries::find(program));
        Process::spawn(
            command.args(flags.split(' ')).args(more).current_dir(&self.folder),
            &self.file(&format!("{program}.log")),
        )
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.file(name), text).unwrap();
        self.file(name)
    }

    fn kubeconfig_for(&self, user: &str, token: &str, namespace: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": self.api.url, "certificate-authority": self.file("tls.crt")}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user, "namespace": namespace}}],
        });
        self.write(&format!("{user}.kubeconfig"), &config.to_string())
    }

    /// A kubeconfig with an existing service account's token.
    pub fn service_account(&self, namespace: &str, name: &str) -> PathBuf {
        let issued =
            self.post(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"), &json!({"spec": {}}));
        self.kubeconfig_for(name, issued["status"]["token"].as_str().unwrap(), namespace)
    }

    /// `object` says where it goes: its apiVersion, kind and namespace.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.post(path_of(object).rsplit_once('/').unwrap().0, object)
    }

    #[track_caller]
    pub fn dry_run(&self, object: &Value) -> super::Answer {
        self.call("POST", &format!("{}?dryRun=All", path_of(object).rsplit_once('/').unwrap().0), object)
    }

    pub fn add_namespace(&self, name: &str, mode: Option<&str>) {
        let labels = mode.map(|mode| json!({"spreadguard.io/mode": mode}));
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}}));
    }

    /// A value of `null` removes the label.
    pub fn label_namespace(&self, name: &str, labels: &Value) {
        self.patch(&format!("/api/v1/namespaces/{name}"), &json!({"metadata": {"labels": labels}}));
    }

    /// Gives a node its status, with any resources that it names, and the labels that a kubelet would.
    pub fn add_node(&self, node: &Value, cpu: impl std::fmt::Display) {
        let mut node = node.clone();
        let name = node["metadata"]["name"].clone();
        for (key, value) in [("kubernetes.io/hostname", name), ("kubernetes.io/os", "linux".into())] {
            if node["metadata"]["labels"][key].is_null() {
                node["metadata"]["labels"][key] = value;
            }
        }
        let mut room = json!({"cpu": cpu.to_string(), "memory": "256Gi", "pods": "250"});
        room.as_object_mut().unwrap().extend(node["status"]["allocatable"].as_object().cloned().unwrap_or_default());
        node["status"] =
            json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        self.post("/api/v1/nodes", &node);
    }

    /// `worker-0`, `worker-1` and so on, without zones.
    pub fn add_workers(&self, count: usize) {
        (0..count).for_each(|index| self.add_node(&json!({"metadata": {"name": format!("worker-{index}")}}), 64));
    }

    pub fn pods(&self, namespace: &str, selector: &str) -> Vec<Value> {
        items(&self.get(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")))
    }

    /// Pods by node. Those that are not scheduled are under `Pending`.
    pub fn placement(&self, namespace: &str, selector: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for pod in self.pods(namespace, selector) {
            *counts.entry(pod["spec"]["nodeName"].as_str().unwrap_or("Pending").to_owned()).or_default() += 1;
        }
        counts
    }

    /// Waits until no pod is Pending, and the nodes that have any hold these numbers, largest first.
    #[track_caller]
    pub fn expect_per_node(&self, namespace: &str, selector: &str, wanted: &[usize]) {
        eventually("pods to be placed", || {
            let placement = self.placement(namespace, selector);
            let mut counts: Vec<usize> = placement.values().copied().collect();
            counts.sort_unstable_by(|a, b| b.cmp(a));
            if counts == wanted && !placement.contains_key("Pending") { Ok(()) } else { Err(format!("{placement:?}")) }
        });
    }
}

/// The items of a list, each with the type that the list only gives once.
pub fn items(list: &Value) -> Vec<Value> {
    let mut items = list["items"].as_array().cloned().unwrap_or_default();
    for item in items.iter_mut().filter(|item| item.get("kind").is_none()) {
        item["apiVersion"] = list["apiVersion"].clone();
        item["kind"] = list["kind"].as_str().unwrap().trim_end_matches("List").into();
    }
    items
}

pub fn path_of(object: &Value) -> String {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase());
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    let plural = if kind.ends_with('s') { "es" } else { "s" };
    format!("/{root}/{version}{scope}/{kind}{plural}/{}", object["metadata"]["name"].as_str().unwrap_or_default())
}
