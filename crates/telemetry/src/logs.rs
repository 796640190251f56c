//! The log, on standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use tracing::subscriber::set_global_default;
use tracing_subscriber::EnvFilter;

use super::log_queue::LogQueue;
use super::metrics::METRICS;

const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// The Kubernetes client logs any reply that it cannot parse, and the exporter its headers.
const SILENCED: [&str; 2] = ["kube_client=off", "opentelemetry=off"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// The running logger. Dropping it waits briefly for the last lines to be written.
pub struct Logs {
    pub format: LogFormat,
    queue: Arc<LogQueue>,
}

impl Logs {
    /// `RUST_LOG` overrides `default_filter`, and not the directives in `fixed`.
    ///
    /// Records of the `log` crate are left out on purpose: through it, the websocket library would
    /// print whole frames at trace level, passwords included.
    pub fn start(format: LogFormat, default_filter: &str, fixed: &[&str]) -> anyhow::Result<Self> {
        let filter =
            EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_filter));
        let fixed = SILENCED.iter().chain(fixed).flat_map(|directive| directive.parse());
        let filter = fixed.fold(filter, EnvFilter::add_directive);
        let queue = LogQueue::to(io::stderr(), METRICS.log_lines_dropped.clone())?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(queue.clone());
        match format {
            LogFormat::Text => {
                set_global_default(logs.with_ansi(io::stderr().is_terminal()).finish())?;
            }
            LogFormat::Json => {
                set_global_default(logs.json().flatten_event(true).with_span_list(false).finish())?;
            }
        }
        log_panics();
        Ok(Self { format, queue })
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.queue.wait_until_empty(FLUSH_LIMIT);
    }
}

/// The default hook writes plain text, and waits for standard error to take it.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Backtrace::capture();
        let captured = backtrace.status() == BacktraceStatus::Captured;
        tracing::error!(backtrace = captured.then(|| backtrace.to_string()), "{panic}");
    }));
}
