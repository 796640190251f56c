//! `charmline rollback`

use super::client::Client;
use super::confirm::ConfirmFlag;
use super::flags::{ClientFlags, ControllerFlag, DryRunFlags, OperationFlags, WaitFlags};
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
    /// Delete the storage of removed units, or the claims that have left a chart
    #[arg(long)]
    destroy_storage: bool,
    /// Also remove the units, options, relations and applications that others added
    #[arg(long)]
    converge: bool,
    /// If it fails, times out or is cancelled, change back what it changed
    #[arg(long)]
    atomic: bool,
    /// For a chart whose release another Helm left pending: mark that revision as failed, and go on
    #[arg(long, help_heading = "Chart")]
    recover: bool,
    /// Refuse unless this is the current revision
    #[arg(long, value_name = "NUMBER")]
    expected_revision: Option<u32>,
    #[command(flatten)]
    preview: DryRunFlags,
    #[command(flatten)]
    confirm: ConfirmFlag,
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
    let has_request_id = args.operation.has_request_id();
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let mut request = RollbackRequest {
        controller: args.controller.controller,
        name: args.name,
        revision: args.revision.unwrap_or_default(),
        keep_applications: args.keep_applications,
        force: args.force,
        destroy_storage: args.destroy_storage,
        dry_run: args.preview.dry_run,
        show_values: args.preview.show_values,
        converge: args.converge,
        expected_revision: args.expected_revision,
        atomic: args.atomic,
        recover: args.recover,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    if !request.dry_run {
        let dry_run = |options| {
            let request =
                RollbackRequest { dry_run: true, options: Some(options), ..request.clone() };
            async { client.connector().rollback(request).await }
        };
        let seen = args.confirm.ask(&client, request.destroy_storage, dry_run).await?;
        request.expected_revision = request.expected_revision.or(seen.filter(|_| !has_request_id));
    }
    client.follow(detach, || async { client.connector().rollback(request.clone()).await }).await
}
