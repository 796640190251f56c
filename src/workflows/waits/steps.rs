//! Wait: steps in sequence, under one deadline and an optional one for each.

use std::time::Duration;

use formats::listing;
use futures::future::{OptionFuture, try_join_all};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::{Outcome, StepResult, WaitResult, outcome};
use crate::readiness::Target;
use crate::workflows::Context;

pub struct Wait;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    steps: Vec<WaitStep>,
}

#[derive(Serialize, Deserialize)]
pub struct WaitStep {
    pub name: String,
    pub targets: Vec<Target>,
    pub timeout: Option<Duration>,
}

impl Workflow<Context> for Wait {
    const KIND: &'static str = "Wait";
    type Request = Vec<WaitStep>;
    type Plan = Plan;

    fn claim(_: &Context, steps: &Vec<WaitStep>) -> Result<Claim, Failure> {
        let targets = steps.iter().flat_map(|step| &step.targets).map(Target::to_string);
        Ok(Claim::on(listing(targets)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        mut steps: Vec<WaitStep>,
    ) -> Result<Planned<Plan>, Failure> {
        let targets = steps.iter_mut().flat_map(|step| &mut step.targets);
        try_join_all(targets.map(|target| context.readiness.validate(target)).collect::<Vec<_>>())
            .await?;
        Ok(Plan { steps }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        Plan { steps }: &Plan,
    ) -> Result<Outcome, Failure> {
        let mut result = WaitResult::default();
        let mut began = operation.created_at();
        for (number, step) in (1..).zip(steps) {
            // Each step begins as the one before ends, so a restart gives none of them more time.
            let entry = format!("step {number}");
            let ended = match operation.step(&entry) {
                Step::Done(ended) => ended,
                Step::Fresh | Step::Intended => {
                    let label = label(number, steps.len(), &step.name);
                    wait(context, operation, step, &label, began)
                        .await
                        .map_err(|failure| failure.with("step", number))?;
                    Timestamp::now()
                }
            };
            if number < steps.len() {
                operation.commit(Update::new().done(&entry, &ended)).await;
            }
            let [start_time, end_time] = [began, ended].map(|time| Some(proto::timestamp(time)));
            result.steps.push(StepResult { name: step.name.clone(), start_time, end_time });
            began = ended;
        }
        Ok(outcome::Result::Wait(result).into())
    }
}

async fn wait(
    context: &Context,
    operation: &Operation,
    step: &WaitStep,
    label: &str,
    began: Timestamp,
) -> Result<(), Failure> {
    let spent = Duration::try_from(Timestamp::now().duration_since(began)).unwrap_or_default();
    let expiry = step.timeout.map(|limit| async move {
        sleep(limit.saturating_sub(spent)).await;
        limit
    });
    tokio::select! {
        met = context.readiness.wait(operation, label, &step.targets) => met,
        Some(limit) = OptionFuture::from(expiry) => {
            let failure = Reason::Timeout.because(format!("the step timed out after {limit:?}"));
            Err(operation.diagnosed(operation.with_outstanding(failure)).await)
        }
    }
}

/// The prefix of a step's headlines, as in `step 2 of 4 (cluster synced): `.
fn label(number: usize, steps: usize, name: &str) -> String {
    match (steps, name) {
        (1, "") => String::new(),
        (_, "") => format!("step {number} of {steps}: "),
        _ => format!("step {number} of {steps} ({name}): "),
    }
}
