//! `charmline controller register`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::Map;

use crate::cli::client::Client;
use crate::cli::flags::{OperationFlags, file_text};
use crate::proto::register_controller_request::Login;
use crate::proto::{self, ClientCredentials, RegisterControllerRequest, UserPassword};

// Secrets come from files, since every user of a host can read a command line.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("login").required(true).args(["user", "client_id"]))]
pub struct Args {
    /// The name that requests will use for it
    name: String,
    /// An address of its API; repeat it for several
    #[arg(long = "endpoint", required = true, value_delimiter = ',', value_name = "HOST:PORT")]
    endpoints: Vec<String>,
    /// Its CA certificate in PEM form [default: the server's system roots]
    #[arg(long, value_name = "FILE")]
    ca_certificate: Option<PathBuf>,
    /// The user to log in as
    #[arg(long, requires = "password_file", value_name = "NAME")]
    user: Option<String>,
    /// A file with that user's password
    #[arg(long, conflicts_with = "client_id", value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The JAAS service account to log in as
    #[arg(long, requires = "client_secret_file", value_name = "ID")]
    client_id: Option<String>,
    /// A file with that account's secret
    #[arg(long, conflicts_with = "user", value_name = "FILE")]
    client_secret_file: Option<PathBuf>,
    /// Config for every model that the server makes there; repeat it for several
    #[arg(long, value_name = "KEY=VALUE")]
    model_config: Vec<String>,
    /// A public key's file, for `juju ssh` in those models; repeat it for several
    #[arg(long = "ssh-key", value_name = "FILE")]
    ssh_keys: Vec<PathBuf>,
    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let secret = file_text(args.password_file.or(args.client_secret_file)).await?;
    let secret = secret.trim_end_matches(['\r', '\n']).to_owned();
    let login = match args.client_id {
        Some(client_id) => {
            Login::ClientCredentials(ClientCredentials { client_id, client_secret: secret })
        }
        None => Login::UserPassword(UserPassword {
            user: args.user.unwrap_or_default(),
            password: secret,
        }),
    };
    let mut config = Map::new();
    for pair in &args.model_config {
        let (key, value) = pair.split_once('=').context("write --model-config as KEY=VALUE")?;
        ensure!(config.insert(key.to_owned(), value.into()).is_none(), "{key} is given twice");
    }
    let mut ssh_keys = Vec::new();
    for file in args.ssh_keys {
        let text = file_text(Some(file)).await?;
        ssh_keys.extend(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned));
    }
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = RegisterControllerRequest {
        name: args.name,
        endpoints: args.endpoints,
        ca_certificate: file_text(args.ca_certificate).await?,
        login: Some(login),
        model_config: Some(proto::to_struct(config)),
        ssh_keys,
        options: Some(options),
    };
    let start = || async { client.controllers().register_controller(request.clone()).await };
    client.follow(detach, start).await
}
