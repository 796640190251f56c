//! What all operations on one application have in common.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Address, ApplicationRef};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::models::FoundModel;
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

/// A change that has been checked. It is stored in the plan, so later versions must still read it.
pub trait Change: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The RPC's name.
    const KIND: &'static str;
    const HOLDS_LOCK: bool = true;
    type Request: Send + Sync;

    fn takes_over(_request: &Self::Request) -> bool {
        false
    }

    /// Planning precedes the lock, so `run` must read again what another operation may have
    /// changed.
    fn plan(
        target: &ApplicationRef<'_>,
        request: Self::Request,
    ) -> impl Future<Output = Result<Self, Failure>> + Send;

    fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> impl Future<Output = Result<outcome::Result, Failure>> + Send;
}

#[derive(Serialize, Deserialize)]
pub struct Plan<C> {
    controller: String,
    /// Written `owner/name`.
    model: String,
    model_uuid: String,
    application: String,
    change: C,
}

impl<C: Change> Workflow<Context> for C {
    const KIND: &'static str = <C as Change>::KIND;
    type Request = (Address, <C as Change>::Request);
    type Plan = Plan<C>;

    fn claim(_: &Context, (address, request): &Self::Request) -> Result<Claim, Failure> {
        let target = format!("{} in model {}", address.application, address.model);
        Ok(Claim::on(target).forced(C::takes_over(request)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        (address, request): Self::Request,
    ) -> Result<Planned<Plan<C>>, Failure> {
        let target = ApplicationRef::find(context, &address).await?;
        let change = <C as Change>::plan(&target, request).await?;
        let lock =
            C::HOLDS_LOCK.then(|| target.place.lock_on(&format!("application {}", target.name)));
        let FoundModel { controller, name: model, uuid: model_uuid } = target.place;
        Ok(Planned::locking(
            lock,
            Plan { controller, model, model_uuid, application: address.application, change },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan<C>,
    ) -> Result<Outcome, Failure> {
        let place = FoundModel {
            controller: plan.controller.clone(),
            name: plan.model.clone(),
            uuid: plan.model_uuid.clone(),
        };
        let target = ApplicationRef::new(context, place, &plan.application)?;
        Ok(plan.change.run(operation, &target).await?.into())
    }
}
