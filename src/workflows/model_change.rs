//! What the smaller operations on a part of a model have in common.

use std::marker::PhantomData;
use std::sync::Arc;

use juju::Model;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{Outcome, outcome};

/// A request that serves as its own plan, so later versions must still read it.
pub trait ModelChange: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The RPC's name.
    const KIND: &'static str;

    /// The part of the model that it works on, which it locks once it has been checked.
    fn part(&self) -> String;

    /// Refuses what cannot work, and pins down what the request's names mean now.
    fn check(&mut self, _model: &Arc<Model>) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> impl Future<Output = Result<outcome::Result, Failure>> + Send;
}

/// The workflow of a [`ModelChange`].
pub struct InModel<C>(PhantomData<C>);

#[derive(Serialize, Deserialize)]
pub struct Plan<C> {
    place: FoundModel,
    change: C,
}

impl<C: ModelChange> Workflow<Context> for InModel<C> {
    const KIND: &'static str = C::KIND;
    type Request = (NamedModel, C);
    type Plan = Plan<C>;

    fn claim(_: &Context, (model, change): &Self::Request) -> Result<Claim, Failure> {
        Ok(model.claim(&change.part()))
    }

    async fn plan(
        context: &Context,
        _: &str,
        (model, mut change): Self::Request,
    ) -> Result<Planned<Plan<C>>, Failure> {
        let place = model.find(&context.controllers).await?;
        change.check(&place.open(&context.controllers)?).await?;
        Ok(Planned::locking([place.lock_on(&change.part())], Plan { place, change }))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan<C>,
    ) -> Result<Outcome, Failure> {
        Ok(plan.change.run(operation, &plan.place.open(&context.controllers)?).await?.into())
    }
}
