//! RemoveOffer: withdraw an offer, and wait until it is gone.

use formats::listing;
use serde::{Deserialize, Serialize};

use super::removal::Remover;
use super::{RemovalOptions, RemovalRequest};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::FoundModel;
use crate::proto::{Outcome, RemoveOfferResult, outcome};
use crate::workflows::Context;

pub struct RemoveOffer;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    name: String,
    url: String,
    #[serde(rename = "manner")]
    removal: RemovalOptions,
}

impl Workflow<Context> for RemoveOffer {
    const KIND: &'static str = "RemoveOffer";
    type Request = RemovalRequest<String>;
    type Plan = Plan;

    fn claim(_: &Context, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(request.model.claim(&format!("offer {}", request.what)).forced(request.removal.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let RemovalRequest { model, what: name, removal } = request;
        let place = model.find(&context.controllers).await?;
        let offers = context.controllers.get(&place.controller)?.offers(&place.name).await?;
        let Some(offer) = offers.iter().find(|offer| offer.offer_name == name) else {
            let known = listing(offers.iter().map(|offer| &offer.offer_name));
            let message = format!("model {} has no offer {name:?} (it has: {known})", place.name);
            return Err(Reason::OfferNotFound.because(message).in_field("name"));
        };
        if !offer.connections.is_empty() && !removal.force {
            let models = listing(offer.connections.iter().map(|relation| relation.model_uuid()));
            return Err(Reason::OfferInUse.because(format!(
                "other models are related to offer {name} ({models}); \
                 remove those relations, or set `force`"
            )));
        }
        Ok(Planned::locking(
            [place.lock_on(&format!("offer {name}"))],
            Plan { place, name, url: offer.offer_url.clone(), removal },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { ref place, ref name, ref url, removal } = *plan;
        let (controller, model) =
            (context.controllers.get(&place.controller)?, place.open(&context.controllers)?);
        let gone = Remover { operation, model, name: format!("offer {name}"), removal }
            .remove(
                || controller.remove_offer(url, removal.force),
                |status| Some(vec![&status.offers.get(name)?.application_name]),
            )
            .await?;
        Ok(outcome::Result::RemoveOffer(RemoveOfferResult { url: url.clone(), gone }).into())
    }
}
