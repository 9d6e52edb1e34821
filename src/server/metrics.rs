//! Prometheus metrics. Every label value is a constant of ours, so the number of series is bounded.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::policy::{Finding, Outcome, RULES};

type Label = (&'static str, &'static str);
type Seconds = Gauge<f64, AtomicU64>;

pub struct Metrics {
    registry: Registry,
    pub reviews: Results,
    pub review_seconds: Histogram,
    findings: Family<[Label; 2], Counter>,
    pub nodes: Gauge,
    pub cache_age: Seconds,
    pub cache_stale: Gauge,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
    pub certificate_trusted: Gauge,
    pub policy_valid: Gauge,
    pub lookups: Results,
    pub events: Results,
    pub rescues: Results,
    pub rebalance_leader: Gauge,
    pub stacked_workloads: Gauge,
    pub moves: Results,
    pub moves_paused: Gauge,
    pub deletion_costs: Results,
    pub evictions: Results,
    pub held_pods: Gauge,
    pub holds: Results,
    pub hold_seconds: Histogram,
}

/// A counter by `result`. Each series starts at 0, so that an alert sees its first increase.
pub struct Results(Family<[Label; 1], Counter>);

impl Results {
    pub fn count(&self, result: &'static str) {
        self.0.get_or_create(&[("result", result)]).inc();
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("spreadguard");
        let to = &mut registry;
        let reviews = [
            "patched",
            "previewed",
            "unchanged",
            "ignored",
            "stale",
            "unreadable",
            "too_large",
            "panicked",
            "rejected",
        ];
        let findings = register_findings(to);
        let review_seconds = Histogram::new(exponential_buckets(0.000_025, 4.0, 10));
        to.register("review_duration_seconds", "Time from a review's first byte to its answer", review_seconds.clone());
        let moves = ["moved", "futile", "unready", "abandoned", "refused", "failed"];
        let stacked = "Stacked workloads in namespaces that ask for rebalancing; 0 but on the leader";
        let rescues = "Removals of pods that a hard remedy kept unscheduled";
        let paused = "1 on the leader while all moves are stopped after repeated failures";
        let evictions = ["allowed", "held", "previewed", "unprotected", "unsure"];
        let hold_seconds = Histogram::new([5.0, 10.0, 20.0, 30.0, 60.0, 90.0, 120.0, 180.0, 300.0, 600.0]);
        to.register("hold_duration_seconds", "Time for which a pod's eviction was held", hold_seconds.clone());
        Self {
            hold_seconds,
            evictions: results(to, "evictions", "Reviews of evictions", &evictions),
            held_pods: add(to, "held_pods", "Pods whose eviction is being held"),
            holds: results(
                to,
                "holds",
                "Holds of evictions that have ended",
                &["spared", "limit", "futile", "called_off"],
            ),
            findings,
            review_seconds,
            reviews: results(to, "reviews", "Admission reviews", &reviews),
            nodes: add(to, "nodes", "Nodes in the index"),
            cache_age: add(to, "cache_age_seconds", "Time since the API server last confirmed nodes and namespaces"),
            cache_stale: add(to, "cache_stale", "1 while objects are left alone because the cache is too old"),
            certificate_expiry: add(to, "certificate_expiry_timestamp_seconds", "When the serving certificate expires"),
            certificate_errors: add(to, "certificate_errors", "Failures to renew or reload the certificate"),
            certificate_trusted: add(to, "certificate_trusted", "0 while the API server cannot trust it"),
            policy_valid: add(to, "policy_valid", "0 while the policy file is bad and the last good one is in force"),
            lookups: results(to, "lookups", "Look-ups of owners, volumes and namespaces", &["ok", "failed"]),
            events: results(to, "events", "Kubernetes Events", &["written", "failed", "dropped"]),
            rescues: results(to, "rescues", rescues, &["removed", "failed"]),
            rebalance_leader: add(to, "upkeep_leader", "1 on the replica that rebalances"),
            stacked_workloads: add(to, "stacked_workloads", stacked),
            moves: results(to, "moves", "Moves of stacked pods", &moves),
            moves_paused: add(to, "moves_paused", paused),
            deletion_costs: results(to, "deletion_costs", "Writes of a pod's deletion cost", &["written", "failed"]),
            registry,
        }
    }

    pub fn count_finding(&self, finding: &Finding) {
        let outcome = match finding.outcome {
            Outcome::Fixed(_) | Outcome::InPlace(_) => "fixed",
            Outcome::Withheld(_) => "withheld",
            Outcome::Covered(_) | Outcome::Advice(_) => "warned",
        };
        self.findings.get_or_create(&[("rule", finding.fault.rule.name), ("outcome", outcome)]).inc();
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn results(registry: &mut Registry, name: &str, help: &str, results: &[&'static str]) -> Results {
    let family: Family<[Label; 1], Counter> = add(registry, name, help);
    results.iter().for_each(|result| drop(family.get_or_create(&[("result", result)])));
    Results(family)
}

fn register_findings(registry: &mut Registry) -> Family<[Label; 2], Counter> {
    let findings: Family<[Label; 2], Counter> = add(registry, "findings", "Findings at admission");
    for rule in RULES.iter().filter(|rule| rule.runs_at_admission()) {
        for outcome in ["fixed", "withheld", "warned"] {
            drop(findings.get_or_create(&[("rule", rule.name), ("outcome", outcome)]));
        }
    }
    findings
}
