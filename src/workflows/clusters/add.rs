//! AddCluster: log in, keep the credentials, and make the cluster a controller's cloud.

use std::sync::Arc;
use std::time::Duration;

use formats::listing;
use kubernetes::{Cluster, Credentials, JujuAccount};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::account::AccountSteps;
use super::check::log_in;
use super::cloud::{self, CloudSteps};
use super::record::{self, Hosting, Registration, State};
use super::{Clusters, Source};
use crate::caller::{self, Touch};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Interruption, Operation, Planned, Update, Workflow};
use crate::proto::{AddClusterResult, Outcome, outcome};
use crate::workflows::controllers::Controllers;

const BEGIN: &str = "begin";
const UNDO_LIMIT: Duration = Duration::from_secs(20);
const UNDO_LIMIT_AT_EXPIRY: Duration = Duration::from_secs(5);

pub struct AddCluster {
    pub(in crate::workflows) clusters: Arc<Clusters>,
    pub(in crate::workflows) controllers: Arc<Controllers>,
}

pub struct AddRequest {
    pub name: String,
    pub source: Source,
    /// Without one, the cluster is there for readiness alone.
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

impl Workflow for AddCluster {
    const KIND: &'static str = "AddCluster";
    type Request = AddRequest;
    type Plan = Plan;

    fn claim(&self, request: &AddRequest) -> Result<Claim, Failure> {
        if !matches!(request.source, Source::Given(_)) {
            caller::touch(Touch::Server)?;
        }
        record::claim(&request.name)
    }

    async fn plan(&self, id: &str, request: AddRequest) -> Result<Planned<Plan>, Failure> {
        let AddRequest { name, source, target } = request;
        let previous = self.clusters.find(&name).await?;
        if previous.is_none() {
            self.clusters.refuse_declared(&name)?;
        }
        let credentials = self.clusters.files.credentials(&source).await?;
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
                .map_or(State::Added, |it| it.state),
            changed_by: id.to_owned(),
            created_at: previous.as_ref().map_or_else(jiff::Timestamp::now, |it| it.created_at),
        };
        let readiness_only = target.is_none();
        if let Some(target) = target {
            cluster.hosting =
                Some(self.plan_hosting(&cluster, &credentials, &handle, target).await?);
        }
        Ok(Plan { cluster, previous, readiness_only }.into())
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        if !operation.has_begun(BEGIN) {
            self.clusters.require_unchanged(&plan.cluster.name, plan.previous.as_ref()).await?;
            operation.commit(begin(operation, plan)?).await;
        }
        if let Some(hosting) = plan.hosting()
            && let Err(failure) = self.host(operation, plan, hosting).await
        {
            return Err(self.give_up(operation, plan, failure, UNDO_LIMIT).await);
        }
        operation.commit(Update::new().put(plan.cluster.record()?)).await;
        let result = AddClusterResult { cluster: Some(plan.cluster.view()) };
        Ok(outcome::Result::AddCluster(result.into()).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let limit = if why.is_expiry() { UNDO_LIMIT_AT_EXPIRY } else { UNDO_LIMIT };
        self.give_up(operation, plan, failure, limit).await.into()
    }
}

impl AddCluster {
    async fn plan_hosting(
        &self,
        cluster: &Registration,
        credentials: &Credentials,
        handle: &Cluster,
        target: Target,
    ) -> Result<Hosting, Failure> {
        let controller = &self.controllers.get(&target.controller).map_err(|failure| {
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
        &self,
        operation: &Operation,
        plan: &Plan,
        hosting: &Hosting,
    ) -> Result<(), Failure> {
        let cluster = &plan.cluster;
        let controller = &self.controllers.get(&hosting.controller)?;
        let credentials = self.clusters.files.credentials(&cluster.source).await?;
        let handle = credentials.open().await?;
        let account =
            JujuAccount { cluster: &handle, id: &hosting.account_id, cloud: &cluster.name };
        let token = AccountSteps { operation, account }.ensure(&credentials).await?;
        let cloud = CloudSteps { operation, controller, cluster, hosting };
        cloud.ensure_cloud(&credentials.server, plan.mends()).await?;
        cloud.ensure_credential(&token).await
    }

    /// Puts things back as they were, or else keeps the cluster on record for RemoveCluster.
    async fn give_up(
        &self,
        operation: &Operation,
        plan: &Plan,
        failure: Failure,
        limit: Duration,
    ) -> Failure {
        if !operation.has_begun(BEGIN) {
            return failure;
        }
        let name = &plan.cluster.name;
        let (record, note) = match self.undo(operation, plan, limit).await {
            Ok(()) => (
                plan.previous.as_ref().map(Registration::record),
                "Nothing that this call made remains".to_owned(),
            ),
            Err(cause) => (
                Some(plan.cluster.record_as(State::Incomplete, operation.id())),
                format!(
                    "Some of what it made may remain ({cause}); add {name} again, or remove it"
                ),
            ),
        };
        let update = match record {
            Some(Ok(record)) => Update::new().put(record),
            Some(Err(failure)) => return failure,
            None => Update::new().delete(record::key(name)),
        };
        // Were the server to crash now, the operation would start afresh.
        operation.commit(update.withdraw(BEGIN)).await;
        failure.noting(note)
    }

    /// Works on both sides at once, so that one that is down leaves nothing on the other.
    async fn undo(
        &self,
        operation: &Operation,
        plan: &Plan,
        limit: Duration,
    ) -> Result<(), String> {
        let (cluster, Some(hosting)) = (&plan.cluster, plan.hosting()) else { return Ok(()) };
        let on_controller = async {
            let controller = &self.controllers.get(&hosting.controller)?;
            CloudSteps { operation, controller, cluster, hosting }.undo().await
        };
        let in_cluster = async {
            let handle = self.clusters.files.credentials(&cluster.source).await?.open().await?;
            let account =
                JujuAccount { cluster: &handle, id: &hosting.account_id, cloud: &cluster.name };
            AccountSteps { operation, account }.undo().await
        };
        match timeout(limit, async { tokio::join!(on_controller, in_cluster) }).await {
            Ok((cloud, account)) => cloud.and(account).map_err(|failure| failure.message),
            Err(_) => Err(format!("it could not be removed within {limit:?}")),
        }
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

pub(super) async fn choose_storage(
    cluster: &Cluster,
    wanted: Option<String>,
    earlier: Option<String>,
) -> Result<Option<String>, Failure> {
    let classes = cluster.storage_classes().await?;
    let exists = |name: &String| classes.iter().any(|class| class.name == *name);
    match wanted.or(earlier.filter(exists)) {
        Some(name) if exists(&name) => Ok(Some(name)),
        Some(name) => {
            let known = listing(classes.iter().map(|class| &class.name));
            let problem = format!("the cluster has no class {name:?} (it has: {known})");
            Err(Failure::invalid_field("storage_class", problem))
        }
        None => {
            let preferred = cluster.distribution().await?.preferred_storage(&classes);
            Ok(preferred.map(|class| class.name.clone()))
        }
    }
}

fn exists(name: &str, how: String) -> Failure {
    let message =
        format!("cluster {name} exists already, {how}; remove it first, or choose another name");
    Reason::ClusterExists.because(message).in_field("name")
}
