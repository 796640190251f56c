//! Uninstall: destroy an instance's model, and wait until it is gone.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::Instances;
use super::record::{self, Instance, State};
use crate::failure::{Failure, Reason};
use crate::formats::listing;
use crate::juju::status::Status;
use crate::juju::{Controller, ModelSummary, Refusal, Removal};
use crate::operations::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::proto::{Outcome, UninstallResult, outcome};
use crate::workflows::controllers::model_lock;
use crate::workflows::persistence::persist;
use crate::workflows::views::in_words;

const DESTROY: &str = "destroy model";
const QUICKEST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// What remains in a dying model is only for progress, and is not worth a long wait.
const STATUS_LIMIT: Duration = Duration::from_secs(5);

pub struct Uninstall {
    pub(in crate::workflows) instances: Instances,
}

#[derive(Clone)]
pub struct UninstallRequest {
    pub controller: String,
    pub name: String,
    pub removal: Removal,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    name: String,
    model: String,
    removal: Removal,
    skip_wait: bool,
}

impl Workflow for Uninstall {
    const KIND: &'static str = "Uninstall";
    type Request = UninstallRequest;
    type Plan = Plan;

    fn claim(&self, request: &UninstallRequest) -> Result<Claim, Failure> {
        let controller = &self.instances.controllers.get(&request.controller)?;
        let locks = vec![record::lock(controller.name(), &request.name)];
        Ok(Claim { target: request.name.clone(), locks, takes_over: request.removal.force })
    }

    async fn plan(&self, _: &str, request: UninstallRequest) -> Result<Planned<Plan>, Failure> {
        let UninstallRequest { controller, name, removal, skip_wait } = request;
        let controller = &self.instances.controllers.get(&controller)?;
        let instance = self.instances.get(controller.name(), &name).await?;
        // Refuses now, before any holder is ended, if the controller is down or denies the login.
        controller.models().await?;
        Ok(Plan {
            controller: instance.controller,
            name,
            model: instance.model.to_string(),
            removal,
            skip_wait,
        }
        .into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![model_lock(&plan.controller, &plan.model)]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        // Read again now that the lock is held: an install may have gone on since the plan.
        let gone = match self.instances.find(&plan.controller, &plan.name).await? {
            Some(instance) => self.remove(operation, plan, instance).await?,
            None => true,
        };
        let result = UninstallResult { model: plan.model.clone(), gone };
        Ok(Outcome { error: None, result: Some(outcome::Result::Uninstall(result)) })
    }
}

impl Uninstall {
    /// Tells whether the model is gone, and with it the instance.
    async fn remove(
        &self,
        operation: &Operation,
        plan: &Plan,
        instance: Instance,
    ) -> Result<bool, Failure> {
        let controller = &self.instances.controllers.get(&plan.controller)?;
        let key = instance.key();
        if let Some(uuid) = persist(operation, || instance.locate_model(controller)).await? {
            if !matches!(operation.step(DESTROY), Step::Done(())) {
                operation
                    .commit(Update::new().headline(format!("destroying model {}", plan.model)))
                    .await;
                destroy(operation, controller, &uuid, plan.removal).await?;
                let changed_by = operation.id().to_owned();
                let dying = Instance {
                    model_uuid: Some(uuid.clone()),
                    state: State::Uninstalling,
                    changed_by,
                    ..instance
                };
                operation.commit(Update::new().done(DESTROY, &()).put(dying.record()?)).await;
            }
            if plan.skip_wait {
                return Ok(false);
            }
            wait_until_gone(operation, controller, &uuid).await?;
        }
        operation.commit(Update::new().delete(key)).await;
        Ok(true)
    }
}

/// Asking twice is harmless, so this needs no look beforehand.
async fn destroy(
    operation: &Operation,
    controller: &Controller,
    uuid: &str,
    removal: Removal,
) -> Result<(), Failure> {
    match persist(operation, || operation.shield(controller.destroy_model(uuid, removal))).await {
        Ok(()) => Ok(()),
        Err(error) if error.is(Refusal::is_about_storage) => {
            let message = "the model has persistent storage; set `destroy_storage` to true to delete it, or to false to keep it";
            Err(Reason::StorageDecisionRequired.because(message))
        }
        // Juju has several ways to refuse a model that is gone already.
        Err(error) => match persist(operation, || controller.model_info(uuid)).await? {
            Some(_) => Err(error.into()),
            None => Ok(()),
        },
    }
}

async fn wait_until_gone(
    operation: &Operation,
    controller: &Controller,
    uuid: &str,
) -> Result<(), Failure> {
    let model = controller.model(uuid);
    let (mut pause, mut said) = (QUICKEST_POLL, String::new());
    // From the controller's socket, since the model's own closes as it goes.
    while let Some(info) = persist(operation, || controller.model_info(uuid)).await? {
        let status = timeout(STATUS_LIMIT, model.status()).await.ok().and_then(Result::ok);
        let headline = describe_teardown(&info, status.as_deref());
        if headline == said {
            pause = (pause * 3 / 2).min(SLOWEST_POLL);
        } else {
            operation.heard();
            operation.commit(Update::new().headline(&headline)).await;
            said = headline;
        }
        sleep(pause).await;
    }
    Ok(())
}

fn describe_teardown(info: &ModelSummary, status: Option<&Status>) -> String {
    let mut remains = Vec::new();
    for (status, name) in
        status.iter().flat_map(|status| status.applications.keys().map(move |name| (status, name)))
    {
        let units = status.units_of(name);
        if units.is_empty() {
            remains.push(name.clone());
        }
        remains.extend(units.into_iter().map(|(name, unit)| match &unit.workload_status {
            // Only the message of an error is Juju's own. The charm's might quote its config.
            detail if detail.status == "error" => {
                format!("{name} in {}", in_words("error", &detail.info))
            }
            _ => name.to_owned(),
        }));
    }
    remains.extend(
        status.iter().flat_map(|status| status.machines.keys()).map(|id| format!("machine {id}")),
    );

    let state = in_words(&info.status.status, &info.status.info);
    let waiting = format!("waiting for model {} to go; it is {state}", info.full_name());
    if remains.is_empty() {
        waiting
    } else {
        format!("{waiting}, and still has {}", listing(remains))
    }
}
