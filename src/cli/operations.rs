//! `charmline operations`

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::client::Client;
use super::flags::{self, ClientFlags};
use super::output::{describe_diagnosis, describe_result, table, time};
use crate::proto;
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
        #[command(flatten)]
        filter: Box<Filter>,
        /// How many to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..), value_name = "COUNT")]
        limit: u32,
    },
    /// Show an operation as it stands
    Get {
        /// The operation's id, or a start or an end of it that no other has
        id: String,
    },
    /// Show an operation's events until it ends, and exit 0 only if it succeeded
    Watch {
        /// The operation's id, or a start or an end of it that no other has
        id: String,
    },
    /// Ask an operation to stop; the changes that it has made stay
    Cancel {
        /// The operation's id, or a start or an end of it that no other has
        id: String,
    },
}

#[derive(clap::Args)]
struct Filter {
    /// Only those that are running, succeeded, failed or cancelled
    #[arg(long, value_parser = state)]
    state: Option<OperationState>,
    /// Only those of this RPC, such as Install
    #[arg(long, default_value_t, hide_default_value = true)]
    kind: String,
    /// Only those that this caller asked for
    #[arg(long, default_value_t, hide_default_value = true, value_name = "NAME")]
    caller: String,
    /// Only those on this controller
    #[arg(long, default_value_t, hide_default_value = true, value_name = "NAME")]
    controller: String,
    /// Only those on this instance or its model
    #[arg(long, default_value_t, hide_default_value = true, value_name = "NAME")]
    instance: String,
    /// Only those on this model
    #[arg(long, default_value_t, hide_default_value = true, value_name = "NAME")]
    model: String,
    /// Only the parts of this operation
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Only those that ended with this reason, such as TIMEOUT
    #[arg(long, default_value_t, hide_default_value = true)]
    reason: String,
    /// Only those from this time on, as in 10m or 2026-01-31T12:00:00Z
    #[arg(long, value_parser = flags::moment, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Only those from before this time
    #[arg(long, value_parser = flags::moment, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Only those that took at least this long
    #[arg(long, value_parser = flags::duration, value_name = "DURATION")]
    min_duration: Option<Duration>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    match args.command {
        Command::List { filter, limit } => list(&client, *filter, limit).await,
        Command::Get { id } => {
            let id = whole_id(&client, id).await?;
            let reply =
                client.query(client.operations().get_operation(GetOperationRequest { id })).await?;
            client.format.print(&reply.operation.unwrap_or_default(), describe)
        }
        Command::Watch { id } => {
            let id = whole_id(&client, id).await?;
            let Some(limit) = client.timeout else { return client.watch(&id).await };
            let watched = tokio::time::timeout(limit, client.watch(&id)).await;
            watched.ok().with_context(|| {
                format!("stopped watching after {limit:?}; the operation goes on")
            })?
        }
        Command::Cancel { id } => {
            let id = whole_id(&client, id).await?;
            let reply = client
                .query(client.operations().cancel_operation(CancelOperationRequest { id }))
                .await?;
            client.format.print(&reply.operation.unwrap_or_default(), describe)
        }
    }
}

/// An id that matches nothing is left for the server to refuse.
async fn whole_id(client: &Client, part: String) -> anyhow::Result<String> {
    if part.is_empty() || part.len() >= uuid::fmt::Hyphenated::LENGTH {
        return Ok(part);
    }
    let request =
        ListOperationsRequest { id_part: part.clone(), page_size: 2, ..Default::default() };
    match &client.query(client.operations().list_operations(request)).await?.operations[..] {
        [] => Ok(part),
        [only] => Ok(only.id.clone()),
        [one, other, ..] => {
            bail!("{part} fits {} and {} at least; give more of the id's end", one.id, other.id)
        }
    }
}

async fn list(client: &Client, filter: Filter, limit: u32) -> anyhow::Result<()> {
    let Filter {
        state,
        kind: of_kind,
        caller,
        controller,
        instance,
        model,
        parent,
        reason,
        since,
        until,
        min_duration,
    } = filter;
    let wanted = ListOperationsRequest {
        state: state.unwrap_or_default().into(),
        kind: of_kind,
        caller,
        controller,
        instance,
        model,
        parent_id: whole_id(client, parent.unwrap_or_default()).await?,
        error_reason: reason,
        since: since.map(proto::timestamp),
        until: until.map(proto::timestamp),
        min_duration: min_duration.and_then(|it| it.try_into().ok()),
        ..Default::default()
    };
    let mut all = ListOperationsResponse::default();
    loop {
        let page_size = limit - all.operations.len() as u32;
        let request =
            ListOperationsRequest { page_size, page_token: all.next_page_token, ..wanted.clone() };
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
                operation.caller.clone(),
                took(operation),
                operation.error_reason.clone(),
            ]
        });
        table(["ID", "STATE", "CREATED", "KIND", "TARGET", "CALLER", "TOOK", "ERROR"], rows)
    })
}

fn took(operation: &Operation) -> String {
    let took = operation.duration.and_then(|it| Duration::try_from(it).ok());
    took.map(|took| format!("{:.1}s", took.as_secs_f64())).unwrap_or_default()
}

pub(super) fn kind(operation: &Operation) -> String {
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
    if operation.withheld {
        lines.push(
            format!("  your role may see no more of it {}", operation.error_reason)
                .trim_end()
                .to_owned(),
        );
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
