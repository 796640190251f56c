//! `charmline exec`

use std::io::{self, IsTerminal, Write};

use super::Exit;
use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags};
use super::output::{EventPrinter, Format, describe_result, escape_controls, say};
use crate::proto::{ExecRequest, Task, TaskState, outcome};

const AFTER_HELP: &str = "\
On one unit or machine it prints just the command's output, and ends with its exit code.

Examples:
  charmline exec shop ledger/leader -- cat /etc/hostname
  charmline exec shop ledger,0 --script 'df -h | tail -1'
  charmline exec shop web/0 --container app -- ls /srv";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// A unit such as db/0, db/leader, an application, or a machine's id; put commas between several
    #[arg(required = true, value_delimiter = ',', num_args = 1, value_name = "TARGET")]
    targets: Vec<String>,
    /// The program and its arguments, which reach it as they are
    #[arg(last = true, required_unless_present = "script", value_name = "COMMAND")]
    arguments: Vec<String>,
    /// A shell script to run instead
    #[arg(long, conflicts_with = "arguments")]
    script: Option<String>,
    /// On Kubernetes, the workload container to run it in [default: the charm's own]
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
    #[command(flatten)]
    operation: OperationFlags,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = Client::connect(args.client).await?;
    let options = args.operation.options(client.timeout);
    let detach = options.detach;
    let request = ExecRequest {
        controller: args.controller.controller,
        model: args.model,
        targets: args.targets,
        arguments: args.arguments,
        script: args.script.unwrap_or_default(),
        container: args.container.unwrap_or_default(),
        options: Some(options),
    };
    let start = || async { client.actions().exec(request.clone()).await };
    if detach || client.format != Format::Text {
        return client.follow(detach, start).await;
    }
    let outcome = client.follow_with(EventPrinter::silent(), false, start).await?;
    match &outcome.result {
        Some(outcome::Result::Exec(ran))
            if let [task] = &ran.tasks[..]
                && let Some(code) = exit_code(task) =>
        {
            pass_on(io::stdout(), &task.stdout)?;
            pass_on(io::stderr(), &task.stderr)?;
            return if code == 0 { Ok(()) } else { Err(Exit(code).into()) };
        }
        Some(result) => say(describe_result(result))?,
        None => {}
    }
    client.conclude(outcome).map(drop)
}

fn exit_code(task: &Task) -> Option<u8> {
    task.return_code.filter(|_| task.state() == TaskState::Completed)?.try_into().ok()
}

/// A pipe gets the output as it is, and a terminal gets none of its control characters.
fn pass_on(mut stream: impl Write + IsTerminal, text: &str) -> io::Result<()> {
    let shown = if stream.is_terminal() { &escape_controls(text) } else { text };
    stream.write_all(shown.as_bytes())?;
    stream.flush()
}
