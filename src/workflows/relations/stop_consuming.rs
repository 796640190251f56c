//! StopConsuming: remove a consumed offer with its relations, and wait until it is gone.

use std::sync::Arc;

use formats::listing;
use juju::status::Relation;
use serde::{Deserialize, Serialize};

use super::removal::Remover;
use super::{Manner, RemovalRequest};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Workflow};
use crate::proto::{Outcome, StopConsumingResult, outcome};
use crate::workflows::controllers::Controllers;
use crate::workflows::models::FoundModel;

pub struct StopConsuming(pub(super) Arc<Controllers>);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    application: String,
    manner: Manner,
}

impl Workflow for StopConsuming {
    const KIND: &'static str = "StopConsuming";
    type Request = RemovalRequest<String>;
    type Plan = Plan;

    fn claim(&self, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(request.model.claim(&format!("consumed offer {}", request.what), request.manner.force))
    }

    async fn plan(&self, _: &str, request: Self::Request) -> Result<Planned<Plan>, Failure> {
        let RemovalRequest { model, what: application, manner } = request;
        let place = model.find(&self.0).await?;
        let status = place.open(&self.0)?.status().await?;
        if !status.remote_applications.contains_key(&application) {
            let (model, known) = (&place.name, listing(status.remote_applications.keys()));
            let message =
                format!("model {model} consumes no offer as {application:?} (it has: {known})");
            return Err(Reason::OfferNotFound.because(message).in_field("application"));
        }
        Ok(Plan { place, application, manner }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.place.lock_on(&format!("application {}", plan.application))]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { ref place, ref application, manner } = *plan;
        let (model, name) = (place.open(&self.0)?, format!("consumed offer {application}"));
        let gone = Remover { operation, model: model.clone(), name, manner }
            .remove(
                || model.stop_consuming(application, manner.force),
                |status| {
                    status.remote_applications.get(application)?;
                    let relations = status.relations.iter().filter(|it| it.has(application));
                    Some(relations.flat_map(Relation::applications).collect())
                },
            )
            .await?;
        let application = application.clone();
        Ok(outcome::Result::StopConsuming(StopConsumingResult { application, gone }).into())
    }
}
