//! `charmline config`

use anyhow::ensure;
use formats::listing;
use serde_json::Value;

use super::client::Client;
use super::flags::{self, ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use super::output::{Format, say, table};
use crate::proto::{
    self, GetApplicationConfigRequest, GetApplicationConfigResponse, SetApplicationConfigRequest,
};

const EXAMPLES: &str = "\
Examples:
  charmline config shop ledger
  charmline config shop ledger orders
  charmline config shop ledger orders=500
  charmline config shop ledger --reset orders";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The application
    application: String,
    /// Options to set. Each takes the type that the charm declares. A lone KEY prints its value, and with nothing the whole config is shown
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
    let asked = args.settings.first().filter(|it| {
        !it.contains('=') && args.settings.len() == 1 && reset.is_empty() && trust.is_none()
    });
    let settings = flags::pairs("option", if asked.is_some() { &[] } else { &args.settings })?;
    let controller = args.controller.controller;
    let client = Client::connect(args.client).await?;
    if settings.is_empty() && reset.is_empty() && trust.is_none() {
        let request = GetApplicationConfigRequest { controller, model, application };
        let config = client.query(client.applications().get_application_config(request)).await?;
        return asked.map_or_else(
            || client.format.print(&config, describe),
            |key| print_one(client.format, &config, key),
        );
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

/// Prints text bare, for scripts. The error does not quote the word, which may be a stray value.
fn print_one(
    format: Format,
    config: &GetApplicationConfigResponse,
    key: &str,
) -> anyhow::Result<()> {
    ensure!(
        config.options.contains_key(key),
        "there is no such option (it has: {}); to set one, write KEY=VALUE",
        listing(config.options.keys())
    );
    let values = config.config.clone().and_then(proto::from_struct).unwrap_or_default();
    match (values.get(key).unwrap_or(&Value::Null), format) {
        (value, Format::Json) => say(value),
        (Value::Null, _) => say(""),
        (Value::String(text), _) => say(text),
        (value, _) => say(value),
    }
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
