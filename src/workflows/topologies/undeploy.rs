//! UndeployTopology: remove all that the adaptors made for an application.

use serde::{Deserialize, Serialize};

use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::proto::{Outcome, UndeployTopologyResult, outcome};
use crate::topologies::claim;
use crate::workflows::Context;

pub struct UndeployTopology;

#[derive(Serialize, Deserialize)]
pub struct UndeployRequest {
    pub name: String,
    pub force: bool,
    pub skip_wait: bool,
}

impl Workflow<Context> for UndeployTopology {
    const KIND: &'static str = "UndeployTopology";
    type Request = UndeployRequest;
    type Plan = UndeployRequest;

    fn claim(_: &Context, request: &UndeployRequest) -> Result<Claim, Failure> {
        Ok(claim(&request.name)?.forced(request.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: UndeployRequest,
    ) -> Result<Planned<Self::Plan>, Failure> {
        context.topologies.describe(&request.name, false).await?;
        Ok(request.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &UndeployRequest,
    ) -> Result<Outcome, Failure> {
        context.topologies.undeploy(operation, &plan.name, plan.skip_wait).await?;
        let result = UndeployTopologyResult { name: plan.name.clone() };
        Ok(outcome::Result::UndeployTopology(result).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &UndeployRequest,
        _: Interruption,
        failure: Failure,
    ) -> Outcome {
        context.topologies.settle(operation, &plan.name).await;
        match context.topologies.mark_failed(operation, &plan.name, &failure).await {
            Ok(()) => failure.into(),
            Err(bookkeeping) => failure.noting_unrecorded(bookkeeping).into(),
        }
    }
}
