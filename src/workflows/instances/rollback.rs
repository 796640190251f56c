//! Rollback: bring an instance back to an earlier revision.

use super::actions::UpgradeActions;
use super::change::{ChangeRequest, Plan, Wanted};
use super::history::Counts;
use super::sources::check_saas;
use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::record::Instance;
use crate::inventory::instances::revision::{Kind, RevisionState};
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

pub struct Rollback;

pub struct RollbackRequest {
    pub common: ChangeRequest,
    pub revision: Option<u32>,
    pub keep_applications: bool,
}

impl Workflow<Context> for Rollback {
    const KIND: &'static str = "Rollback";
    type Request = RollbackRequest;
    type Plan = Plan;

    fn claim(context: &Context, request: &RollbackRequest) -> Result<Claim, Failure> {
        request.common.claim(context)
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: RollbackRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let RollbackRequest { common, revision, keep_applications } = request;
        let instances = &context.instances;
        let observed = common.observe(context).await?;
        let restores = match revision {
            Some(number) => number,
            None => previous(context, &observed.instance).await?,
        };
        let mut workload = instances.applied(&observed.instance, restores).await?.workload;
        check_saas(context, &observed.place.controller, &mut workload, &observed.live).await?;
        let wanted = Wanted {
            kind: Kind::Rollback { restores },
            workload,
            counts: Counts { reverts_failures: true, ..Counts::default() },
            prune: !keep_applications,
            adopt: false,
            // The usual reason to roll back is a charm that has put its units in error.
            force_refresh: true,
            actions: UpgradeActions::default(),
        };
        observed.into_plan(common, wanted)
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Rollback(plan.run(context, operation).await?.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(context, operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Rollback(result.into()).into())
    }
}

/// The last applied revision before the one that last changed the model, or zero if there is none.
async fn previous(context: &Context, instance: &Instance) -> Result<u32, Failure> {
    let mut all = context.instances.revisions(instance).await?;
    all.retain(|revision| revision.state != RevisionState::Undone);
    all.pop();
    Ok(all
        .iter()
        .rfind(|revision| revision.state == RevisionState::Applied)
        .map_or(0, |revision| revision.number))
}
