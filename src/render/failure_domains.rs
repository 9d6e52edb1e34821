//! The levels at which a cluster's nodes fail together, with which an audit opens.

use super::{BAD, PLAIN, Page, STRONG};
use crate::analysis::audit::{Audit, LevelRow, NoLevel};
use crate::snapshot::LevelSource;

pub fn failure_domains(page: &mut Page, audit: &Audit) {
    match &audit.why_no_level {
        Some(NoLevel::AllShare(domain)) => {
            page.line(0, BAD, format!("All {} nodes share {domain}, so no service survives its loss.", audit.nodes));
        }
        Some(NoLevel::NoLabel) => {
            page.line(
                0,
                PLAIN,
                "No label divides the nodes into hypervisors, racks or zones, so only the loss of a node is judged.",
            );
            page.line(0, PLAIN, "If some nodes fail together, label each with what it stands on:");
            page.line(1, STRONG, "kubectl label node NODE hypervisor=NAME rack=NAME");
        }
        Some(NoLevel::DiscoveryOff) => {
            page.line(0, PLAIN, "No nodes are known to share a failure domain. The policy has topology.discover off.");
        }
        Some(NoLevel::ADomainEach) => page.line(0, PLAIN, "By their labels, no two nodes share a failure domain."),
        None if audit.failure_domains.is_empty() => {}
        None => levels(page, audit),
    }
    page.gap();
}

fn levels(page: &mut Page, audit: &Audit) {
    let rows = audit.failure_domains.iter().map(|row| {
        [
            row.name.clone(),
            row.domains.to_string(),
            format!("{} of {}", row.nodes, audit.nodes),
            row.key.clone(),
            source(row),
        ]
    });
    page.table(["FAILURE DOMAIN", "DOMAINS", "NODES", "LABEL", "COUNTS BECAUSE"], rows);
    if audit.failure_domains.iter().any(|row| row.nodes < audit.nodes) {
        page.line(0, PLAIN, "A node that lacks one of these labels counts as a domain of its own.");
    }
    for LevelRow { name, repeats_in, .. } in &audit.failure_domains {
        if let Some(wider) = repeats_in {
            page.line(0, PLAIN, format!("The same {name} appears in more than one {wider}. It counts as one {name}, as it does for the scheduler."));
        }
    }
}

fn source(row: &LevelRow) -> String {
    match row.source {
        LevelSource::Standard => "Kubernetes defines it".to_owned(),
        LevelSource::Policy => "the policy names it".to_owned(),
        LevelSource::Rule => "a pod's rule names it".to_owned(),
        LevelSource::Known => format!("{} defines it", row.software.unwrap_or_default()),
        LevelSource::Name => "its name says so".to_owned(),
    }
}
