//! `charmline controller`

mod bootstrap;
mod destroy;
mod register;

use super::client::Client;
use super::flags::{ClientFlags, OperationFlags};
use super::output::{facts, table, time};
use crate::proto::{
    CheckControllerRequest, Controller, GetControllerRequest, ListControllersRequest,
    ListControllersResponse, RemoveControllerRequest,
};

const EXAMPLES: &str = "\
Examples:
  charmline controller register lab --endpoint 10.0.0.5:17070 --ca-certificate ca.pem --user admin --password-file password
  charmline controller check lab";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Log in to a controller and store its credentials, or replace those of one that is registered
    Register(Box<register::Args>),
    /// Make a controller on a cluster with Juju's command line, and register it
    Bootstrap(Box<bootstrap::Args>),
    /// Destroy a controller that `bootstrap` made, and forget it
    Destroy(destroy::Args),
    /// List controllers, with their health
    List,
    /// Show what is known of a controller
    Get {
        /// The controller's name [default: the server's default]
        name: Option<String>,
    },
    /// Log in to a controller now
    Check {
        /// The controller's name [default: the server's default]
        name: Option<String>,
    },
    /// Forget a controller, and change nothing on it
    Remove {
        /// The controller's name
        name: String,
        /// Cancel its operations, forget its instances, and keep its clusters for readiness alone
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        operation: OperationFlags,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    match args.command {
        Command::Register(args) => register::run(&client, *args).await,
        Command::Bootstrap(args) => bootstrap::run(&client, *args).await,
        Command::Destroy(args) => destroy::run(&client, args).await,
        Command::List => list(&client).await,
        Command::Get { name } => {
            let request = GetControllerRequest { name: name.unwrap_or_default() };
            let reply = client.query(client.controllers().get_controller(request)).await?;
            client.format.print(&reply.controller.unwrap_or_default(), describe)
        }
        Command::Check { name } => {
            let request = CheckControllerRequest { name: name.unwrap_or_default() };
            let reply = client.query(client.controllers().check_controller(request)).await?;
            client.format.print(&reply.controller.unwrap_or_default(), describe)
        }
        Command::Remove { name, force, operation } => {
            let options = operation.options(client.timeout);
            let detach = options.detach;
            let request = RemoveControllerRequest { name, force, options: Some(options) };
            let start = || async { client.controllers().remove_controller(request.clone()).await };
            client.follow(detach, start).await
        }
    }
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let mut request = ListControllersRequest { page_size: u32::MAX, page_token: String::new() };
    let mut all = ListControllersResponse::default();
    loop {
        let page = client.query(client.controllers().list_controllers(request.clone())).await?;
        all.controllers.extend(page.controllers);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, tabulate);
        }
    }
}

fn tabulate(all: &ListControllersResponse) -> String {
    let rows = all.controllers.iter().map(|controller| {
        let Controller { juju_version, user, endpoints, .. } = controller.clone();
        [title(controller), health(controller), juju_version, user, endpoints.join(", ")]
    });
    table(["NAME", "HEALTH", "JUJU", "USER", "ENDPOINTS"], rows)
}

fn describe(controller: &Controller) -> String {
    let check = controller.health.clone().unwrap_or_default();
    let source = if controller.read_only { "the server's settings" } else { "registered" };
    facts([
        ("name", title(controller)),
        ("source", source.to_owned()),
        ("health", health(controller)),
        ("problem", check.message),
        ("checked", time(check.check_time)),
        ("Juju", controller.juju_version.clone()),
        ("UUID", controller.uuid.clone()),
        ("cloud", controller.cloud.clone()),
        ("user", controller.user.clone()),
        ("access", controller.access.clone()),
        ("endpoints", controller.endpoints.join(", ")),
        ("forwarded to", controller.forwarded_service.clone()),
        ("bootstrapped on", controller.bootstrapped_on.clone()),
        ("also at", controller.learned_endpoints.join(", ")),
        ("model config", controller.model_config_keys.join(", ")),
    ])
}

fn title(Controller { name, is_default, .. }: &Controller) -> String {
    if *is_default { format!("{name} (default)") } else { name.clone() }
}

fn health(controller: &Controller) -> String {
    let word = match &controller.health {
        None => "unchecked",
        Some(check) if check.healthy => "healthy",
        Some(_) => "unhealthy",
    };
    word.to_owned()
}
