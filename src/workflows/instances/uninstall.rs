//! Uninstall: destroy an instance's model, and wait until it is gone.

use juju::Removal;
use serde::{Deserialize, Serialize};

use crate::deployment::Teardown;
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record;
use crate::inventory::instances::record::{Instance, State};
use crate::inventory::models::model_lock;
use crate::proto::{Outcome, UninstallResult, outcome};
use crate::workflows::Context;

pub struct Uninstall;

#[derive(Clone)]
pub struct UninstallRequest {
    pub controller: String,
    pub name: String,
    pub removal: Removal,
    /// If unset, only a model that an install made is destroyed.
    pub destroy_model: Option<bool>,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    name: String,
    model: String,
    removal: Removal,
    keeps_model: bool,
    skip_wait: bool,
}

impl Workflow<Context> for Uninstall {
    const KIND: &'static str = "Uninstall";
    type Request = UninstallRequest;
    type Plan = Plan;

    fn claim(context: &Context, request: &UninstallRequest) -> Result<Claim, Failure> {
        let controller = &context.controllers.get(&request.controller)?;
        Ok(record::claim(controller.name(), &request.name)?.forced(request.removal.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: UninstallRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let UninstallRequest { controller, name, removal, destroy_model, skip_wait } = request;
        let controller = &context.controllers.get(&controller)?;
        let instance = context.instances.get(controller.name(), &name).await?;
        if instance.adopted && destroy_model.is_none() {
            return Err(Reason::ModelDecisionRequired.because(format!(
        "model {} was adopted; set `destroy_model` to true to destroy it, or to false to only forget the instance",
        instance.model
    )));
        }
        let keeps_model = destroy_model == Some(false);
        // If the controller is down or denies the login, refuse now, before any lock holder is
        // stopped.
        let listed = if keeps_model { Vec::new() } else { controller.models().await? };
        if let Some(uuid) =
            instance.model_uuid.as_deref().filter(|_| !removal.force && !keeps_model)
            && listed.iter().all(|model| model.uuid != uuid)
            && controller.model(uuid).has_moved().await
        {
            return Err(Reason::ControllerRefused.because(format!(
                "model {} has migrated to another controller; destroy it there, or set `force` to \
                 forget the instance and leave the model",
                instance.model
            )));
        }
        let (controller, model) = (instance.controller, instance.model.to_string());
        Ok(Planned::locking(
            [model_lock(&controller, &model)],
            Plan { controller, name, model, removal, keeps_model, skip_wait },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        // Read again now that the lock is held: an install may have gone on since the plan.
        let gone = match context.instances.find(&plan.controller, &plan.name).await? {
            Some(instance) => remove(context, operation, plan, instance).await?,
            None => true,
        };
        let result = UninstallResult {
            model: plan.model.clone(),
            gone: gone && !plan.keeps_model,
            model_kept: plan.keeps_model,
            release: String::new(),
        };
        Ok(outcome::Result::Uninstall(result).into())
    }
}

/// Tells whether the instance is gone.
async fn remove(
    context: &Context,
    operation: &Operation,
    plan: &Plan,
    instance: Instance,
) -> Result<bool, Failure> {
    let controller = &context.controllers.get(&plan.controller)?;
    let keys = instance.keys();
    if !plan.keeps_model
        && let Some(uuid) = operation.retry_read(|| instance.locate_model(controller)).await?
    {
        let model = &instance.place(uuid);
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
    operation.commit(keys.into_iter().fold(Update::new(), Update::delete)).await;
    Ok(true)
}
