//! Queues an action at most once.
//!
//! Juju has no idempotency key for actions, and its history cannot tell our task from another
//! caller's equal one. So the intent is journalled first, and a request that may have arrived is
//! never sent again.

use formats::listing;
use juju::status::Status;
use juju::{Error, Refusal};
use serde::{Deserialize, Serialize};

use super::{Plan, Run};
use crate::engine::{Outage, Step, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::CONTROLLER;
use crate::inventory::models::require_application;
use crate::readiness;

pub const STEP: &str = "enqueue";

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
            return Err(outcome_unknown(
                plan,
                "the server stopped while the action was being queued",
            ));
        }
        Step::Fresh => {}
    }
    let mut outage = Outage::of(operation, CONTROLLER);
    loop {
        let units =
            if plan.units.is_empty() { vec![leader(run).await?] } else { plan.units.clone() };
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
                return Err(outcome_unknown(plan, &error.to_string()));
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
    operation.commit(Update::new().intend(STEP)).await;
    let answers = match model.enqueue(&units, &plan.action, &plan.parameters).await {
        Err(error) if error.may_have_acted() => return Err(error),
        Err(error) => {
            operation.commit(Update::new().withdraw(STEP)).await;
            return Err(error);
        }
        Ok(answers) => answers,
    };
    let headline = format!("running {} on {}", plan.action, listing(&units));
    let tasks = answers
        .into_iter()
        .map(|answer| answer.map_err(|refusal| run.redactor.scrub(&refusal.message)));
    let queued: Vec<Queued> =
        units.into_iter().zip(tasks).map(|(unit, task)| Queued { unit, task }).collect();
    operation.commit(Update::new().done(STEP, &queued).headline(headline)).await;
    Ok(queued)
}

/// Finds the leader, and if need be waits for an election until the operation's deadline.
async fn leader(run: &Run<'_>) -> Result<String, Failure> {
    let Run { operation, plan: Plan { application, .. }, model, .. } = run;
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
    Reason::OutcomeUnknown.because(cause).noting(format!(
        "Action {} may or may not have been queued, and is not sent again; \
         look at `juju operations --apps {}` before you repeat it",
        plan.action, plan.application
    ))
}
