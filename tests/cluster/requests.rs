//! What the shipped service account has asked of the API server, from its audit log.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;

use harness::{Cluster, eventually};

pub struct Requests(PathBuf);

impl Requests {
    pub fn of_a_new_cluster() -> (Cluster, Self) {
        let cluster = Cluster::start();
        let requests = Self(cluster.audit_log());
        (cluster, requests)
    }

    /// Each as `VERB RESOURCE`, in order.
    pub fn all(&self) -> Vec<String> {
        let log = std::fs::read_to_string(&self.0).unwrap();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let each = entries.filter(|entry| entry["stage"] == "RequestReceived").map(|entry| {
            let path = ["resource", "subresource"].map(|part| entry["objectRef"][part].as_str());
            format!("{} {}", entry["verb"].as_str().unwrap(), path.into_iter().flatten().collect::<Vec<_>>().join("/"))
        });
        each.collect()
    }

    /// Waits until so many more of these have been made. That takes as much longer as the machine is slow.
    #[track_caller]
    pub fn wait_for_more(&self, more: usize, request: &str) {
        let made = || self.all().into_iter().filter(|one| one == request).count();
        let wanted = made() + more;
        eventually(request, || if made() >= wanted { Ok(()) } else { Err(format!("{} of {wanted}", made())) });
    }

    pub fn permissions(&self) -> BTreeSet<String> {
        self.all().into_iter().collect()
    }
}

pub fn granted_by(manifests: &[Value]) -> BTreeSet<String> {
    let words = |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap() };
    let roles = manifests.iter().filter(|one| one["kind"] == "Role" || one["kind"] == "ClusterRole");
    let each = roles.flat_map(|role| role["rules"].as_array().unwrap()).flat_map(|rule| {
        let resources = words(&rule["resources"]);
        words(&rule["verbs"])
            .into_iter()
            .flat_map(move |verb| resources.clone().into_iter().map(move |one| format!("{verb} {one}")))
    });
    each.collect()
}
