//! `charmline repository`

use std::path::PathBuf;

use super::client::Client;
use super::flags::{ClientFlags, OperationFlags, file_text};
use super::output::table;
use crate::proto::add_repository_request::Credentials;
use crate::proto::{
    AddRepositoryRequest, BasicCredentials, ListRepositoriesRequest, ListRepositoriesResponse,
    RemoveRepositoryRequest, SyncRepositoriesRequest, Word,
};

const EXAMPLES: &str = "\
Examples:
  charmline repository add team https://charms.example.com/team --token-file token
  charmline install shop repo:team/shop/bundle.yaml";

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
    /// Let the server download from under a URL, or replace a repository's credentials and CA
    Add(Box<Add>),
    /// List repositories
    List,
    /// Forget a repository and its credentials
    Remove {
        /// The repository's name
        name: String,
        #[command(flatten)]
        operation: OperationFlags,
    },
    /// Check that repositories answer
    Sync {
        /// The repositories to check [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        operation: OperationFlags,
    },
}

// Secrets come from files, since every user of a host can read a command line.
#[derive(clap::Args)]
struct Add {
    /// The name that sources will use for it, as in repo:NAME/PATH
    name: String,
    /// The http or https folder that its files lie under
    url: String,
    /// The user for basic authentication
    #[arg(long, requires = "password_file", value_name = "NAME")]
    user: Option<String>,
    /// A file with that user's password
    #[arg(long, requires = "user", value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// A file with a bearer token
    #[arg(long, conflicts_with_all = ["user", "password_file"], value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Its CA certificate in PEM form [default: the server's system roots]
    #[arg(long, value_name = "FILE")]
    ca_certificate: Option<PathBuf>,
    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    match args.command {
        Command::Add(args) => add(&client, *args).await,
        Command::List => list(&client).await,
        Command::Remove { name, operation } => {
            let options = operation.options(client.timeout);
            let detach = options.detach;
            let request = RemoveRepositoryRequest { name, options: Some(options) };
            let start = || async { client.repositories().remove_repository(request.clone()).await };
            client.follow(detach, start).await
        }
        Command::Sync { names, operation } => {
            let options = operation.options(client.timeout);
            let detach = options.detach;
            let request = SyncRepositoriesRequest { names, options: Some(options) };
            let start = || async { client.repositories().sync_repositories(request.clone()).await };
            client.follow(detach, start).await
        }
    }
}

async fn add(client: &Client, args: Add) -> anyhow::Result<()> {
    let has_token = args.token_file.is_some();
    let secret = file_text(args.password_file.or(args.token_file)).await?;
    let secret = secret.trim_end_matches(['\r', '\n']).to_owned();
    let credentials = match args.user {
        Some(user) => Some(Credentials::Basic(BasicCredentials { user, password: secret })),
        None => has_token.then_some(Credentials::Token(secret)),
    };
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = AddRepositoryRequest {
        name: args.name,
        url: args.url,
        credentials,
        ca_certificate: file_text(args.ca_certificate).await?,
        options: Some(options),
    };
    let start = || async { client.repositories().add_repository(request.clone()).await };
    client.follow(detach, start).await
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let mut request = ListRepositoriesRequest { page_size: u32::MAX, page_token: String::new() };
    let mut all = ListRepositoriesResponse::default();
    loop {
        let page = client.query(client.repositories().list_repositories(request.clone())).await?;
        all.repositories.extend(page.repositories);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return client.format.print(&all, tabulate);
        }
    }
}

fn tabulate(all: &ListRepositoriesResponse) -> String {
    let rows = all.repositories.iter().map(|repository| {
        let ca = if repository.has_ca_certificate { "own" } else { "system" };
        [
            repository.name.clone(),
            repository.url.clone(),
            repository.authentication().word(),
            ca.to_owned(),
        ]
    });
    table(["NAME", "URL", "CREDENTIALS", "CA"], rows)
}
