//! `charmline install`

use formats::bundle::Purpose;

use super::client::{Client, SourceArgs};
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, ParameterFlags, WaitFlags};
use crate::proto::InstallRequest;

const EXAMPLES: &str = "\
Examples:
  charmline install shop examples/shop
  charmline install shop examples/shop --overlay examples/shop/busy.yaml --dry-run
  charmline install db ch:postgresql --channel 14/stable --atomic --timeout 20m";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's name, and by default its model's
    name: String,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// If it fails, times out or is cancelled, destroy the new model
    #[arg(long)]
    atomic: bool,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Give the cloud's credential to the applications that ask for it
    #[arg(long)]
    trust: bool,
    /// The model to make, as NAME or OWNER/NAME [default: the instance's name]
    #[arg(long)]
    model: Option<String>,
    /// The cloud for the model [default: the controller's own, or its Kubernetes cloud if the source needs one]
    #[arg(long)]
    cloud: Option<String>,
    /// A cluster from `charmline cluster add` to put the model on
    #[arg(long, conflicts_with = "cloud")]
    cluster: Option<String>,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let parameters = args.parameters.parameters()?;
    let source = client.send_source(args.source.gather(Purpose::Deploy)?).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = InstallRequest {
        controller: args.controller.controller,
        name: args.name,
        source: Some(source),
        model: args.model.unwrap_or_default(),
        cloud: args.cloud.unwrap_or_default(),
        cluster: args.cluster.unwrap_or_default(),
        trust: args.trust,
        parameters,
        atomic: args.atomic,
        dry_run: args.dry_run,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().install(request.clone()).await }).await
}
