//! DeployTopology: deploy a new application, and undo it if that fails.

use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::proto::{Outcome, outcome};
use crate::topologies::{DeployRequest, Plan, Rollout, claim};
use crate::workflows::Context;

pub struct DeployTopology;

impl Workflow<Context> for DeployTopology {
    const KIND: &'static str = "DeployTopology";
    type Request = DeployRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &DeployRequest) -> Result<Claim, Failure> {
        Ok(claim(&request.name)?.dry_run(request.dry_run))
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: DeployRequest,
    ) -> Result<Planned<Plan>, Failure> {
        context.topologies.plan_deployment(id, request).await
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let rollout = Rollout { topologies: &context.topologies, operation, plan };
        Ok(outcome::Result::DeployTopology(operation.apply_or_undo(&rollout).await?.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let rollout = Rollout { topologies: &context.topologies, operation, plan };
        match operation.end_interrupted(&rollout, why, failure).await {
            Ok(result) => outcome::Result::DeployTopology(result.into()).into(),
            Err(failure) => failure.into(),
        }
    }
}
