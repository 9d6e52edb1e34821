//! What the commands that keep running share: their addresses, times and log.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start_logging(format: LogFormat, level: Level) {
    // Only our own lines: the libraries' may quote a whole object.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("spreadguard", level));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => ours.with(lines).init(),
        LogFormat::Json => ours.with(lines.json().flatten_event(true)).init(),
    }
}

/// `:8443` means every interface, as it does for the rest of Kubernetes.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    // A pod's address may be of either family. On Linux `[::]` takes both, if there is IPv6 at all.
    let everywhere = || if UdpSocket::bind("[::]:0").is_ok() { "[::]" } else { "0.0.0.0" };
    let full = if text.starts_with(':') { format!("{}{text}", everywhere()) } else { text.to_owned() };
    full.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or("expected HOST:PORT, such as 0.0.0.0:8443")
}

pub fn at_least<const SECONDS: u64>(text: &str) -> Result<Duration, String> {
    const CENTURY: u64 = 100 * 366 * 24 * 3600;
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if (SECONDS..CENTURY).contains(&time.as_secs()) {
        Ok(time)
    } else {
        Err(format!("must be from {SECONDS}s to 100 years"))
    }
}
