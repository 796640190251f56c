//! Wait: steps in sequence, under one deadline and an optional one for each.

use std::time::Duration;

use formats::listing;
use futures::future::{OptionFuture, try_join_all};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Readiness, Target, together};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::proto::{self, Outcome, StepResult, WaitResult, outcome};

pub struct Wait(pub(in crate::workflows) Readiness);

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

impl Workflow for Wait {
    const KIND: &'static str = "Wait";
    type Request = Vec<WaitStep>;
    type Plan = Plan;

    fn claim(&self, steps: &Vec<WaitStep>) -> Result<Claim, Failure> {
        let targets = steps.iter().flat_map(|step| &step.targets).map(Target::to_string);
        Ok(Claim { target: listing(targets), locks: Vec::new(), takes_over: false })
    }

    async fn plan(&self, _: &str, mut steps: Vec<WaitStep>) -> Result<Planned<Plan>, Failure> {
        let targets = steps.iter_mut().flat_map(|step| &mut step.targets);
        try_join_all(targets.map(|target| self.0.vet(target)).collect::<Vec<_>>()).await?;
        Ok(Plan { steps }.into())
    }

    async fn run(&self, operation: &Operation, Plan { steps }: &Plan) -> Result<Outcome, Failure> {
        let mut result = WaitResult::default();
        let mut began = operation.created_at();
        for (number, step) in (1..).zip(steps) {
            // Each step begins as the one before ends, so a restart gives none of them more time.
            let entry = format!("step {number}");
            let ended = match operation.step(&entry) {
                Step::Done(ended) => ended,
                Step::Fresh | Step::Intended => {
                    let label = label(number, steps.len(), &step.name);
                    self.wait(operation, step, &label, began)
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

impl Wait {
    async fn wait(
        &self,
        operation: &Operation,
        step: &WaitStep,
        label: &str,
        began: Timestamp,
    ) -> Result<(), Failure> {
        let mut targets = Vec::new();
        for target in &step.targets {
            targets.push(self.0.observations(target).await?);
        }
        if !label.is_empty() {
            operation.commit(Update::new().headline(format!("{label}reading its targets"))).await;
        }
        let spent = Duration::try_from(Timestamp::now().duration_since(began)).unwrap_or_default();
        let expiry = step.timeout.map(|limit| async move {
            sleep(limit.saturating_sub(spent)).await;
            limit
        });
        tokio::select! {
            met = together::wait(operation, label, targets) => met.map_err(|failure| failure.within(label)),
            Some(limit) = OptionFuture::from(expiry) => {
                Err(operation.with_outstanding(Reason::Timeout.because(format!("the step timed out after {limit:?}"))))
            }
        }
    }
}

/// As in `step 2 of 4 (cluster synced): `.
fn label(number: usize, steps: usize, name: &str) -> String {
    match (steps, name) {
        (1, "") => String::new(),
        (_, "") => format!("step {number} of {steps}: "),
        _ => format!("step {number} of {steps} ({name}): "),
    }
}
