//! RunAction and Exec: queue an action or a command at most once, and follow its tasks to their end.

mod check;
mod exec;
mod follow;
mod queries;
mod queue;
mod search;
mod stop;
mod verdict;
mod view;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use formats::names::ModelName;
use juju::Model;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout, timeout_at};

pub use self::check::plan as check;
pub use self::exec::{Exec, ExecRequest};
use self::follow::Follower;
pub use self::queries::{HistoryPage, definitions, history};
use super::Context;
use crate::engine::{Claim, Interruption, Operation, Planned, Step, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::Outcome;
use crate::redaction::Redactor;

/// Aborting the tasks may take until the deadline, and gets at least this long even after it.
const SHORTEST_ABORT_LIMIT: Duration = Duration::from_secs(2);
/// The timeout for the last read of the tasks, once the operation is interrupted.
const LAST_LOOK_LIMIT: Duration = Duration::from_secs(1);

pub struct RunAction;

#[derive(Clone)]
pub struct RunActionRequest {
    pub controller: String,
    pub model: ModelName,
    pub application: String,
    pub action: String,
    pub parameters: Map<String, Value>,
    /// The units to run the action on. An empty list means the leader.
    pub units: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    model_uuid: String,
    application: String,
    action: String,
    parameters: Map<String, Value>,
    /// For a command, these may also be machines and `APPLICATION/leader`.
    units: Vec<String>,
    /// The script to run instead of an action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

impl Plan {
    fn noun(&self) -> &'static str {
        if self.command.is_some() { "command" } else { "action" }
    }
}

/// What each part of one run works with.
struct Run<'a> {
    operation: &'a Operation,
    plan: &'a Plan,
    model: Arc<Model>,
    redactor: Redactor,
}

fn begin<'a>(
    context: &Context,
    operation: &'a Operation,
    plan: &'a Plan,
) -> Result<Run<'a>, Failure> {
    let model = context.controllers.get(&plan.controller)?.model(&plan.model_uuid);
    Ok(Run { operation, plan, model, redactor: Redactor::among(plan.parameters.values()) })
}

/// How the target of an operation begins. The model follows, as its caller wrote it.
fn target_prefix(action: &str, application: &str) -> String {
    format!("{action} on {application} in ")
}

impl Workflow<Context> for RunAction {
    const KIND: &'static str = "RunAction";
    type Request = RunActionRequest;
    type Plan = Plan;

    /// Actions take no lock: Juju itself runs a unit's actions in turn.
    fn claim(_: &Context, request: &RunActionRequest) -> Result<Claim, Failure> {
        let prefix = target_prefix(&request.action, &request.application);
        Ok(Claim::on(format!("{prefix}{}", request.model)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: RunActionRequest,
    ) -> Result<Planned<Plan>, Failure> {
        Ok(check::plan(&context.controllers, request).await?.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let run = begin(context, operation, plan)?;
        let mut follower = Follower::new(&run, queue::queue_once(&run).await?);
        Ok(match follower.until_ended().await {
            Ok(()) => verdict::of_ended(&run, &follower.tasks),
            Err(cause) => {
                let failure = Reason::OutcomeUnknown
                    .because(format!("the {}'s status cannot be read: {cause}", plan.noun()));
                verdict::cut_short(&run, &follower.tasks, failure, false)
            }
        })
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        mut failure: Failure,
    ) -> Outcome {
        let (run, queued) = match (begin(context, operation, plan), operation.step(queue::STEP)) {
            (_, Step::Fresh) => {
                return failure.noting(format!("The {} was not queued", plan.noun())).into();
            }
            (Ok(run), Step::Done(queued)) => (run, queued),
            (Ok(run), Step::Intended) => {
                let search = queue::recover(&run, "the request got no answer", Duration::ZERO);
                match timeout(SHORTEST_ABORT_LIMIT, search).await {
                    Ok(Ok(queued)) => (run, queued),
                    _ => return queue::outcome_unknown(plan, &failure.message).into(),
                }
            }
            (Err(_), _) => return queue::outcome_unknown(plan, &failure.message).into(),
        };
        let mut follower = Follower::new(&run, queued);
        // After a timeout, the tasks are left running. Other interruptions abort them.
        if !why.is_expiry() {
            let ids: Vec<String> = follower.unfinished_ids();
            let abort = async {
                let cancelled = operation.retry_read(|| run.model.cancel_tasks(&ids)).await;
                if plan.command.is_none() {
                    cancelled?;
                    return follower
                        .until_ended()
                        .await
                        .map_err(Box::<dyn Error + Send + Sync>::from);
                }
                let receivers = follower.unfinished_receivers();
                tokio::select! {
                    biased;
                    ended = follower.until_ended() => Ok(ended?),
                    obstacle = stop::keep_stopping(context, &run, &receivers) => Err(obstacle.into()),
                }
            };
            let limit = operation.deadline().max(Instant::now() + SHORTEST_ABORT_LIMIT);
            if let Ok(Err(error)) = timeout_at(limit, abort).await {
                failure = failure.noting(format!("Stopping the {} failed: {error}", plan.noun()));
            }
        }
        let current = follower.unfinished_ids().is_empty()
            || matches!(timeout(LAST_LOOK_LIMIT, follower.look_once()).await, Ok(Ok(())));
        // Tasks that ended by themselves first keep their real outcome.
        let was_killed = |task| !why.is_expiry() && verdict::died_by_signal(&run, task);
        if follower
            .tasks
            .iter()
            .all(|task| task.has_ended() && !task.was_stopped() && !was_killed(task))
        {
            return verdict::of_ended(&run, &follower.tasks);
        }
        verdict::cut_short(&run, &follower.tasks, failure, current)
    }
}
