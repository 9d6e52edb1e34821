//! A snapshot from the API server, in pages. What cannot be read is noted, and the rest is kept.

use indicatif::ProgressBar;
use kube::api::ListParams;

use super::{ApiError, Cluster, Slim, optional, resource};
use crate::snapshot::{Builder, Part, Snapshot};
use crate::workload::parse;

const PAGE: u32 = 250;

struct Survey<'a> {
    cluster: &'a Cluster,
    namespace: Option<&'a str>,
    progress: &'a ProgressBar,
    builder: Builder,
    errors: Vec<String>,
}

/// The `wanted` parts of one namespace or of all, and what could not be read. It fails only if the API server cannot be
/// talked to at all.
pub async fn survey(
    cluster: &Cluster,
    wanted: impl Fn(Part) -> bool,
    namespace: Option<&str>,
    progress: &ProgressBar,
) -> Result<(Snapshot, Vec<String>), ApiError> {
    let mut survey = Survey { cluster, namespace, progress, builder: Builder::default(), errors: Vec::new() };
    for part in Part::ALL {
        let read = match (part, namespace) {
            _ if !wanted(part) => {
                survey.builder.lacks(part);
                continue;
            }
            // Where no pod has a claim, no permission on volumes is needed.
            (Part::Claim | Part::Volume, _) if !survey.builder.has_claims() => continue,
            (Part::Namespace, Some(name)) => survey.get_namespace(name).await,
            _ => survey.list(part).await,
        };
        match read {
            Ok(()) => {}
            Err(error) if part == Part::Node && matches!(error.code, None | Some(401)) => return Err(error),
            Err(error) => {
                survey.builder.lacks(part);
                survey.errors.push(error.to_string());
            }
        }
    }
    Ok((survey.builder.finish(), survey.errors))
}

impl Survey<'_> {
    async fn get_namespace(&mut self, name: &str) -> Result<(), ApiError> {
        match optional(self.cluster.get(&resource(Part::Namespace.type_names()), None, name, |json| parse(json)).await)?
        {
            Some(namespace) => self.builder.add_namespace(namespace),
            None => self.errors.push(format!("there is no namespace {name}")),
        }
        Ok(())
    }

    async fn list(&mut self, part: Part) -> Result<(), ApiError> {
        let resource = resource(part.type_names());
        self.progress.reset();
        self.progress.set_message(resource.plural.clone());
        let namespace = self.namespace.filter(|_| !matches!(part, Part::Node | Part::Namespace | Part::Volume));
        let field_selector = (part == Part::Pod).then(|| "status.phase!=Succeeded,status.phase!=Failed".to_owned());
        let params = ListParams { limit: Some(PAGE), field_selector, ..ListParams::default() };
        let each = |object: &Slim, remaining: u64| {
            if let Err(fault) = self.builder.add(part, object.json(), "") {
                let name = object.metadata.name.as_deref().unwrap_or_default();
                self.errors.push(format!("{}/{name} left out: {fault}", resource.plural));
            }
            self.progress.set_length(self.progress.position() + 1 + remaining);
            self.progress.inc(1);
        };
        self.cluster.list(&resource, namespace, params, each).await.map(drop)
    }
}
