//! Upgrade and Rollback: bring an instance that exists to another workload.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::record::{self, Instance, State};
use super::reviser::{Course, Reviser};
use super::revision::{Kind, Standing};
use super::{CLEAN_UP_LIMIT, Instances};
use crate::failure::{Failure, Reason};
use crate::juju::UnitRemoval;
use crate::operations::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::proto::{Outcome, RevisionResult, outcome};
use crate::workflows::deployment::{
    self, Amendments, Live, Manner, Parameters, Policy, Source, Workload,
};
use crate::workflows::models::FoundModel;
use crate::workflows::readiness::WaitSettings;

const FAILURE: &str = "failure";

pub struct Upgrade(pub(in crate::workflows) Instances);
pub struct Rollback(pub(in crate::workflows) Instances);

/// What the requests of both have in common.
pub struct Revising {
    pub controller: String,
    pub name: String,
    pub removal: UnitRemoval,
    pub dry_run: bool,
    pub wait: WaitSettings,
}

pub struct UpgradeRequest {
    pub common: Revising,
    /// Without one, the parameters are for the current revision.
    pub source: Option<Source>,
    pub parameters: BTreeMap<String, Parameters>,
    pub trust: bool,
    pub policy: Policy,
    pub atomic: bool,
}

pub struct RollbackRequest {
    pub common: Revising,
    pub revision: Option<u32>,
    pub keep_applications: bool,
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
struct Survey {
    instance: Instance,
    place: FoundModel,
    live: Live,
}

impl Workflow for Upgrade {
    const KIND: &'static str = "Upgrade";
    type Request = UpgradeRequest;
    type Plan = Plan;

    fn claim(&self, request: &UpgradeRequest) -> Result<Claim, Failure> {
        request.common.claim(&self.0)
    }

    async fn plan(&self, _: &str, request: UpgradeRequest) -> Result<Planned<Plan>, Failure> {
        let UpgradeRequest { common, source, parameters, trust, policy, atomic } = request;
        let (instances, survey) = (&self.0, common.survey(&self.0).await?);
        let model = survey.place.open(&instances.controllers)?;
        let is_trusted = |name: &str| survey.live.applications.get(name).is_some_and(|it| it.trust);
        let mut wanted = match source {
            Some(source) => {
                let amendments = Amendments { applications: parameters, trust };
                let loaded = source.load(instances.suppliers(Some(&model)), amendments).await?;
                let is_lone_charm = loaded.is_lone_charm;
                let mut wanted = Workload::admit(loaded, &instances.artifacts).await?;
                // A lone charm has no way to say that it still wants it.
                for (name, application) in &mut wanted.applications {
                    application.trust |= is_lone_charm && is_trusted(name);
                }
                wanted
            }
            None => {
                let mut current =
                    instances.applied(&survey.instance, survey.instance.revision).await?.workload;
                current.amend(parameters)?;
                current
            }
        };
        wanted.require_no_new_trust(|name| trust || is_trusted(name))?;
        instances.check_saas(&survey.place.controller, &mut wanted, &survey.live).await?;
        deployment::resolve_channels(&model, &survey.live, &mut wanted).await?;
        let manner = Manner { force_refresh: common.removal.force, removal: common.removal };
        let course =
            Course { kind: Kind::Upgrade, wanted, policy, manner, atomic, wait: common.wait };
        survey.into_plan(course, common.dry_run)
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        plan.locks()
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Upgrade(plan.run(&self.0, operation).await?.into()).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(&self.0, operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Upgrade(result.into()).into())
    }
}

impl Workflow for Rollback {
    const KIND: &'static str = "Rollback";
    type Request = RollbackRequest;
    type Plan = Plan;

    fn claim(&self, request: &RollbackRequest) -> Result<Claim, Failure> {
        request.common.claim(&self.0)
    }

    async fn plan(&self, _: &str, request: RollbackRequest) -> Result<Planned<Plan>, Failure> {
        let RollbackRequest { common, revision, keep_applications } = request;
        let (instances, survey) = (&self.0, common.survey(&self.0).await?);
        let restores = match revision {
            Some(number) => number,
            None => self.previous(&survey.instance).await?,
        };
        let mut wanted = instances.applied(&survey.instance, restores).await?.workload;
        instances.check_saas(&survey.place.controller, &mut wanted, &survey.live).await?;
        let course = Course {
            kind: Kind::Rollback { restores },
            wanted,
            policy: Policy { prune: !keep_applications, adopt: false },
            // The usual reason to roll back is a charm that has put its units in error.
            manner: Manner { force_refresh: true, removal: common.removal },
            atomic: false,
            wait: common.wait,
        };
        survey.into_plan(course, common.dry_run)
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        plan.locks()
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Rollback(plan.run(&self.0, operation).await?.into()).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(&self.0, operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Rollback(result.into()).into())
    }
}

impl Rollback {
    /// The last applied revision before whatever changed the model last. Zero if there is none.
    async fn previous(&self, instance: &Instance) -> Result<u32, Failure> {
        let mut all = self.0.revisions(instance).await?;
        all.retain(|it| it.standing != Standing::Undone);
        all.pop();
        Ok(all.iter().rfind(|it| it.standing == Standing::Applied).map_or(0, |it| it.number))
    }
}

impl Revising {
    fn claim(&self, instances: &Instances) -> Result<Claim, Failure> {
        let lock = record::lock(instances.controllers.get(&self.controller)?.name(), &self.name);
        let locks = if self.dry_run { Vec::new() } else { vec![lock] };
        Ok(Claim { target: self.name.clone(), locks, takes_over: false })
    }

    async fn survey(&self, instances: &Instances) -> Result<Survey, Failure> {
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
    fn into_plan(self, course: Course, dry_run: bool) -> Result<Planned<Plan>, Failure> {
        let Self { instance, place, live } = self;
        let changes = course.plan(&live, &instance.footprint)?;
        Ok(Plan { place, instance, course, preview: dry_run.then_some(changes) }.into())
    }
}

impl Plan {
    fn locks(&self) -> Vec<String> {
        if self.preview.is_some() { Vec::new() } else { vec![self.place.lock()] }
    }

    fn reviser<'a>(&'a self, instances: &'a Instances, operation: &'a Operation) -> Reviser<'a> {
        Reviser { instances, operation, place: &self.place, course: &self.course }
    }

    async fn run(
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

    async fn interrupted(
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
        let failure = match operation.step(FAILURE) {
            Step::Done(earlier) => earlier,
            Step::Fresh | Step::Intended => failure,
        };
        let undoes = self.course.atomic && why != Interruption::Superseded;
        let ended =
            tokio::time::timeout(CLEAN_UP_LIMIT, give_up(&reviser, failure.clone(), undoes)).await;
        Err(ended.unwrap_or_else(|_| {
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
        Ok(()) => failure.noting("What it changed has been changed back").with("undone", true),
        Err(obstacle) => {
            failure.noting(format!("It could not be undone, so roll back: {obstacle}"))
        }
    }
}
