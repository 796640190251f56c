//! Install: make a model, deploy a workload in it, and wait until it is ready.

use std::collections::BTreeMap;

use formats::bundle::Parameters;
use formats::names::ModelName;
use juju::{Controller, NewModel, Refusal, Removal, UnitRemoval};
use serde::{Deserialize, Serialize};

use super::apply;
use super::apply::{Desired, RevisionRun};
use super::sources::{any_model, check_saas};
use crate::deployment;
use crate::deployment::{Amendments, ApplyOptions, Live, Policy, Source, Teardown};
use crate::engine::{
    Aftermath, Claim, Interruption, Operation, Planned, Undoable, Update, Workflow,
};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record;
use crate::inventory::instances::record::{Instance, MARK_SETTING, OwnedModel, State};
use crate::inventory::instances::revision::Kind;
use crate::inventory::models::model_lock;
use crate::inventory::placement;
use crate::inventory::placement::{Placement, PlacementRequest};
use crate::inventory::workloads::{Footprint, Workload};
use crate::proto::{Outcome, RevisionResult, outcome};
use crate::readiness::WaitSettings;
use crate::workflows::Context;

const CREATE_MODEL: &str = "create model";

pub struct Install;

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
    #[serde(rename = "course")]
    desired: Desired,
    /// The changes of a dry run.
    preview: Option<deployment::Plan>,
}

impl Workflow<Context> for Install {
    const KIND: &'static str = "Install";
    type Request = InstallRequest;
    type Plan = Plan;

    fn claim(context: &Context, request: &InstallRequest) -> Result<Claim, Failure> {
        let controller = &context.controllers.get(&request.controller)?;
        let model = model_lock(controller.name(), &owned_model(controller, request).to_string());
        let instance = record::lock(controller.name(), &request.name);
        Ok(Claim::on(&request.name).locking(instance).locking(model).dry_run(request.dry_run))
    }

    async fn plan(
        context: &Context,
        operation_id: &str,
        request: InstallRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let instances = &context.instances;
        let controller = &context.controllers.get(&request.controller)?;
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

        let charmhub = if source.is_on_charmhub() { any_model(controller).await? } else { None };
        let amendments = Amendments { applications: parameters, trust };
        let loaded = source.load(context.suppliers(charmhub.as_deref()), amendments).await?;
        let mut wanted = Workload::admit(loaded, &context.artifacts).await?;
        wanted.require_no_new_trust(|_| trust)?;

        if model.find(controller).await?.is_some() {
            return Err(model_exists(&model));
        }
        if let Some(cluster) = &cluster {
            context.clusters.require_on(controller, cluster).await?;
        }
        let cloud = cluster.or(cloud);
        let wanted_place = PlacementRequest {
            cloud: cloud.as_deref(),
            credential: None,
            needs_kubernetes: wanted.needs_kubernetes,
        };
        let placement =
            placement::choose(&context.clusters, controller, &model.owner, wanted_place).await?;
        let live = empty_model(controller, &placement, &wanted).await?;
        check_saas(context, controller.name(), &mut wanted, &live).await?;

        let instance = Instance {
            cluster: placement.cluster.clone(),
            ..Instance::new(controller.name(), name, model, wanted.goal(&wait.accept), operation_id)
        };
        let removal = UnitRemoval { force: false, destroy_storage: false };
        let options = ApplyOptions { force_refresh: false, removal };
        let desired = Desired {
            kind: Kind::Install,
            wanted,
            policy: Policy::default(),
            options,
            atomic,
            wait,
        };
        let changes = desired.plan(&live, &Footprint::default())?;
        let record = (!dry_run).then(|| instance.record()).transpose()?;
        let plan = Plan { instance, placement, desired, preview: dry_run.then_some(changes) };
        Ok(Planned::from(plan).creating(record))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        if let Some(changes) = &plan.preview {
            return Ok(succeeded(plan.desired.preview(operation, changes, None).await));
        }
        operation.apply_or_undo(&Installation { context, operation, plan }).await.map(succeeded)
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        if plan.preview.is_some() {
            return failure.into();
        }
        let installation = Installation { context, operation, plan };
        let ended = operation.end_interrupted(&installation, why, failure).await;
        ended.map_or_else(Outcome::from, succeeded)
    }
}

struct Installation<'a> {
    context: &'a Context,
    operation: &'a Operation,
    plan: &'a Plan,
}

impl Installation<'_> {
    async fn revision_run(&self, model_uuid: String) -> Result<RevisionRun<'_>, Failure> {
        let Plan { instance, desired, .. } = self.plan;
        RevisionRun::open(
            self.context,
            self.operation,
            instance.place(model_uuid),
            instance,
            desired,
        )
        .await
    }

    /// The reviser, or `None` until the first revision has been stored.
    async fn begun_revision_run(&self) -> Result<Option<RevisionRun<'_>>, Failure> {
        match self.operation.done(CREATE_MODEL) {
            Some(uuid) if apply::has_begun(self.operation) => {
                self.revision_run(uuid).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The instance as it is stored if it fails before it has a revision.
    fn unrevised(&self) -> Instance {
        let model_uuid = self.operation.done(CREATE_MODEL);
        Instance { state: State::Failed, model_uuid, ..self.plan.instance.clone() }
    }
}

impl Undoable for Installation<'_> {
    type Output = RevisionResult;

    fn is_atomic(&self) -> bool {
        self.plan.desired.atomic
    }

    fn has_begun(&self) -> bool {
        self.operation.has_begun(CREATE_MODEL)
    }

    fn result(&self) -> Option<RevisionResult> {
        apply::result(self.operation)
    }

    async fn apply(&self) -> Result<RevisionResult, Failure> {
        let Self { context, operation, plan } = *self;
        let controller = &context.controllers.get(&plan.instance.controller)?;
        if !self.has_begun() {
            let headline = format!("creating model {}", plan.instance.model);
            operation.commit(Update::new().headline(headline)).await;
        }
        self.revision_run(create_model(operation, controller, plan).await?).await?.apply().await
    }

    fn discard(&self) -> Update {
        Update::new().delete(self.plan.instance.key())
    }

    /// Keeps the instance on record, so that whatever was made can be uninstalled.
    async fn record_failure(&self, _: &Failure) -> Result<(), Failure> {
        if let Some(revision_run) = self.begun_revision_run().await? {
            return revision_run.record_failure().await;
        }
        self.operation.commit(Update::new().put(self.unrevised().record()?)).await;
        Ok(())
    }

    async fn undo(&self) -> Result<Option<Failure>, Failure> {
        let Self { context, operation, .. } = *self;
        let instance = match self.begun_revision_run().await? {
            Some(revision_run) => revision_run.failed_instance(),
            None => self.unrevised(),
        };
        let controller = &context.controllers.get(&instance.controller)?;
        if let Some(uuid) = operation.retry_read(|| instance.locate_model(controller)).await? {
            let removal = Removal { force: true, destroy_storage: Some(true) };
            let teardown =
                Teardown { operation, controller, model: &instance.place(uuid), removal };
            teardown.begin(false).await?;
            teardown.wait().await?;
        }
        operation.commit(instance.keys().into_iter().fold(Update::new(), Update::delete)).await;
        Ok(None)
    }

    fn describe(&self, aftermath: Aftermath<'_>) -> String {
        let name = &self.plan.instance.name;
        match aftermath {
            Aftermath::Untouched => "Nothing was made".to_owned(),
            Aftermath::Kept => format!("What was made stays; uninstall {name} to remove it"),
            Aftermath::Undone { .. } => "What was made has been removed".to_owned(),
            Aftermath::NotUndone { obstacle } => {
                format!("It could not be undone, so uninstall {name}: {obstacle}")
            }
            Aftermath::UndoCutShort { cause } => {
                format!("{cause} while it was being undone; uninstall {name} to finish")
            }
        }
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
            controller.cloud(name).await?.is_some_and(|cloud| cloud.is_kubernetes())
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
    let uuid =
        match operation.reconcile(CREATE_MODEL, || instance.locate_model(controller), create).await
        {
            Err(error) if error.is(Refusal::is_already_exists) => {
                return Err(model_exists(&instance.model));
            }
            created => created?,
        };
    operation.retry_write(|| controller.complete_model(&uuid, &new)).await?;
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
