//! Install: make a model, deploy a workload in it, and wait until it is ready.

use std::collections::BTreeMap;

use formats::bundle::Parameters;
use formats::labels::Labels;
use juju::{Removal, UnitRemoval};
use serde::{Deserialize, Serialize};

use super::actions::{UpgradeAction, UpgradeActions};
use super::apply;
use super::apply::{Desired, RevisionRun};
use super::new_model::{CREATE_MODEL, NewModelRequest, PlannedModel};
use super::sources::{any_model, check_saas};
use crate::caller::{self, Scope};
use crate::deployment;
use crate::deployment::{Amendments, ApplyOptions, Policy, Source, Teardown};
use crate::engine::{
    Aftermath, Claim, Interruption, Operation, Planned, Recovery, Undoable, Update, Workflow,
};
use crate::failure::Failure;
use crate::inventory::instances::record::{Instance, State};
use crate::inventory::instances::revision::Kind;
use crate::inventory::instances::{Stored, record};
use crate::inventory::models::model_lock;
use crate::inventory::workloads::{Footprint, Workload};
use crate::proto::{Outcome, RevisionResult, outcome};
use crate::readiness::WaitSettings;
use crate::workflows::Context;

pub struct Install;

pub struct InstallRequest {
    pub controller: String,
    pub name: String,
    pub model: NewModelRequest,
    pub source: Source,
    pub parameters: BTreeMap<String, Parameters>,
    pub trust: bool,
    pub atomic: bool,
    pub dry_run: bool,
    pub show_values: bool,
    pub labels: Labels,
    pub wait: WaitSettings,
    /// The actions of an upgrade that found no instance.
    pub after: Vec<UpgradeAction>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    instance: Instance,
    #[serde(flatten)]
    model: PlannedModel,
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
        let (claim, model) =
            (record::claim(controller.name(), &request.name)?, request.model.owned(controller));
        caller::authorise(Scope::Model(model.name.clone())).map_err(|it| it.in_field("model"))?;
        Ok(claim
            .locking(model_lock(controller.name(), &model.to_string()))
            .dry_run(request.dry_run))
    }

    async fn plan(
        context: &Context,
        operation_id: &str,
        request: InstallRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let instances = &context.instances;
        let controller = &context.controllers.get(&request.controller)?;
        let InstallRequest {
            name,
            model,
            source,
            parameters,
            trust,
            atomic,
            dry_run,
            show_values,
            labels,
            wait,
            after,
            ..
        } = request;
        instances.require_absent(controller.name(), &name).await?;

        let charmhub = if source.is_on_charmhub() { any_model(controller).await? } else { None };
        let amendments = Amendments { applications: parameters, trust, ..Amendments::default() };
        let loaded = source.load(context.suppliers(charmhub.as_deref()), amendments).await?;
        let actions = UpgradeActions { before: Vec::new(), after };
        actions.check_in_source(&loaded)?;
        let mut wanted = Workload::admit(loaded, &context.artifacts).await?;
        wanted.require_no_new_trust(|_| trust)?;
        actions.check_applications(&wanted)?;

        let owned = model.owned(controller);
        let lock = model_lock(controller.name(), &owned.to_string());
        let model = model.plan(context, controller, &wanted).await?;
        let live = model.empty(controller, &wanted).await?;
        check_saas(context, controller.name(), &mut wanted, &live).await?;

        let instance = Instance {
            cluster: model.placement.cluster.clone(),
            labels,
            ..Instance::new(controller.name(), name, owned, wanted.goal(&wait.accept), operation_id)
        };
        let removal = UnitRemoval { force: false, destroy_storage: false };
        let desired = Desired {
            kind: Kind::Install,
            wanted,
            policy: Policy::default(),
            options: ApplyOptions { force_refresh: false, removal },
            atomic,
            wait,
            actions,
            shown_options: show_values.then(BTreeMap::new),
        };
        let changes = desired.plan(&live, &Footprint::default())?;
        if dry_run {
            return Ok(Plan { instance, model, desired, preview: Some(changes) }.into());
        }
        let record = instance.record()?;
        let planned =
            Planned::locking([lock.clone()], Plan { instance, model, desired, preview: None });
        Ok(planned.atomic_on(&lock, atomic).creating(Some(record)))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        plan.run(context, operation).await.map(succeeded)
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        plan.interrupted(context, operation, why, failure)
            .await
            .map_or_else(Outcome::from, succeeded)
    }
}

impl Plan {
    pub(super) async fn run(
        &self,
        context: &Context,
        operation: &Operation,
    ) -> Result<RevisionResult, Failure> {
        if let Some(changes) = &self.preview {
            return Ok(self.desired.preview(operation, changes, None).await);
        }
        operation.apply_or_undo(&Installation { context, operation, plan: self }).await
    }

    pub(super) async fn interrupted(
        &self,
        context: &Context,
        operation: &Operation,
        why: Interruption,
        failure: Failure,
    ) -> Result<RevisionResult, Failure> {
        if self.preview.is_some() {
            return Err(failure);
        }
        operation
            .end_interrupted(&Installation { context, operation, plan: self }, why, failure)
            .await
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

    /// The run, or `None` until the first revision has been stored.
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
        let uuid = plan.model.create(operation, controller, &plan.instance).await?;
        self.revision_run(uuid).await?.apply().await
    }

    async fn settle(&self) {
        self.plan.desired.actions.cancel(self.operation).await;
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

    async fn undo(&self) -> Result<Recovery, Failure> {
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
        Ok(Recovery::Removed)
    }

    fn describe(&self, aftermath: Aftermath<'_>) -> String {
        let name = &self.plan.instance.name;
        match aftermath {
            Aftermath::Untouched => "Nothing was made".to_owned(),
            Aftermath::Kept => format!("What was made stays; uninstall {name} to remove it"),
            Aftermath::Undone(_) => "What was made has been removed".to_owned(),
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
