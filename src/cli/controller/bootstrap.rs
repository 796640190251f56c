//! `charmline controller bootstrap`

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use formats::yaml;
use kubernetes::local;
use serde_json::{Map, Value};

use crate::cli::client::Client;
use crate::cli::flags::{OperationFlags, pairs};
use crate::proto::{self, BootstrapControllerRequest, ControllerServiceType};

#[derive(clap::Args)]
pub struct Args {
    /// The new controller's name
    name: String,
    /// The cluster to run it on, which was added with --readiness-only
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// How it is exposed [default: load-balancer, or cluster-ip on a local cluster]
    #[arg(long, value_enum, value_name = "TYPE")]
    service_type: Option<ServiceType>,
    /// The storage class for it and for workloads [default: the one that Juju would choose]
    #[arg(long, value_name = "NAME")]
    storage_class: Option<String>,
    /// Controller config; repeat it for several
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// Controller config in YAML, for secrets and lists; --config wins over it
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Juju's default config for every new model there; repeat it for several
    #[arg(long, value_name = "KEY=VALUE")]
    model_default: Vec<String>,
    /// The version of Juju to run [default: that of the server's juju]
    #[arg(long, value_name = "VERSION")]
    agent_version: Option<String>,
    #[command(flatten)]
    operation: OperationFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ServiceType {
    LoadBalancer,
    ClusterIp,
    External,
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let mut config = match args.config_file {
        Some(path) => tokio::task::spawn_blocking(|| read(path)).await??,
        None => Map::new(),
    };
    config.extend(pairs("--config", &args.config)?);
    let service_type = match args.service_type {
        None => ControllerServiceType::Unspecified,
        Some(ServiceType::LoadBalancer) => ControllerServiceType::LoadBalancer,
        Some(ServiceType::ClusterIp) => ControllerServiceType::ClusterIp,
        Some(ServiceType::External) => ControllerServiceType::External,
    };
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = BootstrapControllerRequest {
        name: args.name,
        cluster: args.cluster,
        service_type: service_type.into(),
        storage_class: args.storage_class.unwrap_or_default(),
        controller_config: Some(proto::to_struct(config)),
        model_defaults: Some(proto::to_struct(pairs("--model-default", &args.model_default)?)),
        agent_version: args.agent_version.unwrap_or_default(),
        options: Some(options),
    };
    let start = || async { client.controllers().bootstrap_controller(request.clone()).await };
    client.follow(detach, start).await
}

fn read(path: PathBuf) -> anyhow::Result<Map<String, Value>> {
    let text = local::text(&path).map_err(|why| anyhow!(why))?;
    yaml::juju::parse(&text).with_context(|| format!("cannot read {}", path.display()))
}
