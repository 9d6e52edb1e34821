//! A cluster whose API server cannot reach pod addresses, as on EKS with an overlay network.

use std::process::Command;

use serde_json::json;

use crate::site::Site;
use harness::{eventually_equal, path_of};

/// The API server calls the webhook by its Service's address. The kubelet's probes do not, and go on working.
const BARRIER: &str = "OUTPUT --protocol tcp --destination 10.244.0.0/24 --dport 8443 --match conntrack \
                       --ctorigdst 10.96.0.0/24 --jump REJECT --reject-with tcp-reset";
/// The nodes' own address is in the pods' range here.
const EXCEPTION: &str = "OUTPUT --destination 10.244.0.1 --jump ACCEPT";

pub fn host_network_helps_where_pods_cannot_be_reached(site: &Site) {
    site.helm("test spreadguard --logs").unwrap();
    assert!(log_of_the_test(site).contains("It calls drain protection for evictions there too."));

    iptables("--insert");
    assert_eq!(site.create_a_pod(), "unpatched");
    site.helm("test spreadguard").unwrap_err();
    let log = log_of_the_test(site);
    assert!(log.contains("does not call the webhook") && log.contains("hostNetwork=true"), "{log}");

    // The two nodes share one network, so only one replica can have the ports.
    site.label_namespace("spreadguard", &json!({"pod-security.kubernetes.io/enforce": "privileged"}));
    let flags = "--reuse-values --wait --timeout 2m --set hostNetwork=true,replicas=1,ports.metrics=18080";
    site.helm(&format!("upgrade spreadguard manifests/chart {flags}")).unwrap();
    eventually_equal("a call on the node's address", &"patched", || site.create_a_pod());
    site.helm("test spreadguard").unwrap();

    iptables("--delete");
    site.label_namespace("spreadguard", &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
}

fn log_of_the_test(site: &Site) -> String {
    let pod = site.pods("spreadguard", "app.kubernetes.io/name=spreadguard-test").remove(0);
    site.probe(&format!("{}/log", path_of(&pod))).unwrap().text
}

/// In the test's own network namespace.
fn iptables(action: &str) {
    for rule in [BARRIER, EXCEPTION] {
        assert!(Command::new("iptables").arg(action).args(rule.split(' ')).status().unwrap().success());
    }
}
