//! Ends a cancelled command's processes. Juju stops an action, but lets a command run on.

use std::collections::BTreeSet;
use std::time::Duration;

use formats::names;
use tokio::time::{sleep, timeout};
use tools::ssh::quote;

use super::Run;
use crate::failure::{Failure, Reason};
use crate::workflows::Context;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const SHELL_LIMIT: Duration = Duration::from_secs(30);

/// Ends each process whose environment has the mark in `$1`. Pebble passes on the first signal.
/// BusyBox's grep reads no further than a NUL.
const STOP: &str = r#"for signal in TERM KILL; do
    for process in /proc/[0-9]*; do
        tr '\0' '\n' <"$process/environ" | grep -qxF "$1" && kill -s $signal "${process#/proc/}"
    done
    [ $signal = KILL ] || sleep 2
done 2>/dev/null
true"#;

/// A variable for the environment of an operation's command.
pub fn mark(operation_id: &str) -> String {
    format!("CHARMLINE_OPERATION={operation_id}")
}

/// Returns only if it cannot go on. It tries again and again, as a queued task may yet start.
pub async fn keep_stopping(context: &Context, run: &Run<'_>, receivers: &[String]) -> Failure {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Err(failure) = run.operation.shield(stop(context, run, receivers)).await {
            return failure;
        }
        sleep(pause).await;
        pause *= 2;
    }
}

async fn stop(context: &Context, run: &Run<'_>, receivers: &[String]) -> Result<(), Failure> {
    let Run { operation, plan, model, .. } = run;
    let status = operation.retry_read(|| model.status()).await?;
    let command = ["sh", "-c", STOP, "sh", &mark(operation.id())];
    let is_parallel = operation.retry_read(|| model.runs_commands_in_parallel()).await?;
    let (past_juju, through_juju): (Vec<_>, Vec<_>) = receivers
        .iter()
        .partition(|name| status.model.is_kubernetes() || !is_parallel && names::is_machine(name));
    let controller = context.controllers.get(&plan.controller)?;
    for name in past_juju {
        let process = context.shells.spawn(&controller, model, name, None, &command).await?;
        let ended = timeout(SHELL_LIMIT, process.finish())
            .await
            .unwrap_or(Err("it gave no answer".to_owned()));
        ended.map_err(|cause| Reason::CommandFailed.because(format!("{name}: {cause}")))?;
    }
    // A unit runs one task at a time, and its machine runs another beside it.
    let machine_of = |name: &String| {
        let unit = status.principal_of(name).map(|(_, principal)| principal).or(status.unit(name));
        if names::is_machine(name) { Some(name.clone()) } else { Some(unit?.machine.clone()) }
    };
    let machines: BTreeSet<_> =
        through_juju.into_iter().filter_map(machine_of).filter(|id| !id.is_empty()).collect();
    if !machines.is_empty() {
        let script = format!("sudo -n {}", command.map(quote).join(" "));
        model.enqueue_command(&Vec::from_iter(machines), &script).await?;
    }
    Ok(())
}
