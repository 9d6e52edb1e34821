//! The programs of a control plane. They are stopped, and their files removed, when it is dropped.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::{Client, Process, Trust, binaries, eventually, free_port};

const CONTROLLERS: &str =
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,persistentvolume-binder,disruption";
const TLS_FILES: [&str; 2] = ["tls.crt", "tls.key"];
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, users: ['system:serviceaccount:spreadguard:spreadguard']}]";
const NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub struct ControlPlane {
    pub(super) api: Client,
    pub(super) certificate: String,
    pub(super) token: String,
    /// The scheduler and the controller manager, if they run.
    pub(super) controllers: Vec<Process>,
    pub(super) api_server: Option<Process>,
    pub(super) etcd: Process,
    pub(super) etcd_url: String,
    flags: Vec<String>,
    port: u16,
    pub(super) folder: TempDir,
}

impl ControlPlane {
    /// etcd, and an API server with these flags.
    pub fn start(flags: Vec<String>) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let folder = tempfile::Builder::new().prefix("spreadguard-").tempdir().unwrap();
        let (port, certificate) = (free_port(), identity.cert.pem());
        let token = format!("{:x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), port));
        for (name, text) in [
            ("tls.crt", certificate.as_str()),
            ("tls.key", &identity.signing_key.serialize_pem()),
            ("tls.pub", &identity.signing_key.public_key_pem()),
            ("tokens.csv", &format!("{token},admin,admin,system:masters\n")),
            ("audit-policy.yaml", AUDIT_POLICY),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }

        let [etcd_url, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd_flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --backend-batch-interval=5s --listen-client-urls={etcd_url} \
             --advertise-client-urls={etcd_url} --listen-peer-urls={peers}"
        );
        let mut plane = Self {
            api: Client::new(&format!("https://127.0.0.1:{port}"), Trust::Pem(&certificate), &token),
            controllers: Vec::new(),
            api_server: None,
            etcd: spawn_in(folder.path(), "etcd", &etcd_flags, &[]),
            certificate,
            token,
            etcd_url,
            flags,
            port,
            folder,
        };
        plane.start_api_server();
        plane
    }

    pub fn start_api_server(&mut self) {
        self.api_server = Some(self.api_server_on(self.port).0);
    }

    /// `more` are beside those of workloads.
    pub fn start_controllers(&mut self, more: &[&str]) {
        let folder = self.folder.path();
        std::fs::write(folder.join("kubeconfig"), self.kubeconfig(&self.token, "default")).unwrap();
        let common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500";
        let controllers = format!("--controllers={}", [&[CONTROLLERS], more].concat().join(","));
        self.controllers = vec![
            spawn_in(folder, "kube-scheduler", common, &[]),
            spawn_in(folder, "kube-controller-manager", common, &[controllers]),
        ];
    }

    pub fn api_server_on(&self, port: u16) -> (Process, Client) {
        let flags = format!(
            "--etcd-servers={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=127.96.0.0/24 --tls-cert-file=tls.crt \
             --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-issuer=https://127.0.0.1 --service-account-key-file=tls.pub \
             --service-account-signing-key-file=tls.key --enable-admission-plugins=PodNodeSelector \
             --enable-priority-and-fairness=false --etcd-count-metric-poll-period=0 \
             --audit-policy-file=audit-policy.yaml --audit-log-path=audit.log \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            self.etcd_url
        );
        let gates = std::env::var("SPREADGUARD_FEATURE_GATES").map(|gates| format!("--feature-gates={gates}"));
        let more: Vec<String> = self.flags.iter().cloned().chain(gates).collect();
        let mut process = spawn_in(self.folder.path(), "kube-apiserver", &flags, &more);
        let api = Client::new(&format!("https://127.0.0.1:{port}"), Trust::Pem(&self.certificate), &self.token);
        eventually("kube-apiserver", || {
            process.assert_running();
            api.probe("/readyz")?;
            NAMESPACES.iter().try_for_each(|name| api.probe(&format!("/api/v1/namespaces/{name}")).map(drop))
        });
        (process, api)
    }

    pub fn kubeconfig(&self, token: &str, namespace: &str) -> String {
        let cluster = json!({"server": self.api.url, "certificate-authority": self.folder.path().join("tls.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
        });
        config.to_string()
    }

    pub fn process_ids(&self) -> impl Iterator<Item = u32> {
        self.controllers.iter().chain(&self.api_server).chain([&self.etcd]).map(Process::id)
    }

    pub fn copy_tls_files_to(&self, folder: &Path) {
        for name in TLS_FILES {
            std::fs::copy(self.folder.path().join(name), folder.join(name)).unwrap();
        }
    }

    pub fn audit_log(&self) -> PathBuf {
        self.folder.path().join("audit.log")
    }
}

/// Its log goes into that folder.
fn spawn_in(folder: &Path, program: &str, flags: &str, more: &[String]) -> Process {
    let mut command = Command::new(binaries::find(program));
    command.args(flags.split(' ')).args(more).current_dir(folder);
    Process::spawn(&mut command, &folder.join(format!("{program}.log")))
}
