//! `charmline adopt`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::AdoptRequest;

#[derive(clap::Args)]
pub struct Args {
    /// The new instance's name
    name: String,
    /// The model, as NAME or OWNER/NAME [default: the instance's name]
    #[arg(long)]
    model: Option<String>,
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
    let request = AdoptRequest {
        controller: args.controller.controller,
        name: args.name,
        model: args.model.unwrap_or_default(),
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client.follow(detach, || async { client.connector().adopt(request.clone()).await }).await
}
