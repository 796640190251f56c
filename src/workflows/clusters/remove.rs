//! RemoveCluster: uninstall a cluster's instances if told to, and delete what AddCluster made.

use formats::labels::Selector;
use formats::listing;
use futures::future::join_all;
use juju::Removal;
use kubernetes::JujuAccount;
use serde::{Deserialize, Serialize};
use tools::juju_cli::Destruction;

use super::cloud;
use super::cloud::CloudSteps;
use crate::charts::RemovalRequest;
use crate::engine::{Claim, Interruption, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::clusters::record::{Hosting, Registration, State};
use crate::inventory::clusters::{log_in, record};
use crate::inventory::instances::chart::ChartInstance;
use crate::proto::{Outcome, RemoveClusterResult, outcome};
use crate::workflows::back_ends::{self, For};
use crate::workflows::controllers::{DestroyPlan, DestroyRequest};
use crate::workflows::instances::{Uninstall, UninstallRequest};
use crate::workflows::juju_account::AccountSteps;
use crate::workflows::{Context, charts};

const BEGIN: &str = "begin";
const DELETE_ACCOUNT: &str = "delete account";
const FORGET: &str = "forget";

pub struct RemoveCluster;

pub struct RemoveRequest {
    pub name: String,
    /// How to uninstall the cluster's instances. If this is unset, there must be none.
    pub uninstall: Option<Removal>,
    pub keep_service_account: bool,
    pub destroy_controller: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    cluster: Registration,
    uninstall: Option<Removal>,
    keep_service_account: bool,
    /// The plan to destroy the controller that was bootstrapped on the cluster.
    #[serde(default)]
    destruction: Option<DestroyPlan>,
}

impl Workflow<Context> for RemoveCluster {
    const KIND: &'static str = "RemoveCluster";
    type Request = RemoveRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &RemoveRequest) -> Result<Claim, Failure> {
        record::claim(&request.name)
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: RemoveRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let RemoveRequest { name, uninstall, keep_service_account, destroy_controller } = request;
        let Some(cluster) = context.clusters.find(&name).await? else {
            context.clusters.refuse_declared(&name)?;
            return Err(context.clusters.not_found(&name).await?.in_field("name"));
        };
        let mut plan = Plan { cluster, uninstall, keep_service_account, destruction: None };
        for request in chart_removals(context, &plan).await? {
            charts::Uninstall::claim(context, &request)?.refuse_if_held(&context.store).await?;
            context.charts().plan_removal(request).await?;
        }
        let Some(hosting) = &plan.cluster.hosting else { return Ok(plan.into()) };

        // Make every check now, before any instance is uninstalled.
        let controller = &hosting.controller;
        let is_home =
            context.controllers.bootstrapped_on(controller).is_some_and(|home| home == name);
        if is_home && !destroy_controller {
            return Err(Reason::ClusterInUse.because(format!(
                "controller {controller} was bootstrapped on cluster {name}; set \
                 `destroy_controller` to destroy it too, or remove it with `force` if the cluster is \
                 gone for good"
            )));
        }
        let uninstalls = uninstalls(context, &plan, hosting).await?;
        for request in &uninstalls {
            Uninstall::claim(context, request)?.refuse_if_held(&context.store).await?;
        }
        if is_home {
            let destroy_storage = uninstall.and_then(|removal| removal.destroy_storage);
            let destruction = Destruction { destroy_storage, ..Destruction::default() };
            let request = DestroyRequest { name: controller.clone(), destruction };
            let leaving = Vec::from_iter(uninstalls.into_iter().map(|request| request.name));
            let destruction = DestroyPlan::new(context, id, request, &leaving).await?;
            let lock = destruction.lock();
            plan.destruction = Some(destruction);
            return Ok(Planned::locking([lock], plan));
        }
        context.controllers.get(controller)?.cloud(&name).await?;
        if !keep_service_account {
            let logged_in = async { log_in(&*context.clusters.get(&name).await?).await };
            logged_in.await.map_err(|failure| {
                failure.noting("If the cluster is gone for good, set `keep_service_account`")
            })?;
        }
        Ok(plan.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let name = &plan.cluster.name;
        if !operation.has_begun(BEGIN) {
            context.clusters.require_unchanged(name, Some(&plan.cluster)).await?;
            // From here on, no install is placed on the cluster.
            let removing = plan.cluster.record_as(State::Removing, operation.id())?;
            operation.commit(Update::new().done(BEGIN, &()).put(removing)).await;
        }
        if !operation.has_begun(FORGET)
            && let Err(failure) = dismantle(context, operation, plan).await
        {
            return Err(give_up(operation, plan, failure).await);
        }
        operation.commit(Update::new().done(FORGET, &()).delete(record::key(name))).await;
        context.clusters.close(name);
        let result = RemoveClusterResult {
            name: name.clone(),
            destroyed_controller: (plan.destruction.as_ref().and(plan.cluster.controller()))
                .unwrap_or_default()
                .to_owned(),
        };
        Ok(outcome::Result::RemoveCluster(result).into())
    }

    async fn interrupted(
        _: &Context,
        operation: &Operation,
        plan: &Plan,
        _: Interruption,
        mut failure: Failure,
    ) -> Outcome {
        if let Err(cause) = operation.cancel_children().await {
            failure = failure.noting(format!("Its uninstalls may go on ({cause})"));
        }
        give_up(operation, plan, failure).await.into()
    }
}

async fn dismantle(context: &Context, operation: &Operation, plan: &Plan) -> Result<(), Failure> {
    let cluster = &plan.cluster;
    for helm in chart_removals(context, plan).await? {
        uninstall(context, operation, helm.name.clone(), For::Helm { helm }).await?;
    }
    let Some(hosting) = &cluster.hosting else { return Ok(()) };
    if !plan.destruction.as_ref().is_some_and(|destruction| destruction.has_begun(operation)) {
        let uninstalls = uninstalls(context, plan, hosting).await?;
        // Wait for every uninstall, so that none is left running after another has failed.
        let ended = join_all(uninstalls.into_iter().map(|request| {
            uninstall(context, operation, request.name.clone(), For::Juju(request))
        }))
        .await;
        ended.into_iter().collect::<Result<(), _>>()?;
    }
    if let Some(destruction) = &plan.destruction {
        // The cloud and the account go with the controller.
        return destruction.carry_out(context, operation).await.map(drop);
    }

    let controller = &context.controllers.get(&hosting.controller)?;
    CloudSteps { operation, controller, cluster, hosting }.remove().await?;
    if plan.keep_service_account {
        let account = JujuAccount::name_for(&hosting.account_id);
        let warning = format!("{account} stays in the cluster, with its role and its token");
        operation.commit(Update::new().warn(warning)).await;
        return Ok(());
    }
    operation.commit(Update::new().intend(DELETE_ACCOUNT)).await;
    let handle = context.clusters.get(&cluster.name).await?;
    let account = JujuAccount { cluster: &handle, id: &hosting.account_id, cloud: &cluster.name };
    AccountSteps { operation, account }.remove().await
}

/// A request for each instance that is on the cluster now.
async fn uninstalls(
    context: &Context,
    plan: &Plan,
    hosting: &Hosting,
) -> Result<Vec<UninstallRequest>, Failure> {
    let (controller, cluster) = (&hosting.controller, &plan.cluster.name);
    let names = context.instances.on_cluster(controller, cluster).await?;
    let Some(removal) = plan.removal_of(&names)? else { return Ok(Vec::new()) };
    let request = |name| UninstallRequest {
        destroy_model: None,
        controller: controller.clone(),
        name,
        removal,
        skip_wait: false,
    };
    Ok(names.into_iter().map(request).collect())
}

/// The same for its charts' instances. A release is only forgotten if it was adopted, or if the
/// cluster is not to be called.
async fn chart_removals(context: &Context, plan: &Plan) -> Result<Vec<RemovalRequest>, Failure> {
    let (cluster, any) = (Some(plan.cluster.name.as_str()), Selector::default());
    let instances = context.instances.charts(cluster, &any, "", u32::MAX).await?;
    let names = Vec::from_iter(instances.iter().map(|instance| instance.name.clone()));
    let Some(Removal { force, destroy_storage }) = plan.removal_of(&names)? else {
        return Ok(Vec::new());
    };
    let request = |instance: ChartInstance| RemovalRequest {
        destroy_release: Some(!instance.adopted && !plan.keep_service_account),
        name: instance.name,
        force,
        destroy_storage,
        skip_wait: false,
    };
    Ok(instances.into_iter().map(request).collect())
}

impl Plan {
    /// How to uninstall these instances. It refuses any, unless the request said how.
    fn removal_of(&self, names: &[String]) -> Result<Option<Removal>, Failure> {
        if self.uninstall.is_some() || names.is_empty() {
            return Ok(self.uninstall);
        }
        let (cluster, names) = (&self.cluster.name, listing(names));
        let message = format!(
            "cluster {cluster} still has instances ({names}); uninstall them, or set `uninstall`"
        );
        Err(Reason::ClusterInUse.because(message))
    }
}

async fn uninstall(
    context: &Context,
    operation: &Operation,
    name: String,
    request: For<UninstallRequest, RemovalRequest>,
) -> Result<(), Failure> {
    let subject = format!("instance {name}");
    match operation.delegate::<back_ends::Uninstall, _>(context, &subject, request).await {
        Err(failure) if failure.reason == Reason::InstanceNotFound => Ok(()),
        ended => ended,
    }
}

/// Records a failed removal. A cluster that has lost only instances can be used as before.
async fn give_up(operation: &Operation, plan: &Plan, failure: Failure) -> Failure {
    let destruction = plan.destruction.as_ref();
    if !operation.has_begun(BEGIN) || operation.has_begun(FORGET) {
        return failure;
    }
    if destruction.is_some_and(|destruction| destruction.is_carried_out(operation)) {
        return failure.noting("Its controller is destroyed, and it stays for readiness alone");
    }
    let (state, note) = if cloud::removal_has_begun(operation)
        || operation.has_begun(DELETE_ACCOUNT)
        || destruction.is_some_and(|destruction| destruction.has_begun(operation))
    {
        (State::Incomplete, "is partly removed; remove it again, or add it again to mend it")
    } else {
        (plan.cluster.state, "stays, with its cloud")
    };
    match plan.cluster.record_as(state, operation.id()) {
        Ok(record) => operation.commit(Update::new().put(record)).await,
        Err(bookkeeping) => return failure.noting_unrecorded(bookkeeping),
    }
    failure.noting(format!("Cluster {} {note}", plan.cluster.name))
}
