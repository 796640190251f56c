//! StopConsuming: remove a consumed offer with its relations, and wait until it is gone.

use formats::listing;
use juju::status::Relation;
use serde::{Deserialize, Serialize};

use super::removal::Remover;
use super::{RemovalOptions, RemovalRequest};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::FoundModel;
use crate::proto::{Outcome, StopConsumingResult, outcome};
use crate::workflows::Context;

pub struct StopConsuming;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    application: String,
    #[serde(rename = "manner")]
    removal: RemovalOptions,
}

impl Workflow<Context> for StopConsuming {
    const KIND: &'static str = "StopConsuming";
    type Request = RemovalRequest<String>;
    type Plan = Plan;

    fn claim(_: &Context, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(request
            .model
            .claim(&format!("consumed offer {}", request.what))
            .forced(request.removal.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let RemovalRequest { model, what: application, removal } = request;
        let place = model.find(&context.controllers).await?;
        let status = place.open(&context.controllers)?.status().await?;
        if !status.remote_applications.contains_key(&application) {
            let (model, known) = (&place.name, listing(status.remote_applications.keys()));
            let message =
                format!("model {model} consumes no offer as {application:?} (it has: {known})");
            return Err(Reason::OfferNotFound.because(message).in_field("application"));
        }
        Ok(Planned::locking(
            [place.lock_on(&format!("application {application}"))],
            Plan { place, application, removal },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { ref place, ref application, removal } = *plan;
        let (model, name) =
            (place.open(&context.controllers)?, format!("consumed offer {application}"));
        let gone = Remover { operation, model: model.clone(), name, removal }
            .remove(
                || model.stop_consuming(application, removal.force),
                |status| {
                    status.remote_applications.get(application)?;
                    let relations =
                        status.relations.iter().filter(|relation| relation.has(application));
                    Some(relations.flat_map(Relation::applications).collect())
                },
            )
            .await?;
        let application = application.clone();
        Ok(outcome::Result::StopConsuming(StopConsumingResult { application, gone }).into())
    }
}
