//! CreateOffer: offer an application's endpoints, and never change an offer that exists.

use std::collections::BTreeSet;

use formats::listing;
use juju::{Controller, Offer};
use serde::{Deserialize, Serialize};

use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel, require_application};
use crate::proto::{CreateOfferResult, Outcome, outcome};
use crate::workflows::Context;
use crate::{proto, views};

const OFFER: &str = "offer";

pub struct CreateOffer;

pub struct CreateOfferRequest {
    pub model: NamedModel,
    pub name: String,
    pub application: String,
    pub endpoints: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    name: String,
    application: String,
    endpoints: BTreeSet<String>,
}

impl Plan {
    async fn namesake(&self, controller: &Controller) -> Result<Option<Offer>, juju::Error> {
        let offers = controller.offers(&self.place.name).await?;
        Ok(offers.into_iter().find(|offer| offer.offer_name == self.name))
    }

    fn require_same(&self, offer: &Offer) -> Result<(), Failure> {
        let endpoints: BTreeSet<_> = offer.endpoints.iter().map(|end| end.name.clone()).collect();
        if offer.application_name == self.application && endpoints == self.endpoints {
            return Ok(());
        }
        let Offer { offer_url, application_name, .. } = offer;
        let message = format!(
            "offer {offer_url} exists, for {} of {application_name}; \
             choose another name, or remove it first",
            listing(endpoints)
        );
        Err(Reason::OfferExists.because(message).in_field("name"))
    }
}

impl Workflow<Context> for CreateOffer {
    const KIND: &'static str = "CreateOffer";
    type Request = CreateOfferRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &CreateOfferRequest) -> Result<Claim, Failure> {
        Ok(request.model.claim(&format!("offer {}", request.name)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: CreateOfferRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let CreateOfferRequest { model, name, application, endpoints } = request;
        let place = model.find(&context.controllers).await?;
        let (controller, model) =
            (context.controllers.get(&place.controller)?, place.open(&context.controllers)?);
        require_application(&*model.status().await?, &application)?;
        let plan = Plan { place, name, application, endpoints };
        if let Some(namesake) = plan.namesake(&controller).await? {
            plan.require_same(&namesake)?;
        }
        Ok(Planned::locking([plan.place.lock_on(&format!("offer {}", plan.name))], plan))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { place, name, application, endpoints } = plan;
        let controller = context.controllers.get(&place.controller)?;
        let find = || operation.retry_read(|| plan.namesake(&controller));
        // Look for the offer again now that the lock is held, since Juju would replace an existing
        // one.
        let created = operation.has_begun(OFFER) || find().await?.is_none();
        if created {
            let look = || async { Ok(plan.namesake(&controller).await?.map(drop)) };
            let act = || controller.create_offer(&place.uuid, name, application, endpoints);
            operation
                .reconcile(OFFER, look, act)
                .await
                .map_err(|error| Failure::from(error).within(&format!("cannot offer {name}: ")))?;
        }
        let offer = find().await?.ok_or_else(|| {
            Reason::OfferNotFound
                .because(format!("offer {name} was removed as soon as it was made"))
        })?;
        plan.require_same(&offer)?;
        let offer = Some(view(&offer));
        Ok(outcome::Result::CreateOffer(CreateOfferResult { offer, created }).into())
    }
}

pub fn view(offer: &Offer) -> proto::Offer {
    let connections = offer.connections.iter().map(|connection| proto::OfferConnection {
        model_uuid: connection.model_uuid().to_owned(),
        user: connection.username.clone(),
        endpoint: connection.endpoint.clone(),
        relation_id: connection.relation_id,
        raw_state: connection.status.status.clone(),
    });
    proto::Offer {
        name: offer.offer_name.clone(),
        url: offer.offer_url.clone(),
        application: offer.application_name.clone(),
        endpoints: views::offered_endpoints(&offer.endpoints),
        connections: connections.collect(),
    }
}
