//! Uninstall: destroy an instance's model, and wait until it is gone.

use serde::{Deserialize, Serialize};

use super::Instances;
use super::record::{self, Instance, State};
use crate::failure::{Failure, Reason};
use crate::juju::Removal;
use crate::operations::{Claim, Operation, Planned, Update, Workflow};
use crate::proto::{Outcome, UninstallResult, outcome};
use crate::workflows::controllers::model_lock;
use crate::workflows::models::FoundModel;
use crate::workflows::models::teardown::Teardown;
use crate::workflows::persistence::persist;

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
        let listed = controller.models().await?;
        if let Some(uuid) = instance.model_uuid.as_deref().filter(|_| !removal.force)
            && listed.iter().all(|model| model.uuid != uuid)
            && controller.model(uuid).has_moved().await
        {
            return Err(Reason::ControllerRefused.because(format!(
                "model {} has migrated to another controller; destroy it there, or set `force` to \
                 forget the instance and leave the model",
                instance.model
            )));
        }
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
            let model =
                &FoundModel { controller: plan.controller.clone(), name: plan.model.clone(), uuid };
            let teardown = Teardown { operation, controller, model, removal: plan.removal };
            teardown.begin(matches!(instance.state, State::Uninstalling)).await?;
            let dying = Instance {
                model_uuid: Some(model.uuid.clone()),
                state: State::Uninstalling,
                changed_by: operation.id().to_owned(),
                ..instance
            };
            operation.commit(Update::new().put(dying.record()?)).await;
            if plan.skip_wait {
                return Ok(false);
            }
            teardown.wait().await?;
        }
        operation.commit(Update::new().delete(key)).await;
        Ok(true)
    }
}
