//! Brings an instance's model to a workload, as a new revision. Install, Upgrade and Rollback share it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::Instances;
use super::record::{Instance, State};
use super::revision::{self, Kind, Revision, Standing};
use crate::failure::Failure;
use crate::operations::{Operation, Update};
use crate::proto::{ResolvedCharm, RevisionResult};
use crate::workflows::deployment::{
    self, Applier, Deployer, Footprint, Live, Manner, Plan, Policy, Workload,
};
use crate::workflows::models::FoundModel;
use crate::workflows::persistence::persist;
use crate::workflows::readiness::{self, Expectations, WaitSettings};
use crate::workflows::redaction::Secrets;
use crate::workflows::views;

const BEGIN: &str = "begin revision";
const END: &str = "end revision";
/// The current revision is kept besides, however old it is.
const REVISIONS_KEPT: usize = 20;

/// What a request wants of a model.
#[derive(Serialize, Deserialize)]
pub struct Course {
    pub kind: Kind,
    pub wanted: Workload,
    pub policy: Policy,
    pub manner: Manner,
    pub atomic: bool,
    pub wait: WaitSettings,
}

/// How things stood under the lock, before the first change. A resumed operation goes by this.
#[derive(Serialize, Deserialize)]
pub struct Outset {
    pub instance: Instance,
    /// The whole model, whoever made each part.
    pub snapshot: Workload,
    pub plan: Plan,
    pub began_at: Timestamp,
}

pub struct Reviser<'a> {
    pub instances: &'a Instances,
    pub operation: &'a Operation,
    pub place: &'a FoundModel,
    pub course: &'a Course,
}

impl Course {
    pub fn plan(&self, live: &Live, footprint: &Footprint) -> Result<Plan, Failure> {
        deployment::plan(&self.wanted, live, footprint, self.policy).if_possible()
    }

    fn warn(&self, update: Update, plan: &Plan) -> Update {
        self.wanted.warnings.iter().chain(&plan.warnings).fold(update, Update::warn)
    }

    /// Ends a dry run.
    pub async fn preview(
        &self,
        operation: &Operation,
        plan: &Plan,
        instance: Option<&Instance>,
    ) -> RevisionResult {
        if !operation.has_begun(END) {
            operation.commit(self.warn(Update::new(), plan).done(END, &())).await;
        }
        RevisionResult {
            instance: instance.map(Instance::view),
            charms: BTreeMap::new(),
            changes: plan.view(),
            dry_run: true,
        }
    }
}

impl Reviser<'_> {
    /// `instance` must have been read under the lock.
    pub async fn apply(&self, instance: Instance) -> Result<RevisionResult, Failure> {
        let Self { instances, operation, place, course } = *self;
        if let Some(result) = self.result() {
            return Ok(result);
        }
        let outset = match self.outset() {
            Some(outset) => outset,
            None => self.begin(instance).await?,
        };
        let (model, secrets) = (place.open(&instances.controllers)?, self.secrets(&outset));
        let deployer = Deployer::new(operation, &model, &instances.artifacts, &secrets);
        let applier = self.applier(&deployer, &outset);
        let Course { wanted, wait, .. } = course;

        let mut goal = wanted.goal(&wait.accept);
        applier.build(wait.skip).await?;
        applier.confirm(&self.footprint(&outset, &applier)).await?;
        deployer.excuse_subordinates(wanted, &mut goal).await?;
        let prunes = outset.plan.before_the_wait < outset.plan.stages.len();
        if !wait.skip && !applier.has_begun_pruning() {
            readiness::wait(operation, &model, &goal, &applier.expectations(), wait, &secrets)
                .await?;
        }
        applier.prune(wait.skip).await?;
        // Those that stay may have needed what was removed.
        if !wait.skip && prunes {
            readiness::wait(operation, &model, &goal, &Expectations::default(), wait, &secrets)
                .await?;
        }

        let status = persist(operation, || model.status()).await?;
        let workload =
            persist(operation, || deployment::pin_to_model(&model, &status, wanted)).await?;
        let mut footprint = self.footprint(&outset, &applier);
        footprint.narrow(&workload, &outset.plan.kept);
        let revision = Revision {
            workload,
            charms: charms(&status),
            ..self.revision(&outset, Standing::Applied)
        };
        let instance = Instance {
            goal,
            revision: revision.number,
            footprint,
            ..self.instance(&outset, State::Installed)
        };
        operation
            .commit(store(&outset, &instance, &revision)?.done(END, &(&instance, &revision)))
            .await;
        Ok(revision.result(&instance))
    }

    /// Present once the revision has been applied.
    pub fn result(&self) -> Option<RevisionResult> {
        let (instance, revision): (Instance, Revision) = self.operation.done(END)?;
        Some(revision.result(&instance))
    }

    /// Absent until the revision has been stored, and so while nothing has been changed.
    pub fn outset(&self) -> Option<Outset> {
        self.operation.done(BEGIN)
    }

    /// Stores the revision as failed, with all that it may have made.
    pub async fn fail(&self, outset: &Outset) -> Result<Instance, Failure> {
        let Self { instances, operation, place, .. } = *self;
        let model = place.open(&instances.controllers)?;
        let deployer = Deployer::new(operation, &model, &instances.artifacts, Secrets::NONE);
        let footprint = self.footprint(outset, &self.applier(&deployer, outset));
        let instance = Instance { footprint, ..self.instance(outset, State::Failed) };
        operation.commit(store(outset, &instance, &self.revision(outset, Standing::Failed))?).await;
        Ok(instance)
    }

    async fn begin(&self, instance: Instance) -> Result<Outset, Failure> {
        let Self { instances, operation, place, course } = *self;
        let controller = &instances.controllers.get(&place.controller)?;
        let live = persist(operation, || super::observe(controller, place)).await?;
        let plan = course.plan(&live, &instance.footprint)?;
        let snapshot = live.as_workload(&instance.footprint);
        let outset = Outset { instance, snapshot, plan, began_at: Timestamp::now() };

        let state =
            if matches!(course.kind, Kind::Install) { State::Installing } else { State::Updating };
        let mut instance = self.instance(&outset, state);
        instance.footprint.widen(&course.wanted);
        let update = store(&outset, &instance, &self.revision(&outset, Standing::Applying))?;
        operation.commit(course.warn(update, &outset.plan).done(BEGIN, &outset)).await;
        Ok(outset)
    }

    pub(super) fn applier<'a>(
        &'a self,
        deployer: &'a Deployer<'a>,
        outset: &'a Outset,
    ) -> Applier<'a> {
        Applier {
            deployer,
            controllers: &self.instances.controllers,
            place: self.place,
            wanted: &self.course.wanted,
            plan: &outset.plan,
            manner: self.course.manner,
            label: "apply",
        }
    }

    pub(super) fn secrets(&self, outset: &Outset) -> Secrets {
        Workload::secrets([&self.course.wanted, &outset.snapshot])
    }

    pub(super) fn footprint(&self, outset: &Outset, applier: &Applier<'_>) -> Footprint {
        let mut footprint = outset.instance.footprint.clone();
        footprint.widen(&self.course.wanted);
        applier.account(&mut footprint);
        footprint
    }

    /// The instance as it was, but for its state and its list of revisions.
    pub(super) fn instance(&self, outset: &Outset, state: State) -> Instance {
        let mut instance = outset.instance.clone();
        instance.revisions.push(next_number(&instance));
        let recent = instance.revisions.iter().rev().take(REVISIONS_KEPT).min().copied();
        instance.revisions.retain(|it| Some(*it) >= recent || *it == instance.revision);
        Instance { state, changed_by: self.operation.id().to_owned(), ..instance }
    }

    pub(super) fn revision(&self, outset: &Outset, standing: Standing) -> Revision {
        Revision {
            number: next_number(&outset.instance),
            kind: self.course.kind,
            standing,
            operation_id: self.operation.id().to_owned(),
            created_at: outset.began_at,
            workload: self.course.wanted.clone(),
            charms: BTreeMap::new(),
            changes: outset.plan.stages.clone(),
        }
    }
}

/// Stores both, and forgets the revisions that the instance no longer lists.
pub(super) fn store(
    outset: &Outset,
    instance: &Instance,
    revision: &Revision,
) -> Result<Update, Failure> {
    let dropped = outset.instance.revisions.iter().filter(|it| !instance.revisions.contains(it));
    let update = Update::new().put(instance.record()?).put(revision.record(instance)?);
    Ok(dropped.map(|number| revision::key(instance, *number)).fold(update, Update::delete))
}

pub(super) fn charms(status: &Status) -> BTreeMap<String, ResolvedCharm> {
    status.applications.iter().map(|(name, it)| (name.clone(), views::charm(it))).collect()
}

fn next_number(instance: &Instance) -> u32 {
    instance.revisions.last().map_or(1, |last| last + 1)
}
