//! An install, upgrade or rollback of a chart: its revision, and what becomes of it if it fails.

use formats::chart::release::Release;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::history::Depth;
use super::remote::{Limits, Remote};
use super::removal::Removal;
use super::rollout::{self, Content, Manner, Rollout, Wanted};
use super::{Charts, differences};
use crate::engine::{Aftermath, Interruption, Operation, Recovery, Undoable, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::Stored;
use crate::inventory::instances::chart::{ChartInstance, Note};
use crate::inventory::instances::record::State;
use crate::inventory::instances::revision::RevisionState;
use crate::proto::RevisionResult;

const WARNED: &str = "warned";
const RESULT: &str = "result";
const UNDO_TARGET: &str = "undo target";
const UNDO_APPLIED: &str = "undo applied";
const UNDONE: &str = "undone";

/// What a request asks of a change, beside its content.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Policy {
    pub atomic: bool,
    pub dry_run: bool,
    pub show_values: bool,
    pub manner: Manner,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The instance as it was when the plan was made, or as it is first stored.
    pub(super) instance: ChartInstance,
    pub(super) is_new: bool,
    pub(super) wanted: Wanted,
    pub(super) policy: Policy,
    pub(super) limits: Limits,
    pub(super) warnings: Vec<String>,
}

struct Change<'a> {
    charts: Charts<'a>,
    operation: &'a Operation,
    plan: &'a Plan,
}

impl Plan {
    pub async fn run(
        &self,
        charts: Charts<'_>,
        operation: &Operation,
    ) -> Result<RevisionResult, Failure> {
        if !self.warnings.is_empty() && !operation.has_begun(WARNED) {
            operation
                .commit(self.warnings.iter().fold(Update::new(), Update::warn).done(WARNED, &()))
                .await;
        }
        let change = Change { charts, operation, plan: self };
        if !self.policy.dry_run {
            return operation.apply_or_undo(&change).await;
        }
        let remote = change.remote().await?;
        let changes =
            change.rollout(&remote).preview(&self.instance, self.policy.show_values).await?;
        let instance = (!self.is_new).then(|| self.instance.view());
        Ok(RevisionResult { instance, changes, dry_run: true, ..Default::default() })
    }

    pub async fn interrupted(
        &self,
        charts: Charts<'_>,
        operation: &Operation,
        why: Interruption,
        failure: Failure,
    ) -> Result<RevisionResult, Failure> {
        if self.policy.dry_run {
            return Err(failure);
        }
        operation.end_interrupted(&Change { charts, operation, plan: self }, why, failure).await
    }
}

impl<'a> Change<'a> {
    async fn remote(&self) -> Result<Remote<'a>, Failure> {
        self.charts.remote(&self.plan.instance.place, &self.plan.limits, Some(self.operation)).await
    }

    fn rollout(&self, remote: &'a Remote<'a>) -> Rollout<'a> {
        let Self { charts, operation, plan } = *self;
        let (name, wanted, manner) = (&plan.instance.name, &plan.wanted, plan.policy.manner);
        Rollout { charts, operation, remote, name, wanted, manner, is_undo: false }
    }

    async fn instance(&self) -> Result<ChartInstance, Failure> {
        self.charts.instances.chart(&self.plan.instance.name).await
    }

    fn is_own(&self, note: &Note) -> bool {
        note.operation_id == self.operation.id()
    }

    /// The revision that takes this operation's back.
    async fn undo_target(&self, remote: &Remote<'_>) -> Result<Wanted, Failure> {
        let history = remote.history(&self.instance().await?, Depth::Recent).await?;
        if !history.latest().and_then(|it| it.note.as_ref()).is_some_and(|note| self.is_own(note)) {
            return Err(
                Reason::OperationConflict.because("somebody else has made a later revision")
            );
        }
        let lack = || Reason::RevisionNotFound.because("no earlier revision was applied");
        Ok(Wanted::restoring(history.last_applied().ok_or_else(lack)?, &history))
    }

    /// Gives the instance as it is to be stored.
    async fn roll_back(&self, remote: &'a Remote<'a>) -> Result<ChartInstance, Failure> {
        let wanted = &self.operation.remember(UNDO_TARGET, self.undo_target(remote)).await?;
        let manner = Manner { skip_wait: self.plan.policy.manner.skip_wait, ..Manner::default() };
        let undo = Rollout { wanted, manner, is_undo: true, ..self.rollout(remote) };
        let (revision, _) = undo.apply().await?;
        // From here on the change is taken back, however the wait for that ends.
        let undone = self.marked_undone(self.instance().await?, State::Failed).record()?;
        self.operation.commit(Update::new().put(undone).done(UNDO_APPLIED, &())).await;
        undo.finish(&revision).await?;
        undo.concluded(&revision).await
    }

    /// Marks the unfinished revision of the change, or of its undo, as failed: here, and then in
    /// Helm's record.
    async fn mark_failed(&self, failure: &Failure, of_undo: bool) -> Result<(), Failure> {
        if self.operation.has_begun(UNDONE) {
            return Ok(());
        }
        let mut instance = self.instance().await?;
        let is_meant = |note: &Note| self.is_own(note) && note.is_undo == of_undo;
        for note in instance
            .notes
            .iter_mut()
            .filter(|it| is_meant(it) && it.state == RevisionState::Applying)
        {
            note.state = RevisionState::Failed;
        }
        instance.state = State::Failed;
        self.operation.commit(Update::new().put(instance.record()?)).await;

        let remote = self.remote().await?;
        let description = format!(
            "charmline operation {} failed: {}",
            self.operation.id(),
            failure.reason.as_str()
        );
        for revision in remote.history(&instance, Depth::Recent).await?.0 {
            let (release, Some(note)) = (&revision.release, &revision.note) else { continue };
            if self.is_own(note)
                && (release.is_pending() || is_meant(note) && release.is(Release::DEPLOYED))
            {
                remote.write(|| remote.records().mark_failed(release, &description)).await?;
            }
        }
        Ok(())
    }

    /// `problem` is what kept the undo from becoming ready.
    fn recovery(&self, problem: Option<String>) -> Recovery {
        let unknown = |why: &str| Recovery::Unknown(why.to_owned());
        match problem {
            Some(problem) => Recovery::NotReady(problem),
            None if self.plan.is_new => Recovery::Removed,
            None if !self.is_undone() => unknown("none of its objects had been changed"),
            None if self.plan.policy.manner.skip_wait => unknown("the wait was skipped"),
            None => Recovery::Ready,
        }
    }

    fn marked_undone(&self, mut instance: ChartInstance, state: State) -> ChartInstance {
        for note in instance.notes.iter_mut().filter(|note| self.is_own(note) && !note.is_undo) {
            note.state = RevisionState::Undone;
        }
        ChartInstance { state, ..instance }
    }
}

impl Undoable for Change<'_> {
    type Output = RevisionResult;

    fn is_atomic(&self) -> bool {
        self.plan.policy.atomic
    }

    fn has_begun(&self) -> bool {
        rollout::has_stored(self.operation)
    }

    fn result(&self) -> Option<RevisionResult> {
        RevisionResult::decode(&*hex::decode(self.operation.done::<String>(RESULT)?).ok()?).ok()
    }

    async fn apply(&self) -> Result<RevisionResult, Failure> {
        if let Some(result) = self.result() {
            return Ok(result);
        }
        let remote = self.remote().await?;
        let rollout = self.rollout(&remote);
        let (revision, mut before) = rollout.apply().await?;
        rollout.finish(&revision).await?;
        before.0.retain(|earlier| earlier.number() <= self.plan.wanted.follows);
        let changes =
            differences::between(&remote.place.namespace, before.in_effect(), &revision).await?;
        let instance = rollout.concluded(&revision).await?;
        let result =
            RevisionResult { instance: Some(instance.view()), changes, ..Default::default() };
        let update = Update::new()
            .put(instance.record()?)
            .done(RESULT, &hex::encode(result.encode_to_vec()));
        self.operation.shield(self.operation.commit(update)).await;
        Ok(result)
    }

    fn discard(&self) -> Update {
        let keys = self.plan.instance.keys().into_iter().filter(|_| self.plan.is_new);
        keys.fold(Update::new(), Update::delete)
    }

    async fn record_failure(&self, failure: &Failure) -> Result<(), Failure> {
        self.mark_failed(failure, false).await
    }

    async fn undo(&self) -> Result<Recovery, Failure> {
        let Self { charts, operation, plan } = *self;
        if let Some(problem) = operation.done::<Option<String>>(UNDONE) {
            return Ok(self.recovery(problem));
        }
        let remote = &self.remote().await?;
        let (update, problem) = if plan.is_new {
            let runs_hooks = rollout::has_applied(operation);
            let removal = Removal {
                charts,
                operation,
                remote,
                runs_hooks,
                force: true,
                destroy_storage: false,
                skip_wait: false,
            };
            removal.carry_out(&self.instance().await?).await?;
            (self.discard(), None)
        } else if rollout::has_applied(operation) {
            let rolled_back = self.roll_back(remote).await;
            if let Err(obstacle) = &rolled_back {
                self.mark_failed(obstacle, true).await?;
            }
            match rolled_back {
                Ok(instance) => (Update::new().put(instance.record()?), None),
                Err(failure) if self.is_undone() => (Update::new(), Some(failure.message)),
                Err(obstacle) => return Err(obstacle),
            }
        } else {
            let instance = self.marked_undone(self.instance().await?, plan.instance.state);
            (Update::new().put(instance.record()?), None)
        };
        operation.commit(update.done(UNDONE, &problem)).await;
        Ok(self.recovery(problem))
    }

    fn is_undone(&self) -> bool {
        self.operation.has_begun(UNDO_APPLIED)
    }

    fn describe(&self, aftermath: Aftermath<'_>) -> String {
        let name = &self.plan.instance.name;
        let remedy = match self.plan.wanted.content {
            Content::Install(_) => format!("upgrade or uninstall {name}"),
            _ => format!("upgrade {name} again, or roll it back"),
        };
        match aftermath {
            Aftermath::Untouched if self.plan.is_new => "No release was made".to_owned(),
            Aftermath::Untouched => "The release was not changed".to_owned(),
            Aftermath::Kept => format!("What was changed stays; {remedy}"),
            Aftermath::Undone(Recovery::Removed) => "The release has been removed".to_owned(),
            Aftermath::Undone(Recovery::Ready) => "It has been undone, and is ready".to_owned(),
            Aftermath::Undone(Recovery::NotReady(why)) => {
                format!("It has been undone, and is not ready: {why}")
            }
            Aftermath::Undone(Recovery::Unknown(why)) => {
                format!("It has been undone, and was not seen to be ready: {why}")
            }
            Aftermath::NotUndone { obstacle } => {
                format!("It could not be undone, so {remedy}: {obstacle}")
            }
            Aftermath::UndoCutShort { cause } => {
                format!("{cause} while it was being undone; {remedy}")
            }
        }
    }
}
