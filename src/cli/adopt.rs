//! `charmline adopt`

use super::client::Client;
use super::flags::{
    ClientFlags, ControllerFlag, OperationFlags, ReleaseFlags, labels, workload_state,
};
use crate::proto::{AdoptRequest, WaitOptions, WorkloadState};

const EXAMPLES: &str = "\
Examples:
  charmline adopt shop --model admin/legacy
  charmline adopt web -n web";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The new instance's name
    name: String,
    /// The model, as NAME or OWNER/NAME [default: the instance's name]
    #[arg(long)]
    model: Option<String>,
    /// A workload state that `status` will count as ready; repeat it for several [default: active]
    #[arg(long, value_parser = workload_state, value_delimiter = ',', value_name = "STATE")]
    accept: Vec<WorkloadState>,
    /// A label for the instance; repeat it for several
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Vec<String>,
    /// The release's cluster [default: the server's default]
    #[arg(long, help_heading = "Chart")]
    cluster: Option<String>,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let accept = args.accept.into_iter().map(Into::into).collect();
    let request = AdoptRequest {
        controller: args.controller.controller,
        name: args.name,
        labels: labels(&args.labels)?,
        model: args.model.unwrap_or_default(),
        cluster: args.cluster.unwrap_or_default(),
        namespace: args.release.namespace,
        release: args.release.release,
        wait: Some(WaitOptions { accept, ..WaitOptions::default() }),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().adopt(request.clone()).await }).await
}
