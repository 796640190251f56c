//! CreateMachine: get a machine from the cloud, or reuse one, and wait until it has started.
//!
//! Juju takes no token for a new machine, and has nowhere to mark one. So when its answer is lost,
//! the machine must be told by being new, vacant, and no other operation's.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use formats::constraints::Constraints;
use formats::listing;
use formats::names::Base;
use juju::Model;
use juju::status::Status;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{find, survey, waiting};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::proto::{CreateMachineResult, Outcome, outcome};
use crate::workflows::controllers::Controllers;
use crate::workflows::models::{FoundModel, NamedModel};
use crate::workflows::persistence::{persist, reconcile};
use crate::workflows::readiness::WaitSettings;

const LIST: &str = "list machines";
const ADD: &str = "add machine";
const REMEMBERED: usize = 4096;

type Turn = tokio::sync::Mutex<()>;

pub struct CreateMachine {
    controllers: Arc<Controllers>,
    /// By model UUID. Operations add in turn, so that at most one is in doubt about its machine.
    turns: Mutex<HashMap<String, Weak<Turn>>>,
    /// The model UUID and id of the latest machines added. After a restart, others may have had
    /// their turn before the operation that is in doubt.
    added: Mutex<VecDeque<(String, String)>>,
}

pub struct CreateMachineRequest {
    pub model: NamedModel,
    pub reuse: Option<String>,
    pub base: Option<Base>,
    pub constraints: Constraints,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    operation_id: String,
    model: FoundModel,
    reuse: Option<String>,
    base: Option<Base>,
    constraints: Constraints,
    wait: WaitSettings,
}

impl Workflow for CreateMachine {
    const KIND: &'static str = "CreateMachine";
    type Request = CreateMachineRequest;
    type Plan = Plan;

    fn claim(&self, request: &CreateMachineRequest) -> Result<Claim, Failure> {
        Ok(Claim { target: request.model.name.to_string(), locks: Vec::new(), takes_over: false })
    }

    async fn plan(&self, id: &str, request: Self::Request) -> Result<Planned<Plan>, Failure> {
        let CreateMachineRequest { model, reuse, base, constraints, wait } = request;
        let (model, status) = survey(&self.controllers, &model).await?;
        if let Some(id) = &reuse {
            let actual = find(&status, id).map_err(|failure| failure.in_field("machine"))?.base();
            if let Some(actual) = actual.filter(|it| base.as_ref().is_some_and(|base| base != it)) {
                return Err(Failure::invalid_field("base", format!("machine {id} has {actual}")));
            }
        }
        Ok(Plan { operation_id: id.to_owned(), model, reuse, base, constraints, wait }.into())
    }

    /// It conflicts with the model's removal, and not with other new machines.
    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.model.lock_on(&format!("the machine of operation {}", plan.operation_id))]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let model = &plan.model.open(&self.controllers)?;
        let id = match &plan.reuse {
            Some(id) => id.clone(),
            None => self.add(operation, model, plan).await?,
        };
        let machine = waiting::until_started(operation, model, &id, &plan.wait).await?;
        let result = CreateMachineResult { machine: Some(machine), created: plan.reuse.is_none() };
        Ok(outcome::Result::CreateMachine(result.into()).into())
    }
}

impl CreateMachine {
    pub(super) fn new(controllers: Arc<Controllers>) -> Self {
        Self { controllers, turns: Mutex::default(), added: Mutex::default() }
    }

    async fn add(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
        plan: &Plan,
    ) -> Result<String, Failure> {
        let turn = self.turn(&plan.model.uuid);
        let _turn = turn.lock().await;
        let before: Vec<String> = match (operation.step::<Vec<String>>(ADD), operation.step(LIST)) {
            (Step::Intended | Step::Done(_), Step::Done(before)) => before,
            _ => {
                let status = persist(operation, || model.status()).await?;
                let before = status.machines.keys().cloned().collect();
                operation
                    .commit(Update::new().done(LIST, &before).headline("adding a machine"))
                    .await;
                before
            }
        };
        let look = || async {
            let candidates = self.candidates(&*model.status().await?, &before, plan);
            Ok((!candidates.is_empty()).then_some(candidates))
        };
        let act =
            || async { Ok(vec![model.add_machine(plan.base.as_ref(), &plan.constraints).await?]) };
        let [id] = reconcile(operation, ADD, look, act).await?.try_into().map_err(|ids: Vec<String>| {
            let listed = listing(&ids);
            let message = format!(
                "the controller's answer was lost, and the new machine could be any of {listed}; \
                 reuse the one that nobody else asked for"
            );
            Reason::OutcomeUnknown.because(message).with("machines", ids.join(","))
        })?;
        self.remember(&plan.model.uuid, &id);
        let headline = Update::new().headline(format!("waiting for machine {id} to start"));
        operation.commit(headline).await;
        Ok(id)
    }

    fn candidates(&self, status: &Status, before: &[String], plan: &Plan) -> Vec<String> {
        let added = self.added.lock();
        let candidates = status.machines.iter().filter(|(id, machine)| {
            !before.contains(id)
                && !added.iter().any(|(uuid, other)| *uuid == plan.model.uuid && other == *id)
                && machine.is_alive()
                && machine.manual_host().is_none()
                && (plan.base.is_none() || machine.base().is_none() || machine.base() == plan.base)
                && status.occupants(id).is_empty()
        });
        candidates.map(|(id, _)| id.clone()).collect()
    }

    fn turn(&self, uuid: &str) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(uuid).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(uuid.to_owned(), Arc::downgrade(&turn));
        turn
    }

    fn remember(&self, uuid: &str, id: &str) {
        let mut added = self.added.lock();
        added.push_front((uuid.to_owned(), id.to_owned()));
        added.truncate(REMEMBERED);
    }
}
