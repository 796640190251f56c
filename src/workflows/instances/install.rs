//! Install: make a model, deploy a workload in it, and wait until it is ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::names::ModelName;
use juju::{Controller, NewModel, Refusal, Removal, UnitRemoval};
use serde::{Deserialize, Serialize};

use super::record::{self, Instance, MARK_SETTING, OwnedModel, State};
use super::reviser::{Course, Reviser};
use super::revision::Kind;
use super::{CLEAN_UP_LIMIT, Instances};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::proto::{Outcome, RevisionResult, outcome};
use crate::workflows::clusters::Clusters;
use crate::workflows::controllers::model_lock;
use crate::workflows::deployment::{
    self, Amendments, Footprint, Live, Manner, Parameters, Policy, Source, Workload,
};
use crate::workflows::models::FoundModel;
use crate::workflows::models::placement::{self, Placement, Wishes};
use crate::workflows::models::teardown::Teardown;
use crate::workflows::persistence::{persist, reconcile};
use crate::workflows::readiness::WaitSettings;

const CREATE_MODEL: &str = "create model";
const FAILURE: &str = "failure";

pub struct Install {
    pub(in crate::workflows) instances: Instances,
    pub(in crate::workflows) clusters: Arc<Clusters>,
}

pub struct InstallRequest {
    pub controller: String,
    pub name: String,
    pub model: ModelName,
    pub source: Source,
    pub parameters: BTreeMap<String, Parameters>,
    pub cloud: Option<String>,
    pub cluster: Option<String>,
    pub trust: bool,
    pub atomic: bool,
    pub dry_run: bool,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    instance: Instance,
    placement: Placement,
    course: Course,
    /// The changes of a dry run.
    preview: Option<deployment::Plan>,
}

impl Workflow for Install {
    const KIND: &'static str = "Install";
    type Request = InstallRequest;
    type Plan = Plan;

    fn claim(&self, request: &InstallRequest) -> Result<Claim, Failure> {
        let controller = &self.instances.controllers.get(&request.controller)?;
        let model = model_lock(controller.name(), &owned_model(controller, request).to_string());
        let locks = if request.dry_run {
            Vec::new()
        } else {
            vec![record::lock(controller.name(), &request.name), model]
        };
        Ok(Claim { target: request.name.clone(), locks, takes_over: false })
    }

    async fn plan(
        &self,
        operation_id: &str,
        request: InstallRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let instances = &self.instances;
        let controller = &instances.controllers.get(&request.controller)?;
        let model = owned_model(controller, &request);
        let InstallRequest {
            name,
            source,
            parameters,
            cloud,
            cluster,
            trust,
            atomic,
            dry_run,
            wait,
            ..
        } = request;
        instances.require_absent(controller.name(), &name).await?;

        let charmhub =
            if source.is_on_charmhub() { super::any_model(controller).await? } else { None };
        let amendments = Amendments { applications: parameters, trust };
        let loaded = source.load(instances.suppliers(charmhub.as_deref()), amendments).await?;
        let mut wanted = Workload::admit(loaded, &instances.artifacts).await?;
        wanted.require_no_new_trust(|_| trust)?;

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
            needs_kubernetes: wanted.needs_kubernetes,
        };
        let placement = placement::choose(&self.clusters, controller, &model.owner, wishes).await?;
        let live = empty_model(controller, &placement, &wanted).await?;
        instances.check_saas(controller.name(), &mut wanted, &live).await?;

        let instance = Instance {
            cluster: placement.cluster.clone(),
            ..Instance::new(controller.name(), name, model, wanted.goal(&wait.accept), operation_id)
        };
        let removal = UnitRemoval { force: false, destroy_storage: false };
        let manner = Manner { force_refresh: false, removal };
        let course =
            Course { kind: Kind::Install, wanted, policy: Policy::default(), manner, atomic, wait };
        let changes = course.plan(&live, &Footprint::default())?;
        Ok(Planned {
            creates: (!dry_run).then(|| instance.record()).transpose()?,
            plan: Plan { instance, placement, course, preview: dry_run.then_some(changes) },
        })
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        if let Some(changes) = &plan.preview {
            return Ok(succeeded(plan.course.preview(operation, changes, None).await));
        }
        let failure = match operation.step(FAILURE) {
            Step::Done(failure) => failure,
            Step::Fresh | Step::Intended => match self.install(operation, plan).await {
                Ok(result) => return Ok(succeeded(result)),
                Err(failure) => failure,
            },
        };
        Err(self.give_up(operation, plan, failure, plan.course.atomic).await)
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        if plan.preview.is_some() {
            return failure.into();
        }
        if let Step::Done(uuid) = operation.step(CREATE_MODEL)
            && let Some(result) = self.reviser(operation, plan, &plan.instance.place(uuid)).result()
        {
            return succeeded(result);
        }
        let failure = operation.done(FAILURE).unwrap_or(failure);
        let undoes = plan.course.atomic && why != Interruption::Superseded;
        let given_up = self.give_up(operation, plan, failure.clone(), undoes);
        let late = format!(
            "Time ran out while it was being undone; uninstall {} to finish",
            plan.instance.name
        );
        tokio::time::timeout(CLEAN_UP_LIMIT, given_up)
            .await
            .unwrap_or_else(|_| failure.noting(late))
            .into()
    }
}

impl Install {
    fn reviser<'a>(
        &'a self,
        operation: &'a Operation,
        plan: &'a Plan,
        place: &'a FoundModel,
    ) -> Reviser<'a> {
        Reviser { instances: &self.instances, operation, place, course: &plan.course }
    }

    async fn install(&self, operation: &Operation, plan: &Plan) -> Result<RevisionResult, Failure> {
        let instance = &plan.instance;
        let controller = &self.instances.controllers.get(&instance.controller)?;
        if !operation.has_begun(CREATE_MODEL) {
            operation
                .commit(Update::new().headline(format!("creating model {}", instance.model)))
                .await;
        }
        let place = instance.place(create_model(operation, controller, plan).await?);
        let instance = Instance { model_uuid: Some(place.uuid.clone()), ..instance.clone() };
        self.reviser(operation, plan, &place).apply(instance).await
    }

    /// Stores the failure first, so that a restart goes on undoing instead of installing.
    async fn give_up(
        &self,
        operation: &Operation,
        plan: &Plan,
        failure: Failure,
        undoes: bool,
    ) -> Failure {
        if !operation.has_begun(CREATE_MODEL) {
            operation
                .commit(Update::new().delete(plan.instance.key()).done(FAILURE, &failure))
                .await;
            return failure.noting("Nothing was made");
        }
        operation.commit(Update::new().done(FAILURE, &failure)).await;
        let instance = match self.mark_failed(operation, plan).await {
            Ok(instance) => instance,
            Err(failure) => return failure,
        };
        let name = &plan.instance.name;
        if !undoes {
            return failure.noting(format!("What was made stays; uninstall {name} to remove it"));
        }
        match self.undo(operation, instance).await {
            Ok(()) => failure.noting("What was made has been removed").with("undone", true),
            Err(obstacle) => {
                failure.noting(format!("It could not be undone, so uninstall {name}: {obstacle}"))
            }
        }
    }

    /// Keeps the instance on record, so that whatever was made can be uninstalled.
    async fn mark_failed(&self, operation: &Operation, plan: &Plan) -> Result<Instance, Failure> {
        let mut instance = Instance { state: State::Failed, ..plan.instance.clone() };
        if let Step::Done(uuid) = operation.step(CREATE_MODEL) {
            let place = instance.place(uuid);
            let reviser = self.reviser(operation, plan, &place);
            if let Some(outset) = reviser.outset() {
                return reviser.fail(&outset).await;
            }
            instance.model_uuid = Some(place.uuid);
        }
        operation.commit(Update::new().put(instance.record()?)).await;
        Ok(instance)
    }

    async fn undo(&self, operation: &Operation, instance: Instance) -> Result<(), Failure> {
        let controller = &self.instances.controllers.get(&instance.controller)?;
        if let Some(uuid) = persist(operation, || instance.locate_model(controller)).await? {
            let removal = Removal { force: true, destroy_storage: Some(true) };
            let teardown =
                Teardown { operation, controller, model: &instance.place(uuid), removal };
            teardown.begin(false).await?;
            teardown.wait().await?;
        }
        operation.commit(instance.keys().into_iter().fold(Update::new(), Update::delete)).await;
        Ok(())
    }
}

fn succeeded(result: RevisionResult) -> Outcome {
    outcome::Result::Install(result.into()).into()
}

/// The model as it will be once it is made.
async fn empty_model(
    controller: &Controller,
    placement: &Placement,
    wanted: &Workload,
) -> Result<Live, Failure> {
    let kubernetes = match &placement.cloud {
        Some(name) if !wanted.needs_kubernetes => {
            controller.cloud(name).await?.is_some_and(|it| it.is_kubernetes())
        }
        _ => wanted.needs_kubernetes,
    };
    Ok(Live { kubernetes, user: controller.user().to_owned(), ..Live::default() })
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
    let uuid = match reconcile(
        operation,
        CREATE_MODEL,
        || instance.locate_model(controller),
        create,
    )
    .await
    {
        Err(error) if error.is(Refusal::is_already_exists) => {
            return Err(model_exists(&instance.model));
        }
        created => created?,
    };
    persist(operation, || operation.shield(controller.complete_model(&uuid, &new))).await?;
    Ok(uuid)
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
