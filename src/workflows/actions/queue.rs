//! Queues an action at most once.
//!
//! Juju has no idempotency key for actions. So the intent is journalled first, and a request that
//! may have arrived is never sent again. Its tasks are searched for instead.

use std::time::Duration;

use formats::{listing, names};
use jiff::Timestamp;
use juju::status::Status;
use juju::{Error, Refusal};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::search::{Request, Search, search};
use super::{Plan, Run};
use crate::engine::{Outage, Step, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::CONTROLLER;
use crate::inventory::models::require_application;
use crate::readiness;

pub const STEP: &str = "enqueue";
const REQUEST: &str = "request";
/// How long a request whose answer was lost may take to show as a task.
const SEARCH_LIMIT: Duration = Duration::from_secs(15);
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);

/// What became of the request on one unit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Queued {
    pub unit: String,
    /// The task's id, or the controller's refusal.
    pub task: Result<String, String>,
}

pub async fn queue_once(run: &Run<'_>) -> Result<Vec<Queued>, Failure> {
    let Run { operation, plan, .. } = run;
    match operation.step(STEP) {
        Step::Done(queued) => return Ok(queued),
        Step::Intended => {
            return recover(
                run,
                &format!("the server stopped while the {} was being queued", plan.noun()),
                SEARCH_LIMIT,
            )
            .await;
        }
        Step::Fresh => {}
    }
    let mut outage = Outage::of(operation, CONTROLLER);
    loop {
        let units = receivers(run).await?;
        // Connect first, so that the step is journalled as intended for as short a time as
        // possible.
        operation.retry_read(|| run.model.connect()).await?;
        match operation.shield(send(run, units)).await {
            Ok(queued) => {
                outage.end().await;
                operation.note_activity();
                return Ok(queued);
            }
            Err(error) if error.may_have_acted() => {
                return recover(run, &run.redactor.scrub_error(error).to_string(), SEARCH_LIMIT)
                    .await;
            }
            Err(error) if error.is_transient() => outage.report_and_pause(&error).await,
            Err(error) if error.is(Refusal::is_invalid_input) => {
                return Err(Reason::InvalidParameters.because(run.redactor.scrub_error(error)));
            }
            Err(error) => return Err(run.redactor.scrub_error(error).into()),
        }
    }
}

async fn send(run: &Run<'_>, units: Vec<String>) -> Result<Vec<Queued>, Error> {
    let Run { operation, plan, model, .. } = run;
    let request =
        Request { units, after_task: model.highest_known_task(), sent_at: Timestamp::now() };
    operation.commit(Update::new().intend(STEP).done(REQUEST, &request)).await;
    let units = request.units;
    let answers = match &plan.command {
        Some(script) => model.enqueue_command(&units, script).await,
        None => model.enqueue(&units, &plan.action, &plan.parameters).await,
    };
    let answers = match answers {
        Err(error) if error.may_have_acted() => return Err(error),
        Err(error) => {
            operation.commit(Update::new().withdraw(STEP)).await;
            return Err(error);
        }
        Ok(answers) => answers,
    };
    let tasks = answers
        .into_iter()
        .map(|answer| answer.map_err(|refusal| run.redactor.scrub(&refusal.message)));
    let queued: Vec<Queued> =
        units.into_iter().zip(tasks).map(|(unit, task)| Queued { unit, task }).collect();
    operation.commit(as_queued(Update::new(), plan, &queued)).await;
    Ok(queued)
}

fn as_queued(update: Update, plan: &Plan, queued: &[Queued]) -> Update {
    let units = listing(queued.iter().map(|queued| &queued.unit));
    update.done(STEP, &queued).headline(format!("running {} on {units}", plan.action))
}

/// Searches for up to `patience` for the tasks of a request whose answer was lost through `cause`.
pub async fn recover(
    run: &Run<'_>,
    cause: &str,
    patience: Duration,
) -> Result<Vec<Queued>, Failure> {
    let Run { operation, plan, .. } = run;
    let unknown = |finding: &str| outcome_unknown(plan, &format!("{cause}, and {finding}"));
    let Some(request) = operation.done(REQUEST) else { return Err(outcome_unknown(plan, cause)) };
    operation.waiting_for("the task of a request whose answer was lost").await;
    let mut give_up = None;
    loop {
        let found = search(run, &request).await;
        // The time counts from the first answer, as an outage may have caused the loss.
        let give_up = *give_up.get_or_insert_with(|| Instant::now() + patience);
        match found
            .map_err(|failure| unknown(&format!("its task cannot be looked for: {failure}")))?
        {
            Search::Found(queued) => {
                let ids = listing(queued.iter().filter_map(|queued| queued.task.as_ref().ok()));
                let warning = format!(
                    "{cause}; following task {ids}, since no other new task has its unit, action and parameters"
                );
                operation.commit(as_queued(Update::new().warn(warning), plan, &queued)).await;
                return Ok(queued);
            }
            Search::Open(_) if Instant::now() < give_up => sleep(SEARCH_INTERVAL).await,
            Search::Open(finding) | Search::Ambiguous(finding) => return Err(unknown(&finding)),
        }
    }
}

/// The units and machines to queue on, each once.
async fn receivers(run: &Run<'_>) -> Result<Vec<String>, Failure> {
    if run.plan.units.is_empty() {
        return Ok(vec![leader(run, &run.plan.application).await?]);
    }
    let mut receivers = Vec::new();
    for name in &run.plan.units {
        let name = match names::led_by(name) {
            Some(application) => leader(run, application).await?,
            None => name.clone(),
        };
        if !receivers.contains(&name) {
            receivers.push(name);
        }
    }
    Ok(receivers)
}

/// Finds the leader, and if need be waits for an election until the operation's deadline.
async fn leader(run: &Run<'_>, application: &str) -> Result<String, Failure> {
    let Run { operation, model, .. } = run;
    if let Some(leader) = operation.retry_read(|| model.leader(application)).await? {
        return Ok(leader);
    }
    let elected = |status: &Status| {
        if let Err(absence) = require_application(status, application) {
            return Ok(Err(absence));
        }
        let units = status.units_of(application);
        if let Some((leader, _)) = units.iter().find(|(_, unit)| unit.leader) {
            return Ok(Ok((*leader).to_owned()));
        }
        let agents =
            units.iter().map(|(name, unit)| format!("{name} {}", unit.agent_status.status));
        Err(format!("{application} to elect a leader (its units: {})", listing(agents)))
    };
    readiness::until(operation, model, elected).await?
}

pub fn outcome_unknown(plan: &Plan, cause: &str) -> Failure {
    if plan.command.is_some() {
        let note = "The command may or may not have been queued, and is not sent again; \
                    look at `juju operations` before you repeat it";
        return Reason::OutcomeUnknown.because(cause).noting(note);
    }
    Reason::OutcomeUnknown.because(cause).noting(format!(
        "Action {} may or may not have been queued, and is not sent again; \
         look at `juju operations --apps {}` before you repeat it",
        plan.action, plan.application
    ))
}
