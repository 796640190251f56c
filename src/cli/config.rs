//! `charmline config`

use serde_json::Value;

use super::client::Client;
use super::flags::{self, ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use super::output::table;
use crate::proto::{
    self, GetApplicationConfigRequest, GetApplicationConfigResponse, SetApplicationConfigRequest,
};

const EXAMPLES: &str = "\
Examples:
  charmline config shop ledger
  charmline config shop ledger orders=500
  charmline config shop ledger --reset orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application
    application: String,
    /// Options to set. Each takes the type that the charm declares. With no change, the config is shown
    #[arg(value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// An option to put back to its default; repeat it for several
    #[arg(long, value_delimiter = ',', value_name = "KEY")]
    reset: Vec<String>,
    /// Give the application the cloud's credential, or take it away
    #[arg(long, value_name = "BOOL")]
    trust: Option<bool>,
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
    let Args { model, application, reset, trust, .. } = args;
    let (settings, controller) =
        (flags::pairs("option", &args.settings)?, args.controller.controller);
    let client = Client::connect(args.client).await?;
    if settings.is_empty() && reset.is_empty() && trust.is_none() {
        let request = GetApplicationConfigRequest { controller, model, application };
        let config = client.query(client.applications().get_application_config(request)).await?;
        return client.format.print(&config, describe);
    }
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = SetApplicationConfigRequest {
        controller,
        model,
        application,
        config: Some(proto::to_struct(settings)),
        reset_keys: reset,
        trust,
        wait: Some(args.wait.options()),
        options: Some(options),
    };
    client
        .follow(detach, || async {
            client.applications().set_application_config(request.clone()).await
        })
        .await
}

/// Text is quoted, which tells `"007"` from a number and keeps each option on one line.
fn describe(config: &GetApplicationConfigResponse) -> String {
    let values = config.config.clone().and_then(proto::from_struct).unwrap_or_default();
    let rows = config.options.iter().map(|(key, option)| {
        let value = values.get(key).map(Value::to_string).unwrap_or_default();
        [key.clone(), option.r#type.clone(), option.source.clone(), value]
    });
    let table = table(["OPTION", "TYPE", "SOURCE", "VALUE"], rows);
    if config.trust {
        format!("{table}\n\nIt is trusted with the cloud's credential.")
    } else {
        table
    }
}
