//! `charmline run`

use super::client::Client;
use super::flags::{self, ClientFlags, ControllerFlag, OperationFlags};
use crate::proto::{self, RunActionRequest};

const EXAMPLES: &str = "\
Examples:
  charmline run shop ledger backup parts=3
  charmline run shop ledger backup --unit ledger/0 --unit ledger/1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application whose charm has the action
    application: String,
    /// The action's name
    action: String,
    /// Parameters. Each takes the type that the charm declares; write a list or map as JSON or YAML
    #[arg(value_name = "KEY=VALUE")]
    parameters: Vec<String>,
    /// A unit to run on, as in db/0; repeat it for several [default: the leader]
    #[arg(long = "unit", value_delimiter = ',', value_name = "UNIT")]
    units: Vec<String>,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let parameters = proto::to_struct(flags::pairs("parameter", &args.parameters)?);
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = RunActionRequest {
        controller: args.controller.controller,
        model: args.model,
        application: args.application,
        action: args.action,
        parameters: Some(parameters),
        units: args.units,
        options: Some(options),
    };
    client.follow(detach, || async { client.actions().run_action(request.clone()).await }).await
}
