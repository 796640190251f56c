//! The one final answer about an action or a command.

use super::follow::Followed;
use super::{Run, view};
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::{Outcome, RunActionResult, TaskState, outcome};

/// The outcome once every task has ended. It is a success only if all of them completed.
pub fn of_ended(run: &Run<'_>, tasks: &[Followed]) -> Outcome {
    let failed = tasks
        .iter()
        .filter(|task| task.state() != TaskState::Completed || bad_exit(run, task).is_some());
    let accounts = Vec::from_iter(failed.map(|task| account(run, task, true))).join("; ");
    let failure = (!accounts.is_empty()).then(|| match &run.plan.command {
        Some(_) => Reason::CommandFailed.because(format!("the command failed: {accounts}")),
        None => Reason::ActionFailed
            .because(format!("action {} did not complete: {accounts}", run.plan.action)),
    });
    conclude(run, tasks, failure)
}

/// Juju calls a command completed, whatever its exit code.
pub fn bad_exit(run: &Run<'_>, followed: &Followed) -> Option<i32> {
    let task = followed.seen.as_ref().filter(|_| run.plan.command.is_some())?;
    task.output().return_code.filter(|code| *code != 0 && !followed.was_stopped())
}

/// Juju gives a shell's code for it, or fails the task if the signal reached the shell itself.
pub fn died_by_signal(run: &Run<'_>, followed: &Followed) -> bool {
    let task = followed.seen.as_ref().filter(|_| run.plan.command.is_some());
    task.is_some_and(|task| task.message.starts_with("signal: "))
        || bad_exit(run, followed).is_some_and(|code| !(0..128).contains(&code))
}

/// The outcome when the operation ends for a reason of its own. `current` tells whether the
/// tasks were read just now.
pub fn cut_short(run: &Run<'_>, tasks: &[Followed], failure: Failure, current: bool) -> Outcome {
    let accounts: Vec<String> = tasks.iter().map(|task| account(run, task, current)).collect();
    let still_running = match tasks.iter().find(|task| !task.has_ended()) {
        None => "false",
        Some(task) if current && task.seen.is_some() => "true",
        Some(_) => "unknown",
    };
    let failure =
        failure.noting(format!("Now {}", accounts.join("; "))).with("still_running", still_running);
    conclude(run, tasks, Some(failure))
}

fn account(run: &Run<'_>, followed: &Followed, current: bool) -> String {
    let name = format!("task {} on {}", followed.id(), followed.queued.unit);
    if let Some(code) = bad_exit(run, followed) {
        return format!("{name} exited with code {code}");
    }
    match (&followed.queued.task, &followed.seen) {
        (Err(refusal), _) => {
            format!("the controller refused it on {}: {refusal}", followed.queued.unit)
        }
        (_, Some(task)) if task.has_ended() && task.message.is_empty() => {
            format!("{name} ended as {}", task.status)
        }
        (_, Some(task)) if task.has_ended() => {
            format!("{name} ended as {}: {}", task.status, run.redactor.scrub(&task.message))
        }
        (_, Some(task)) if current => format!("{name} is still {}", task.status),
        _ => format!("{name} may still be running"),
    }
}

fn conclude(run: &Run<'_>, tasks: &[Followed], failure: Option<Failure>) -> Outcome {
    let ids: Vec<&str> = tasks.iter().map(Followed::id).filter(|id| !id.is_empty()).collect();
    let result = RunActionResult { tasks: tasks.iter().map(in_full).collect() };
    Outcome {
        error: failure.map(|failure| failure.with("task_ids", ids.join(",")).into()),
        result: Some(match run.plan.command {
            Some(_) => outcome::Result::Exec(result),
            None => outcome::Result::RunAction(result),
        }),
    }
}

fn in_full(followed: &Followed) -> proto::Task {
    let outline = followed.outline();
    match (&followed.queued.task, &followed.seen) {
        (Err(refusal), _) => proto::Task { message: refusal.clone(), ..outline },
        (_, Some(task)) => view::with_output(outline, task),
        (_, None) => outline,
    }
}
