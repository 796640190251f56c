//! `charmline models`

use serde_json::Value;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, RemovalFlags, no_wait};
use super::output::table;
use super::{flags, status};
use crate::proto::{
    self, CreateModelRequest, DestroyModelRequest, GetModelConfigRequest, GetModelConfigResponse,
    GetModelStatusRequest, ListModelsRequest, ListModelsResponse, ModelStatus,
    SetModelConfigRequest,
};

const EXAMPLES: &str = "\
Examples:
  charmline models create lab update-status-hook-interval=1m
  charmline models status lab
  charmline models destroy lab --destroy-storage";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List models; this is the default
    List {
        /// Only those whose name contains this
        text: Option<String>,
    },
    /// Make a model, unless just such a one exists
    Create {
        /// The model to make, as NAME or OWNER/NAME
        model: String,
        /// The model's configuration
        #[arg(value_name = "KEY=VALUE")]
        config: Vec<String>,
        /// The cloud or cluster to put it on [default: the controller's own]
        #[arg(long)]
        cloud: Option<String>,
        /// A region of that cloud [default: the controller's choice]
        #[arg(long)]
        region: Option<String>,
        /// One of the owner's credentials for that cloud [default: their only one]
        #[arg(long, value_name = "NAME")]
        credential: Option<String>,
        #[command(flatten)]
        operation: OperationFlags,
    },
    /// Show a model's applications, units, relations and machines
    Status {
        /// The model, as NAME or OWNER/NAME
        model: String,
        /// Show its storage too
        #[arg(long)]
        storage: bool,
        /// Stay, and show it again whenever it changes
        #[arg(short, long, conflicts_with = "storage")]
        watch: bool,
    },
    /// Show a model's configuration, or change it
    Config {
        /// The model, as NAME or OWNER/NAME
        model: String,
        /// Values to set. With none, and no --reset, the configuration is shown
        #[arg(value_name = "KEY=VALUE")]
        set: Vec<String>,
        /// A key to return to its default; repeat it for several
        #[arg(long, value_delimiter = ',', value_name = "KEY")]
        reset: Vec<String>,
        #[command(flatten)]
        operation: OperationFlags,
    },
    /// Destroy a model, and wait until it is gone
    Destroy {
        /// The model, as NAME or OWNER/NAME
        model: String,
        #[command(flatten)]
        removal: RemovalFlags,
        /// Return once Juju has accepted the change
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        operation: OperationFlags,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let controller = args.controller.controller;
    match args.command.unwrap_or(Command::List { text: None }) {
        Command::List { text } => list(&client, controller, text.unwrap_or_default()).await,
        Command::Create { model, config, cloud, region, credential, operation } => {
            let options = operation.options(client.timeout);
            let detach = options.detach;
            let request = CreateModelRequest {
                controller,
                model,
                cloud: cloud.unwrap_or_default(),
                region: region.unwrap_or_default(),
                credential: credential.unwrap_or_default(),
                config: Some(proto::to_struct(flags::pairs("setting", &config)?)),
                options: Some(options),
            };
            client
                .follow(detach, || async { client.models().create_model(request.clone()).await })
                .await
        }
        Command::Status { model, watch: true, .. } => {
            status::watch(&client, controller, model, async |it| {
                client.format.print(&it, describe_status)
            })
            .await
        }
        Command::Status { model, storage, .. } => {
            let request = GetModelStatusRequest { controller, model, include_storage: storage };
            let reply = client.query(client.models().get_model_status(request)).await?;
            client.format.print(&reply.status.unwrap_or_default(), describe_status)
        }
        Command::Config { model, set, reset, .. } if set.is_empty() && reset.is_empty() => {
            let request = GetModelConfigRequest { controller, model };
            let reply = client.query(client.models().get_model_config(request)).await?;
            client.format.print(&reply, describe_config)
        }
        Command::Config { model, set, reset, operation } => {
            let options = operation.options(client.timeout);
            let (detach, options) = (options.detach, Some(options));
            let config = Some(proto::to_struct(flags::pairs("setting", &set)?));
            let request =
                SetModelConfigRequest { controller, model, config, reset_keys: reset, options };
            client
                .follow(detach, || async {
                    client.models().set_model_config(request.clone()).await
                })
                .await
        }
        Command::Destroy { model, removal, no_wait: skip, operation } => {
            let options = operation.options(client.timeout);
            let detach = options.detach;
            let request = DestroyModelRequest {
                controller,
                model,
                force: removal.force,
                destroy_storage: removal.destroy_storage(),
                wait: no_wait(skip),
                options: Some(options),
            };
            client
                .follow(detach, || async { client.models().destroy_model(request.clone()).await })
                .await
        }
    }
}

async fn list(client: &Client, controller: String, name_contains: String) -> anyhow::Result<()> {
    let mut request =
        ListModelsRequest { controller, name_contains, page_size: u32::MAX, ..Default::default() };
    let mut all = ListModelsResponse::default();
    loop {
        let page = client.query(client.models().list_models(request.clone())).await?;
        all.models.extend(page.models);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, describe_list);
        }
    }
}

fn describe_list(all: &ListModelsResponse) -> String {
    let rows = all.models.iter().cloned().map(|model| {
        let name = format!("{}/{}", model.owner, model.name);
        [name, model.cloud, model.region, model.raw_state, model.message]
    });
    table(["MODEL", "CLOUD", "REGION", "STATE", "MESSAGE"], rows)
}

fn describe_status(model: &ModelStatus) -> String {
    let summary = format!("{} (cloud {}, Juju {})", model.name, model.cloud, model.juju_version);
    [vec![summary], status::tables(model)].concat().join("\n\n")
}

fn describe_config(reply: &GetModelConfigResponse) -> String {
    let values = reply.config.clone().and_then(proto::from_struct).unwrap_or_default();
    let rows = values.into_iter().map(|(key, value)| {
        let source = reply.sources.get(&key).cloned().unwrap_or_default();
        match value {
            Value::String(text) if !text.contains('\n') => [key, source, text],
            other => [key, source, other.to_string()],
        }
    });
    table(["KEY", "SOURCE", "VALUE"], rows)
}
