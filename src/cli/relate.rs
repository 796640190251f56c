//! `charmline relate`

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use crate::proto::{AddRelationRequest, RemoveRelationRequest};

const EXAMPLES: &str = "\
Examples:
  charmline relate shop storefront:ledger ledger:orders
  charmline relate shop storefront ledger --remove";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// One end: an application or a consumed offer
    #[arg(value_name = "APP[:ENDPOINT]")]
    first: String,
    /// The other end
    #[arg(value_name = "APP[:ENDPOINT]")]
    second: String,
    /// For a consumed offer, a subnet that this model's traffic comes from; repeat it for several
    #[arg(long, value_delimiter = ',', value_name = "CIDR")]
    via: Vec<String>,
    /// Remove the relation instead, and wait until it is gone
    #[arg(long, conflicts_with_all = ["via", "accept", "settle", "error_grace"])]
    remove: bool,
    /// Remove it despite errors, and end any operation that holds it
    #[arg(long, requires = "remove")]
    force: bool,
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
    let Args { model, via: via_cidrs, force, controller: ControllerFlag { controller }, .. } = args;
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let (detach, options) = (options.detach, Some(options));
    let (endpoints, wait) = (vec![args.first, args.second], Some(args.wait.options()));
    if args.remove {
        let request = RemoveRelationRequest { controller, model, endpoints, force, wait, options };
        let call = || async { client.relations().remove_relation(request.clone()).await };
        client.follow(detach, call).await
    } else {
        let request = AddRelationRequest { controller, model, endpoints, via_cidrs, wait, options };
        let call = || async { client.relations().add_relation(request.clone()).await };
        client.follow(detach, call).await
    }
}
