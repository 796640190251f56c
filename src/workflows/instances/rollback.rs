//! Rollback: bring an instance back to an earlier revision.

use super::Instances;
use super::record::Instance;
use super::reviser::Course;
use super::revising::{Plan, Revising};
use super::revision::{Kind, Standing};
use crate::failure::Failure;
use crate::operations::{Claim, Interruption, Operation, Planned, Workflow};
use crate::proto::{Outcome, outcome};
use crate::workflows::deployment::{Manner, Policy};

pub struct Rollback(pub(in crate::workflows) Instances);

pub struct RollbackRequest {
    pub common: Revising,
    pub revision: Option<u32>,
    pub keep_applications: bool,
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
