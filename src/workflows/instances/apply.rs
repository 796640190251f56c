//! Brings an instance's model to a workload, as a new revision, for Install, Upgrade and Rollback.
//!
//! The revision and its plan are stored before the first change, so a resumed operation follows the
//! same plan.

use std::collections::BTreeMap;

use jiff::Timestamp;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::actions::{self, UpgradeActions};
use super::preview::Options;
use crate::deployment::{Applier, ApplyOptions, Count, Deployer, Live, Plan, Policy};
use crate::engine::{Operation, Update};
use crate::failure::Failure;
use crate::inventory::instances::record::{Instance, State};
use crate::inventory::instances::revision;
use crate::inventory::instances::revision::{Kind, Revision, RevisionState};
use crate::inventory::models::FoundModel;
use crate::inventory::workloads::{Footprint, Goal, Units, Workload};
use crate::proto::{ResolvedCharm, RevisionResult};
use crate::readiness::{Expectations, WaitSettings};
use crate::workflows::Context;
use crate::{deployment, readiness, views};

const BEGIN: &str = "begin revision";
pub(super) const END: &str = "end revision";
/// How many recent revisions are kept. The current revision is kept too, however old it is.
const REVISIONS_KEPT: usize = 20;

/// What a request wants of a model.
#[derive(Serialize, Deserialize)]
pub struct Desired {
    pub kind: Kind,
    pub wanted: Workload,
    pub policy: Policy,
    #[serde(rename = "manner")]
    pub options: ApplyOptions,
    pub atomic: bool,
    pub wait: WaitSettings,
    #[serde(default)]
    pub actions: UpgradeActions,
    /// The model's options, if a dry run is to show values.
    pub shown_options: Option<Options>,
}

/// The state under the lock, before the first change. A resumed operation uses the same baseline.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub instance: Instance,
    /// The whole model, whoever made each part.
    pub snapshot: Workload,
    pub plan: Plan,
    pub began_at: Timestamp,
    /// Whether the workloads were ready. It is read only for a change that may be undone.
    #[serde(default)]
    pub was_ready: bool,
}

impl Desired {
    pub fn plan(&self, live: &Live, footprint: &Footprint) -> Result<Plan, Failure> {
        deployment::plan(&self.wanted, live, footprint, &self.policy).if_possible()
    }

    /// `snapshot` is the model before the change.
    fn goal(&self, snapshot: &Workload) -> Goal {
        let mut goal = self.wanted.goal(&self.wait.accept);
        for (name, wanted) in &self.wanted.applications {
            if self.policy.counts.get(name) == Some(&Count::Unchanged)
                && let Some(had) = snapshot.applications.get(name)
            {
                goal.units.insert(name.clone(), Units::AtLeast(had.units.min(wanted.units)));
            }
        }
        goal
    }

    pub(super) fn warn(&self, update: Update, plan: &Plan) -> Update {
        self.wanted.warnings.iter().chain(&plan.warnings).fold(update, Update::warn)
    }
}

/// A revision that has been stored, and is being applied or undone.
pub struct RevisionRun<'a> {
    context: &'a Context,
    pub(super) deployer: Deployer<'a>,
    pub(super) desired: &'a Desired,
    pub(super) baseline: Baseline,
}

/// Whether the revision has been stored. Until then nothing has been changed.
pub fn has_begun(operation: &Operation) -> bool {
    operation.has_begun(BEGIN)
}

/// The result, once the revision has been applied.
pub fn result(operation: &Operation) -> Option<RevisionResult> {
    let (instance, revision): (Instance, Revision) = operation.done(END)?;
    Some(revision.result(&instance))
}

impl<'a> RevisionRun<'a> {
    /// Plans under the lock and stores the revision, or takes up the one that was stored.
    /// `instance` must have been read under the lock.
    pub async fn open(
        context: &'a Context,
        operation: &'a Operation,
        place: FoundModel,
        instance: &Instance,
        desired: &'a Desired,
    ) -> Result<Self, Failure> {
        let instance = Instance { model_uuid: Some(place.uuid.clone()), ..instance.clone() };
        let deployer = Deployer::new(operation, &context.controllers, &context.artifacts, place)?;
        if let Some(baseline) = operation.done(BEGIN) {
            return Ok(Self::new(context, deployer, desired, baseline));
        }
        actions::run(context, operation, &instance, "before", &desired.actions.before).await?;
        let was_ready = desired.atomic && instance.revision > 0 && {
            let status = deployer.status().await?;
            readiness::assess(&instance.goal, &status).outstanding(str::to_owned).is_empty()
        };
        let live = deployer.observe().await?;
        let plan = desired.plan(&live, &instance.footprint)?;
        let snapshot = live.as_workload(&instance.footprint);
        let baseline = Baseline { instance, snapshot, plan, began_at: Timestamp::now(), was_ready };
        let revision_run = Self::new(context, deployer, desired, baseline);
        revision_run.begin().await?;
        Ok(revision_run)
    }

    fn new(
        context: &'a Context,
        deployer: Deployer<'a>,
        desired: &'a Desired,
        baseline: Baseline,
    ) -> Self {
        let deployer =
            deployer.redacting(Workload::redactor([&desired.wanted, &baseline.snapshot]));
        Self { context, deployer, desired, baseline }
    }

    async fn begin(&self) -> Result<(), Failure> {
        let Self { deployer, desired, baseline, .. } = self;
        let is_install = matches!(desired.kind, Kind::Install);
        let mut instance =
            self.instance(if is_install { State::Installing } else { State::Updating });
        instance.footprint.widen(&desired.wanted);
        let update = self.store(&instance, &self.revision(RevisionState::Applying))?;
        deployer.operation.commit(desired.warn(update, &baseline.plan).done(BEGIN, baseline)).await;
        Ok(())
    }

    pub async fn apply(&self) -> Result<RevisionResult, Failure> {
        let Self { context, deployer, desired, baseline } = self;
        let Desired { wanted, wait, .. } = desired;
        let Deployer { operation, model, .. } = deployer;
        if let Some(result) = result(operation) {
            return Ok(result);
        }
        let applier = self.applier();
        let mut goal = desired.goal(&baseline.snapshot);

        applier.build(wait.skip).await?;
        applier.confirm(&self.footprint()).await?;
        deployer.expect_no_subordinate_units(wanted, &mut goal).await?;
        if !applier.has_begun_pruning() {
            deployer.await_ready(&goal, &applier.expectations(), wait).await?;
            actions::run(context, operation, &baseline.instance, "after", &desired.actions.after)
                .await?;
        }
        applier.prune(wait.skip).await?;
        // The applications that stay may have needed what was removed.
        if baseline.plan.before_the_wait < baseline.plan.stages.len() {
            deployer.await_ready(&goal, &Expectations::default(), wait).await?;
        }

        let status = deployer.status().await?;
        let workload =
            operation.retry_read(|| deployment::pin_to_model(model, &status, wanted)).await?;
        let mut footprint = self.footprint();
        footprint.narrow(&workload, &baseline.plan.kept);
        let revision =
            Revision { workload, charms: charms(&status), ..self.revision(RevisionState::Applied) };
        let instance = Instance {
            goal,
            revision: revision.number,
            footprint,
            ..self.instance(State::Installed)
        };
        operation
            .commit(self.store(&instance, &revision)?.done(END, &(&instance, &revision)))
            .await;
        if !wait.skip {
            operation
                .shield(context.instances.note_readiness(&instance, &[], Timestamp::now()))
                .await;
        }
        Ok(revision.result(&instance))
    }

    /// Stores the revision as failed, with all that it may have made.
    pub async fn record_failure(&self) -> Result<(), Failure> {
        let update = self.store(&self.failed_instance(), &self.revision(RevisionState::Failed))?;
        self.deployer.operation.commit(update).await;
        Ok(())
    }

    pub fn failed_instance(&self) -> Instance {
        Instance { footprint: self.footprint(), ..self.instance(State::Failed) }
    }

    pub(super) fn applier(&self) -> Applier<'_> {
        Applier {
            deployer: &self.deployer,
            wanted: &self.desired.wanted,
            plan: &self.baseline.plan,
            options: self.desired.options,
            label: "apply",
        }
    }

    /// The instance's footprint, with what has been made so far.
    pub(super) fn footprint(&self) -> Footprint {
        let mut footprint = self.baseline.instance.footprint.clone();
        footprint.widen(&self.desired.wanted);
        self.applier().update_footprint(&mut footprint);
        footprint
    }

    /// The instance as it was, but for its state and its list of revisions.
    pub(super) fn instance(&self, state: State) -> Instance {
        let mut instance = self.baseline.instance.clone();
        instance.revisions.push(next_number(&instance));
        let recent = instance.revisions.iter().rev().take(REVISIONS_KEPT).min().copied();
        instance.revisions.retain(|number| Some(*number) >= recent || *number == instance.revision);
        Instance { state, changed_by: self.deployer.operation.id().to_owned(), ..instance }
    }

    pub(super) fn revision(&self, state: RevisionState) -> Revision {
        let Self { deployer, desired, baseline, .. } = self;
        Revision {
            number: next_number(&baseline.instance),
            kind: desired.kind,
            state,
            operation_id: deployer.operation.id().to_owned(),
            created_at: baseline.began_at,
            workload: desired.wanted.clone(),
            charms: BTreeMap::new(),
            changes: baseline.plan.stages.clone(),
        }
    }

    /// An update that stores the instance and the revision, and deletes revisions no longer listed.
    pub(super) fn store(
        &self,
        instance: &Instance,
        revision: &Revision,
    ) -> Result<Update, Failure> {
        let earlier = self.baseline.instance.revisions.iter();
        let dropped = earlier.filter(|number| !instance.revisions.contains(number));
        let update = Update::new().put(instance.record()?).put(revision.record(instance)?);
        Ok(dropped.map(|number| revision::key(instance, *number)).fold(update, Update::delete))
    }
}

pub(super) fn charms(status: &Status) -> BTreeMap<String, ResolvedCharm> {
    status.applications.iter().map(|(name, app)| (name.clone(), views::charm(app))).collect()
}

fn next_number(instance: &Instance) -> u32 {
    instance.revisions.last().map_or(1, |last| last + 1)
}
