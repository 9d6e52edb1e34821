//! Previewing workloads, with the facts that a cluster gives or without.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{Cluster, Failure, Lookups};
use crate::manifest::{Origin, Remarks};
use crate::output::preview::{Drawn, Preview};
use crate::policy::{Case, Facts, Settings, assess};
use crate::snapshot::Snapshot;
use crate::workload::{Invalid, Kind, Namespace, Workload};

const LOOKUP_TIME: Duration = Duration::from_secs(10);

pub fn offline(
    workloads: &[(Workload, Origin)],
    snapshot: &Snapshot,
    settings: &Settings,
    drawn: Drawn,
) -> Vec<Preview> {
    let each = workloads.iter().filter_map(|(workload, _)| {
        let namespace_selector =
            snapshot.namespaces.get(&workload.namespace).and_then(|known| known.node_selector.clone());
        let facts = Facts { namespace_selector, ..Facts::offline() };
        let case = Case::new(workload, &snapshot.topology, &facts, settings);
        Some(Preview::new(case, assess(case).ok()?, drawn))
    });
    each.collect()
}

/// The cluster is asked what admission would ask it, and what it would not say is remarked on.
pub async fn with_cluster(
    cluster: Cluster,
    workloads: &[(Workload, Origin)],
    snapshot: &Snapshot,
    settings: &Settings,
    drawn: Drawn,
    remarks: &mut Remarks,
) -> Vec<Preview> {
    let (sender, failures) = mpsc::channel();
    let lookups =
        Lookups::new(cluster, move |_, failure| failure.into_iter().for_each(|failure| _ = sender.send(failure)));
    let (mut namespaces, mut previews): (HashMap<String, Namespace>, _) = (snapshot.namespaces.clone(), Vec::new());
    let mut refused: HashMap<&str, String> = HashMap::new();
    for (workload, origin) in workloads {
        let (name, deadline) = (workload.namespace.as_str(), Instant::now() + LOOKUP_TIME);
        let mut gaps = Vec::new();
        if !namespaces.contains_key(name) {
            namespaces.insert(name.to_owned(), lookups.namespace(workload.into(), deadline).await.unwrap_or_default());
            if let Ok(failure) = failures.try_recv() {
                origin.remark_in(
                    &mut remarks.warnings,
                    &Invalid::new(&[], format!("namespace {name} was not read: {failure}")),
                );
                refused.insert(name, failure.to_string());
            }
        }
        // Only for a DaemonSet can the namespace change the result.
        gaps.extend(refused.get(name).filter(|_| workload.kind == Kind::DaemonSet).cloned());

        let facts = Facts { namespace_selector: namespaces[name].node_selector.clone(), ..Facts::default() };
        let judge = |facts: &Facts| {
            let case = Case::new(workload, &snapshot.topology, facts, settings);
            Ok(Preview::new(case, assess(case)?, drawn))
        };
        let mut preview = lookups.settle(workload, facts, Instant::now() + LOOKUP_TIME, judge).await;
        for failure in failures.try_iter() {
            match failure {
                // That is an answer, and admission would get the same.
                Failure::Refused(error) if error.is_not_found() => {
                    origin.remark_in(
                        &mut remarks.warnings,
                        &Invalid::new(&[], format!("its owner was not read: {error}")),
                    );
                }
                other => gaps.push(other.to_string()),
            }
        }
        for gap in gaps {
            preview.entry.left_alone.get_or_insert("a look-up failed, so it could not be judged in full");
            let message = format!("{} could not be judged in full: {gap}", preview.entry.title());
            origin.remark_in(&mut remarks.errors, &Invalid::new(&[], message));
        }
        previews.push(preview);
    }
    previews
}
