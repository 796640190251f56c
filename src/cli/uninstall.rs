//! `charmline uninstall`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::UninstallRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The instance's name
    name: String,
    /// Remove it despite errors, and end any operation that holds it
    #[arg(long)]
    force: bool,
    /// Delete its persistent storage
    #[arg(long)]
    destroy_storage: bool,
    /// Leave its persistent storage in the cloud
    #[arg(long, conflicts_with = "destroy_storage")]
    release_storage: bool,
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
        force: args.force,
        destroy_storage: (args.destroy_storage || args.release_storage)
            .then_some(args.destroy_storage),
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().uninstall(request.clone()).await }).await
}
