//! The control plane of one test. The test's files go when it is dropped.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::control_plane::ControlPlane;
use super::{Client, Process, binaries, items, kubelet, pool};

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
    /// `None` only while it is being dropped.
    plane: Option<ControlPlane>,
    /// What its etcd held at the start. `None` if it is not fit to serve another test.
    first_contents: Mutex<Option<pool::Contents>>,
    kubelets: Arc<Mutex<kubelet::Behaviour>>,
    folder: TempDir,
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let (Some(plane), Some(contents)) = (self.plane.take(), self.first_contents.get_mut().unwrap().take())
            && !std::thread::panicking()
        {
            pool::give_back(plane, contents);
        }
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
        let (mut plane, first_contents) = if setup.api_server_flags.is_empty() && setup.controllers.is_empty() {
            let (plane, contents) = pool::take();
            (plane, Some(contents))
        } else {
            (ControlPlane::start(setup.api_server_flags), None)
        };
        let kubelets = Arc::default();
        if setup.api_only {
            plane.controllers.clear();
        } else {
            if plane.controllers.is_empty() {
                plane.start_controllers(&setup.controllers);
            }
            let (api, behaviour) = (plane.api.clone(), Arc::downgrade(&kubelets));
            std::thread::spawn(move || kubelet::run(&api, &behaviour));
        }
        let folder = tempfile::Builder::new().prefix("spreadguard-").tempdir().unwrap();
        plane.copy_tls_files_to(folder.path());
        let kubeconfig = folder.path().join("admin.kubeconfig");
        std::fs::write(&kubeconfig, plane.kubeconfig(&plane.token, "default")).unwrap();
        Self {
            api: plane.api.clone(),
            certificate: plane.certificate.clone(),
            kubeconfig,
            plane: Some(plane),
            first_contents: Mutex::new(first_contents),
            kubelets,
            folder,
        }
    }

    fn plane(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }

    /// The test may stop one of its programs, so no other test gets it afterwards.
    fn keep_the_plane(&self) -> &ControlPlane {
        *self.first_contents.lock().unwrap() = None;
        self.plane()
    }

    pub fn stop_api_server(&mut self) {
        self.keep_the_plane();
        self.plane.as_mut().unwrap().api_server = None;
    }

    pub fn start_api_server(&mut self) {
        self.plane.as_mut().unwrap().start_api_server();
    }

    /// Another API server on the same etcd, which nothing else knows the address of.
    pub fn api_server_on(&self, port: u16) -> (Process, Client) {
        self.plane().api_server_on(port)
    }

    pub fn api_server(&self) -> &Process {
        self.keep_the_plane().api_server.as_ref().unwrap()
    }

    pub fn etcd(&self) -> &Process {
        &self.keep_the_plane().etcd
    }

    pub fn scheduler(&self) -> &Process {
        &self.keep_the_plane().controllers[0]
    }

    pub fn controller_manager(&self) -> &Process {
        &self.keep_the_plane().controllers[1]
    }

    /// It has the requests of the shipped service account.
    pub fn audit_log(&self) -> PathBuf {
        self.plane().audit_log()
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

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.file(name), text).unwrap();
        self.file(name)
    }

    /// A kubeconfig with an existing service account's token.
    pub fn service_account(&self, namespace: &str, name: &str) -> PathBuf {
        self.write(&format!("{name}.kubeconfig"), &self.plane().kubeconfig(&self.token_of(namespace, name), namespace))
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
