//! DestroyModel: destroy a model that is no instance's, and wait until it is gone.

use juju::Removal;
use serde::{Deserialize, Serialize};

use crate::deployment::Teardown;
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{DestroyModelResult, Outcome, outcome};
use crate::workflows::Context;

pub struct DestroyModel;

pub struct DestroyModelRequest {
    pub model: NamedModel,
    pub removal: Removal,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    model: FoundModel,
    removal: Removal,
    skip_wait: bool,
}

impl Workflow<Context> for DestroyModel {
    const KIND: &'static str = "DestroyModel";
    type Request = DestroyModelRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &DestroyModelRequest) -> Result<Claim, Failure> {
        let target = request.model.name.to_string();
        Ok(Claim::on(target).forced(request.removal.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: DestroyModelRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let DestroyModelRequest { model, removal, skip_wait } = request;
        let model = model.find(&context.controllers).await?;
        let in_use = |by: &str| {
            Reason::ModelInUse
                .because(format!("model {} belongs to {by}", model.name))
                .in_field("model")
        };
        if let Some(name) = context.instances.in_model(&model).await? {
            let by = format!("instance {name}; call Uninstall to remove both");
            return Err(in_use(&by).with("instance", name));
        }
        let info = context.controllers.get(&model.controller)?.model_info(&model.uuid).await?;
        if info.is_some_and(|info| info.is_controller) {
            return Err(in_use("the controller itself, and goes only with it"));
        }
        Ok(Planned::locking([model.lock()], Plan { model, removal, skip_wait }))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { model, removal, skip_wait } = plan;
        let controller = &context.controllers.get(&model.controller)?;
        let teardown = Teardown { operation, controller, model, removal: *removal };
        teardown.begin(false).await?;
        if !skip_wait {
            teardown.wait().await?;
        }
        let result = DestroyModelResult { model: model.name.clone(), gone: !skip_wait };
        Ok(outcome::Result::DestroyModel(result).into())
    }
}
