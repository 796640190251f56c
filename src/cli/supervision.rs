//! What a supervisor asks of `charmline serve`: probes, logs, traces and a timely exit.

use std::net::SocketAddr;
use std::time::Duration;
use std::{process, thread};

use anyhow::Context;
use telemetry::{LogFormat, Traces};
use tokio::runtime::Builder;

use super::flags::period;
use super::process::stop_requested;

/// The fractions of the grace period for stopping work and flushing traces. The log gets the rest.
const WORK_SHARE: f64 = 0.7;
const TRACES_SHARE: f64 = 0.1;
/// The fraction of the grace period at which the process exits, just ahead of a SIGKILL.
const LAST_MOMENT: f64 = 0.95;

#[derive(clap::Args)]
#[command(next_help_heading = "Probes, logs and shutdown")]
pub struct Flags {
    /// An address for /livez, /readyz and /metrics, in plain HTTP and with no authentication
    #[arg(long, value_name = "IP:PORT")]
    pub probe_listen: Option<SocketAddr>,
    /// How to write the log on standard error
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// An OpenTelemetry collector to send traces to over gRPC, such as http://127.0.0.1:4317
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// The longest time from SIGTERM or SIGINT to the exit
    #[arg(long, default_value = "20s", value_parser = period, value_name = "DURATION")]
    shutdown_grace: Duration,
}

pub struct Supervision {
    grace: Duration,
    traces: Option<Traces>,
}

impl Supervision {
    pub fn begin(flags: &Flags) -> anyhow::Result<Self> {
        exit_after_signal(flags.shutdown_grace.mul_f64(LAST_MOMENT))?;
        let traces = flags.otlp_endpoint.as_deref().map(Traces::start).transpose()?;
        Ok(Self { grace: flags.shutdown_grace, traces })
    }

    /// Gives `stop` its share of the grace period, and then sends the last spans.
    pub async fn end(self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        tracing::info!("stopping");
        let stopped = tokio::time::timeout(self.grace.mul_f64(WORK_SHARE), stop).await;
        if let Some(traces) = self.traces {
            traces.flush(self.grace.mul_f64(TRACES_SHARE)).await;
        }
        stopped.ok().context(
            "some work did not stop within --shutdown-grace; it will be taken up as after a crash",
        )
    }
}

/// Exits `delay` after a stop signal. This has its own thread and runtime, so that it works even if
/// start-up or every worker hangs.
fn exit_after_signal(delay: Duration) -> std::io::Result<()> {
    let runtime = Builder::new_current_thread().enable_io().build()?;
    let signal = {
        let _entered = runtime.enter();
        stop_requested()?
    };
    thread::Builder::new().name("shutdown-grace".into()).spawn(move || {
        runtime.block_on(signal);
        thread::sleep(delay);
        process::exit(1);
    })?;
    Ok(())
}
