//! DestroyController: run `juju destroy-controller` on one that we bootstrapped, and forget it.

use std::sync::Arc;

use formats::listing;
use kubernetes::{Footprint, Presence};
use serde::{Deserialize, Serialize};
use tools::juju_cli::Destruction;

use super::command::{Command, cannot_run};
use super::record::{self, Login, Origin, Registration};
use super::remains::{Remains, removal_command};
use super::remove::{RemoveController, RemoveRequest};
use crate::caller::{self, Touch};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::proto::{DestroyControllerResult, Outcome, outcome};
use crate::workflows::clusters::{self, Home};

const DESTROY: &str = "destroy controller";

pub struct DestroyController(pub(super) Arc<RemoveController>);

pub struct DestroyRequest {
    pub name: String,
    pub destruction: Destruction,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    uuid: String,
    home: Home,
    destruction: Destruction,
}

impl Workflow for DestroyController {
    const KIND: &'static str = "DestroyController";
    type Request = DestroyRequest;
    type Plan = Plan;

    fn claim(&self, request: &DestroyRequest) -> Result<Claim, Failure> {
        record::claim(&request.name)
    }

    async fn plan(&self, id: &str, request: DestroyRequest) -> Result<Planned<Plan>, Failure> {
        Ok(self.prepare(id, request, &[]).await?.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![clusters::lock(plan.home.name())]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let forgotten_instances = self.destroy(operation, plan).await?;
        let (name, cluster) = (plan.controller.clone(), plan.home.name().to_owned());
        let result = DestroyControllerResult { name, cluster, forgotten_instances };
        Ok(outcome::Result::DestroyController(result).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        _: Interruption,
        failure: Failure,
    ) -> Outcome {
        plan.explain(operation, failure).into()
    }
}

impl DestroyController {
    /// Refuses all that can be refused before a change. `leaving` names the instances that will
    /// have been uninstalled by then.
    pub async fn prepare(
        &self,
        id: &str,
        DestroyRequest { name, destruction }: DestroyRequest,
        leaving: &[String],
    ) -> Result<Plan, Failure> {
        caller::touch(Touch::Server)?;
        let RemoveController { controllers, clusters, instances, .. } = &*self.0;
        let (registration, origin) = self.bootstrapped(&name)?;
        let (uuid, home) =
            (registration.greeting.uuid, clusters.home(&origin.request.cluster).await?);
        let require_no = |kind: &str, names: Vec<String>, remedy: &str| {
            let message =
                format!("controller {name} still has {kind} ({}); {remedy}", listing(&names));
            names.is_empty().then_some(()).ok_or(Reason::ControllerInUse.because(message))
        };
        let operations = self.0.operations_on(&name, id).await?;
        require_no("running operations", operations, "wait for them, or cancel them")?;
        let hosted = clusters.detached_from(&name, id).await?.into_iter().map(|it| it.key.name);
        require_no(
            "other clusters",
            hosted.filter(|it| it != home.name()).collect(),
            "remove them",
        )?;

        let remedy = "remove them, or destroy the controller with `destroy_models`";
        let (leaving, staying): (Vec<_>, Vec<_>) = (instances.list(&name, "", u32::MAX).await?)
            .into_iter()
            .partition(|instance| leaving.contains(&instance.name));
        if !destruction.destroy_models {
            require_no("instances", staying.into_iter().map(|it| it.name).collect(), remedy)?;
        }
        let footprint =
            Footprint { cluster: &*clusters.get(home.name()).await?, controller: &name };
        // One that has left its cluster needs only to be forgotten.
        if footprint.presence().await? == Presence::Present(Some(uuid.clone())) {
            controllers.cli_version().await?;
            let models = controllers.get(&name)?.model_summaries().await.map_err(|error| {
                Failure::from(error).noting(format!(
                    "If it is beyond repair, run {}, and destroy it again",
                    removal_command(&name)
                ))
            })?;
            let hosted = models.iter().filter(|model| {
                !model.is_controller && leaving.iter().all(|it| it.model_uuid != model.uuid)
            });
            if !destruction.destroy_models {
                require_no("models", hosted.map(|model| model.full_name()).collect(), remedy)?;
            }
        }
        Ok(Plan { controller: name, uuid, home, destruction })
    }

    /// Gives the names of the instances that went with it.
    pub async fn destroy(
        &self,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Vec<String>, Failure> {
        let steps = async {
            if !matches!(operation.step::<()>(DESTROY), Step::Done(())) {
                self.tear_down(operation, plan).await?;
                operation.commit(Update::new().done(DESTROY, &())).await;
            }
            let request = RemoveRequest { name: plan.controller.clone(), force: true };
            self.0.forget(operation, &request).await
        };
        let (instances, _) = steps.await.map_err(|failure| plan.explain(operation, failure))?;
        Ok(instances)
    }

    /// Each step looks first, so this is safe to repeat.
    async fn tear_down(&self, operation: &Operation, plan: &Plan) -> Result<(), Failure> {
        let Plan { controller, uuid, home, .. } = plan;
        let cluster = &self.0.clusters.get(home.name()).await?;
        let remains = Remains { operation, footprint: Footprint { cluster, controller } };
        // Again, as the plan was made before the locks were taken.
        if self.bootstrapped(controller)?.0.greeting.uuid != *uuid {
            let message = format!("controller {controller} has just been replaced; try again");
            return Err(Reason::OperationConflict.because(message));
        }
        operation.commit(Update::new().intend(DESTROY)).await;
        if remains.presence().await? == Presence::Present(Some(uuid.clone())) {
            self.run_juju(operation, plan).await?;
        }
        remains.delete(uuid).await?;
        remains.settled().await?;
        home.remove_account(&self.0.clusters, operation).await
    }

    async fn run_juju(&self, operation: &Operation, plan: &Plan) -> Result<(), Failure> {
        let (controllers, name) = (&self.0.controllers, &plan.controller);
        let (registration, origin) = self.bootstrapped(name)?;
        let client = controllers.cli_version().await?;
        let cloud = plan.home.cloud(&self.0.clusters, operation).await?;
        let workspace = controllers.cli.workspace().await.map_err(cannot_run)?;
        workspace.restore(&origin.files).await.map_err(cannot_run)?;
        workspace.add_cloud(&cloud).await.map_err(cannot_run)?;
        if let Login::Password { user, password } = &registration.details.login {
            workspace.add_account(name, user, password).await.map_err(cannot_run)?;
        }

        operation.commit(Update::new().headline("running `juju destroy-controller`")).await;
        let start = async { workspace.destroy_controller(&client, name, plan.destruction) };
        let running = operation.shield(start).await.map_err(cannot_run)?;
        let mut command = Command::new(operation, "destroy-controller", &workspace, running);
        command.mask(&cloud.token.into());
        origin.request.config_values().for_each(|value| command.mask(value));
        command.finish(|_| Update::new()).await
    }

    fn bootstrapped(&self, name: &str) -> Result<(Registration, Origin), Failure> {
        let known = self.0.controllers.find(name, "name")?;
        known.registration.clone().zip(known.origin().cloned()).ok_or_else(|| {
            let message = format!(
                "this service did not bootstrap controller {name}, and so will not destroy it; use \
                 `juju destroy-controller`"
            );
            Reason::ControllerNotBootstrapped.because(message).in_field("name")
        })
    }
}

impl Plan {
    pub fn lock(&self) -> String {
        record::lock(&self.controller)
    }

    pub fn is_carried_out(&self, operation: &Operation) -> bool {
        RemoveController::has_forgotten(operation)
    }

    pub fn has_begun(&self, operation: &Operation) -> bool {
        operation.has_begun(DESTROY)
    }

    fn explain(&self, operation: &Operation, failure: Failure) -> Failure {
        if !self.has_begun(operation) || self.is_carried_out(operation) {
            return failure;
        }
        failure.noting(format!(
            "Controller {} stays registered, and may be partly destroyed; destroy it again",
            self.controller
        ))
    }
}
