//! `charmline scale`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::ScaleApplicationRequest;

const EXAMPLES: &str = "\
Example:
  charmline scale shop storefront 3";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application
    application: String,
    /// How many units it is to have. On machines the newest go first
    count: u32,
    /// Remove units even if their hooks fail, and end any operation that holds the application
    #[arg(long)]
    force: bool,
    /// Delete the storage of units that go, on machines
    #[arg(long)]
    destroy_storage: bool,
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
    let request = ScaleApplicationRequest {
        controller: args.controller.controller,
        model: args.model,
        application: args.application,
        count: Some(args.count),
        force: args.force,
        destroy_storage: args.destroy_storage,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client
        .follow(detach, || async { client.applications().scale_application(request.clone()).await })
        .await
}
