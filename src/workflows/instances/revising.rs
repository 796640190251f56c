//! What Upgrade and Rollback share: the look at the instance, the plan, and how each ends.

use juju::UnitRemoval;
use serde::{Deserialize, Serialize};

use super::record::{self, Instance, State};
use super::reviser::{Course, Reviser};
use super::{CLEAN_UP_LIMIT, Instances};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Interruption, Operation, Planned, Step, Update};
use crate::proto::RevisionResult;
use crate::workflows::deployment::{self, Live};
use crate::workflows::models::FoundModel;
use crate::workflows::readiness::WaitSettings;

const FAILURE: &str = "failure";

/// What the requests of both have in common.
pub struct Revising {
    pub controller: String,
    pub name: String,
    pub removal: UnitRemoval,
    pub dry_run: bool,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    instance: Instance,
    course: Course,
    /// The changes of a dry run.
    preview: Option<deployment::Plan>,
}

/// An instance and its model, as they are before the lock is taken.
pub(super) struct Survey {
    pub instance: Instance,
    pub place: FoundModel,
    pub live: Live,
}

impl Revising {
    pub(super) fn claim(&self, instances: &Instances) -> Result<Claim, Failure> {
        let lock = record::lock(instances.controllers.get(&self.controller)?.name(), &self.name);
        let locks = if self.dry_run { Vec::new() } else { vec![lock] };
        Ok(Claim { target: self.name.clone(), locks, takes_over: false })
    }

    pub(super) async fn survey(&self, instances: &Instances) -> Result<Survey, Failure> {
        let controller = &instances.controllers.get(&self.controller)?;
        let instance = instances.get(controller.name(), &self.name).await?;
        let uuid = instance.locate_model(controller).await?;
        let Some(uuid) = uuid.filter(|_| !matches!(instance.state, State::Uninstalling)) else {
            return Err(Reason::ModelNotFound.because(format!(
                "the model of instance {} is absent or being destroyed; uninstall it, and install it again",
                self.name
            )));
        };
        let place = instance.place(uuid);
        Ok(Survey { live: super::observe(controller, &place).await?, instance, place })
    }
}

impl Survey {
    pub(super) fn into_plan(self, course: Course, dry_run: bool) -> Result<Planned<Plan>, Failure> {
        let Self { instance, place, live } = self;
        let changes = course.plan(&live, &instance.footprint)?;
        Ok(Plan { place, instance, course, preview: dry_run.then_some(changes) }.into())
    }
}

impl Plan {
    pub(super) fn locks(&self) -> Vec<String> {
        if self.preview.is_some() { Vec::new() } else { vec![self.place.lock()] }
    }

    fn reviser<'a>(&'a self, instances: &'a Instances, operation: &'a Operation) -> Reviser<'a> {
        Reviser { instances, operation, place: &self.place, course: &self.course }
    }

    pub(super) async fn run(
        &self,
        instances: &Instances,
        operation: &Operation,
    ) -> Result<RevisionResult, Failure> {
        if let Some(changes) = &self.preview {
            return Ok(self.course.preview(operation, changes, Some(&self.instance)).await);
        }
        let reviser = self.reviser(instances, operation);
        let failure = match operation.step(FAILURE) {
            Step::Done(failure) => failure,
            Step::Fresh | Step::Intended => {
                let instance =
                    Instance { model_uuid: Some(self.place.uuid.clone()), ..self.instance.clone() };
                if reviser.outset().is_none() {
                    instances.require_unchanged(&instance).await?;
                }
                match reviser.apply(instance).await {
                    Ok(result) => return Ok(result),
                    Err(failure) => failure,
                }
            }
        };
        Err(give_up(&reviser, failure, self.course.atomic).await)
    }

    pub(super) async fn interrupted(
        &self,
        instances: &Instances,
        operation: &Operation,
        why: Interruption,
        failure: Failure,
    ) -> Result<RevisionResult, Failure> {
        let reviser = self.reviser(instances, operation);
        if let Some(result) = reviser.result() {
            return Ok(result);
        }
        let failure = operation.done(FAILURE).unwrap_or(failure);
        let undoes = self.course.atomic && why != Interruption::Superseded;
        let ended =
            tokio::time::timeout(CLEAN_UP_LIMIT, give_up(&reviser, failure.clone(), undoes)).await;
        Err(ended.unwrap_or_else(|_| {
            if reviser.is_undone() {
                return undone(failure, Some("time ran out"));
            }
            failure.noting("Time ran out while it was being undone; roll back to finish")
        }))
    }
}

/// Stores the failure first, so that a restart goes on undoing instead of upgrading.
async fn give_up(reviser: &Reviser<'_>, failure: Failure, undoes: bool) -> Failure {
    let Some(outset) = reviser.outset() else { return failure.noting("Nothing was changed") };
    reviser.operation.commit(Update::new().done(FAILURE, &failure)).await;
    if let Err(failure) = reviser.fail(&outset).await {
        return failure;
    }
    if !undoes {
        return failure.noting("What was changed stays; upgrade again, or roll back");
    }
    match reviser.undo(&outset).await {
        Ok(trouble) => undone(failure, trouble.as_ref().map(|it| it.message.as_str())),
        Err(obstacle) => {
            failure.noting(format!("It could not be undone, so roll back: {obstacle}"))
        }
    }
}

/// `trouble` is why the units were not seen to recover.
fn undone(failure: Failure, trouble: Option<&str>) -> Failure {
    let mut note = "What it changed has been changed back".to_owned();
    note.extend(trouble.map(|it| format!(", but its units were not seen to recover: {it}")));
    failure.noting(note).with("undone", true)
}
