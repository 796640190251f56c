//! Changes back what a failed atomic upgrade changed, and nothing else.

use super::record::Instance;
use super::reviser::{self, Outset, Reviser};
use super::revision::Standing;
use crate::failure::{Failure, Reason};
use crate::juju::UnitRemoval;
use crate::operations::{Step, Update};
use crate::workflows::deployment::{self, Applier, Deployer, Manner, Plan, Policy};
use crate::workflows::persistence::persist;

const PLAN: &str = "plan the undoing";

impl Reviser<'_> {
    pub async fn undo(&self, outset: &Outset) -> Result<(), Failure> {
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
        footprint.revert_to(&outset.instance.footprint);
        let instance = Instance { footprint, ..self.instance(outset, outset.instance.state) };
        let revision = self.revision(outset, Standing::Undone);
        operation.commit(reviser::store(outset, &instance, &revision)?).await;
        Ok(())
    }
}
