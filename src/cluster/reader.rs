//! A snapshot from the API server, in pages. What cannot be read is noted, and the rest is kept.

use std::collections::HashSet;
use std::sync::mpsc;

use indicatif::ProgressBar;
use kube::api::ListParams;

use super::page::Page;
use super::{ApiError, Cluster, RawObject, UNFINISHED, optional, resource};
use crate::snapshot::{Builder, DNS_NAMESPACE, Gaps, ResourceKind, Snapshot, Unchecked};
use crate::workload::{Kind, parse};

const PAGE: u32 = 250;

pub struct SnapshotReader<'a> {
    cluster: &'a Cluster,
    progress: &'a ProgressBar,
    builder: Builder,
    asked: HashSet<ResourceKind>,
    gaps: Gaps,
}

impl<'a> SnapshotReader<'a> {
    pub fn new(cluster: &'a Cluster, progress: &'a ProgressBar) -> Self {
        Self { cluster, progress, builder: Builder::for_a_report(), asked: HashSet::new(), gaps: Gaps::default() }
    }

    /// From one namespace or from all. It fails only if the API server cannot be talked to at all.
    pub async fn require(&mut self, parts: &[ResourceKind], namespace: Option<&str>) -> Result<(), ApiError> {
        for resource_kind in parts {
            match self.read(*resource_kind, namespace).await {
                Ok(()) => {}
                Err(error) if *resource_kind == ResourceKind::Node && matches!(error.code, None | Some(401)) => {
                    return Err(error);
                }
                Err(error) => self.gaps.errors.push(error.to_string()),
            }
        }
        Ok(())
    }

    /// For parts that only `purpose` needs. Returns whether they were all read.
    pub async fn attempt(&mut self, parts: &[ResourceKind], namespace: Option<&str>, purpose: &str) -> bool {
        for resource_kind in parts {
            let (known_errors, left_out) = (self.gaps.errors.len(), self.gaps.left_out);
            let read = self.read(*resource_kind, namespace).await;
            self.gaps.unchecked.extend(self.gaps.errors.drain(known_errors..).map(Unchecked::from));
            self.gaps.left_out = left_out;
            if let Err(error) = read {
                if *resource_kind == ResourceKind::Pod && namespace.is_none() {
                    self.builder.forget_pods();
                }
                self.gaps.unchecked.push(Unchecked::from(purpose.to_owned()).because(error));
                return false;
            }
        }
        true
    }

    /// To be called once the pods have been read.
    pub async fn follow_owners(&mut self, namespace: Option<&str>) {
        for kind in ResourceKind::RARE_CONTROLLERS {
            if self.builder.has_heard_of(kind) {
                let purpose = format!("what each {} asks of its pods", kind.name());
                self.attempt(&[ResourceKind::Controller(kind)], namespace, &purpose).await;
            }
        }
    }

    /// To be called once the pods have been read.
    pub async fn follow_jobs(&mut self) {
        if self.builder.has_heard_of(Kind::Job) {
            self.attempt(&[ResourceKind::Controller(Kind::Job)], None, "whether a Job would exceed its backoffLimit")
                .await;
        }
    }

    /// The admission webhooks, and the Services behind them and behind cluster DNS. To be called once the volumes have
    /// been read. Where only one namespace's controllers were read, `is_wide` adds those that serve the webhooks.
    pub async fn follow_cluster_services(&mut self, namespace: Option<&str>, is_wide: bool) {
        if self.builder.has_csi_volumes() {
            self.attempt(&[ResourceKind::CsiDriver, ResourceKind::CsiNode], None, "how volumes are attached").await;
        }
        let purpose = "whether spreadguard is called, and whether a webhook could refuse new pods";
        self.attempt(&[ResourceKind::MutatingWebhooks, ResourceKind::ValidatingWebhooks], None, purpose).await;
        let mut namespaces = self.builder.namespaces_of_webhooks();
        let is_needed = !namespaces.is_empty();
        namespaces.insert(DNS_NAMESPACE.to_owned());
        namespaces.retain(|one| is_wide || Some(&**one) == namespace);
        self.asked.insert(ResourceKind::Service);
        for protected in self.builder.namespaces_that_protect_drains().difference(&namespaces) {
            if namespace.is_none_or(|own| own == protected) {
                self.attempt(&[ResourceKind::Service], Some(protected), "whether a detached pod would serve").await;
            }
        }
        for other in namespaces {
            if is_needed {
                self.attempt(&[ResourceKind::Service], Some(&other), "which pods serve the webhooks").await;
            } else {
                // Cluster DNS is found by its pods' label too.
                _ = self.read(ResourceKind::Service, Some(&other)).await;
            }
            if is_needed && namespace.is_some_and(|own| own != other) {
                self.attempt(&ResourceKind::CONTROLLERS, Some(&other), "which workloads serve the webhooks").await;
            }
        }
    }

    /// It needs no permission: without the classes, the priorities of the pods that were read stand in.
    pub async fn try_priority_classes(&mut self) {
        _ = self.read(ResourceKind::PriorityClass, None).await;
    }

    pub fn finish(mut self) -> (Snapshot, Gaps) {
        ResourceKind::ALL
            .into_iter()
            .filter(|resource_kind| !self.asked.contains(resource_kind))
            .for_each(|resource_kind| self.builder.lacks(resource_kind));
        self.builder.sort();
        (self.builder.finish(), self.gaps)
    }

    async fn read(&mut self, resource_kind: ResourceKind, namespace: Option<&str>) -> Result<(), ApiError> {
        self.asked.insert(resource_kind);
        // The free capacity of a node depends on every namespace.
        if resource_kind == ResourceKind::Pod && namespace.is_some() {
            self.builder.lacks(resource_kind);
        }
        let read = match (resource_kind, namespace) {
            // Where no pod has a claim, no permission on volumes is needed.
            (ResourceKind::Claim | ResourceKind::Volume, _) if !self.builder.has_claims(namespace) => Ok(()),
            (ResourceKind::Namespace, Some(name)) => self.get_namespace(name).await,
            _ if resource_kind.is_namespaced() => self.list(resource_kind, namespace).await,
            _ => self.list(resource_kind, None).await,
        };
        read.inspect_err(|_| self.builder.has_failed(resource_kind))
    }

    async fn get_namespace(&mut self, name: &str) -> Result<(), ApiError> {
        match optional(
            self.cluster.get(&resource(ResourceKind::Namespace.type_names()), None, name, |json| parse(json)).await,
        )? {
            Some(namespace) => self.builder.add_namespace(namespace),
            None => self.gaps.errors.push(format!("there is no namespace {name}")),
        }
        Ok(())
    }

    async fn list(&mut self, resource_kind: ResourceKind, namespace: Option<&str>) -> Result<(), ApiError> {
        let resource = resource(resource_kind.type_names());
        self.progress.reset();
        self.progress.set_message(format!("reading {}", resource.plural));
        let field_selector = (resource_kind == ResourceKind::Pod).then(|| UNFINISHED.to_owned());
        let params = ListParams { limit: Some(PAGE), field_selector, ..ListParams::default() };

        // One core receives and splits the pages, while another reads their objects.
        let (sender, pages) = mpsc::sync_channel::<Page>(0);
        let mut builder = std::mem::take(&mut self.builder);
        let plural = resource.plural.clone();
        let worker = std::thread::spawn(move || {
            let mut faults = Vec::new();
            for page in pages {
                faults.extend(page.items().filter_map(|json| {
                    let fault = builder.add(resource_kind, json, "").err()?;
                    let name =
                        parse::<RawObject>(json).ok().and_then(|object| object.metadata.name).unwrap_or_default();
                    Some(format!("{plural}/{name} left out: {fault}"))
                }));
            }
            (faults, builder)
        });
        let progress = self.progress;
        let each = move |page: Page| {
            let items = page.items.len() as u64;
            progress.set_length(progress.position() + items + page.on_later_pages);
            progress.inc(items);
            // That fails only if the worker has panicked, which `join` passes on.
            _ = sender.send(page);
            Ok(())
        };
        let listed = self.cluster.pages(&resource, namespace, params, each).await;
        let (faults, builder) = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.builder = builder;
        self.gaps.left_out += if resource_kind == ResourceKind::Node { 0 } else { faults.len() };
        self.gaps.errors.extend(faults);
        listed.map(drop)
    }
}
