//! `charmline uninstall`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, RemovalFlags, WaitFlags};
use crate::proto::UninstallRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The instance's name
    name: String,
    #[command(flatten)]
    removal: RemovalFlags,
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
    let request = UninstallRequest {
        controller: args.controller.controller,
        name: args.name,
        force: args.removal.force,
        destroy_storage: args.removal.destroy_storage(),
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().uninstall(request.clone()).await }).await
}
