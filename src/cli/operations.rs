//! `charmline operations`

use anyhow::Context;

use super::client::Client;
use super::flags::ClientFlags;
use super::output::{describe_diagnosis, describe_result, table, time};
use crate::proto::{
    CancelOperationRequest, GetOperationRequest, ListOperationsRequest, ListOperationsResponse,
    Operation, OperationState, Word,
};

const EXAMPLES: &str = "\
Examples:
  charmline operations list --state running
  charmline operations watch ID";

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
    /// List the latest operations
    List {
        /// Only those that are running, succeeded, failed or cancelled
        #[arg(long, value_parser = state)]
        state: Option<OperationState>,
        /// How many to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..), value_name = "COUNT")]
        limit: u32,
    },
    /// Show an operation as it stands
    Get {
        /// The operation's id, from `operations list` or --detach
        id: String,
    },
    /// Show an operation's events until it ends, and exit 0 only if it succeeded
    Watch {
        /// The operation's id, from `operations list` or --detach
        id: String,
    },
    /// Ask an operation to stop; the changes that it has made stay
    Cancel {
        /// The operation's id, from `operations list` or --detach
        id: String,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    match args.command {
        Command::List { state, limit } => list(&client, state.unwrap_or_default(), limit).await,
        Command::Get { id } => {
            let reply =
                client.query(client.operations().get_operation(GetOperationRequest { id })).await?;
            client.format.print(&reply.operation.unwrap_or_default(), describe)
        }
        Command::Watch { id } => match client.timeout {
            Some(limit) => {
                let watched = tokio::time::timeout(limit, client.watch(&id)).await;
                watched.ok().with_context(|| {
                    format!("stopped watching after {limit:?}; the operation goes on")
                })?
            }
            None => client.watch(&id).await,
        },
        Command::Cancel { id } => {
            let reply = client
                .query(client.operations().cancel_operation(CancelOperationRequest { id }))
                .await?;
            client.format.print(&reply.operation.unwrap_or_default(), describe)
        }
    }
}

async fn list(client: &Client, state: OperationState, limit: u32) -> anyhow::Result<()> {
    let mut all = ListOperationsResponse::default();
    loop {
        let page_size = limit - all.operations.len() as u32;
        let request = ListOperationsRequest {
            state: state.into(),
            page_size,
            page_token: all.next_page_token,
        };
        let page = client.query(client.operations().list_operations(request)).await?;
        all.operations.extend(page.operations);
        all.next_page_token = page.next_page_token;
        if all.next_page_token.is_empty() || all.operations.len() >= limit as usize {
            break;
        }
    }
    client.format.print(&all, |all| {
        let rows = all.operations.iter().map(|operation| {
            [
                operation.id.clone(),
                operation.state().word(),
                time(operation.create_time),
                kind(operation),
                operation.target.clone(),
            ]
        });
        table(["ID", "STATE", "CREATED", "KIND", "TARGET"], rows)
    })
}

fn kind(operation: &Operation) -> String {
    format!("{}{}", operation.kind, if operation.dry_run { " (dry run)" } else { "" })
}

fn describe(operation: &Operation) -> String {
    let kind = kind(operation);
    let Operation { id, target, outstanding_summary: outstanding, .. } = operation;
    let stopping = operation.cancel_requested && operation.state() == OperationState::Running;
    let state = if stopping { "being cancelled".to_owned() } else { operation.state().word() };
    let mut lines = vec![format!("{kind} {target} (operation {id}): {state}")];
    if !outstanding.is_empty() {
        lines.push(format!("  {outstanding}"));
    }
    if let Some(outcome) = &operation.outcome {
        lines.extend(outcome.result.as_ref().map(describe_result));
        let diagnosis = outcome.error.as_ref().and_then(|error| error.diagnosis.as_deref());
        lines.extend(diagnosis.map(describe_diagnosis));
        lines.extend(
            outcome.error.as_ref().map(|error| format!("{} [{}]", error.message, error.reason)),
        );
    }
    lines.join("\n")
}

fn state(word: &str) -> Result<OperationState, &'static str> {
    OperationState::from_word(word).ok_or("the states are running, succeeded, failed and cancelled")
}
