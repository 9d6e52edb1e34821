//! Starting, running and stopping the server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::web::Data;
use actix_web::{App, HttpServer};
use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tracing::{error, info, warn};

use super::certificates::{Registration, SelfIssued, read_files};
use super::clock::Clock;
use super::drains;
use super::moves::sweep_unlabelled;
use super::rebalance::{self, LeaderConfig};
use super::reload::Files;
use super::rescue::Rescue;
use super::routes;
use super::state::State;
use crate::cluster::Cluster;
use crate::manifest::load_policy;

/// The API server keeps an idle connection for 90 seconds. Closing it sooner would race with its next call.
const IDLE_TIME: Duration = Duration::from_mins(2);
const MOST_WORKERS: usize = 4;
/// actix stops accepting at its default of 256 unfinished handshakes, which silent connections would soon reach.
const CONNECTIONS_PER_WORKER: usize = 16_384;
/// Longer than any review takes.
const DRAIN_SECONDS: u64 = 5;

pub struct Options {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub tls: Tls,
    pub leader_config: LeaderConfig,
    pub policy: Option<PathBuf>,
    pub max_cache_age: Duration,
    pub shutdown_delay: Duration,
}

pub enum Tls {
    /// Without a registration, the certificate is taken to be trusted.
    Files {
        certificate: PathBuf,
        key: PathBuf,
        registration: Option<Registration>,
    },
    SelfIssued(SelfIssued),
}

pub async fn serve(options: Options, cluster: Cluster) -> Result<()> {
    // Nothing is logged until all that can stop the start-up has been tried, so that an error is the only line.
    let policy_file = Files::new(options.policy.as_deref().as_slice());
    let policy = load_policy(options.policy.as_deref()).context("--policy")?;
    let from_files = match &options.tls {
        Tls::Files { certificate, key, .. } => Some((Files::new(&[certificate, key]), read_files(certificate, key)?)),
        Tls::SelfIssued(_) => None,
    };
    let state = Data::new(State::new(cluster, Clock::system(), policy, options.max_cache_age)?);
    state.metrics.policy_valid.set(1);
    let stop = stop_signal().context("cannot listen for signals")?;
    let admission = admission_server(options.listen, state.clone())?;
    let monitoring = options.metrics_listen.map(|address| monitoring_server(address, state.clone())).transpose()?;

    info!(version = env!("CARGO_PKG_VERSION"), address = %options.listen, "listening");
    if let Err(error) = rlimit::increase_nofile_limit((2 * MOST_WORKERS * CONNECTIONS_PER_WORKER) as u64) {
        warn!(%error, "limit on open files not raised");
    }
    let certificate_files = from_files.map(|(files, identity)| {
        state.certificate.set(identity, &state.metrics);
        files
    });
    let mover = state.mover();
    // Unlike `join!`, this polls only the task that has been woken.
    let background = FuturesUnordered::from_iter([
        state.view.run(&state.cluster).boxed_local(),
        Rescue(&state).run().boxed_local(),
        sweep_unlabelled(&mover, &state.view).boxed_local(),
        rebalance::run(&state, &options.leader_config).boxed_local(),
        drains::run(&state).boxed_local(),
        state.events.write_all(&state.cluster, &state.lookups).boxed_local(),
        policy_file.on_change(|| reload_policy(&options, &state)).boxed_local(),
        keep_certificate(&options.tls, certificate_files, &state).boxed_local(),
        OptionFuture::from(monitoring).map(drop).boxed_local(),
    ]);
    let handle = admission.handle();
    let stopping = async {
        stop.await;
        info!("stopping");
        // Calls keep coming until every API server has seen this pod leave the Service.
        state.is_stopping.store(true, Ordering::Relaxed);
        tokio::time::sleep(options.shutdown_delay).await;
        handle.stop(true).await;
        std::future::pending::<()>().await;
    };
    tokio::select! {
        served = admission => served.context("the server failed"),
        () = stopping => Ok(()),
        () = background.collect() => Ok(()),
    }
}

fn admission_server(address: SocketAddr, state: Data<State>) -> Result<Server> {
    let tls = state.certificate.clone().server_config()?;
    let server = HttpServer::new(move || App::new().app_data(state.clone()).configure(routes::admission))
        .workers(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS)))
        .max_connections(CONNECTIONS_PER_WORKER)
        .max_connection_rate(CONNECTIONS_PER_WORKER)
        .keep_alive(IDLE_TIME)
        .client_request_timeout(IDLE_TIME)
        .tcp_nodelay(true)
        .shutdown_timeout(DRAIN_SECONDS)
        .disable_signals();
    Ok(server.bind_rustls_0_23(address, tls).with_context(|| format!("--listen {address}"))?.run())
}

fn monitoring_server(address: SocketAddr, state: Data<State>) -> Result<Server> {
    let server = HttpServer::new(move || App::new().app_data(state.clone()).configure(routes::monitoring));
    Ok(server.workers(1).disable_signals().bind(address).with_context(|| format!("--metrics-listen {address}"))?.run())
}

fn reload_policy(options: &Options, state: &State) {
    let loaded = load_policy(options.policy.as_deref());
    state.metrics.policy_valid.set(loaded.is_ok().into());
    match loaded {
        Ok(policy) => {
            state.policy.store(Arc::new(policy));
            info!("policy reloaded");
        }
        Err(error) => error!(error = error.to_string(), "bad policy; the last good one stays in force"),
    }
}

async fn keep_certificate(tls: &Tls, files: Option<Files>, state: &State) {
    let State { cluster, metrics, certificate: served, .. } = state;
    match tls {
        Tls::SelfIssued(issuer) => issuer.run(cluster, metrics, served).await,
        Tls::Files { certificate, key, registration } => {
            let reload = || match read_files(certificate, key) {
                Ok(identity) => served.set(identity, metrics),
                Err(error) => {
                    metrics.certificate_errors.inc();
                    error!(error = format!("{error:#}"), "bad certificate; the last good one is still served");
                }
            };
            let checking = async {
                match registration {
                    Some(registration) => registration.keep_checking(cluster, served).await,
                    None => served.set_doubt(None),
                }
            };
            tokio::join!(OptionFuture::from(files.map(|files| files.on_change(reload))), checking);
        }
    }
}

#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
