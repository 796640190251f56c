//! `charmline machines`

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, no_wait};
use super::output::table;
use crate::proto::enrol_machine_request::Trust;
use crate::proto::{
    CreateMachineRequest, EnrolMachineRequest, ListMachinesRequest, ListMachinesResponse,
    MachineStatus, RemoveMachinesRequest,
};

const PASSPHRASE_VARIABLE: &str = "CHARMLINE_SSH_PASSPHRASE";

const EXAMPLES: &str = "\
Examples:
  charmline machines lab
  charmline machines lab create --base ubuntu@24.04 --constraints 'cores=2 mem=4G'
  charmline machines lab remove 0";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME
    model: String,
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the model's machines; this is the default
    List,
    /// Get a machine from the cloud, and wait until it has started
    Create {
        /// Its base, as in ubuntu@24.04 [default: the model's]
        #[arg(long)]
        base: Option<String>,
        /// What it must offer, as in "cores=2 mem=4G"
        #[arg(long)]
        constraints: Option<String>,
        #[command(flatten)]
        change: ChangeFlags,
    },
    /// Install Juju's agent on a host over SSH, and wait until it has started
    Enrol(Enrol),
    /// Remove machines, and wait until they are gone
    Remove {
        /// The machines' ids, as in 0 or 0/lxd/1
        #[arg(required = true, value_name = "ID")]
        machines: Vec<String>,
        /// Remove their units and containers too, despite errors
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        change: ChangeFlags,
    },
}

#[derive(clap::Args)]
struct Enrol {
    /// The host, and a user who is root or needs no password for sudo [default user: ubuntu]
    #[arg(value_name = "[USER@]HOST")]
    destination: String,
    /// The host's SSH port
    #[arg(long, default_value_t = 22)]
    port: u16,
    /// The user's private key, which is sent to the server. Its passphrase, if any, is read from CHARMLINE_SSH_PASSPHRASE
    #[arg(short, long, value_name = "FILE")]
    identity: PathBuf,
    /// The host's public key, as in "ssh-ed25519 AAAA..."
    #[arg(long, required_unless_present = "trust_first_use", value_name = "KEY")]
    host_key: Option<String>,
    /// Accept the key that the host first shows
    #[arg(long, conflicts_with = "host_key")]
    trust_first_use: bool,
    /// Where the host reaches the controller, if not at the controller's own addresses
    #[arg(long, value_name = "IP[:PORT]")]
    api_proxy: Option<String>,
    /// Leave the host's packages as they are
    #[arg(long)]
    skip_package_updates: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(clap::Args)]
struct ChangeFlags {
    /// Return once Juju has accepted the change
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let (controller, model) = (args.controller.controller, args.model);
    match args.command.unwrap_or(Command::List) {
        Command::List => list(&client, controller, model).await,
        Command::Create { base, constraints, change } => {
            let options = change.operation.options(client.timeout);
            let detach = options.detach;
            let request = CreateMachineRequest {
                controller,
                model,
                machine: String::new(),
                base: base.unwrap_or_default(),
                constraints: constraints.unwrap_or_default(),
                wait: no_wait(change.no_wait),
                options: Some(options),
            };
            client
                .follow(detach, || async {
                    client.machines().create_machine(request.clone()).await
                })
                .await
        }
        Command::Enrol(args) => enrol(&client, controller, model, args).await,
        Command::Remove { machines, force, change } => {
            let options = change.operation.options(client.timeout);
            let (detach, options, wait) = (options.detach, Some(options), no_wait(change.no_wait));
            let request =
                RemoveMachinesRequest { controller, model, machines, force, wait, options };
            client
                .follow(detach, || async {
                    client.machines().remove_machines(request.clone()).await
                })
                .await
        }
    }
}

async fn enrol(
    client: &Client,
    controller: String,
    model: String,
    args: Enrol,
) -> anyhow::Result<()> {
    let (user, host) = args.destination.rsplit_once('@').unwrap_or(("", &args.destination));
    let options = args.change.operation.options(client.timeout);
    let detach = options.detach;
    let request = EnrolMachineRequest {
        controller,
        model,
        host: host.to_owned(),
        port: args.port.into(),
        user: user.to_owned(),
        private_key: read(&args.identity).await?,
        passphrase: std::env::var(PASSPHRASE_VARIABLE).unwrap_or_default(),
        trust: Some(
            args.host_key.map_or(Trust::TrustFirstUse(args.trust_first_use), Trust::HostKey),
        ),
        api_proxy: args.api_proxy.unwrap_or_default(),
        skip_package_updates: args.skip_package_updates,
        wait: no_wait(args.change.no_wait),
        options: Some(options),
    };
    client.follow(detach, || async { client.machines().enrol_machine(request.clone()).await }).await
}

async fn read(path: &Path) -> anyhow::Result<String> {
    tokio::fs::read_to_string(path).await.with_context(|| format!("cannot read {}", path.display()))
}

async fn list(client: &Client, controller: String, model: String) -> anyhow::Result<()> {
    let mut request =
        ListMachinesRequest { controller, model, page_size: u32::MAX, page_token: String::new() };
    let mut all = ListMachinesResponse::default();
    loop {
        let page = client.query(client.machines().list_machines(request.clone())).await?;
        all.machines.extend(page.machines);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, |all| describe(&all.machines));
        }
    }
}

pub fn describe(machines: &[MachineStatus]) -> String {
    let rows = machines.iter().cloned().map(|machine| {
        let message = if machine.instance_message.is_empty() {
            machine.message
        } else {
            machine.instance_message
        };
        [
            machine.id,
            machine.raw_state,
            machine.addresses.join(","),
            machine.instance_id,
            machine.base,
            message,
        ]
    });
    table(["MACHINE", "STATE", "ADDRESSES", "INSTANCE", "BASE", "MESSAGE"], rows)
}
