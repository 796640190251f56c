//! The seam between the two back ends of an instance.
//!
//! Each of these operations is two workflows under one name. A request says which of them it is
//! for, and so does its stored plan.

use std::marker::PhantomData;

use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::{Context, charts, instances};
use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::proto::Outcome;

pub type Install = Both<instances::Install, charts::Install>;
pub type Upgrade = Both<instances::Upgrade, charts::Upgrade>;
pub type Rollback = Both<instances::Rollback, charts::Rollback>;
pub type Adopt = Both<instances::Adopt, charts::Adopt>;
pub type Uninstall = Both<instances::Uninstall, charts::Uninstall>;
pub type SetInstanceLabels = Both<instances::SetInstanceLabels, charts::SetInstanceLabels>;

pub struct Both<J, H>(PhantomData<(J, H)>);

/// A plan for Juju is stored bare, as every release has stored it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum For<J, H> {
    Helm { helm: H },
    Juju(J),
}

impl<J: Workflow<Context>, H: Workflow<Context>> Workflow<Context> for Both<J, H> {
    const KIND: &'static str = J::KIND;
    type Request = For<J::Request, H::Request>;
    type Plan = For<J::Plan, H::Plan>;

    fn claim(context: &Context, request: &Self::Request) -> Result<Claim, Failure> {
        match request {
            For::Juju(request) => J::claim(context, request),
            For::Helm { helm } => H::claim(context, helm),
        }
    }

    async fn plan(
        context: &Context,
        id: &str,
        request: Self::Request,
    ) -> Result<Planned<Self::Plan>, Failure> {
        Ok(match request {
            For::Juju(request) => J::plan(context, id, request).await?.map(For::Juju),
            For::Helm { helm } => {
                H::plan(context, id, helm).boxed().await?.map(|helm| For::Helm { helm })
            }
        })
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Self::Plan,
    ) -> Result<Outcome, Failure> {
        match plan {
            For::Juju(plan) => J::run(context, operation, plan).await,
            For::Helm { helm } => H::run(context, operation, helm).boxed().await,
        }
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Self::Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        match plan {
            For::Juju(plan) => J::interrupted(context, operation, plan, why, failure).await,
            For::Helm { helm } => {
                H::interrupted(context, operation, helm, why, failure).boxed().await
            }
        }
    }
}
