//! `charmline run`

use anyhow::ensure;
use formats::names;

use super::client::Client;
use super::flags::{self, ClientFlags, ControllerFlag, OperationFlags};
use crate::proto::{self, RunActionRequest};

const EXAMPLES: &str = "\
Examples:
  charmline run shop ledger backup parts=3
  charmline run shop ledger/1 backup
  charmline run shop ledger backup --unit ledger/0 --unit ledger/1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// A unit such as db/0 or db/leader, or an application for its leader
    #[arg(value_name = "TARGET")]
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
    let application = names::unit_order(&args.application).0.to_owned();
    let is_leader = names::led_by(&args.application).is_some();
    ensure!(!is_leader || args.units.is_empty(), "name either the leader or units");
    let named = Some(args.application).filter(|target| *target != application && !is_leader);
    let units = named.into_iter().chain(args.units).collect();
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = RunActionRequest {
        controller: args.controller.controller,
        model: args.model,
        application,
        action: args.action,
        parameters: Some(parameters),
        units,
        options: Some(options),
    };
    client.follow(detach, || async { client.actions().run_action(request.clone()).await }).await
}
