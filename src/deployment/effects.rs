//! What a plan's changes should be seen to do: to the model's settings, and to its units.

use std::collections::BTreeSet;

use juju::status::Status;

use super::{Applier, Deployer, Policy};
use crate::engine::Update;
use crate::failure::Failure;
use crate::inventory::workloads::{Action, Change, Footprint};
use crate::proto::ChangeAspect;
use crate::readiness::Expectations;
use crate::readiness::confirmation::confirm;

pub(super) fn causes_hooks(change: &Change) -> bool {
    use Action::{AddUnits, Refresh, Relate, RemoveUnits, ResetOptions, Scale, SetOptions, Trust};
    matches!(
        change.action,
        Refresh { .. }
            | SetOptions(_)
            | ResetOptions(_)
            | Trust(_)
            | Relate(_)
            | Scale { .. }
            | AddUnits(_)
            | RemoveUnits(_)
    )
}

/// `status` is from just before the stage.
pub(super) fn expectations(stage: &[Change], status: &Status, forced: bool) -> Expectations {
    let mut expected = Expectations::default();
    for Change { subject, action } in stage {
        match action {
            Action::Refresh { resources, .. } => {
                expected.refresh(status, subject, !resources.is_empty(), forced);
            }
            Action::SetOptions(_) | Action::ResetOptions(_) | Action::Trust(_) => {
                expected.config(status, subject, forced);
            }
            Action::Relate(ends) => expected.relation(status, ends),
            Action::Scale { from, to } => expected.scaling(status, subject, to > from),
            Action::AddUnits(_) => expected.scaling(status, subject, true),
            Action::RemoveUnits(_) => expected.scaling(status, subject, false),
            _ => {}
        }
    }
    expected
}

impl Applier<'_> {
    /// Plans again after [`Self::build`]. A change that is planned a second time had no effect.
    pub async fn confirm(&self, footprint: &Footprint) -> Result<(), Failure> {
        let Deployer { operation, place, .. } = self.deployer;
        let step = format!("{} confirmed", self.label);
        if operation.has_begun(&step) || self.has_begun_pruning() || self.plan.stages.is_empty() {
            return Ok(());
        }
        let controller = &self.deployer.controller()?;
        let touched = &self.touched();
        let missing = || async {
            let live = super::observe_now(controller, place).await?;
            let again = super::plan(self.wanted, &live, footprint, &Policy::adopting(false));
            let repeats =
                again.stages.iter().flatten().filter(|change| should_show(change, touched));
            Ok(repeats.map(|change| format!("the effect of \"{}\"", change.describe())).collect())
        };
        confirm(operation, missing).await?;
        operation.commit(Update::new().done(&step, &())).await;
        Ok(())
    }
}

/// Whether the model should no longer need this change, now that `touched` has been done.
fn should_show(change: &Change, touched: &BTreeSet<(ChangeAspect, String)>) -> bool {
    let shows_at_once = match change.action {
        // A new charm is confirmed by its URL, as Charmhub may answer from another channel.
        Action::Refresh { ref charm, .. } => charm.is_none(),
        // These changes take time, and have waits of their own.
        Action::AddUnits(_)
        | Action::RemoveUnits(_)
        | Action::AddMachine
        | Action::RemoveMachine { .. }
        | Action::Remove
        | Action::Unrelate { .. }
        | Action::Withdraw
        | Action::StopConsuming => false,
        _ => true,
    };
    // Deploying an application also applies its settings.
    let deployment = (ChangeAspect::Application, change.subject.clone());
    shows_at_once && (touched.contains(&change.topic()) || touched.contains(&deployment))
}
