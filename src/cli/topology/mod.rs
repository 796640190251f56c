//! `charmline topology`

mod template;
mod translate;

use serde_json::Value;

use self::template::TemplateArgs;
use super::client::Client;
use super::flags::{ClientFlags, OperationFlags};
use super::output::{facts, object_changes, table, time};
use crate::proto::{self, Word};

const EXAMPLES: &str = "\
Examples:
  charmline topology translate examples/topology/adt.yaml --out files
  charmline topology deploy web examples/topology/adt.yaml --input tag=1.28
  charmline topology status web";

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
    /// Write a template's files for Kubernetes, Terraform, Occopus and Policy Keeper; needs no server
    Translate(translate::Args),
    /// Report all that is wrong with a template, or that the server would not allow
    Validate {
        #[command(flatten)]
        template: TemplateArgs,
        /// The name that it would have
        #[arg(long, default_value = "app")]
        name: String,
        /// The cluster that checks its objects [default: the server's default]
        #[arg(long)]
        cluster: Option<String>,
        /// Do not ask the cluster
        #[arg(long, conflicts_with = "cluster")]
        offline: bool,
    },
    /// Print the files that the server would make of a template, with its own settings
    Render {
        #[command(flatten)]
        template: TemplateArgs,
        /// The name that it would have
        #[arg(long, default_value = "app")]
        name: String,
    },
    /// Deploy a template, and wait until it is ready
    Deploy {
        #[command(flatten)]
        change: Change,
        /// The cluster for its Kubernetes objects [default: the server's default]
        #[arg(long)]
        cluster: Option<String>,
    },
    /// Bring a topology to a template, and mend what others have changed
    Update(Change),
    /// Remove all that a topology made
    Undeploy {
        /// The topology's name
        name: String,
        /// End any operation that holds it
        #[arg(long)]
        force: bool,
        /// Return once Kubernetes has accepted the deletions
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        operation: OperationFlags,
    },
    /// Show a topology's state by adaptor, its outputs, and what others have changed
    Status {
        /// The topology's name
        name: String,
        /// Do not compare its objects with the cluster's
        #[arg(long)]
        no_drift: bool,
    },
    /// Show a topology's machines and Services as they are now
    Query {
        /// The topology's name
        name: String,
    },
    /// List topologies
    List,
}

#[derive(clap::Args)]
struct Change {
    /// The topology's name
    name: String,
    #[command(flatten)]
    template: TemplateArgs,
    /// List the Kubernetes objects that would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Return once Kubernetes has accepted its objects
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    operation: OperationFlags,
}

pub async fn run(Args { command, client }: Args) -> anyhow::Result<()> {
    let connect = Client::connect(client);
    match command {
        Command::Translate(args) => translate::run(args),
        Command::Render { template, name } => {
            let client = connect.await?;
            let request = proto::TranslateTopologyRequest {
                name,
                template: Some(template.send(&client).await?),
            };
            let made = client.query(client.topologies().translate_topology(request)).await?;
            client.format.print(&made, describe_files)
        }
        Command::Validate { template, name, cluster, offline } => {
            let client = connect.await?;
            let (template, cluster) =
                (Some(template.send(&client).await?), cluster.unwrap_or_default());
            let request = proto::ValidateTopologyRequest { name, template, cluster, offline };
            let verdict = client.query(client.topologies().validate_topology(request)).await?;
            client.format.print(&verdict, describe_verdict)?;
            anyhow::ensure!(verdict.valid, "the template cannot be deployed");
            Ok(())
        }
        Command::Deploy {
            change: Change { name, template, dry_run, no_wait, operation },
            cluster,
        } => {
            let client = connect.await?;
            let (template, options) =
                (Some(template.send(&client).await?), operation.options(client.timeout));
            let (detach, cluster) = (options.detach, cluster.unwrap_or_default());
            let request = proto::DeployTopologyRequest {
                name,
                template,
                cluster,
                dry_run,
                skip_wait: no_wait,
                options: Some(options),
            };
            client
                .follow(detach, || async {
                    client.topologies().deploy_topology(request.clone()).await
                })
                .await
        }
        Command::Update(Change { name, template, dry_run, no_wait, operation }) => {
            let client = connect.await?;
            let (template, options) =
                (Some(template.send(&client).await?), operation.options(client.timeout));
            let detach = options.detach;
            let request = proto::UpdateTopologyRequest {
                name,
                template,
                dry_run,
                skip_wait: no_wait,
                options: Some(options),
            };
            client
                .follow(detach, || async {
                    client.topologies().update_topology(request.clone()).await
                })
                .await
        }
        Command::Undeploy { name, force, no_wait, operation } => {
            let client = connect.await?;
            let options = operation.options(client.timeout);
            let detach = options.detach;
            let request = proto::UndeployTopologyRequest {
                name,
                force,
                skip_wait: no_wait,
                options: Some(options),
            };
            client
                .follow(detach, || async {
                    client.topologies().undeploy_topology(request.clone()).await
                })
                .await
        }
        Command::Status { name, no_drift } => {
            let client = connect.await?;
            let found = client
                .query(
                    client
                        .topologies()
                        .get_topology(proto::GetTopologyRequest { name, with_drift: !no_drift }),
                )
                .await?;
            client.format.print(&found.topology.unwrap_or_default(), describe)
        }
        Command::Query { name } => {
            let client = connect.await?;
            let found = client
                .query(client.topologies().query_topology(proto::QueryTopologyRequest { name }))
                .await?;
            client.format.print(&found, describe_running)
        }
        Command::List => list(connect.await?).await,
    }
}

async fn list(client: Client) -> anyhow::Result<()> {
    let mut request =
        proto::ListTopologiesRequest { page_size: u32::MAX, page_token: String::new() };
    let mut all = proto::ListTopologiesResponse::default();
    loop {
        let page = client.query(client.topologies().list_topologies(request.clone())).await?;
        all.topologies.extend(page.topologies);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    client.format.print(&all, |all| {
        let rows = all.topologies.iter().map(|topology| {
            let adaptors: Vec<_> =
                topology.adaptors.iter().map(|adaptor| adaptor.name.as_str()).collect();
            [
                topology.name.clone(),
                topology.state().word(),
                time(topology.create_time),
                adaptors.join(","),
            ]
        });
        table(["NAME", "STATE", "CREATED", "ADAPTORS"], rows)
    })
}

fn describe(topology: &proto::Topology) -> String {
    let adaptors = topology
        .adaptors
        .iter()
        .map(|adaptor| [adaptor.name.clone(), adaptor.state().word(), adaptor.message.clone()]);
    let outputs = topology.outputs.clone().and_then(proto::from_struct).into_iter().flatten();
    let outputs = outputs.map(|(name, value)| match value {
        Value::String(text) => [name, text],
        other => [name, other.to_string()],
    });
    let (state, drift) = match (&topology.drift[..], topology.drift_error.as_str()) {
        ([], "") => (topology.state().word(), String::new()),
        ([], error) => (topology.state().word(), format!("Its drift is not known:\n{error}")),
        (changes, _) => (
            format!("{}, and has drifted", topology.state().word()),
            format!(
                "An update to the same template would make these changes:\n{}",
                object_changes(changes)
            ),
        ),
    };
    let sections = [
        facts([
            ("Topology", topology.name.clone()),
            ("State", state),
            ("Cluster", topology.cluster.clone()),
        ]),
        table(["ADAPTOR", "STATE", "MESSAGE"], adaptors),
        table(["OUTPUT", "VALUE"], outputs),
        drift,
    ];
    sections.into_iter().filter(|section| section.contains('\n')).collect::<Vec<_>>().join("\n\n")
}

fn describe_running(running: &proto::QueryTopologyResponse) -> String {
    let nodes = running.nodes.iter().map(|node| {
        [
            node.id.clone(),
            node.node.clone(),
            node.adaptor.clone(),
            node.raw_state.clone(),
            node.addresses.join(","),
        ]
    });
    let nodes = table(["MACHINE", "NODE", "ADAPTOR", "STATE", "ADDRESSES"], nodes);
    format!("{nodes}\n\n{}", super::services::describe(&running.services))
}

fn describe_files(made: &proto::TranslateTopologyResponse) -> String {
    let warnings = made.warnings.iter().map(|it| format!("# warning: {}", it.message));
    let files = made.files.iter().map(|(path, text)| format!("# {path}\n{text}"));
    Vec::from_iter(warnings.chain(files)).join("\n")
}

fn describe_verdict(verdict: &proto::ValidateTopologyResponse) -> String {
    let line = |kind, finding: &proto::TemplateFinding| match finding.line {
        0 => format!("{kind}: {}", finding.message),
        line => format!("{kind}: {}, line {line}: {}", finding.file, finding.message),
    };
    let errors = verdict.errors.iter().map(|error| line("error", error));
    let warnings = verdict.warnings.iter().map(|warning| line("warning", warning));
    let valid = verdict.valid.then(|| "The template is valid.".to_owned());
    errors.chain(warnings).chain(valid).collect::<Vec<_>>().join("\n")
}
