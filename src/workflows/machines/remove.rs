//! RemoveMachines: remove machines, and wait until they are gone.

use std::sync::Arc;

use formats::listing;
use serde::{Deserialize, Serialize};

use super::{find, survey, waiting};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Update, Workflow};
use crate::proto::{Outcome, RemoveMachinesResult, outcome};
use crate::workflows::controllers::Controllers;
use crate::workflows::models::{FoundModel, NamedModel};
use crate::workflows::persistence::persist;

pub struct RemoveMachines {
    pub(super) controllers: Arc<Controllers>,
}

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

impl Workflow for RemoveMachines {
    const KIND: &'static str = "RemoveMachines";
    type Request = RemoveMachinesRequest;
    type Plan = Plan;

    fn claim(&self, request: &RemoveMachinesRequest) -> Result<Claim, Failure> {
        let target = format!("{} in {}", listing(&request.ids), request.model.name);
        Ok(Claim { target, locks: Vec::new(), takes_over: request.force })
    }

    async fn plan(&self, _: &str, request: Self::Request) -> Result<Planned<Plan>, Failure> {
        let RemoveMachinesRequest { model, ids, force, skip_wait } = request;
        let (model, status) = survey(&self.controllers, &model).await?;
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
        Ok(Plan { model, ids, force, skip_wait }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        plan.ids.iter().map(|id| plan.model.lock_on(&format!("machine {id}"))).collect()
    }

    /// Asking twice is harmless, as Juju never uses a machine's number again.
    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { ids, force, skip_wait, .. } = plan;
        let model = &plan.model.open(&self.controllers)?;
        operation
            .commit(Update::new().headline(format!("removing machines {}", listing(ids))))
            .await;
        let (mut accepted, mut refusals) = (Vec::new(), Vec::new());
        for id in ids {
            match persist(operation, || operation.shield(model.destroy_machine(id, *force))).await {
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
