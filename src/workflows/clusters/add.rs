//! AddCluster: log in, keep the credentials, and make the cluster a controller's cloud.
//!
//! A failed operation removes what it made, or else keeps the cluster on record as incomplete.

use std::time::Duration;

use kubernetes::{Cluster, Credentials, JujuAccount};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::cloud;
use super::cloud::CloudSteps;
use crate::caller;
use crate::caller::Scope;
use crate::engine::{BRIEF_UNDO_LIMIT, Claim, Interruption, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters::record::{Hosting, Registration, State};
use crate::inventory::clusters::{Source, choose_storage, log_in, record};
use crate::proto::{AddClusterResult, Outcome, outcome};
use crate::workflows::Context;
use crate::workflows::juju_account::AccountSteps;

const BEGIN: &str = "begin";

pub struct AddCluster;

pub struct AddRequest {
    pub name: String,
    pub source: Source,
    /// Without a target, the cluster is added only for readiness checks.
    pub target: Option<Target>,
}

pub struct Target {
    pub controller: String,
    pub storage_class: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    cluster: Registration,
    previous: Option<Registration>,
    readiness_only: bool,
}

impl Plan {
    /// What this operation is to make or mend.
    fn hosting(&self) -> Option<&Hosting> {
        self.cluster.hosting.as_ref().filter(|_| !self.readiness_only)
    }

    fn mends(&self) -> bool {
        self.previous.as_ref().is_some_and(|previous| previous.hosting.is_some())
    }
}

impl Workflow<Context> for AddCluster {
    const KIND: &'static str = "AddCluster";
    type Request = AddRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &AddRequest) -> Result<Claim, Failure> {
        if !matches!(request.source, Source::Given(_)) {
            caller::authorise(Scope::Server)?;
        }
        record::claim(&request.name)
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: AddRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let AddRequest { name, source, target } = request;
        let previous = context.clusters.find(&name).await?;
        if previous.is_none() {
            context.clusters.refuse_declared(&name)?;
        }
        let credentials = context.clusters.credentials(&source).await?;
        let endpoint = credentials.server.endpoint.clone();
        if let Some(other) = previous.as_ref().filter(|previous| previous.endpoint != endpoint) {
            return Err(exists(&name, format!("with the endpoint {}", other.endpoint)));
        }
        let handle = credentials.open().await.map_err(|error| {
            Reason::InvalidField.because(format!("the certificates or key cannot be used: {error}"))
        })?;
        log_in(&handle).await?;

        let mut cluster = Registration {
            name,
            endpoint,
            source,
            hosting: previous.as_ref().and_then(|previous| previous.hosting.clone()),
            // Only a call that names the controller mends an incomplete cloud.
            state: previous
                .as_ref()
                .filter(|_| target.is_none())
                .map_or(State::Added, |previous| previous.state),
            changed_by: id.to_owned(),
            created_at: previous
                .as_ref()
                .map_or_else(jiff::Timestamp::now, |previous| previous.created_at),
        };
        let readiness_only = target.is_none();
        if let Some(target) = target {
            cluster.hosting =
                Some(plan_hosting(context, &cluster, &credentials, &handle, target).await?);
        }
        Ok(Plan { cluster, previous, readiness_only }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        if !operation.has_begun(BEGIN) {
            context.clusters.require_unchanged(&plan.cluster.name, plan.previous.as_ref()).await?;
            operation.commit(begin(operation, plan)?).await;
        }
        if let Some(hosting) = plan.hosting()
            && let Err(failure) = host(context, operation, plan, hosting).await
        {
            return Err(give_up(context, operation, plan, failure, BRIEF_UNDO_LIMIT).await);
        }
        operation.commit(Update::new().put(plan.cluster.record()?)).await;
        let result = AddClusterResult { cluster: Some(plan.cluster.view()) };
        Ok(outcome::Result::AddCluster(result.into()).into())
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

async fn plan_hosting(
    context: &Context,
    cluster: &Registration,
    credentials: &Credentials,
    handle: &Cluster,
    target: Target,
) -> Result<Hosting, Failure> {
    let controller = &context.controllers.get(&target.controller).map_err(|failure| {
        failure.noting("A cluster that is added for readiness only needs no controller")
    })?;
    if let Some(other) = cluster.controller().filter(|other| *other != controller.name()) {
        return Err(exists(&cluster.name, format!("on controller {other}")));
    }
    if credentials.server.tls_name.is_some() {
        let message = "Juju has no setting for `tls-server-name`; give an endpoint that the \
                       API server's certificate names, or add the cluster for readiness only";
        return Err(Reason::InvalidField.because(message));
    }
    let earlier = cluster.hosting.as_ref();
    if let Some(found) = controller.cloud(&cluster.name).await?
        && !(earlier.is_some() && cloud::stands_for(&found, cluster))
    {
        return Err(cloud::taken(controller, &cluster.name));
    }
    let earlier_class = earlier.and_then(|earlier| earlier.storage_class.clone());
    Ok(Hosting {
        controller: controller.name().to_owned(),
        account_id: earlier
            .map_or_else(Hosting::new_account_id, |earlier| earlier.account_id.clone()),
        storage_class: choose_storage(handle, target.storage_class, earlier_class).await?,
    })
}

async fn host(
    context: &Context,
    operation: &Operation,
    plan: &Plan,
    hosting: &Hosting,
) -> Result<(), Failure> {
    let cluster = &plan.cluster;
    let controller = &context.controllers.get(&hosting.controller)?;
    let credentials = context.clusters.credentials(&cluster.source).await?;
    let handle = credentials.open().await?;
    let account = JujuAccount { cluster: &handle, id: &hosting.account_id, cloud: &cluster.name };
    let token = AccountSteps { operation, account }.ensure(&credentials).await?;
    let cloud = CloudSteps { operation, controller, cluster, hosting };
    cloud.ensure_cloud(&credentials.server, plan.mends()).await?;
    cloud.ensure_credential(&token).await
}

/// Puts things back as they were, or else keeps the cluster on record for RemoveCluster.
async fn give_up(
    context: &Context,
    operation: &Operation,
    plan: &Plan,
    failure: Failure,
    limit: Duration,
) -> Failure {
    if !operation.has_begun(BEGIN) {
        return failure;
    }
    let name = &plan.cluster.name;
    let (record, note) = match undo(context, operation, plan, limit).await {
        Ok(()) => (
            plan.previous.as_ref().map(Registration::record),
            "Nothing that this call made remains".to_owned(),
        ),
        Err(cause) => (
            Some(plan.cluster.record_as(State::Incomplete, operation.id())),
            format!("Some of what it made may remain ({cause}); add {name} again, or remove it"),
        ),
    };
    let update = match record {
        Some(Ok(record)) => Update::new().put(record),
        Some(Err(bookkeeping)) => return failure.noting_unrecorded(bookkeeping),
        None => Update::new().delete(record::key(name)),
    };
    // Were the server to crash now, the operation would start afresh.
    operation.commit(update.withdraw(BEGIN)).await;
    failure.noting(note)
}

/// Undoes the cloud and the account concurrently, so that an outage of the controller or the
/// cluster does not block the other's clean-up.
async fn undo(
    context: &Context,
    operation: &Operation,
    plan: &Plan,
    limit: Duration,
) -> Result<(), String> {
    let (cluster, Some(hosting)) = (&plan.cluster, plan.hosting()) else { return Ok(()) };
    let on_controller = async {
        let controller = &context.controllers.get(&hosting.controller)?;
        CloudSteps { operation, controller, cluster, hosting }.undo().await
    };
    let in_cluster = async {
        let handle = context.clusters.credentials(&cluster.source).await?.open().await?;
        let account =
            JujuAccount { cluster: &handle, id: &hosting.account_id, cloud: &cluster.name };
        AccountSteps { operation, account }.undo().await
    };
    match timeout(limit, async { tokio::join!(on_controller, in_cluster) }).await {
        Ok((cloud, account)) => cloud.and(account).map_err(|failure| failure.message),
        Err(_) => Err(format!("it could not be removed within {limit:?}")),
    }
}

/// A cluster that is being mended stays as it is on record, and so stays in use.
fn begin(operation: &Operation, plan: &Plan) -> Result<Update, Failure> {
    let mut update = Update::new().done(BEGIN, &());
    let Some(hosting) = plan.hosting() else { return Ok(update) };
    if hosting.storage_class.is_none() {
        update = update.warn(
            "the cluster has no storage class that Juju would choose, so charms that need storage \
             cannot run on it; add it again once it has one, or name one",
        );
    }
    if !plan.mends() {
        update = update.put(plan.cluster.record_as(State::Adding, operation.id())?);
    }
    Ok(update)
}

fn exists(name: &str, how: String) -> Failure {
    let message =
        format!("cluster {name} exists already, {how}; remove it first, or choose another name");
    Reason::ClusterExists.because(message).in_field("name")
}
