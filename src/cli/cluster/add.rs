//! `charmline cluster add`

use std::path::PathBuf;

use anyhow::anyhow;
use formats::kubeconfig::Access;
use kubernetes::local;

use crate::cli::client::Client;
use crate::cli::flags::{ControllerFlag, OperationFlags};
use crate::proto::add_cluster_request::Source;
use crate::proto::{AddClusterRequest, ClusterCredentials, LocalCluster};

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's name, and its cloud's
    name: String,
    #[command(flatten)]
    source: SourceFlags,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, conflicts_with_all = ["endpoint", "in_cluster", "microk8s"], value_name = "NAME")]
    context: Option<String>,
    /// Only store the credentials, with no controller and no change to the cluster
    #[arg(long, conflicts_with_all = ["controller", "storage_class"])]
    readiness_only: bool,
    /// The storage class for workloads [default: the one that Juju would choose]
    #[arg(long, value_name = "NAME")]
    storage_class: Option<String>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    login: LoginFlags,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct SourceFlags {
    /// A kubeconfig. One context is sent, with the content of the files that it names
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The API server's https URL
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The cluster that the server runs in, if it was started with --service-account-dir
    #[arg(long)]
    in_cluster: bool,
    /// The MicroK8s on the server's host, if it was started with --microk8s-config
    #[arg(long)]
    microk8s: bool,
}

// Secrets come from files, since every user of a host can read a command line.
#[derive(clap::Args)]
#[group(conflicts_with_all = ["kubeconfig", "in_cluster", "microk8s"])]
#[command(next_help_heading = "With --endpoint")]
struct LoginFlags {
    /// CA certificates in PEM form [default: the server's system roots]
    #[arg(long, value_name = "FILE")]
    ca_certificate: Option<PathBuf>,
    /// Accept any certificate from the API server
    #[arg(long)]
    skip_tls_verify: bool,
    /// A file with a bearer token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A client certificate in PEM form
    #[arg(long, value_name = "FILE")]
    client_certificate: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    client_key: Option<PathBuf>,
    /// A user for basic authentication
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A file with that user's password
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let Args { source, context, login, .. } = args;
    let source = tokio::task::spawn_blocking(move || source.read(context.as_deref(), login));
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = AddClusterRequest {
        name: args.name,
        source: Some(source.await?.map_err(|problem| anyhow!(problem))?),
        context: String::new(),
        controller: args.controller.controller,
        storage_class: args.storage_class.unwrap_or_default(),
        readiness_only: args.readiness_only,
        options: Some(options),
    };
    client.follow(detach, || async { client.clusters().add_cluster(request.clone()).await }).await
}

impl SourceFlags {
    fn read(self, context: Option<&str>, login: LoginFlags) -> Result<Source, String> {
        Ok(Source::Credentials(match (self.kubeconfig, self.endpoint) {
            (Some(path), _) => credentials(local::kubeconfig(&path, context)?),
            (_, Some(endpoint)) => login.read(endpoint)?,
            _ if self.in_cluster => return Ok(Source::Local(LocalCluster::InCluster.into())),
            _ => return Ok(Source::Local(LocalCluster::Microk8s.into())),
        }))
    }
}

impl LoginFlags {
    fn read(self, endpoint: String) -> Result<ClusterCredentials, String> {
        let text = |path: Option<PathBuf>| path.map(|path| local::text(&path)).transpose();
        let password = text(self.password_file)?.unwrap_or_default();
        Ok(ClusterCredentials {
            endpoint,
            ca_certificate: text(self.ca_certificate)?.unwrap_or_default(),
            skip_tls_verify: self.skip_tls_verify,
            token: text(self.token_file)?.unwrap_or_default(),
            client_certificate: text(self.client_certificate)?.unwrap_or_default(),
            client_key: text(self.client_key)?.unwrap_or_default(),
            user: self.user.unwrap_or_default(),
            password: password.trim_end_matches(['\r', '\n']).to_owned(),
            ..ClusterCredentials::default()
        })
    }
}

fn credentials(access: Access) -> ClusterCredentials {
    ClusterCredentials {
        endpoint: access.endpoint,
        ca_certificate: access.ca_certificates.join("\n"),
        skip_tls_verify: access.skip_tls_verify,
        tls_server_name: access.tls_server_name,
        token: access.token,
        client_certificate: access.client_certificate,
        client_key: access.client_key,
        user: access.username,
        password: access.password,
        namespace: access.namespace,
    }
}
