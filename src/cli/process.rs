//! Logs and signals, for the commands that run until they are stopped.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// `RUST_LOG` overrides `default_filter`.
///
/// Records of the `log` crate are left out on purpose: through it, the websocket library would
/// print whole frames at trace level, passwords included. So is the Kubernetes client, which logs
/// any reply that it cannot parse.
pub fn log_to_stderr(default_filter: &str) {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_filter));
    let filter = "kube_client=off".parse().into_iter().fold(filter, EnvFilter::add_directive);
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    tracing::subscriber::set_global_default(logs.with_ansi(io::stderr().is_terminal()).finish())
        .ok();
}

/// Listens at once, so that a signal during start-up still ends in a clean stop.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
