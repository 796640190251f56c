//! What Upgrade and Rollback share: reading the instance, planning, and handling a failure.

use juju::UnitRemoval;
use serde::{Deserialize, Serialize};

use super::actions::UpgradeActions;
use super::apply::{Desired, RevisionRun};
use super::history::Counts;
use super::{apply, preview, undo};
use crate::deployment;
use crate::deployment::{ApplyOptions, Live, Policy};
use crate::engine::{Aftermath, Claim, Interruption, Operation, Planned, Recovery, Undoable};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record;
use crate::inventory::instances::record::{Instance, State};
use crate::inventory::instances::revision::Kind;
use crate::inventory::models::FoundModel;
use crate::inventory::workloads::Workload;
use crate::proto::RevisionResult;
use crate::readiness::WaitSettings;
use crate::workflows::Context;

/// The fields that Upgrade and Rollback requests have in common.
pub struct ChangeRequest {
    pub controller: String,
    pub name: String,
    pub removal: UnitRemoval,
    pub atomic: bool,
    pub converge: bool,
    pub expected_revision: Option<u32>,
    pub dry_run: bool,
    pub show_values: bool,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    instance: Instance,
    #[serde(rename = "course")]
    desired: Desired,
    /// The changes of a dry run.
    preview: Option<deployment::Plan>,
}

/// An instance and its model, as they are before the lock is taken.
pub(super) struct Observed {
    pub instance: Instance,
    /// The workload of the current revision, if one has been applied.
    pub current: Option<Workload>,
    pub place: FoundModel,
    pub live: Live,
}

impl ChangeRequest {
    pub(super) fn claim(&self, context: &Context) -> Result<Claim, Failure> {
        Ok(record::claim(context.controllers.get(&self.controller)?.name(), &self.name)?
            .dry_run(self.dry_run))
    }

    pub(super) async fn observe(&self, context: &Context) -> Result<Observed, Failure> {
        let controller = &context.controllers.get(&self.controller)?;
        let instance = context.instances.get(controller.name(), &self.name).await?;
        self.require_revision(instance.revision)?;
        let uuid = instance.locate_model(controller).await?;
        let Some(uuid) = uuid.filter(|_| !matches!(instance.state, State::Uninstalling)) else {
            return Err(Reason::ModelNotFound.because(format!(
                "the model of instance {} is absent or being destroyed; uninstall it, and install it again",
                self.name
            )));
        };
        let place = instance.place(uuid);
        let current = match instance.revision {
            0 => None,
            number => Some(context.instances.applied(&instance, number).await?.workload),
        };
        Ok(Observed {
            live: deployment::observe_now(controller, &place).await?,
            instance,
            current,
            place,
        })
    }

    /// The instance is checked again under the lock, so this holds until the first change.
    pub(super) fn require_revision(&self, current: u32) -> Result<(), Failure> {
        let Some(expected) = self.expected_revision.filter(|expected| *expected != current) else {
            return Ok(());
        };
        let message = format!(
            "instance {} is at revision {current}, and not {expected}; look at its history, and try again",
            self.name
        );
        let failure = Reason::RevisionMismatch.because(message).in_field("expected_revision");
        Err(failure.with("revision", current))
    }
}

/// What Upgrade or Rollback wants, beyond its [`ChangeRequest`].
pub(super) struct Wanted {
    pub kind: Kind,
    pub workload: Workload,
    pub counts: Counts,
    pub prune: bool,
    pub adopt: bool,
    pub force_refresh: bool,
    pub actions: UpgradeActions,
}

impl Observed {
    pub(super) fn into_plan(
        self,
        request: ChangeRequest,
        wanted: Wanted,
    ) -> Result<Planned<Plan>, Failure> {
        let ChangeRequest { removal, atomic, converge, dry_run, show_values, wait, .. } = request;
        let Wanted { kind, mut workload, counts, prune, adopt, force_refresh, actions } = wanted;
        workload.warnings.extend(self.reverted_options(&workload));
        let desired = Desired {
            kind,
            policy: Policy {
                prune,
                adopt,
                converge,
                counts: self.spared(&workload, &counts, converge),
            },
            wanted: workload,
            options: ApplyOptions { force_refresh, removal },
            atomic,
            wait,
            actions,
            shown_options: show_values.then(|| preview::options_of(&self.live)),
        };
        let Self { instance, place, live, .. } = self;
        let changes = desired.plan(&live, &instance.footprint)?;
        let lock = place.lock();
        let plan = Plan { place, instance, desired, preview: dry_run.then_some(changes) };
        Ok(if dry_run {
            plan.into()
        } else {
            Planned::locking([lock.clone()], plan).atomic_on(&lock, atomic)
        })
    }
}

impl Plan {
    pub(super) async fn run(
        &self,
        context: &Context,
        operation: &Operation,
    ) -> Result<RevisionResult, Failure> {
        if let Some(changes) = &self.preview {
            return Ok(self.desired.preview(operation, changes, Some(&self.instance)).await);
        }
        if !apply::has_begun(operation) {
            context.instances.require_unchanged(&self.instance).await?;
        }
        operation.apply_or_undo(&Change { context, operation, plan: self }).await
    }

    pub(super) async fn interrupted(
        &self,
        context: &Context,
        operation: &Operation,
        why: Interruption,
        failure: Failure,
    ) -> Result<RevisionResult, Failure> {
        operation.end_interrupted(&Change { context, operation, plan: self }, why, failure).await
    }
}

struct Change<'a> {
    context: &'a Context,
    operation: &'a Operation,
    plan: &'a Plan,
}

impl Change<'_> {
    async fn revision_run(&self) -> Result<RevisionRun<'_>, Failure> {
        let Plan { place, instance, desired, .. } = self.plan;
        RevisionRun::open(self.context, self.operation, place.clone(), instance, desired).await
    }
}

impl Undoable for Change<'_> {
    type Output = RevisionResult;

    fn is_atomic(&self) -> bool {
        self.plan.desired.atomic
    }

    fn has_begun(&self) -> bool {
        apply::has_begun(self.operation)
    }

    fn result(&self) -> Option<RevisionResult> {
        apply::result(self.operation)
    }

    async fn apply(&self) -> Result<RevisionResult, Failure> {
        self.revision_run().await?.apply().await
    }

    async fn settle(&self) {
        self.plan.desired.actions.cancel(self.operation).await;
    }

    async fn record_failure(&self, _: &Failure) -> Result<(), Failure> {
        self.revision_run().await?.record_failure().await
    }

    async fn undo(&self) -> Result<Recovery, Failure> {
        self.revision_run().await?.undo().await
    }

    fn is_undone(&self) -> bool {
        undo::is_undone(self.operation)
    }

    fn describe(&self, aftermath: Aftermath<'_>) -> String {
        const UNDONE: &str = "What it changed has been changed back";
        match aftermath {
            Aftermath::Untouched => "Nothing was changed".to_owned(),
            Aftermath::Kept => "What was changed stays; upgrade again, or roll back".to_owned(),
            Aftermath::Undone(Recovery::Removed) => UNDONE.to_owned(),
            Aftermath::Undone(Recovery::Ready) => format!("{UNDONE}, and the workloads are ready"),
            Aftermath::Undone(Recovery::NotReady(why)) => {
                format!("{UNDONE}, but the workloads are not ready: {why}")
            }
            Aftermath::Undone(Recovery::Unknown(why)) => {
                format!("{UNDONE}, but its units were not seen to recover: {why}")
            }
            Aftermath::NotUndone { obstacle } => {
                format!("It could not be undone, so roll back: {obstacle}")
            }
            Aftermath::UndoCutShort { cause } => {
                format!("{cause} while it was being undone; roll back to finish")
            }
        }
    }
}
