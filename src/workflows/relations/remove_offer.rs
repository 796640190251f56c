//! RemoveOffer: withdraw an offer, and wait until it is gone.

use std::sync::Arc;

use formats::listing;
use serde::{Deserialize, Serialize};

use super::removal::Remover;
use super::{Manner, RemovalRequest};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Workflow};
use crate::proto::{Outcome, RemoveOfferResult, outcome};
use crate::workflows::controllers::Controllers;
use crate::workflows::models::FoundModel;

pub struct RemoveOffer(pub(super) Arc<Controllers>);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    name: String,
    url: String,
    manner: Manner,
}

impl Workflow for RemoveOffer {
    const KIND: &'static str = "RemoveOffer";
    type Request = RemovalRequest<String>;
    type Plan = Plan;

    fn claim(&self, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(request.model.claim(&format!("offer {}", request.what), request.manner.force))
    }

    async fn plan(&self, _: &str, request: Self::Request) -> Result<Planned<Plan>, Failure> {
        let RemovalRequest { model, what: name, manner } = request;
        let place = model.find(&self.0).await?;
        let offers = self.0.get(&place.controller)?.offers(&place.name).await?;
        let Some(offer) = offers.iter().find(|offer| offer.offer_name == name) else {
            let known = listing(offers.iter().map(|offer| &offer.offer_name));
            let message = format!("model {} has no offer {name:?} (it has: {known})", place.name);
            return Err(Reason::OfferNotFound.because(message).in_field("name"));
        };
        if !offer.connections.is_empty() && !manner.force {
            let models = listing(offer.connections.iter().map(|relation| relation.model_uuid()));
            return Err(Reason::OfferInUse.because(format!(
                "other models are related to offer {name} ({models}); \
                 remove those relations, or set `force`"
            )));
        }
        Ok(Plan { place, name, url: offer.offer_url.clone(), manner }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.place.lock_on(&format!("offer {}", plan.name))]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { ref place, ref name, ref url, manner } = *plan;
        let (controller, model) = (self.0.get(&place.controller)?, place.open(&self.0)?);
        let gone = Remover { operation, model, name: format!("offer {name}"), manner }
            .remove(
                || controller.remove_offer(url, manner.force),
                |status| Some(vec![&status.offers.get(name)?.application_name]),
            )
            .await?;
        Ok(outcome::Result::RemoveOffer(RemoveOfferResult { url: url.clone(), gone }).into())
    }
}
