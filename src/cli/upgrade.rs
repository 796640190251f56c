//! `charmline upgrade`

use formats::bundle::Purpose;

use super::client::{Client, SourceArgs};
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, ParameterFlags, WaitFlags};
use crate::proto::UpgradeRequest;

const AFTER_HELP: &str = "\
Without SOURCE, --set and --scale apply to the current revision.

Examples:
  charmline upgrade shop examples/shop --overlay examples/shop/busy.yaml
  charmline upgrade shop --set ledger.orders=500 --scale storefront=3";

#[derive(clap::Args)]
#[command(mut_arg("source", |source| source.required(false).required_unless_present_any(["options", "scale"])))]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The instance's name
    name: String,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// Give the cloud's credential to the applications that ask for it and lack it
    #[arg(long)]
    trust: bool,
    /// Remove the applications and machines that have left the bundle
    #[arg(long)]
    prune: bool,
    /// Take over applications and offers that the bundle names and somebody else made
    #[arg(long)]
    adopt: bool,
    /// Refresh and remove units even if they are in error
    #[arg(long)]
    force: bool,
    /// Delete the storage of removed units
    #[arg(long)]
    destroy_storage: bool,
    /// If it fails, times out or is cancelled, change back what it changed
    #[arg(long)]
    atomic: bool,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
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
    let mut source = None;
    if args.source.is_given() {
        source = Some(client.send_source(args.source.gather(Purpose::Deploy)?).await?);
    }
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = UpgradeRequest {
        controller: args.controller.controller,
        name: args.name,
        source,
        parameters,
        trust: args.trust,
        prune: args.prune,
        adopt: args.adopt,
        force: args.force,
        destroy_storage: args.destroy_storage,
        atomic: args.atomic,
        dry_run: args.dry_run,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().upgrade(request.clone()).await }).await
}
