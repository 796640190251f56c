//! Install, Upgrade and Rollback, which differ only in how they come to their plan.

use crate::charts::{ChangeRequest, InstallRequest, Plan, UpgradeRequest};
use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::chart;
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

pub struct Install;
pub struct Upgrade;
pub struct Rollback;

impl Workflow<Context> for Install {
    const KIND: &'static str = "Install";
    type Request = InstallRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(chart::claim(&request.place.name)?.dry_run(request.policy.dry_run))
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        context.charts().plan_install(id, request).await
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Install(plan.run(context.charts(), operation).await?.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(context.charts(), operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Install(result.into()).into())
    }
}

impl Workflow<Context> for Upgrade {
    const KIND: &'static str = "Upgrade";
    type Request = UpgradeRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(chart::claim(&request.common.name)?.dry_run(request.common.policy.dry_run))
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        context.charts().plan_upgrade(id, request).await
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Upgrade(plan.run(context.charts(), operation).await?.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(context.charts(), operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Upgrade(result.into()).into())
    }
}

impl Workflow<Context> for Rollback {
    const KIND: &'static str = "Rollback";
    type Request = (ChangeRequest, Option<u32>);
    type Plan = Plan;

    fn claim(_: &Context, (request, _): &Self::Request) -> Result<Claim, Failure> {
        Ok(chart::claim(&request.name)?.dry_run(request.policy.dry_run))
    }

    async fn plan(
        context: &Context,
        _: &str,
        (request, revision): Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        context.charts().plan_rollback(request, revision).await
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Rollback(plan.run(context.charts(), operation).await?.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(context.charts(), operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Rollback(result.into()).into())
    }
}
