//! RemoveMachines: remove machines, and wait until they are gone.

use formats::listing;
use serde::{Deserialize, Serialize};

use super::{find, find_machine_model, waiting};
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{Outcome, RemoveMachinesResult, outcome};
use crate::workflows::Context;

pub struct RemoveMachines;

pub struct RemoveMachinesRequest {
    pub model: NamedModel,
    pub ids: Vec<String>,
    pub force: bool,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    model: FoundModel,
    ids: Vec<String>,
    force: bool,
    skip_wait: bool,
}

impl Workflow<Context> for RemoveMachines {
    const KIND: &'static str = "RemoveMachines";
    type Request = RemoveMachinesRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &RemoveMachinesRequest) -> Result<Claim, Failure> {
        let target = format!("{} in {}", listing(&request.ids), request.model.name);
        Ok(Claim::on(target).forced(request.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let RemoveMachinesRequest { model, ids, force, skip_wait } = request;
        let (model, status) = find_machine_model(&context.controllers, &model).await?;
        for id in &ids {
            find(&status, id).map_err(|failure| failure.in_field("machines"))?;
            let occupants = status.occupants(id);
            if !force && !occupants.is_empty() {
                let occupants = listing(occupants);
                let message =
                    format!("machine {id} has {occupants}; remove that first, or set `force`");
                return Err(Reason::MachineInUse.because(message).with("machine", id));
            }
        }
        let locks: Vec<_> = ids.iter().map(|id| model.lock_on(&format!("machine {id}"))).collect();
        Ok(Planned::locking(locks, Plan { model, ids, force, skip_wait }))
    }

    /// The removal is idempotent, as Juju never uses a machine's number again.
    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { ids, force, skip_wait, .. } = plan;
        let model = &plan.model.open(&context.controllers)?;
        operation
            .commit(Update::new().headline(format!("removing machines {}", listing(ids))))
            .await;
        let (mut accepted, mut refusals) = (Vec::new(), Vec::new());
        for id in ids {
            match operation.retry_write(|| model.destroy_machine(id, *force)).await {
                Ok(()) => accepted.push(id),
                Err(error) => {
                    refusals.push(Failure::from(error).within(&format!("machine {id} stays: ")));
                }
            }
        }
        if let Some(failure) = refusals.into_iter().reduce(Failure::noting) {
            return Err(failure.noting(format!("Being removed: {}", listing(accepted))));
        }
        if !skip_wait {
            waiting::until_gone(operation, model, ids).await?;
        }
        let result = RemoveMachinesResult { machines: ids.clone(), gone: !skip_wait };
        Ok(outcome::Result::RemoveMachines(result).into())
    }
}
