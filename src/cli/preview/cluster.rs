//! Previewing with a cluster to ask.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use crate::cli::progress;
use crate::cluster::{Cluster, Failure, Lookups, Survey};
use crate::manifest::{Origin, Remarks};
use crate::output::preview::{Judge, Preview};
use crate::policy::Facts;
use crate::snapshot::{Part, Snapshot};
use crate::workload::{Invalid, Kind, Namespace, Workload};

const LOOKUP_TIME: Duration = Duration::from_secs(10);

/// The nodes, and what stands beside the workloads in their namespaces. With it comes what could not be checked.
pub async fn read(cluster: &Cluster, workloads: &[(Workload, Origin)]) -> Result<(Snapshot, Vec<String>)> {
    let bar = progress::bar()?;
    let mut survey = Survey::new(cluster, &bar);
    survey.require(&[Part::Node], None).await?;
    for namespace in workloads.iter().map(|(workload, _)| workload.namespace.as_str()).collect::<BTreeSet<_>>() {
        let running = [&Part::CONTROLLERS[..], &[Part::Pod]].concat();
        for (parts, what) in
            [(&running[..], "workloads"), (&[Part::Budget], "budgets"), (&[Part::Autoscaler], "autoscalers")]
        {
            survey.attempt(parts, Some(namespace), &format!("the {what} that are in {namespace} already")).await;
        }
    }
    let (snapshot, gaps) = survey.finish();
    // One missing node can change every diagnosis.
    if let Some(error) = gaps.errors.first() {
        bail!("{error}");
    }
    ensure!(!snapshot.topology.is_empty(), "the cluster has no node, so nothing was checked");
    Ok((snapshot, gaps.unchecked))
}

/// The cluster is asked what admission would ask it, and what it would not say is remarked on.
pub async fn judge_all(
    cluster: Cluster,
    workloads: &[(Workload, Origin)],
    input: &Snapshot,
    judge: &Judge<'_>,
    remarks: &mut Remarks,
) -> Vec<Preview> {
    let (sender, failures) = mpsc::channel();
    let lookups =
        Lookups::new(cluster, move |_, failure| failure.into_iter().for_each(|failure| _ = sender.send(failure)));
    let (mut namespaces, mut previews): (HashMap<String, Namespace>, _) = (input.namespaces.clone(), Vec::new());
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
        let judging = |facts: &Facts| judge.preview(workload, facts);
        let mut preview = lookups.settle(workload, facts, Instant::now() + LOOKUP_TIME, judging).await;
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
