//! BootstrapController: run `juju bootstrap` on a cluster, and register what it made.
//!
//! Juju cannot resume an interrupted bootstrap. But it writes the controller's UUID to the client
//! store before it changes the cluster, and marks the namespace with that UUID. The UUID is
//! journalled, so that what a run left behind, and only that, can be deleted.

use std::time::Duration;

use juju::client_store::ClientStore;
use kubernetes::{Footprint, Presence};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::command::{Command, cannot_run, cli_version, read_store};
use super::home::HostCluster;
use super::remains::{NamespaceCleanup, removal_command};
use crate::caller;
use crate::caller::Scope;
use crate::engine::{
    BRIEF_UNDO_LIMIT, Claim, Interruption, Operation, Planned, Step, Update, Workflow,
};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters;
use crate::inventory::controllers::record;
use crate::inventory::controllers::record::{
    Bootstrap, BootstrapRecord, REGISTRATIONS, Registration, ServiceType,
};
use crate::proto::{BootstrapControllerResult, Outcome, outcome};
use crate::workflows::Context;

const BOOTSTRAP: &str = "bootstrap";
const UUID: &str = "controller UUID";

pub struct BootstrapController;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    request: Bootstrap,
    /// Absent if an earlier, identical request has made the controller.
    home: Option<HostCluster>,
}

impl Workflow<Context> for BootstrapController {
    const KIND: &'static str = "BootstrapController";
    type Request = Bootstrap;
    type Plan = Plan;

    fn claim(_: &Context, request: &Bootstrap) -> Result<Claim, Failure> {
        // A bootstrap changes both a controller and a cluster, which no limited caller may.
        caller::authorise(Scope::Server)?;
        Ok(record::claim(&request.name)?.locking(clusters::lock(&request.cluster)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Bootstrap,
    ) -> Result<Planned<Plan>, Failure> {
        if is_made(context, &request)? {
            return Ok(Plan { request, home: None }.into());
        }
        let Bootstrap { name, cluster, storage_class, agent_version, .. } = &request;
        let home =
            HostCluster::plan(&context.clusters, cluster, name, storage_class.clone()).await?;
        let client = cli_version(&context.juju_cli).await?;
        if let Some(agent) = agent_version.as_ref().filter(|agent| !client.can_bootstrap(agent)) {
            let problem = format!(
                "the server's Juju is {client}, which cannot bootstrap {agent}; the major and minor \
                 version must be the same"
            );
            return Err(Failure::invalid_field("agent_version", problem));
        }
        let footprint =
            Footprint { cluster: &*context.clusters.get(cluster).await?, controller: name };
        require_vacant(&request, &footprint.presence().await?)?;
        Ok(Plan { request, home: Some(home) }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { request, home } = plan;
        if let Some(home) = home.as_ref().filter(|_| !is_registered(operation))
            && let Err(failure) = bootstrap(context, operation, request, home).await
        {
            return Err(give_up(context, operation, plan, failure, BRIEF_UNDO_LIMIT).await);
        }
        let known = context.controllers.find(&request.name, "name")?;
        let handle = known.handle()?;
        operation.commit(Update::new().headline("logging in to the controller")).await;
        let greeting = operation.retry_read(|| handle.check_login()).await.map_err(Failure::from);
        known.note(&greeting);
        context.controllers.publish_health();
        if let Err(failure) = greeting {
            return Err(give_up(context, operation, plan, failure, BRIEF_UNDO_LIMIT).await);
        }
        let controller = Some(context.controllers.describe(&request.name)?);
        let result = BootstrapControllerResult { controller, created: home.is_some() };
        Ok(outcome::Result::BootstrapController(result.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let limit = why.brief_undo_limit();
        give_up(context, operation, plan, failure, limit).await.into()
    }
}

/// Whether an identical request has made the controller. Any other use of the name is refused.
fn is_made(context: &Context, request: &Bootstrap) -> Result<bool, Failure> {
    let Some(known) = context.controllers.known(&request.name) else {
        return Ok(false);
    };
    let how = match known.origin() {
        Some(origin) if origin.request == *request => return Ok(true),
        Some(_) => "was bootstrapped with other settings; repeat those",
        None => "exists, and this service did not bootstrap it; remove it",
    };
    let message = format!("controller {} {how}, or choose another name", request.name);
    Err(Reason::ControllerExists.because(message).in_field("name"))
}

async fn bootstrap(
    context: &Context,
    operation: &Operation,
    request: &Bootstrap,
    home: &HostCluster,
) -> Result<(), Failure> {
    let Bootstrap { name, controller_config, model_defaults, agent_version, .. } = request;
    // Check again, as the plan was made before the locks were taken.
    home.require_unchanged(&context.clusters).await?;
    is_made(context, request)?;
    let cluster = &context.clusters.get(home.name()).await?;
    let remains =
        NamespaceCleanup { operation, footprint: Footprint { cluster, controller: name } };
    if let Step::Done(uuid) = operation.step::<String>(UUID) {
        let warning = "the server stopped while `juju bootstrap` ran, so that starts again";
        operation.commit(Update::new().warn(warning)).await;
        remains.delete(&uuid).await?;
    }
    require_vacant(request, &remains.settled().await?)?;

    operation.commit(Update::new().intend(BOOTSTRAP)).await;
    let cloud = home.cloud(&context.clusters, operation).await?;
    let usual = if home.is_local() { ServiceType::ClusterIp } else { ServiceType::LoadBalancer };
    let service_type = request.service_type.unwrap_or(usual).word();
    let config = controller_config.with(ServiceType::KEY, service_type);
    let workspace = context.juju_cli.workspace().await.map_err(cannot_run)?;
    workspace.add_cloud(&cloud).await.map_err(cannot_run)?;

    operation.commit(Update::new().headline("running `juju bootstrap`")).await;
    let agent = agent_version.as_ref();
    let start = workspace.bootstrap(&cloud.name, name, &config, model_defaults, agent);
    let running = operation.shield(start).await.map_err(cannot_run)?;
    let mut command = Command::new(operation, "bootstrap", &workspace, running);
    command.mask(&cloud.token.into());
    request.config_values().for_each(|value| command.mask(value));
    let note_uuid = |store: &ClientStore| match store.uuids.get(name) {
        Some(uuid) => Update::new().done(UUID, uuid),
        None => Update::new(),
    };
    command.finish(note_uuid).await?;

    let files = workspace.save().await.map_err(cannot_run)?;
    let origin = BootstrapRecord { request: request.clone(), files };
    let registration = Registration::bootstrapped(read_store(&workspace).await?, origin);
    let registration = registration.map_err(|cause| {
        Reason::ToolFailed.because(format!("`juju` left a controller that cannot be used: {cause}"))
    })?;
    register(context, operation, home, registration).await
}

/// Registers the controller before any login, so that an unreachable one is still on record.
async fn register(
    context: &Context,
    operation: &Operation,
    home: &HostCluster,
    mut registration: Registration,
) -> Result<(), Failure> {
    let (controllers, name) = (&context.controllers, registration.details.name.clone());
    let _turn = controllers.registration_turn().await;
    registration.is_default = controllers.is_empty();
    let update = Update::new()
        .done(BOOTSTRAP, &())
        .put(record::encode(REGISTRATIONS, &name, &registration)?)
        .put(home.record(operation)?);
    let known = controllers.open(registration).await?;
    let store = async {
        operation.commit(update).await;
        controllers.set(&name, Some(known));
    };
    operation.shield(store).await;
    Ok(())
}

/// Removes an unfinished controller, and says what is left.
async fn give_up(
    context: &Context,
    operation: &Operation,
    Plan { request: Bootstrap { name, .. }, home }: &Plan,
    failure: Failure,
    limit: Duration,
) -> Failure {
    let home = match (home, operation.step::<()>(BOOTSTRAP)) {
        (Some(_), Step::Fresh) => return failure,
        (Some(home), Step::Intended) => home,
        _ => {
            return failure.noting(format!(
                "Controller {name} is bootstrapped and registered; check it, or destroy it"
            ));
        }
    };
    let undo = async {
        let cluster = &context.clusters.get(home.name()).await?;
        let remains =
            NamespaceCleanup { operation, footprint: Footprint { cluster, controller: name } };
        if let Step::Done(uuid) = operation.step::<String>(UUID) {
            remains.delete(&uuid).await?;
        }
        home.remove_account(&context.clusters, operation).await?;
        remains.presence().await
    };
    let (namespace, removal) = (Footprint::namespace_of(name), removal_command(name));
    let cause = match timeout(limit, undo).await {
        Ok(Ok(Presence::Absent)) => {
            return failure.noting("Its namespace and account are gone");
        }
        Ok(Ok(Presence::Terminating)) => {
            return failure.noting(format!("Namespace {namespace} is being deleted"));
        }
        Ok(Ok(Presence::Present(_))) => {
            return failure.noting(format!(
                "Namespace {namespace} stays, as nothing shows that this call made it; if it \
                 did, run {removal}"
            ));
        }
        Ok(Err(failure)) => failure.message,
        Err(_) => format!("it could not be removed within {limit:?}"),
    };
    failure.noting(format!(
        "Some of what it made may remain ({cause}); run {removal} and `kubectl -n kube-system \
         delete secret,serviceaccount,clusterrolebinding,clusterrole {}`",
        home.account_name()
    ))
}

fn is_registered(operation: &Operation) -> bool {
    matches!(operation.step::<()>(BOOTSTRAP), Step::Done(()))
}

fn require_vacant(
    Bootstrap { name, cluster, .. }: &Bootstrap,
    found: &Presence,
) -> Result<(), Failure> {
    let Presence::Present(_) = found else { return Ok(()) };
    let message = format!(
        "cluster {cluster} has a namespace {} already; register the controller that runs there, \
         choose another name, or clear it away with {}",
        Footprint::namespace_of(name),
        removal_command(name)
    );
    Err(Reason::ControllerExists.because(message).in_field("name"))
}
