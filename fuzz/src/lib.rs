//! The cluster that the fuzzers judge their input on.

use serde_json::json;
use spreadguard::internals::Sandbox;

#[must_use]
pub fn sandbox() -> Sandbox {
    let node = |name: &str, zone: Option<&str>, arch: &str, taint: Option<&str>| {
        let mut labels =
            json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": arch});
        if let Some(zone) = zone {
            labels["zone"] = zone.into();
        }
        json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taint.map(|key| [json!({"key": key, "effect": "NoSchedule"})])}})
    };
    let nodes = [
        node("a", Some("1"), "amd64", None),
        node("b", Some("2"), "amd64", None),
        node("c", None, "arm64", None),
        node("d", Some("3"), "amd64", Some("gpu")),
    ];
    let mut sandbox = Sandbox::new(nodes);
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": "api"}}});
    sandbox.set_controller(&json!({"kind": "StatefulSet", "metadata": {"name": "api"}, "spec": spec}));
    sandbox
}
