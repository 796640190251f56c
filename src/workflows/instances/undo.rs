//! Changes back what a failed atomic upgrade changed, and nothing else.

use std::sync::Arc;
use std::time::Duration;

use juju::{Model, UnitRemoval};
use tokio::time::timeout;

use super::record::Instance;
use super::reviser::{self, Outset, Reviser};
use super::revision::Standing;
use crate::failure::{Failure, Reason};
use crate::operations::{Step, Update};
use crate::workflows::deployment::{self, Applier, Deployer, Manner, Plan, Policy};
use crate::workflows::persistence::persist;
use crate::workflows::readiness::{self, Expectations, Goal, Units};
use crate::workflows::redaction::Secrets;

const PLAN: &str = "plan the undoing";
const UNDONE: &str = "undone";
const RECOVERY_LIMIT: Duration = Duration::from_secs(4 * 60);

impl Reviser<'_> {
    /// Gives what is still wrong with the units that it changed back, if anything is.
    pub async fn undo(&self, outset: &Outset) -> Result<Option<Failure>, Failure> {
        let Self { instances, operation, place, course } = *self;
        let controller = &instances.controllers.get(&place.controller)?;
        let (model, secrets) = (controller.model(&place.uuid), self.secrets(outset));
        let deployer = Deployer::new(operation, &model, &instances.artifacts, &secrets);
        let failed = self.applier(&deployer, outset);
        if failed.has_begun_pruning() {
            return Err(Reason::ChangeNotPossible.because("it had begun to remove applications"));
        }

        let mut footprint = self.footprint(outset, &failed);
        let plan: Plan = if let Step::Done(plan) = operation.step(PLAN) {
            plan
        } else {
            let live = persist(operation, || super::observe(controller, place)).await?;
            let policy = Policy { prune: true, adopt: true };
            let plan = deployment::plan(&outset.snapshot, &live, &footprint, policy);
            let plan = plan.confined_to(&failed.touched());
            operation
                .commit(Update::new().warn("changing back what it changed").done(PLAN, &plan))
                .await;
            plan
        };
        // What is being undone may well be in error.
        let removal = UnitRemoval { force: true, ..course.manner.removal };
        let manner = Manner { force_refresh: true, removal };
        let undoing =
            Applier { wanted: &outset.snapshot, plan: &plan, manner, label: "undo", ..failed };
        undoing.build(false).await?;
        undoing.prune(false).await?;

        undoing.account(&mut footprint);
        undoing.confirm(&footprint).await?;
        footprint.revert_to(&outset.instance.footprint);
        let instance = Instance { footprint, ..self.instance(outset, outset.instance.state) };
        let revision = self.revision(outset, Standing::Undone);
        operation.commit(reviser::store(outset, &instance, &revision)?.done(UNDONE, &())).await;
        Ok(self.await_recovery(&model, &undoing.expectations(), &secrets).await.err())
    }

    /// Whether all has been changed back, and only the units' recovery may remain.
    pub fn is_undone(&self) -> bool {
        self.operation.has_begun(UNDONE)
    }

    /// Waits until the units have taken up what was changed back. They may not have been ready
    /// before the upgrade, so any state but an error will do.
    async fn await_recovery(
        &self,
        model: &Arc<Model>,
        expectations: &Expectations,
        secrets: &Secrets,
    ) -> Result<(), Failure> {
        if self.course.wait.skip || expectations.is_empty() {
            return Ok(());
        }
        let status = persist(self.operation, || model.status()).await?;
        let staying =
            expectations.applications().filter(|name| status.applications.contains_key(*name));
        let goal = Goal {
            units: staying.map(|name| (name.to_owned(), Units::AtLeast(0))).collect(),
            relations: Vec::new(),
            accept: ["active", "blocked", "waiting", "maintenance", "unknown"]
                .map(str::to_owned)
                .into(),
        };
        let wait =
            readiness::wait(self.operation, model, &goal, expectations, &self.course.wait, secrets);
        timeout(RECOVERY_LIMIT, wait).await.unwrap_or_else(|_| {
            let failure =
                Reason::Timeout.because(format!("they were not back after {RECOVERY_LIMIT:?}"));
            Err(self.operation.with_outstanding(failure))
        })
    }
}
