//! Uninstall.

use crate::charts::{RemovalPlan, RemovalRequest};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::chart;
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

pub struct Uninstall;

impl Workflow<Context> for Uninstall {
    const KIND: &'static str = "Uninstall";
    type Request = RemovalRequest;
    type Plan = RemovalPlan;

    fn claim(_: &Context, request: &RemovalRequest) -> Result<Claim, Failure> {
        Ok(chart::claim(&request.name)?.forced(request.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: RemovalRequest,
    ) -> Result<Planned<RemovalPlan>, Failure> {
        context.charts().plan_removal(request).await
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &RemovalPlan,
    ) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Uninstall(plan.run(context.charts(), operation).await?).into())
    }
}
