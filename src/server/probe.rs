//! Whether the API server calls the webhook for a new pod in a namespace. If it does not, nothing would steer one.
//!
//! The probe applies a pod that does not exist, as a dry run. The API server takes that through mutating admission
//! before it asks for permission to create pods, which spreadguard may lack. The webhook answers with a warning, and
//! warnings come back with a refusal too.

use kube::api::{EvictParams, Patch, PatchParams, PostParams};
use kube::client::Body;
use kube::core::Request;
use serde_json::json;

use crate::cluster::{ApiError, Cluster, resource};
use crate::names::PROBE;
use crate::server::admission::{PROBE_HEARD, PROBE_STEERING};
use crate::server::evictions::EVICTION_PROBE;
use crate::snapshot::ResourceKind;
use http::StatusCode;

const STEP: &str = "probe the webhook";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProbeAnswer {
    No,
    Yes,
    /// The replica that was called knows of the move.
    Steering,
}

/// `owner` is a UID.
pub async fn probe(cluster: &Cluster, namespace: &str, owner: &str) -> Result<ProbeAnswer, ApiError> {
    let name = format!("spreadguard-probe-{:08x}", fastrand::u32(..));
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "annotations": {PROBE: owner}},
        "spec": {"containers": [{"name": "probe", "image": "spreadguard.invalid/never-run"}]},
    });
    let pods = cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(namespace));
    let asking = async {
        let params = PatchParams::apply("spreadguard").dry_run();
        let request = Request::new(pods.resource_url()).patch(&name, &params, &Patch::Apply(pod));
        cluster.client.send(request.map_err(kube::Error::BuildRequest)?.map(Body::from)).await
    };
    read_answer(&cluster.send(STEP, asking).await?)
}

/// The same for evictions, by the dry run of one whose pod does not exist.
pub async fn probe_evictions(cluster: &Cluster, namespace: &str) -> Result<ProbeAnswer, ApiError> {
    let name = format!("{EVICTION_PROBE}{:08x}", fastrand::u32(..));
    let params = EvictParams { post_options: PostParams { dry_run: true, field_manager: None }, delete_options: None };
    let pods = cluster.raw_api(&resource(ResourceKind::Pod.type_names()), Some(namespace));
    let asking = async {
        let request = Request::new(pods.resource_url()).evict(&name, &params);
        cluster.client.send(request.map_err(kube::Error::BuildRequest)?.map(Body::from)).await
    };
    read_answer(&cluster.send(STEP, asking).await?)
}

fn read_answer(answer: &http::Response<Body>) -> Result<ProbeAnswer, ApiError> {
    let warnings = answer.headers().get_all(http::header::WARNING);
    let says = |words: &str| warnings.iter().any(|warning| warning.to_str().is_ok_and(|text| text.contains(words)));
    let status = answer.status();
    if says(PROBE_STEERING) {
        Ok(ProbeAnswer::Steering)
    } else if says(PROBE_HEARD) {
        Ok(ProbeAnswer::Yes)
    } else if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
        // It may not have got as far as admission.
        Err(ApiError::new(STEP, Some(status.as_u16()), status))
    } else {
        Ok(ProbeAnswer::No)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::mock::{self, Reply};

    #[tokio::test(start_paused = true)]
    async fn a_busy_api_server_is_no_answer() {
        let with = async |status| probe(&mock::cluster(move |_| Reply::failure(status)).0, "shop", "1").await.ok();
        assert_eq!([with(403).await, with(429).await, with(503).await], [Some(ProbeAnswer::No), None, None]);
    }
}
