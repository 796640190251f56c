//! Reverts what a failed atomic upgrade changed, and nothing else.

use std::time::Duration;

use juju::UnitRemoval;
use tokio::time::timeout;

use super::apply::RevisionRun;
use crate::deployment;
use crate::deployment::{Applier, ApplyOptions, Plan, Policy};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record::Instance;
use crate::inventory::instances::revision::RevisionState;
use crate::inventory::workloads::{Goal, Units};
use crate::readiness::Expectations;

const PLAN: &str = "plan the undoing";
const UNDONE: &str = "undone";
const RECOVERY_LIMIT: Duration = Duration::from_secs(4 * 60);

/// Whether everything has been reverted, and only the units' recovery may remain.
pub fn is_undone(operation: &Operation) -> bool {
    operation.has_begun(UNDONE)
}

impl RevisionRun<'_> {
    /// Reverts the changes, and returns a failure if the affected units were not seen to recover.
    pub async fn undo(&self) -> Result<Option<Failure>, Failure> {
        let Self { deployer, desired, baseline } = self;
        let (operation, failed) = (deployer.operation, self.applier());
        if failed.has_begun_pruning() {
            return Err(Reason::ChangeNotPossible.because("it had begun to remove applications"));
        }
        let mut footprint = self.footprint();

        let plan: Plan = if let Some(plan) = operation.done(PLAN) {
            plan
        } else {
            let live = deployer.observe().await?;
            let policy = Policy { prune: true, adopt: true };
            let plan = deployment::plan(&baseline.snapshot, &live, &footprint, policy);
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
        Ok(self.await_recovery(&undoing.expectations()).await.err())
    }

    /// Waits until the units have taken up what was changed back. They may not have been ready
    /// before the upgrade, so any state but an error will do.
    async fn await_recovery(&self, expectations: &Expectations) -> Result<(), Failure> {
        let Self { deployer, desired, .. } = self;
        if desired.wait.skip || expectations.is_empty() {
            return Ok(());
        }
        let status = deployer.status().await?;
        let staying =
            expectations.applications().filter(|name| status.applications.contains_key(*name));
        let goal = Goal {
            units: staying.map(|name| (name.to_owned(), Units::AtLeast(0))).collect(),
            relations: Vec::new(),
            accept: ["active", "blocked", "waiting", "maintenance", "unknown"]
                .map(str::to_owned)
                .into(),
        };
        let wait = deployer.await_ready(&goal, expectations, &desired.wait);
        timeout(RECOVERY_LIMIT, wait).await.unwrap_or_else(|_| {
            let failure =
                Reason::Timeout.because(format!("they were not back after {RECOVERY_LIMIT:?}"));
            Err(deployer.operation.with_outstanding(failure))
        })
    }
}
