//! CreateMachine: get a machine from the cloud, or reuse one, and wait until it has started.
//!
//! Juju takes no idempotency key for a new machine, and has nowhere to mark one. So when its reply
//! is lost, the machine is identified by being new, vacant, and no other operation's.

use std::sync::Arc;

use formats::constraints::Constraints;
use formats::listing;
use formats::names::Base;
use juju::Model;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::{find, find_machine_model, waiting};
use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{CreateMachineResult, Outcome, outcome};
use crate::readiness::WaitSettings;
use crate::workflows::Context;

const LIST: &str = "list machines";
const ADD: &str = "add machine";

pub struct CreateMachine;

pub struct CreateMachineRequest {
    pub model: NamedModel,
    pub reuse: Option<String>,
    pub base: Option<Base>,
    pub constraints: Constraints,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// Unused, but an earlier release needs it if it takes the operation over.
    operation_id: String,
    model: FoundModel,
    reuse: Option<String>,
    base: Option<Base>,
    constraints: Constraints,
    wait: WaitSettings,
}

impl Workflow<Context> for CreateMachine {
    const KIND: &'static str = "CreateMachine";
    type Request = CreateMachineRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &CreateMachineRequest) -> Result<Claim, Failure> {
        Ok(Claim::on(&request.model.name))
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let CreateMachineRequest { model, reuse, base, constraints, wait } = request;
        let (model, status) = find_machine_model(&context.controllers, &model).await?;
        if let Some(id) = &reuse {
            let actual = find(&status, id).map_err(|failure| failure.in_field("machine"))?.base();
            if let Some(actual) =
                actual.filter(|actual| base.as_ref().is_some_and(|base| base != actual))
            {
                return Err(Failure::invalid_field("base", format!("machine {id} has {actual}")));
            }
        }
        // This lock conflicts with the model's removal, and not with other new machines.
        let lock = model.lock_on(&format!("the machine of operation {id}"));
        Ok(Planned::locking(
            [lock],
            Plan { operation_id: id.to_owned(), model, reuse, base, constraints, wait },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let model = &plan.model.open(&context.controllers)?;
        let id = match &plan.reuse {
            Some(id) => id.clone(),
            None => add(context, operation, model, plan).await?,
        };
        let machine = waiting::until_started(operation, model, &id, &plan.wait).await?;
        let result = CreateMachineResult { machine: Some(machine), created: plan.reuse.is_none() };
        Ok(outcome::Result::CreateMachine(result.into()).into())
    }
}

async fn add(
    context: &Context,
    operation: &Operation,
    model: &Arc<Model>,
    plan: &Plan,
) -> Result<String, Failure> {
    let turn = context.new_machines.turn(&plan.model.uuid);
    let _turn = turn.lock().await;
    let before: Vec<String> = match (operation.step::<Vec<String>>(ADD), operation.step(LIST)) {
        (Step::Intended | Step::Done(_), Step::Done(before)) => before,
        _ => {
            let status = operation.retry_read(|| model.status()).await?;
            let before = status.machines.keys().cloned().collect();
            operation.commit(Update::new().done(LIST, &before).headline("adding a machine")).await;
            before
        }
    };
    let look = || async {
        let candidates = candidates(context, &*model.status().await?, &before, plan);
        Ok((!candidates.is_empty()).then_some(candidates))
    };
    let act = || async {
        model.add_machine(plan.base.as_ref(), &plan.constraints).await.map(|id| vec![id])
    };
    let [id] =
        operation.reconcile(ADD, look, act).await?.try_into().map_err(|ids: Vec<String>| {
            let listed = listing(&ids);
            let message = format!(
                "the controller's answer was lost, and the new machine could be any of {listed}; \
             reuse the one that nobody else asked for"
            );
            Reason::OutcomeUnknown.because(message).with("machines", ids.join(","))
        })?;
    context.new_machines.remember(&plan.model.uuid, &id);
    let headline = Update::new().headline(format!("waiting for machine {id} to start"));
    operation.commit(headline).await;
    Ok(id)
}

fn candidates(context: &Context, status: &Status, before: &[String], plan: &Plan) -> Vec<String> {
    let candidates = status.machines.iter().filter(|(id, machine)| {
        !before.contains(id)
            && !context.new_machines.has(&plan.model.uuid, id)
            && machine.is_alive()
            && machine.manual_host().is_none()
            && (plan.base.is_none() || machine.base().is_none() || machine.base() == plan.base)
            && status.occupants(id).is_empty()
    });
    candidates.map(|(id, _)| id.clone()).collect()
}
