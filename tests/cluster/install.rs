//! The shipped manifests, with two processes that have only the shipped permissions, behind the fence if there can be one.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::requests::{Requests, granted_by};
use crate::{binary, one_per_zone, openshift, rebalance, wait_for_event};
use harness::{
    CONFIGURATIONS, Cluster, Connection, Webhook, eventually, eventually_equal, free_port, path_of, project_file,
    read_yaml, shipped_manifests,
};
use support::{APPLIED, HOSTNAME, NAMESPACE, annotation, node_terms, operators_pod, with, workload};

const SECRET: &str = "/api/v1/namespaces/spreadguard/secrets/spreadguard-tls";
const OWN_PODS: &str = "app.kubernetes.io/name=spreadguard";

pub struct Installation {
    /// The API server calls the first.
    pub replicas: [Webhook; 2],
    pub policy: PathBuf,
    flags: Vec<String>,
}

impl Installation {
    /// Applies the manifests with only the webhook's address changed, and runs what their pods would.
    pub fn new(cluster: &Cluster, flags: &[&str]) -> Self {
        let ports = [free_port(), free_port()];
        let mut manifests = shipped_manifests();
        let mut configuration =
            manifests.extract_if(.., |one| one["kind"] == "MutatingWebhookConfiguration").next().unwrap();
        configuration["webhooks"][0]["clientConfig"] = json!({"url": format!("https://127.0.0.1:{}/mutate", ports[0])});
        if cluster.has_admission_policies() {
            manifests.extend(fence());
        }
        for object in &manifests {
            let answer = cluster.call(
                "POST",
                &format!("{}?fieldValidation=Strict", path_of(object).rsplit_once('/').unwrap().0),
                object,
            );
            assert!(answer.is_ok() && answer.warnings.is_empty(), "{answer:?}");
        }
        let of_kind = |kind: &str| manifests.iter().find(|one| one["kind"] == kind).unwrap();
        let policy = cluster.write("policy.yaml", of_kind("ConfigMap")["data"]["policy.yaml"].as_str().unwrap());
        let shipped = of_kind("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let portable = shipped[1..]
            .iter()
            .map(|flag| flag.as_str().unwrap())
            .filter(|flag| !flag.contains("listen=") && !flag.contains("policy="))
            .filter(|flag| !flags.contains(&flag.split('=').next().unwrap()));
        let flags: Vec<&str> =
            portable.chain(["--policy", policy.to_str().unwrap()]).chain(flags.iter().copied()).collect();
        let kubeconfig = cluster.service_account("spreadguard", "spreadguard");
        let mut replicas = ports.map(|port| Webhook::spawn(binary(), cluster, &kubeconfig, port, &flags));

        for replica in &replicas {
            eventually("liveness", || replica.client.probe("/healthz"));
            assert!(replica.client.probe("/readyz").unwrap_err().contains("does not trust"));
        }
        cluster.create(&configuration);
        replicas.iter_mut().for_each(Webhook::wait_until_ready);
        replicas[0].wait_until_called(cluster);
        Self { flags: flags.iter().map(ToString::to_string).collect(), replicas, policy }
    }

    /// Kills both replicas, and starts them again.
    pub fn restart(&mut self, cluster: &Cluster) {
        let (kubeconfig, flags) =
            (cluster.service_account("spreadguard", "spreadguard"), self.flags.iter().map(|flag| &**flag));
        self.replicas.iter_mut().for_each(|replica| replica.process.kill());
        for replica in &mut self.replicas {
            *replica = Webhook::spawn(binary(), cluster, &kubeconfig, replica.port, &flags.clone().collect::<Vec<_>>());
            replica.wait_until_ready();
        }
    }

    /// The sum of a series over both replicas.
    pub fn metric(&self, series: &str) -> u64 {
        self.replicas.iter().map(|replica| replica.metric(series)).sum()
    }

    /// What each replica serves to a new connection that trusts only the `caBundle`.
    pub fn certificates(&self, cluster: &Cluster) -> [Vec<u8>; 2] {
        self.replicas
            .each_ref()
            .map(|replica| Connection::open(replica.port, &ca_bundle(cluster)).unwrap().certificate())
    }
}

pub fn fence() -> Vec<Value> {
    read_yaml(&project_file("manifests/fence.yaml"))
}

pub fn ca_bundle(cluster: &Cluster) -> String {
    let configuration = cluster.get(&format!("{CONFIGURATIONS}/spreadguard"));
    String::from_utf8(
        STANDARD.decode(configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or("")).unwrap(),
    )
    .unwrap()
}

#[test]
fn the_manifests_pass_restricted_and_run_on_one_node_or_apart() {
    let cluster = Cluster::start();
    cluster.add_workers(1);
    shipped_manifests().iter().for_each(|object| _ = cluster.create(object));
    cluster.expect_per_node("spreadguard", OWN_PODS, &[2]);
    let unrestricted = cluster.dry_run(&with(operators_pod(), &json!({"metadata": {"namespace": "spreadguard"}})));
    assert!(unrestricted.text.contains("violates PodSecurity"), "{unrestricted:?}");

    cluster.add_node(&json!({"metadata": {"name": "small"}}), 1);
    let deployment = "/apis/apps/v1/namespaces/spreadguard/deployments/spreadguard";
    cluster.wait_for_the_scheduler("small");
    cluster.patch(deployment, &json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}}));
    cluster.expect_per_node("spreadguard", OWN_PODS, &[1, 1]);
}

#[test]
fn its_own_replicas_part_by_hypervisor() {
    let cluster = Cluster::start();
    for (name, host, cpu) in [("roomy-0", "esx-1", "64"), ("roomy-1", "esx-1", "64"), ("tight", "esx-2", "40m")] {
        cluster
            .add_node(&json!({"metadata": {"name": name, "labels": {"node.cluster.x-k8s.io/esxi-host": host}}}), cpu);
    }
    cluster.wait_for_the_scheduler("tight");
    shipped_manifests().iter().for_each(|object| _ = cluster.create(object));
    cluster.expect_per_node("spreadguard", OWN_PODS, &[1, 1]);
    assert_eq!(cluster.placement("spreadguard", OWN_PODS).get("tight"), Some(&1));
}

/// As when Argo CD or Flux takes over what kubectl or Helm has installed.
#[test]
fn another_manager_can_apply_the_manifests_server_side() {
    let cluster = Cluster::api_only();
    let mut manifests = [shipped_manifests(), rebalance::permissions(), harness::drain_protection_manifests()].concat();
    manifests.extend(fence().into_iter().filter(|_| cluster.has_admission_policies()));
    for object in &manifests {
        cluster.create(object);
        cluster.call("APPLY", &format!("{}?fieldManager=other", path_of(object)), object).json();
    }
}

#[test]
fn two_replicas_share_a_certificate_and_use_every_permission_and_no_other() {
    let (cluster, requests) = Requests::of_a_new_cluster();
    cluster.add_workers(3);
    cluster.add_namespace(NAMESPACE, Some("preview"));
    let installation = Installation::new(&cluster, &[]);

    let [first, second] = installation.certificates(&cluster);
    assert_eq!(first, second);
    assert_eq!(cluster.get(SECRET)["metadata"]["ownerReferences"][0]["kind"], "MutatingWebhookConfiguration");
    fixes_workloads(&cluster);
    rescues(&cluster, &installation);
    restores_its_ca_bundle(&cluster);
    assert_eq!(installation.certificates(&cluster), [first, second]);

    let mut granted = granted_by(&shipped_manifests());
    // Everyone may ask this.
    granted.insert("create selfsubjectaccessreviews".to_owned());
    assert_eq!(requests.permissions(), granted);
    let log = installation.replicas.each_ref().map(|replica| replica.process.log()).concat();
    assert!(!log.lines().any(|line| line.contains("forbidden") && !line.contains("cannot list")), "{log}");
}

fn fixes_workloads(cluster: &Cluster) {
    assert!(annotation(&cluster.dry_run(&operators_pod()).json(), APPLIED).is_null());
    for namespace in [NAMESPACE, "kube-system"] {
        cluster.patch(
            &format!("/api/v1/namespaces/{namespace}"),
            &json!({"metadata": {"labels": {"spreadguard.io/mode": "enforce"}}}),
        );
    }
    cluster.create(&one_per_zone("Deployment"));
    cluster.expect_per_node(NAMESPACE, "spreadguard.io/remedy=hard", &[1, 1, 1]);
    wait_for_event(cluster, "PlacementFixed", "Deployment");
    assert!(
        annotation(
            &cluster.dry_run(&with(operators_pod(), &json!({"metadata": {"namespace": "kube-system"}}))).json(),
            APPLIED
        )
        .is_null()
    );

    let own = json!({"spec": {"selector": {"matchLabels": {"app": "agent"}}, "template": {"metadata": {"labels": {"app": "agent"}}}}});
    cluster.create(&with(
        workload("DaemonSet", 0, &node_terms(&format!("kubernetes.io/os In linux | {HOSTNAME} NotIn worker-0"))),
        &own,
    ));
    wait_for_event(cluster, "PlacementFixed", "DaemonSet");

    cluster.create(&openshift::revision(1, 0, &json!({})));
    let of_a_config = with(operators_pod(), &json!({"metadata": {"ownerReferences": [openshift::owner(1)]}}));
    assert!(annotation(&cluster.dry_run(&of_a_config).json(), APPLIED).is_object());

    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk"});
    cluster.post(
        &format!("/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims"),
        &json!({"metadata": {"name": "data"}, "spec": claim}),
    );
    let volumes = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    assert_eq!(annotation(&cluster.dry_run(&with(operators_pod(), &volumes)).json(), APPLIED)["hard"], true);
}

fn rescues(cluster: &Cluster, installation: &Installation) {
    std::fs::write(&installation.policy, "rescue: {after: 3s}").unwrap();
    cluster.add_node(&json!({"metadata": {"name": "tiny"}}), 0);
    installation.replicas[0].expect_metric("nodes", 4);
    let members = one_per_zone("StatefulSet").to_string().replace(r#""app":"api""#, r#""app":"db""#);
    let containers = json!([{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]);
    cluster.create(&with(
        serde_json::from_str(&members).unwrap(),
        &json!({"spec": {"replicas": 4, "template": {"spec": {"containers": containers}}}}),
    ));
    cluster.expect_per_node(NAMESPACE, "app=db", &[2, 1, 1]);
    wait_for_event(cluster, "PodRescued", "StatefulSet");
    assert_eq!(installation.metric(r#"rescues_total{result="removed"}"#), 1);
}

/// What `helm upgrade --force`, a GitOps sync or a careless hand can do.
fn restores_its_ca_bundle(cluster: &Cluster) {
    let (bundle, data) = (ca_bundle(cluster), cluster.get(SECRET)["data"].clone());
    let mut configuration = cluster.get(&format!("{CONFIGURATIONS}/spreadguard"));
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = Value::Null;
    cluster.call("PUT", &path_of(&configuration), &configuration).json();
    eventually_equal("the caBundle", &bundle, || ca_bundle(cluster));

    let stored = || cluster.probe(SECRET).map(|answer| answer.json()["data"].clone()).unwrap_or_default();
    cluster.patch(SECRET, &json!({"data": {"tls.key": STANDARD.encode("junk")}}));
    eventually_equal("the damaged Secret", &data, stored);
    cluster.delete(SECRET);
    eventually_equal("the deleted Secret", &data, stored);
}
