//! `charmline scale`

use std::num::ParseIntError;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::ScaleApplicationRequest;

const EXAMPLES: &str = "\
Examples:
  charmline scale shop storefront 3
  charmline scale shop storefront +1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application
    application: String,
    /// How many units it is to have, or +N or -N for more or fewer. On machines the newest go first
    #[arg(allow_negative_numbers = true, value_parser = count)]
    count: Count,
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

#[derive(Clone, Copy)]
enum Count {
    Absolute(u32),
    Relative(i32),
}

fn count(text: &str) -> Result<Count, ParseIntError> {
    if text.starts_with(['+', '-']) {
        text.parse().map(Count::Relative)
    } else {
        text.parse().map(Count::Absolute)
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let (count, by) = match args.count {
        Count::Absolute(count) => (Some(count), None),
        Count::Relative(by) => (None, Some(by)),
    };
    let request = ScaleApplicationRequest {
        controller: args.controller.controller,
        model: args.model,
        application: args.application,
        count,
        by,
        force: args.force,
        destroy_storage: args.destroy_storage,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client
        .follow(detach, || async { client.applications().scale_application(request.clone()).await })
        .await
}
