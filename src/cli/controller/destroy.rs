//! `charmline controller destroy`

use crate::cli::client::Client;
use crate::cli::flags::OperationFlags;
use crate::proto::DestroyControllerRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The controller's name
    name: String,
    /// Destroy its models and instances too
    #[arg(long)]
    destroy_models: bool,
    /// Delete their persistent storage
    #[arg(long)]
    destroy_storage: bool,
    /// Leave their persistent storage in the cloud
    #[arg(long, conflicts_with = "destroy_storage")]
    release_storage: bool,
    /// Destroy them despite errors
    #[arg(long, requires = "destroy_models")]
    force: bool,
    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let Args { name, destroy_models, destroy_storage, release_storage, force, operation } = args;
    let options = operation.options(client.timeout);
    let detach = options.detach;
    let request = DestroyControllerRequest {
        name,
        destroy_models,
        destroy_storage: (destroy_storage || release_storage).then_some(destroy_storage),
        force,
        options: Some(options),
    };
    let start = || async { client.controllers().destroy_controller(request.clone()).await };
    client.follow(detach, start).await
}
