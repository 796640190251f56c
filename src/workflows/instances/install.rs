//! Install: make a model, deploy a workload in it, and wait until it is ready.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Instances;
use super::record::{self, Instance, MARK_SETTING, OwnedModel, State};
use crate::failure::{Failure, Reason};
use crate::formats::names::ModelName;
use crate::juju::{Controller, NewModel, Refusal};
use crate::operations::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::proto::{InstallResult, Outcome, outcome};
use crate::workflows::artifacts::Artifacts;
use crate::workflows::clusters::Clusters;
use crate::workflows::controllers::model_lock;
use crate::workflows::deployment::{Deployer, Source, Workload};
use crate::workflows::models::placement::{self, Placement, Wishes};
use crate::workflows::persistence::{persist, reconcile};
use crate::workflows::readiness::{self, WaitSettings};
use crate::workflows::views;

const CREATE_MODEL: &str = "create model";
const WARN: &str = "warn";

pub struct Install {
    pub(in crate::workflows) instances: Instances,
    pub(in crate::workflows) artifacts: Artifacts,
    pub(in crate::workflows) clusters: Arc<Clusters>,
}

pub struct InstallRequest {
    pub controller: String,
    pub name: String,
    pub model: ModelName,
    pub source: Source,
    pub cloud: Option<String>,
    pub cluster: Option<String>,
    pub trust: bool,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    instance: Instance,
    placement: Placement,
    workload: Workload,
    wait: WaitSettings,
}

impl Workflow for Install {
    const KIND: &'static str = "Install";
    type Request = InstallRequest;
    type Plan = Plan;

    fn claim(&self, request: &InstallRequest) -> Result<Claim, Failure> {
        let controller = &self.instances.controllers.get(&request.controller)?;
        let model = model_lock(controller.name(), &owned_model(controller, request).to_string());
        let locks = vec![record::lock(controller.name(), &request.name), model];
        Ok(Claim { target: request.name.clone(), locks, takes_over: false })
    }

    async fn plan(
        &self,
        operation_id: &str,
        request: InstallRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let controller = &self.instances.controllers.get(&request.controller)?;
        let model = owned_model(controller, &request);
        let InstallRequest { name, source, cloud, cluster, trust, wait, .. } = request;
        if let Some(existing) = self.instances.find(controller.name(), &name).await? {
            let message = match existing.state {
                State::Uninstalling => format!(
                    "instance {name} has not been seen to go; uninstall it again, with a wait"
                ),
                _ => format!(
                    "instance {name} exists already; uninstall it first, or choose another name"
                ),
            };
            return Err(Reason::InstanceExists.because(message).in_field("name"));
        }
        let loaded = source.load(&self.artifacts, trust).await?;
        let workload = Workload::check(&loaded, trust)?;
        if model.find(controller).await?.is_some() {
            return Err(model_exists(&model));
        }
        if let Some(cluster) = &cluster {
            self.clusters.require_on(controller, cluster).await?;
        }
        let cloud = cluster.or(cloud);
        let wishes = Wishes {
            cloud: cloud.as_deref(),
            credential: None,
            needs_kubernetes: workload.needs_kubernetes,
        };
        let placement = placement::choose(&self.clusters, controller, &model.owner, wishes).await?;

        for local in loaded.charms.into_values() {
            self.artifacts.keep(&local.sha256, local.zip).await?;
        }
        let instance = Instance {
            controller: controller.name().to_owned(),
            name,
            model,
            model_uuid: None,
            cluster: placement.cluster.clone(),
            state: State::Installing,
            goal: workload.goal(&wait),
            installed_by: operation_id.to_owned(),
            changed_by: operation_id.to_owned(),
            created_at: jiff::Timestamp::now(),
        };
        Ok(Planned {
            creates: Some(instance.record()?),
            plan: Plan { instance, placement, workload, wait },
        })
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        match self.install(operation, plan).await {
            Ok(result) => {
                Ok(Outcome { error: None, result: Some(outcome::Result::Install(result.into())) })
            }
            Err(failure) => Err(give_up(operation, plan, failure).await),
        }
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        _: Interruption,
        failure: Failure,
    ) -> Outcome {
        give_up(operation, plan, failure).await.into()
    }
}

impl Install {
    async fn install(&self, operation: &Operation, plan: &Plan) -> Result<InstallResult, Failure> {
        let Plan { instance, workload, wait, .. } = plan;
        let controller = &self.instances.controllers.get(&instance.controller)?;
        if matches!(operation.step::<()>(WARN), Step::Fresh) {
            let warnings = workload.warnings.iter().fold(Update::new(), Update::warn);
            operation
                .commit(
                    warnings.done(WARN, &()).headline(format!("creating model {}", instance.model)),
                )
                .await;
        }
        let uuid = create_model(operation, controller, plan).await?;
        let model = controller.model(&uuid);
        let mut instance = Instance { model_uuid: Some(uuid), ..instance.clone() };
        operation.commit(Update::new().put(instance.record()?)).await;

        let secrets = workload.secrets();
        let deployer =
            Deployer { operation, model: &model, artifacts: &self.artifacts, secrets: &secrets };
        deployer.deploy(workload).await?;
        deployer.excuse_subordinates(workload, &mut instance.goal).await?;

        if !wait.skip {
            readiness::wait(operation, &model, &instance.goal, wait, &secrets).await?;
        }
        let status = persist(operation, || model.status()).await?;
        instance.state = State::Installed;
        operation.commit(Update::new().put(instance.record()?)).await;
        let charms = status
            .applications
            .iter()
            .map(|(name, application)| (name.clone(), views::charm(application)));
        Ok(InstallResult { instance: Some(instance.view()), charms: charms.collect() })
    }
}

async fn create_model(
    operation: &Operation,
    controller: &Controller,
    plan: &Plan,
) -> Result<String, Failure> {
    let Plan { instance, placement, .. } = plan;
    let new = NewModel {
        owner: &instance.model.owner,
        name: &instance.model.name,
        cloud: placement.cloud.as_deref(),
        region: None,
        credential: placement.credential_tag.as_deref(),
        config: placement.config().chain([(MARK_SETTING, instance.mark().into())]).collect(),
    };
    let create = || async { Ok(controller.create_model(&new).await?.uuid) };
    match reconcile(operation, CREATE_MODEL, || instance.locate_model(controller), create).await {
        Err(error) if error.is(Refusal::is_already_exists) => Err(model_exists(&instance.model)),
        created => Ok(created?),
    }
}

/// Keeps the instance on record if anything may have been made, so that it can be uninstalled.
async fn give_up(operation: &Operation, plan: &Plan, failure: Failure) -> Failure {
    let model_uuid = match operation.step(CREATE_MODEL) {
        Step::Fresh => {
            operation.commit(Update::new().delete(plan.instance.key())).await;
            return failure.noting("Nothing was made");
        }
        Step::Intended => None,
        Step::Done(uuid) => Some(uuid),
    };
    let instance = Instance { model_uuid, state: State::Failed, ..plan.instance.clone() };
    match instance.record() {
        Ok(record) => operation.commit(Update::new().put(record)).await,
        Err(failure) => return failure,
    }
    failure.noting(format!("What was made stays; uninstall {} to remove it", instance.name))
}

fn owned_model(controller: &Controller, request: &InstallRequest) -> OwnedModel {
    let ModelName { owner, name } = request.model.clone();
    OwnedModel { owner: owner.unwrap_or_else(|| controller.user().to_owned()), name }
}

fn model_exists(model: &OwnedModel) -> Failure {
    let message = format!(
        "model {model} exists already, and an instance needs a new one; choose another name or model"
    );
    Reason::ModelExists.because(message).in_field("model")
}
