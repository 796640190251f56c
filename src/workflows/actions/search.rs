//! Finds the tasks of a request whose answer was lost.
//!
//! A task can be ours if it is newer than the request, has the same unit, action and parameters,
//! and belongs to no other operation. It is taken only if it is the one such task on its unit.
//! A command bears its operation's id, so no other can be mistaken for it.

use std::collections::BTreeSet;
use std::time::Duration;

use formats::listing;
use futures::future::OptionFuture;
use jiff::Timestamp;
use juju::{ActionSpec, Task, TaskFilter};
use serde::{Deserialize, Serialize};

use super::queue::{Queued, STEP};
use super::{Plan, Run, view};
use crate::engine::{Sibling, Step};
use crate::failure::Failure;
use crate::proto::outcome;

/// Juju rounds times to the second, and the replica that sent the request has its own clock.
const CLOCK_ALLOWANCE: Duration = Duration::from_secs(2);

/// What is journalled of a request before it is sent.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub units: Vec<String>,
    /// The highest task id that was known. Tasks that others queued may have been higher.
    pub after_task: u64,
    pub sent_at: Timestamp,
}

pub enum Search {
    Found(Vec<Queued>),
    /// Looking again may settle it.
    Open(String),
    /// It can never be settled.
    Ambiguous(String),
}

pub async fn search(run: &Run<'_>, request: &Request) -> Result<Search, Failure> {
    let Run { operation, plan, model, .. } = run;
    let is_action = plan.command.is_none();
    let specs = OptionFuture::from(
        is_action.then(|| operation.retry_read(|| model.action_specs(&plan.application))),
    );
    let spec =
        &specs.await.transpose()?.and_then(|mut it| it.remove(&plan.action)).unwrap_or_default();
    let mut tasks = equal_tasks(run, request, spec).await?;
    // Another operation journals its intent before it sends, so it is read after the tasks.
    let is_contested =
        is_action && !tasks.is_empty() && drop_those_of_others(run, &mut tasks, spec).await?;
    let mut found = Vec::new();
    for unit in &request.units {
        let on_unit = tasks.iter().filter(|task| task.receiver() == *unit);
        match on_unit.map(Task::id).collect::<Vec<_>>()[..] {
            [] => return Ok(Search::Open(format!("{unit} has no such task"))),
            _ if is_contested => {
                return Ok(Search::Open("an equal request is in doubt too".to_owned()));
            }
            [id] => found.push(Queued { unit: unit.clone(), task: Ok(id.to_owned()) }),
            ref ids => {
                let problem = format!("it could be any of the tasks {} on {unit}", listing(ids));
                return Ok(Search::Ambiguous(problem));
            }
        }
    }
    Ok(Search::Found(found))
}

async fn equal_tasks(
    run: &Run<'_>,
    request: &Request,
    spec: &ActionSpec,
) -> Result<Vec<Task>, Failure> {
    let Run { operation, plan, model, .. } = run;
    let filter = TaskFilter {
        application: None,
        units: request.units.clone(),
        actions: Vec::from_iter(plan.command.is_none().then(|| plan.action.clone())),
        states: Vec::new(),
    };
    let look = || async {
        // The controller's clock may differ from ours, so only the time since sending is used.
        let now = model.controller_time().await?.unwrap_or_else(Timestamp::now);
        let age = Timestamp::now().duration_since(request.sent_at).unsigned_abs();
        let earliest = now.checked_sub(age + CLOCK_ALLOWANCE).ok();
        let mut tasks = Vec::new();
        let keep = |task: Task| {
            let is_newer = task.number() > Some(request.after_task) && task.enqueued >= earliest;
            let is_equal = match &plan.command {
                Some(script) => task.command() == Some(script),
                None => task.has_parameters(&plan.parameters, spec),
            };
            if is_newer && is_equal {
                tasks.push(task);
            }
        };
        model.visit_tasks(&filter, keep).await?;
        Ok::<_, juju::Error>(tasks)
    };
    Ok(operation.retry_read(look).await?)
}

/// Returns whether an operation with an equal request has yet to learn its tasks.
async fn drop_those_of_others(
    run: &Run<'_>,
    tasks: &mut Vec<Task>,
    spec: &ActionSpec,
) -> Result<bool, Failure> {
    let Run { operation, plan: own, .. } = run;
    let units: BTreeSet<String> = tasks.iter().filter_map(Task::unit).collect();
    let mut is_contested = false;
    let visit = |sibling: Sibling<Plan, Vec<Queued>>| match sibling {
        Sibling::Running { plan, .. } if plan.model_uuid != own.model_uuid => {}
        Sibling::Running { step: Step::Fresh, .. } => {}
        Sibling::Running { step: Step::Intended, plan } => {
            let may_overlap =
                plan.units.is_empty() || plan.units.iter().any(|it| units.contains(it));
            let is_equal = |task: &Task| task.has_parameters(&plan.parameters, spec);
            is_contested |= may_overlap && tasks.iter().any(is_equal);
        }
        Sibling::Running { step: Step::Done(queued), .. } => {
            tasks
                .retain(|task| queued.iter().all(|theirs| theirs.task.as_deref() != Ok(task.id())));
        }
        // An outcome does not name its model, so a task's time tells it from a namesake.
        Sibling::Ended(outcome) => {
            if let Some(outcome::Result::RunAction(result)) = outcome.result {
                tasks.retain(|task| {
                    let ours = view::outline(task);
                    !result.tasks.iter().any(|theirs| {
                        (&theirs.id, &theirs.unit) == (&ours.id, &ours.unit)
                            && theirs
                                .enqueue_time
                                .is_none_or(|time| Some(time) == ours.enqueue_time)
                    })
                });
            }
        }
    };
    let prefix = super::target_prefix(&own.action, &own.application);
    operation.visit_siblings(&prefix, STEP, visit).await?;
    Ok(is_contested)
}
