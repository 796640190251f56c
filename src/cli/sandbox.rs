//! `charmline sandbox`: a local controller, until it is interrupted.

use std::io::Write;
use std::path::PathBuf;

use sandbox::{Options, Sandbox, Series};

use super::process::stop_requested;

const EXAMPLES: &str = "\
Examples:
  charmline sandbox --juju-data ./juju --series 4.0
  charmline serve --juju-data ./juju";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to write Juju's client store. It must not hold a real controller's
    #[arg(long, value_name = "DIR")]
    juju_data: PathBuf,

    /// The line of Juju to behave as
    #[arg(long, value_enum, default_value_t)]
    series: Series,

    /// Append each call and its reply to this file, one JSON object a line
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { juju_data, series, record } = args;
    let stop = stop_requested()?;

    let sandbox = Sandbox::start(Options { juju_data: juju_data.clone(), series, record }).await?;
    // A write error is ignored, since the sandbox works even if nobody reads its output.
    let _ = writeln!(
        std::io::stdout(),
        "The sandbox listens on {} as Juju {}. Its client store is in {}\n\
         To copy files to its machines, start the server with --ssh-port {}",
        sandbox.address(),
        series.version(),
        juju_data.display(),
        sandbox.ssh_port(),
    );
    stop.await;
    sandbox.shutdown().await;
    Ok(())
}
