//! What is added to kube's `Api`: a time limit, paging, and errors that name the step that failed.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, ListParams, Request};
use kube::{Api, Client, Config};

use super::RawObject;
use super::page::Page;
use crate::workload::{Invalid, is_dns_name};

const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct ApiError {
    /// Such as "list nodes".
    step: String,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    cause: String,
}

impl ApiError {
    pub fn new(step: &str, code: Option<u16>, cause: impl Display) -> Self {
        Self { step: step.to_owned(), code, cause: cause.to_string() }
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
pub struct Cluster {
    pub client: Client,
    pub(super) server: String,
    /// What `client` was made from, unless it is a mock.
    pub(super) config: Option<Arc<Config>>,
}

impl Cluster {
    /// kube tries a 429 again 15 times, which would turn a PDB's refusal into a time-out, or a late eviction.
    pub fn without_retries(&self) -> Result<Self, ApiError> {
        let Some(mut config) = self.config.as_deref().cloned() else { return Ok(self.clone()) };
        config.default_retry = false;
        let client =
            Client::try_from(config).map_err(|_| ApiError::new("connect", None, "the credentials are unreadable"))?;
        Ok(Self { client, ..self.clone() })
    }

    /// Sends one of kube's requests. `step` is for the error.
    pub async fn send<T>(&self, step: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        let error = match tokio::time::timeout(REQUEST_TIMEOUT, Box::pin(request)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => ApiError::new(step, Some(status.code), status.message),
            // The parser's message would quote a value, which may be a secret.
            Ok(Err(kube::Error::SerdeError(_))) => ApiError::new(step, None, "unreadable answer"),
            Ok(Err(other)) => {
                ApiError::new(step, None, format!("{}: {}", self.server, anyhow::Error::new(other).root_cause()))
            }
            Err(_) => ApiError::new(step, None, format!("{} did not answer", self.server)),
        };
        Err(error)
    }

    pub fn raw_api(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<RawObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    /// What `read` makes of an object's JSON.
    pub async fn get<T>(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
        read: impl FnOnce(&str) -> Result<T, Invalid>,
    ) -> Result<T, ApiError> {
        let step = format!("get {}", resource.plural);
        // Names come from pod specs that nothing has validated yet, and become part of a URL.
        if let Some(bad) = namespace.into_iter().chain([name]).find(|name| !is_dns_name(name)) {
            return Err(ApiError::new(&step, None, format!("{bad:?} is not a valid name")));
        }
        let object = self.send(&step, self.raw_api(resource, namespace).get(name)).await?;
        read(object.json())
            .map_err(|fault| ApiError::new(&step, None, format!("unreadable answer at {:?}", fault.path.join("."))))
    }

    /// Hands over each item with the number that are still to come, and returns the list's resource version.
    pub async fn list(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        params: ListParams,
        mut each: impl FnMut(&RawObject, u64),
    ) -> Result<String, ApiError> {
        let each_page = |page: Page| {
            for (json, later) in page.items().zip((0..page.items.len() as u64).rev()) {
                each(&serde_json::from_str(json)?, page.on_later_pages + later);
            }
            Ok(())
        };
        self.pages(resource, namespace, params, each_page).await
    }

    /// The same, a page at a time, with the items left as text.
    pub(super) async fn pages(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        mut params: ListParams,
        mut each: impl FnMut(Page) -> serde_json::Result<()>,
    ) -> Result<String, ApiError> {
        let step = format!("list {}", resource.plural);
        let requests = Request::new(self.raw_api(resource, namespace).resource_url());
        loop {
            let next_page = async {
                let text = self.client.request_text(requests.list(&params).map_err(kube::Error::BuildRequest)?).await?;
                let (page, metadata) = Page::split(text).map_err(kube::Error::SerdeError)?;
                each(page).map_err(kube::Error::SerdeError)?;
                Ok(metadata)
            };
            let metadata = self.send(&step, next_page).await?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
        }
    }
}

/// Turns "not found" into `None`.
pub fn optional<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    answer.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
}
