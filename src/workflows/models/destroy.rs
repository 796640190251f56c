//! DestroyModel: destroy a model that is no instance's, and wait until it is gone.

use std::sync::Arc;

use juju::Removal;
use serde::{Deserialize, Serialize};

use super::teardown::Teardown;
use super::{FoundModel, NamedModel};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Workflow};
use crate::proto::{DestroyModelResult, Outcome, outcome};
use crate::workflows::controllers::Controllers;
use crate::workflows::instances::Instances;

pub struct DestroyModel {
    pub(super) controllers: Arc<Controllers>,
    pub(super) instances: Instances,
}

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

impl Workflow for DestroyModel {
    const KIND: &'static str = "DestroyModel";
    type Request = DestroyModelRequest;
    type Plan = Plan;

    fn claim(&self, request: &DestroyModelRequest) -> Result<Claim, Failure> {
        let target = request.model.name.to_string();
        Ok(Claim { target, locks: Vec::new(), takes_over: request.removal.force })
    }

    async fn plan(&self, _: &str, request: DestroyModelRequest) -> Result<Planned<Plan>, Failure> {
        let DestroyModelRequest { model, removal, skip_wait } = request;
        let model = model.find(&self.controllers).await?;
        let in_use = |by: &str| {
            Reason::ModelInUse
                .because(format!("model {} belongs to {by}", model.name))
                .in_field("model")
        };
        if let Some(name) = self.instances.in_model(&model).await? {
            let by = format!("instance {name}; call Uninstall to remove both");
            return Err(in_use(&by).with("instance", name));
        }
        let info = self.controllers.get(&model.controller)?.model_info(&model.uuid).await?;
        if info.is_some_and(|info| info.is_controller) {
            return Err(in_use("the controller itself, and goes only with it"));
        }
        Ok(Plan { model, removal, skip_wait }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.model.lock()]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { model, removal, skip_wait } = plan;
        let controller = &self.controllers.get(&model.controller)?;
        let teardown = Teardown { operation, controller, model, removal: *removal };
        teardown.begin(false).await?;
        if !skip_wait {
            teardown.wait().await?;
        }
        let result = DestroyModelResult { model: model.name.clone(), gone: !skip_wait };
        Ok(outcome::Result::DestroyModel(result).into())
    }
}
