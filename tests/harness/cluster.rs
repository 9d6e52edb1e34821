//! The control plane. Everything that it starts is stopped and removed when it is dropped.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::{Client, Process, Trust, binaries, eventually, free_port, items, kubelet};

const CONTROLLERS: &str =
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,persistentvolume-binder,disruption";

#[derive(Default)]
pub struct Setup {
    /// Without the scheduler and the controllers, it starts sooner and nothing happens by itself.
    pub api_only: bool,
    pub api_server_flags: Vec<String>,
    /// Beside those of workloads.
    pub controllers: Vec<&'static str>,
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
    kubelets: Arc<Mutex<kubelet::Behaviour>>,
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
            kubelets: Arc::default(),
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
                &format!(
                    "{common} --controllers={}",
                    [&[CONTROLLERS], &cluster.setup.controllers[..]].concat().join(",")
                ),
                &[],
            ));
            let (api, behaviour) = (cluster.api.clone(), Arc::downgrade(&cluster.kubelets));
            std::thread::spawn(move || kubelet::run(&api, &behaviour));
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

    pub fn scheduler(&self) -> &Process {
        &self.others[1]
    }

    pub fn controller_manager(&self) -> &Process {
        &self.others[2]
    }

    /// How long pods take to become ready from now on. With `None`, they do not until this is called again.
    pub fn set_start_up(&self, time: Option<Duration>) {
        self.kubelets.lock().unwrap().start_up = time;
        let behaviour = self.kubelets.lock().unwrap().clone();
        items(&self.get("/api/v1/pods")).iter().for_each(|pod| kubelet::tend(self, pod, &behaviour));
    }

    pub fn break_new_pods(&self, nodes: Option<Vec<String>>, ready_for: Duration) {
        self.kubelets.lock().unwrap().breakages.push(kubelet::Breakage { nodes, ready_for });
    }

    pub(super) fn reset_kubelets(&self) {
        *self.kubelets.lock().unwrap() = kubelet::Behaviour::default();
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
             --enable-priority-and-fairness=false --etcd-count-metric-poll-period=0 \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            self.etcd_port
        );
        let gates = std::env::var("SPREADGUARD_FEATURE_GATES").map(|gates| format!("--feature-gates={gates}"));
        let more: Vec<String> = self.setup.api_server_flags.iter().cloned().chain(gates).collect();
        let mut process = self.spawn("kube-apiserver", &flags, &more);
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
        self.kubeconfig_for(name, &self.token_of(namespace, name), namespace)
    }

    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        self.post(&path, &json!({"spec": {}}))["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Whether it succeeded, and all that it printed.
    pub fn kubectl(&self, words: &str) -> (bool, String) {
        let mut command = Command::new(binaries::find("kubectl"));
        command
            .args(words.split_whitespace())
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.file("cache"));
        let output = command.output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// From Kubernetes 1.30.
    pub fn has_admission_policies(&self) -> bool {
        self.probe("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies").is_ok()
    }
}
