//! `charmline cluster`

mod add;
mod report;

use super::client::Client;
use super::flags::{ClientFlags, OperationFlags};
use crate::proto::{
    CheckClusterRequest, GetClusterRequest, ListClustersRequest, ListClustersResponse,
    RemoveClusterRequest,
};

const EXAMPLES: &str = "\
Examples:
  charmline cluster add edge --kubeconfig ~/.kube/config --context edge
  charmline cluster remove edge --uninstall";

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
    /// Store a cluster's credentials and make it a controller's cloud, or mend one that was added
    Add(Box<add::Args>),
    /// List clusters
    List,
    /// Show what is stored about a cluster
    Get {
        /// The cluster's name [default: the server's default, or its only one]
        name: Option<String>,
    },
    /// Log in to a cluster, and show what Juju would find there
    Check {
        /// The cluster's name [default: the server's default, or its only one]
        name: Option<String>,
        /// Look for the Juju controller with this UUID in the cluster
        #[arg(long, value_name = "UUID")]
        controller_uuid: Option<String>,
    },
    /// Delete what `add` made, and forget the cluster
    Remove(RemoveArgs),
}

#[derive(clap::Args)]
struct RemoveArgs {
    /// The cluster's name
    name: String,
    /// Uninstall its instances first
    #[arg(long)]
    uninstall: bool,
    /// Uninstall them despite errors, and end any operation that holds one
    #[arg(long, requires = "uninstall")]
    force: bool,
    /// Delete their persistent storage
    #[arg(long, requires = "uninstall")]
    destroy_storage: bool,
    /// Leave their persistent storage in the cluster
    #[arg(long, requires = "uninstall", conflicts_with = "destroy_storage")]
    release_storage: bool,
    /// Leave Juju's account in the cluster, and make no call to it: for a cluster that is gone
    #[arg(long)]
    keep_service_account: bool,
    /// Destroy the controller that was bootstrapped on it, if there is one
    #[arg(long, conflicts_with = "keep_service_account")]
    destroy_controller: bool,
    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    match args.command {
        Command::Add(args) => add::run(&client, *args).await,
        Command::List => list(&client).await,
        Command::Get { name } => {
            let request = GetClusterRequest { name: name.unwrap_or_default() };
            let reply = client.query(client.clusters().get_cluster(request)).await?;
            client.format.print(&reply.cluster.unwrap_or_default(), report::cluster)
        }
        Command::Check { name, controller_uuid } => {
            let request = CheckClusterRequest {
                name: name.unwrap_or_default(),
                controller_uuid: controller_uuid.unwrap_or_default(),
            };
            let reply = client.query(client.clusters().check_cluster(request.clone())).await?;
            client.format.print(&reply, |reply| report::check(reply, &request.controller_uuid))
        }
        Command::Remove(args) => remove(&client, args).await,
    }
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let mut request = ListClustersRequest { page_size: u32::MAX, page_token: String::new() };
    let mut all = ListClustersResponse::default();
    loop {
        let page = client.query(client.clusters().list_clusters(request.clone())).await?;
        all.clusters.extend(page.clusters);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, report::list);
        }
    }
}

async fn remove(client: &Client, args: RemoveArgs) -> anyhow::Result<()> {
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = RemoveClusterRequest {
        name: args.name,
        uninstall: args.uninstall,
        force: args.force,
        destroy_storage: (args.destroy_storage || args.release_storage)
            .then_some(args.destroy_storage),
        keep_service_account: args.keep_service_account,
        destroy_controller: args.destroy_controller,
        options: Some(options),
    };
    client
        .follow(detach, || async { client.clusters().remove_cluster(request.clone()).await })
        .await
}
