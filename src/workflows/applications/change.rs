//! What all operations on one application have in common.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Address, Applications, Site};
use crate::failure::Failure;
use crate::operations::{Claim, Operation, Planned, Workflow, part_of};
use crate::proto::{Outcome, outcome};
use crate::workflows::controllers::model_lock;

/// A change that has been checked. It is stored in the plan, so later versions must still read it.
pub trait Change: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The RPC's name.
    const KIND: &'static str;
    const HOLDS_LOCK: bool = true;
    type Request: Send + Sync;

    fn takes_over(_request: &Self::Request) -> bool {
        false
    }

    /// This comes before the lock, so `run` reads again what another operation may have changed.
    fn plan(
        site: &Site<'_>,
        request: Self::Request,
    ) -> impl Future<Output = Result<Self, Failure>> + Send;

    fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> impl Future<Output = Result<outcome::Result, Failure>> + Send;
}

pub struct Changing<C> {
    pub(super) applications: Applications,
    pub(super) change: PhantomData<C>,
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

impl<C: Change> Workflow for Changing<C> {
    const KIND: &'static str = C::KIND;
    type Request = (Address, C::Request);
    type Plan = Plan<C>;

    fn claim(&self, (address, request): &Self::Request) -> Result<Claim, Failure> {
        let target = format!("{} in model {}", address.application, address.model);
        Ok(Claim { target, locks: Vec::new(), takes_over: C::takes_over(request) })
    }

    async fn plan(
        &self,
        _: &str,
        (address, request): Self::Request,
    ) -> Result<Planned<Plan<C>>, Failure> {
        let controllers = &self.applications.controllers;
        let controller = &controllers.get(&address.controller)?;
        let model = controllers.find_model(controller, &address.model).await?;
        let site = self.applications.site(controller.model(&model.uuid), &address.application);
        let change = C::plan(&site, request).await?;
        Ok(Planned::from(Plan {
            controller: controller.name().to_owned(),
            model: model.full_name(),
            model_uuid: model.uuid,
            application: address.application,
            change,
        }))
    }

    fn further_locks(&self, plan: &Plan<C>) -> Vec<String> {
        let model = model_lock(&plan.controller, &plan.model);
        let lock = part_of(&model, &format!("application {}", plan.application));
        C::HOLDS_LOCK.then_some(lock).into_iter().collect()
    }

    async fn run(&self, operation: &Operation, plan: &Plan<C>) -> Result<Outcome, Failure> {
        let controllers = &self.applications.controllers;
        let model = controllers.get(&plan.controller)?.model(&plan.model_uuid);
        let site = self.applications.site(model, &plan.application);
        Ok(plan.change.run(operation, &site).await?.into())
    }
}
