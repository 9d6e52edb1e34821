//! The HTTP routes.

use std::sync::atomic::Ordering;
use std::time::Instant;

use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_LENGTH, ContentType};
use actix_web::web::{self, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};

use super::admission::{self, Body};
use super::drains;
use super::state::State;
use crate::text::printable;

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn admission(routes: &mut ServiceConfig) {
    routes.service(web::resource("/mutate").post(mutate));
    routes.service(web::resource("/evict").post(evict));
    routes.service(web::resource("/healthz").get(async || "ok\n"));
    routes.service(web::resource("/readyz").get(ready));
}

pub fn monitoring(routes: &mut ServiceConfig) {
    routes.service(web::resource("/metrics").get(metrics));
}

async fn mutate(state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let started = Instant::now();
    let Some(body) = read(&state, &request, payload).await else {
        state.metrics.reviews.count("rejected");
        return timed_out();
    };
    let answer = admission::review(&**state, &body.bytes, body.cut_short).await;
    state.metrics.reviews.count(answer.result);
    state.metrics.review_seconds.observe(started.elapsed().as_secs_f64());
    respond(&state, answer.body, &body)
}

async fn evict(state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let Some(body) = read(&state, &request, payload).await else { return timed_out() };
    let answer = drains::review(&state, &body.bytes, body.cut_short.is_some()).await;
    respond(&state, answer, &body)
}

async fn read<'a>(state: &'a State, request: &HttpRequest, payload: Payload) -> Option<Body<'a>> {
    let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    Body::read(payload, announced, &state.budget).await
}

/// Closing gives back the connection's buffers too.
fn timed_out() -> HttpResponse {
    HttpResponse::RequestTimeout()
        .force_close()
        .content_type(ContentType::plaintext())
        .body("the body did not arrive\n")
}

/// `answer` is an AdmissionReview, or why `body` was none.
fn respond(state: &State, answer: Result<Vec<u8>, String>, body: &Body) -> HttpResponse {
    match answer {
        Ok(review) => {
            let mut response = HttpResponse::Ok();
            // The API server goes on using a pooled connection after we have left the Service. Its next one goes to
            // another replica.
            if state.is_stopping.load(Ordering::Relaxed) {
                response.force_close();
            }
            response.content_type(ContentType::json()).body(review)
        }
        Err(reason) if body.cut_short.is_some() => text(StatusCode::PAYLOAD_TOO_LARGE, &reason),
        Err(reason) => text(StatusCode::BAD_REQUEST, &reason),
    }
}

async fn ready(state: Data<State>) -> HttpResponse {
    if state.is_stopping.load(Ordering::Relaxed) {
        text(StatusCode::SERVICE_UNAVAILABLE, "stopping")
    } else if let Some(doubt) = state.certificate.doubt() {
        text(StatusCode::SERVICE_UNAVAILABLE, &format!("the API server does not trust our certificate: {doubt}"))
    } else if state.view.is_listed() {
        text(StatusCode::OK, "ok")
    } else {
        text(StatusCode::SERVICE_UNAVAILABLE, "nodes and namespaces are not listed yet")
    }
}

async fn metrics(state: Data<State>) -> HttpResponse {
    let metrics = &state.metrics;
    let view = &state.view;
    metrics.nodes.set(view.topology.load().len().try_into().unwrap_or(i64::MAX));
    metrics.cache_age.set(view.age().as_secs_f64());
    metrics.certificate_trusted.set(state.certificate.doubt().is_none().into());
    metrics.cache_stale.set(view.is_stale().into());
    HttpResponse::Ok().content_type(OPEN_METRICS).body(metrics.render())
}

fn text(status: StatusCode, text: &str) -> HttpResponse {
    HttpResponse::build(status).content_type(ContentType::plaintext()).body(format!("{}\n", printable(text)))
}
