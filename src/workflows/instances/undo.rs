//! Reverts what a failed atomic upgrade changed, and nothing else.

use std::time::Duration;

use formats::listing;
use juju::UnitRemoval;
use tokio::time::timeout;

use super::apply::RevisionRun;
use crate::deployment;
use crate::deployment::{Applier, ApplyOptions, Plan, Policy};
use crate::engine::{Operation, Recovery, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record::Instance;
use crate::inventory::instances::revision::RevisionState;
use crate::inventory::workloads::{Goal, Units};
use crate::readiness::{self, Expectations, WaitSettings};

const PLAN: &str = "plan the undoing";
const UNDONE: &str = "undone";
const RECOVERY_LIMIT: Duration = Duration::from_secs(10 * 60);
/// A long settle period is for judging the new workloads, and not those that ran before.
const LONGEST_SETTLE: Duration = Duration::from_secs(10);

/// Whether everything has been reverted, and only the units' recovery may remain.
pub fn is_undone(operation: &Operation) -> bool {
    operation.has_begun(UNDONE)
}

impl RevisionRun<'_> {
    /// Reverts the changes, and waits for the workloads to recover.
    pub async fn undo(&self) -> Result<Recovery, Failure> {
        let Self { deployer, desired, baseline, .. } = self;
        let (operation, failed) = (deployer.operation, self.applier());
        if failed.has_begun_pruning() {
            return Err(Reason::ChangeNotPossible.because("it had begun to remove applications"));
        }
        let mut footprint = self.footprint();

        let plan: Plan = if let Some(plan) = operation.done(PLAN) {
            plan
        } else {
            let live = deployer.observe().await?;
            let plan =
                deployment::plan(&baseline.snapshot, &live, &footprint, &Policy::adopting(true));
            let plan = plan.confined_to(&failed.touched());
            operation
                .commit(Update::new().warn("changing back what it changed").done(PLAN, &plan))
                .await;
            plan
        };
        // Use force, since the failed upgrade may have left units in error.
        let removal = UnitRemoval { force: true, ..desired.options.removal };
        let options = ApplyOptions { force_refresh: true, removal };
        let undoing =
            Applier { deployer, wanted: &baseline.snapshot, plan: &plan, options, label: "undo" };
        undoing.build(false).await?;
        undoing.prune(false).await?;

        undoing.update_footprint(&mut footprint);
        undoing.confirm(&footprint).await?;
        footprint.revert_to(&baseline.instance.footprint);
        let instance = Instance { footprint, ..self.instance(baseline.instance.state) };
        let revision = self.revision(RevisionState::Undone);
        operation.commit(self.store(&instance, &revision)?.done(UNDONE, &())).await;
        if desired.wait.skip {
            return Ok(Recovery::Unknown("the request skips waiting".to_owned()));
        }
        let recovery = self.await_recovery(&undoing.expectations()).await;
        Ok(recovery.unwrap_or_else(|failure| match failure.reason {
            Reason::WorkloadFailed | Reason::Timeout => Recovery::NotReady(failure.message),
            _ => Recovery::Unknown(failure.message),
        }))
    }

    /// Waits until the units have taken up what was changed back, and are as ready as they were.
    async fn await_recovery(&self, expectations: &Expectations) -> Result<Recovery, Failure> {
        let Self { deployer, desired, baseline, .. } = self;
        let ready = &baseline.instance.goal;
        let status = deployer.status().await?;
        let staying =
            expectations.applications().filter(|name| status.applications.contains_key(*name));
        let out_of_error = Goal {
            units: staying.map(|name| (name.to_owned(), Units::AtLeast(0))).collect(),
            relations: Vec::new(),
            accept: ["active", "blocked", "waiting", "maintenance", "unknown"]
                .map(str::to_owned)
                .into(),
        };
        let goal = if baseline.was_ready { ready } else { &out_of_error };
        let settings = WaitSettings {
            settle: desired.wait.settle.min(LONGEST_SETTLE),
            ..desired.wait.clone()
        };
        if !goal.units.is_empty() {
            let wait = deployer.await_ready(goal, expectations, &settings);
            timeout(RECOVERY_LIMIT, wait).await.unwrap_or_else(|_| {
                let failure =
                    Reason::Timeout.because(format!("they were not back after {RECOVERY_LIMIT:?}"));
                Err(deployer.operation.with_outstanding(failure))
            })?;
        }
        if baseline.was_ready {
            return Ok(Recovery::Ready);
        }
        let status = deployer.status().await?;
        let quote = |message: &str| deployer.redactor.scrub(message);
        Ok(match readiness::assess(ready, &status).outstanding(quote)[..] {
            [] => Recovery::Ready,
            ref outstanding => Recovery::NotReady(listing(outstanding)),
        })
    }
}
