//! `charmline rollback`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::RollbackRequest;

const EXAMPLES: &str = "\
Examples:
  charmline rollback shop
  charmline rollback shop 1 --dry-run";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's name
    name: String,
    /// A number from `charmline history` [default: the last one applied before the latest change]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    revision: Option<u32>,
    /// Leave the applications that later revisions added
    #[arg(long)]
    keep_applications: bool,
    /// Remove units and relations even if they are in error
    #[arg(long)]
    force: bool,
    /// Delete the storage of removed units
    #[arg(long)]
    destroy_storage: bool,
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
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = RollbackRequest {
        controller: args.controller.controller,
        name: args.name,
        revision: args.revision.unwrap_or_default(),
        keep_applications: args.keep_applications,
        force: args.force,
        destroy_storage: args.destroy_storage,
        dry_run: args.dry_run,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().rollback(request.clone()).await }).await
}
