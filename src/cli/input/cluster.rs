//! Judging manifests with a cluster to ask.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use crate::analysis::{InputWorkload, WorkloadReport};
use crate::cli::progress;
use crate::cluster::{Cluster, Failure, Lookups, SnapshotReader};
use crate::manifest::{Origin, Remarks};
use crate::policy::{Facts, Need};
use crate::snapshot::{ResourceKind, Snapshot, Unchecked};
use crate::workload::{Invalid, Kind, Namespace, PodTemplate};

const LOOKUP_TIME: Duration = Duration::from_secs(10);

/// The nodes, and what stands beside the workloads in their namespaces. With it comes what could not be checked.
pub async fn read<'a>(
    cluster: &Cluster,
    workloads: impl Iterator<Item = &'a PodTemplate>,
) -> Result<(Snapshot, Vec<Unchecked>)> {
    let bar = progress::bar()?;
    let mut reader = SnapshotReader::new(cluster, &bar);
    reader.require(&[ResourceKind::Node], None).await?;
    for namespace in workloads.map(|workload| workload.namespace.as_str()).collect::<BTreeSet<_>>() {
        let running = [&ResourceKind::CONTROLLERS[..], &[ResourceKind::Pod]].concat();
        for (parts, what) in [
            (&running[..], "workloads"),
            (&[ResourceKind::Pdb], "PodDisruptionBudgets"),
            (&[ResourceKind::Autoscaler], "autoscalers"),
        ] {
            reader.attempt(parts, Some(namespace), &format!("the {what} that are in {namespace} already")).await;
        }
        reader.follow_owners(Some(namespace)).await;
    }
    reader.try_priority_classes().await;
    let (snapshot, gaps) = reader.finish();
    // One missing node can change every diagnosis.
    if let Some(error) = gaps.errors.first() {
        bail!("{error}");
    }
    ensure!(!snapshot.topology.is_empty(), "the cluster has no node, so nothing was checked");
    Ok((snapshot, gaps.unchecked))
}

/// The cluster is asked what admission would ask it, and what it would not say is remarked on.
pub async fn each<T: AsMut<WorkloadReport>>(
    cluster: Cluster,
    workloads: &[(PodTemplate, Origin)],
    input: &Snapshot,
    remarks: &mut Remarks,
    ask: impl Fn(InputWorkload, &Origin) -> Result<T, Need>,
) -> Vec<(T, Origin)> {
    let (sender, failures) = mpsc::channel();
    let lookups = Lookups::new(cluster, move |_, failure| {
        if let Some(failure) = failure {
            _ = sender.send(failure);
        }
    });
    let mut namespaces: HashMap<&str, Result<Namespace, String>> =
        input.namespaces.iter().map(|(name, known)| (name.as_str(), Ok(known.clone()))).collect();
    let mut answers = Vec::new();
    for (workload, origin) in workloads {
        let name = workload.namespace.as_str();
        if !namespaces.contains_key(name) {
            let found = lookups.namespace(workload.into(), Instant::now() + LOOKUP_TIME).await.unwrap_or_default();
            let failure = failures.try_recv().ok().map(|failure| failure.to_string());
            let unread = failure.iter().map(|failure| format!("namespace {name} was not read: {failure}"));
            for cause in unread.chain(found.misread.iter().map(|fault| format!("namespace {name}: {}", fault.cause))) {
                origin.remark_in(&mut remarks.warnings, &Invalid::new(&[], cause));
            }
            namespaces.insert(name, failure.map_or(Ok(found), Err));
        }
        // Only for a DaemonSet does the namespace hold a fact. A policy that selects on its labels says so itself.
        let mut gaps: Vec<String> = match &namespaces[name] {
            Err(failure) if workload.kind == Kind::DaemonSet => vec![failure.clone()],
            _ => Vec::new(),
        };
        // One that does not exist yet has no name.
        let namespace = namespaces[name].as_ref().ok().filter(|known| !known.name.is_empty());
        let facts = namespace.map(Facts::in_namespace).unwrap_or_default();
        let judging = |facts: &Facts| ask(InputWorkload { template: workload, facts, namespace }, origin);
        let mut answer = lookups.settle(workload, facts, Instant::now() + LOOKUP_TIME, judging).await;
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
            answer.as_mut().left_alone.get_or_insert("a look-up failed, so it could not be judged in full");
            let message = format!("{} could not be judged in full: {gap}", answer.as_mut().title());
            origin.remark_in(&mut remarks.errors, &Invalid::new(&[], message));
        }
        answers.push(origin.attach(answer));
    }
    answers
}
