//! Requests through kube's client. Answers come back as JSON text, so that callers read only the fields they need.

use std::time::Duration;

use futures_util::AsyncBufRead;
use kube::Client;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams};
use kube::core::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::workload::read::or_default;
use crate::workload::{Invalid, Kind, is_dns_name, parse};

const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Resource {
    api_version: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub const NODES: Self = Self::core("nodes");
    pub const NAMESPACES: Self = Self::core("namespaces");
    pub const PODS: Self = Self::core("pods");
    pub const CLAIMS: Self = Self::core("persistentvolumeclaims");
    pub const VOLUMES: Self = Self::core("persistentvolumes");
    pub const EVENTS: Self = Self::core("events");
    pub const SECRETS: Self = Self::core("secrets");
    pub const WEBHOOKS: Self =
        Self { api_version: "admissionregistration.k8s.io/v1", plural: "mutatingwebhookconfigurations" };

    const fn core(plural: &'static str) -> Self {
        Self { api_version: "v1", plural }
    }

    pub fn of(kind: Kind) -> Self {
        let plural = match kind {
            Kind::Pod => "pods",
            Kind::Deployment => "deployments",
            Kind::StatefulSet => "statefulsets",
            Kind::DaemonSet => "daemonsets",
            Kind::ReplicaSet => "replicasets",
            Kind::Job => "jobs",
            Kind::CronJob => "cronjobs",
            Kind::Rollout => "rollouts",
        };
        Self { api_version: kind.api_version(), plural }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {verb} {resource}: {cause}")]
pub struct ApiError {
    verb: &'static str,
    resource: &'static str,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    cause: String,
}

impl ApiError {
    pub(super) fn new(verb: &'static str, resource: Resource, cause: impl std::fmt::Display) -> Self {
        Self { verb, resource: resource.plural, code: None, cause: cause.to_string() }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// Someone else wrote first.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    server: String,
}

/// One verb on one collection.
struct Call<'a> {
    api: &'a Api,
    verb: &'static str,
    resource: Resource,
    request: Request,
}

impl Api {
    pub(super) fn new(client: Client, server: String) -> Self {
        Self { client, server }
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get_json(&self, resource: Resource, namespace: Option<&str>, name: &str) -> Result<String, ApiError> {
        let call = self.call("get", resource, namespace, Some(name))?;
        call.text(call.request.get(name, &GetParams::default())).await
    }

    /// `None` if there is no such object.
    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        match self.get_json(resource, namespace, name).await {
            Ok(json) => parse(&json).map(Some).map_err(|fault| unreadable("get", resource, &fault)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Hands over each item with the number that are still to come, and returns the list's resource version.
    pub async fn list(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        mut params: ListParams,
        mut each: impl FnMut(&str, u64),
    ) -> Result<String, ApiError> {
        let call = self.call("list", resource, namespace, None)?;
        loop {
            let json = call.text(call.request.list(&params)).await?;
            let Page { metadata, items } = parse(&json).map_err(|fault| unreadable("list", resource, &fault))?;
            for (item, later) in items.iter().zip((0..items.len() as u64).rev()) {
                each(item.get(), metadata.remaining_item_count + later);
            }
            if metadata.r#continue.is_empty() {
                return Ok(metadata.resource_version);
            }
            params.continue_token = Some(metadata.r#continue);
        }
    }

    /// One line of JSON an event.
    pub(super) async fn watch(
        &self,
        resource: Resource,
        params: &WatchParams,
        version: &str,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let call = self.call("watch", resource, None, None)?;
        let request = call.request.watch(params, version).map_err(|error| ApiError::new("watch", resource, error))?;
        self.client.request_stream(request).await.map_err(|error| call.explain(error))
    }

    pub(super) async fn create(
        &self,
        resource: Resource,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<(), ApiError> {
        let call = self.call("create", resource, Some(namespace), None)?;
        call.text(call.request.create(&PostParams::default(), serde_json::to_vec(object).unwrap_or_default()))
            .await
            .map(drop)
    }

    pub(super) async fn update(
        &self,
        resource: Resource,
        namespace: &str,
        name: &str,
        object: &impl Serialize,
    ) -> Result<(), ApiError> {
        let call = self.call("update", resource, Some(namespace), Some(name))?;
        call.text(call.request.replace(name, &PostParams::default(), serde_json::to_vec(object).unwrap_or_default()))
            .await
            .map(drop)
    }

    /// A strategic merge patch of a cluster-scoped object.
    pub(super) async fn patch(&self, resource: Resource, name: &str, patch: serde_json::Value) -> Result<(), ApiError> {
        let call = self.call("patch", resource, None, Some(name))?;
        let params = PatchParams { field_manager: Some("spreadguard".into()), ..PatchParams::default() };
        call.text(call.request.patch(name, &params, &Patch::Strategic(patch))).await.map(drop)
    }

    pub(super) async fn delete(
        &self,
        resource: Resource,
        namespace: &str,
        name: &str,
        only_if: Preconditions,
    ) -> Result<(), ApiError> {
        let call = self.call("delete", resource, Some(namespace), Some(name))?;
        call.text(call.request.delete(name, &DeleteParams::default().preconditions(only_if))).await.map(drop)
    }

    fn call(
        &self,
        verb: &'static str,
        resource: Resource,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Call<'_>, ApiError> {
        // Names come from pod specs that nothing has validated yet, and become part of a URL.
        if let Some(bad) = namespace.into_iter().chain(name).find(|name| !is_dns_name(name)) {
            return Err(ApiError::new(verb, resource, format!("{bad:?} is not a valid name")));
        }
        let root = if resource.api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let request = Request::new(format!("/{root}/{}{scope}/{}", resource.api_version, resource.plural));
        Ok(Call { api: self, verb, resource, request })
    }
}

impl Call<'_> {
    async fn text(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String, ApiError> {
        let request = request.map_err(|error| ApiError::new(self.verb, self.resource, error))?;
        match tokio::time::timeout(REQUEST_TIMEOUT, self.api.client.request_text(request)).await {
            Ok(answer) => answer.map_err(|error| self.explain(error)),
            Err(_) => Err(ApiError::new(self.verb, self.resource, format!("{} did not answer", self.api.server))),
        }
    }

    fn explain(&self, error: kube::Error) -> ApiError {
        let (verb, resource) = (self.verb, self.resource);
        match error {
            kube::Error::Api(status) => {
                ApiError { code: Some(status.code), ..ApiError::new(verb, resource, status.message) }
            }
            other => ApiError::new(
                verb,
                resource,
                format!("{}: {}", self.api.server, anyhow::Error::new(other).root_cause()),
            ),
        }
    }
}

/// Names the field and not its value, which may be a secret.
fn unreadable(verb: &'static str, resource: Resource, fault: &Invalid) -> ApiError {
    ApiError::new(verb, resource, format!("unreadable answer at {:?}", fault.path.join(".")))
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow, default, deserialize_with = "or_default")]
    items: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    r#continue: String,
    resource_version: String,
    remaining_item_count: u64,
}
