//! DestroyController: run `juju destroy-controller` on one that we bootstrapped, and forget it.

use formats::listing;
use kubernetes::{Footprint, Presence};
use serde::{Deserialize, Serialize};
use tools::juju_cli::Destruction;

use super::command::{Command, cannot_run, cli_version};
use super::home::HostCluster;
use super::remains::{NamespaceCleanup, removal_command};
use super::remove::{RemoveRequest, forget, has_forgotten, operations_on};
use crate::caller;
use crate::caller::Scope;
use crate::engine::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters;
use crate::inventory::controllers::record;
use crate::inventory::controllers::record::{BootstrapRecord, Login, Registration};
use crate::proto::{DestroyControllerResult, Outcome, outcome};
use crate::workflows::Context;

const DESTROY: &str = "destroy controller";

pub struct DestroyController;

pub struct DestroyRequest {
    pub name: String,
    pub destruction: Destruction,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    controller: String,
    uuid: String,
    home: HostCluster,
    destruction: Destruction,
}

impl Workflow<Context> for DestroyController {
    const KIND: &'static str = "DestroyController";
    type Request = DestroyRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &DestroyRequest) -> Result<Claim, Failure> {
        record::claim(&request.name)
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: DestroyRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let plan = Plan::new(context, id, request, &[]).await?;
        Ok(Planned::locking([clusters::lock(plan.home.name())], plan))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let forgotten_instances = plan.carry_out(context, operation).await?;
        let (name, cluster) = (plan.controller.clone(), plan.home.name().to_owned());
        let result = DestroyControllerResult { name, cluster, forgotten_instances };
        Ok(outcome::Result::DestroyController(result).into())
    }

    async fn interrupted(
        _: &Context,
        operation: &Operation,
        plan: &Plan,
        _: Interruption,
        failure: Failure,
    ) -> Outcome {
        plan.explain(operation, failure).into()
    }
}

/// Destroys the controller and its account. Each step checks first, so this is idempotent.
async fn tear_down(context: &Context, operation: &Operation, plan: &Plan) -> Result<(), Failure> {
    let Plan { controller, uuid, home, .. } = plan;
    let cluster = &context.clusters.get(home.name()).await?;
    let remains = NamespaceCleanup { operation, footprint: Footprint { cluster, controller } };
    // Check again, as the plan was made before the locks were taken.
    if bootstrapped(context, controller)?.0.greeting.uuid != *uuid {
        let message = format!("controller {controller} has just been replaced; try again");
        return Err(Reason::OperationConflict.because(message));
    }
    operation.commit(Update::new().intend(DESTROY)).await;
    if remains.presence().await? == Presence::Present(Some(uuid.clone())) {
        run_juju(context, operation, plan).await?;
    }
    remains.delete(uuid).await?;
    remains.settled().await?;
    home.remove_account(&context.clusters, operation).await
}

async fn run_juju(context: &Context, operation: &Operation, plan: &Plan) -> Result<(), Failure> {
    let name = &plan.controller;
    let (registration, origin) = bootstrapped(context, name)?;
    let client = cli_version(&context.juju_cli).await?;
    let cloud = plan.home.cloud(&context.clusters, operation).await?;
    let workspace = context.juju_cli.workspace().await.map_err(cannot_run)?;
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

fn bootstrapped(context: &Context, name: &str) -> Result<(Registration, BootstrapRecord), Failure> {
    let known = context.controllers.find(name, "name")?;
    known.registration.clone().zip(known.origin().cloned()).ok_or_else(|| {
        let message = format!(
            "this service did not bootstrap controller {name}, and so will not destroy it; use \
             `juju destroy-controller`"
        );
        Reason::ControllerNotBootstrapped.because(message).in_field("name")
    })
}

impl Plan {
    /// Refuses all that can be refused before a change. `leaving` names the instances that will
    /// have been uninstalled by then.
    pub async fn new(
        context: &Context,
        id: &str,
        DestroyRequest { name, destruction }: DestroyRequest,
        leaving: &[String],
    ) -> Result<Plan, Failure> {
        caller::authorise(Scope::Server)?;
        let Context { controllers, clusters, instances, .. } = context;
        let (registration, origin) = bootstrapped(context, &name)?;
        let (uuid, home) =
            (registration.greeting.uuid, HostCluster::of(clusters, &origin.request.cluster).await?);
        let require_no = |kind: &str, names: Vec<String>, remedy: &str| {
            let message =
                format!("controller {name} still has {kind} ({}); {remedy}", listing(&names));
            names.is_empty().then_some(()).ok_or(Reason::ControllerInUse.because(message))
        };
        let operations = operations_on(context, &name, id).await?;
        require_no("running operations", operations, "wait for them, or cancel them")?;
        let hosted =
            clusters.detached_from(&name, id).await?.into_iter().map(|record| record.key.name);
        require_no(
            "other clusters",
            hosted.filter(|cluster| cluster != home.name()).collect(),
            "remove them",
        )?;

        let remedy = "remove them, or destroy the controller with `destroy_models`";
        let (leaving, staying): (Vec<_>, Vec<_>) = (instances.list(&name, "", u32::MAX).await?)
            .into_iter()
            .partition(|instance| leaving.contains(&instance.name));
        if !destruction.destroy_models {
            require_no(
                "instances",
                staying.into_iter().map(|instance| instance.name).collect(),
                remedy,
            )?;
        }
        let footprint =
            Footprint { cluster: &*clusters.get(home.name()).await?, controller: &name };
        // A controller that is no longer in its cluster needs only to be forgotten.
        if footprint.presence().await? == Presence::Present(Some(uuid.clone())) {
            cli_version(&context.juju_cli).await?;
            let models = controllers.get(&name)?.model_summaries().await.map_err(|error| {
                Failure::from(error).noting(format!(
                    "If it is beyond repair, run {}, and destroy it again",
                    removal_command(&name)
                ))
            })?;
            let hosted = models.iter().filter(|model| {
                !model.is_controller
                    && leaving.iter().all(|instance| instance.model_uuid != model.uuid)
            });
            if !destruction.destroy_models {
                require_no("models", hosted.map(|model| model.full_name()).collect(), remedy)?;
            }
        }
        Ok(Plan { controller: name, uuid, home, destruction })
    }

    /// Destroys and forgets the controller, and returns the names of the instances that went with
    /// it.
    pub async fn carry_out(
        &self,
        context: &Context,
        operation: &Operation,
    ) -> Result<Vec<String>, Failure> {
        let steps = async {
            if !matches!(operation.step::<()>(DESTROY), Step::Done(())) {
                tear_down(context, operation, self).await?;
                operation.commit(Update::new().done(DESTROY, &())).await;
            }
            let request = RemoveRequest { name: self.controller.clone(), force: true };
            forget(context, operation, &request).await
        };
        let (instances, _) = steps.await.map_err(|failure| self.explain(operation, failure))?;
        Ok(instances)
    }

    pub fn lock(&self) -> String {
        record::lock(&self.controller)
    }

    pub fn is_carried_out(&self, operation: &Operation) -> bool {
        has_forgotten(operation)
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
