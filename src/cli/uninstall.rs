//! `charmline uninstall`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, RemovalFlags, WaitFlags};
use crate::proto::UninstallRequest;

const AFTER_HELP: &str = "\
A model or a release with persistent storage needs --destroy-storage or --release-storage.
An adopted one needs --destroy-model or --keep-model.

Example:
  charmline uninstall shop --destroy-storage";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The instance's name
    name: String,
    #[command(flatten)]
    removal: RemovalFlags,
    /// Destroy the model or the release even though it was adopted
    #[arg(long, alias = "destroy-release")]
    destroy_model: bool,
    /// Only forget the instance, and leave its model or its release as it is
    #[arg(long, alias = "keep-release", conflicts_with = "destroy_model")]
    keep_model: bool,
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
        destroy_model: (args.destroy_model || args.keep_model).then_some(args.destroy_model),
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().uninstall(request.clone()).await }).await
}
