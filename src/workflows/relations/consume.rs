//! ConsumeOffer: give an offer, from this controller or another, a name in a model.

use std::sync::Arc;

use formats::offer_url::OfferUrl;
use juju::status::Status;
use juju::{Controller, Refusal};
use serde::{Deserialize, Serialize};

use crate::caller::{self, Scope};
use crate::engine::{Claim, Operation, Planned, Step, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{ConsumeOfferResult, Outcome, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::workflows::Context;

const CONSUME: &str = "consume";

pub struct ConsumeOffer;

pub struct ConsumeOfferRequest {
    pub model: NamedModel,
    pub url: OfferUrl,
    pub application: String,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    /// The URL always names the owner, and names a controller only if that is not the consuming
    /// one.
    url: OfferUrl,
    application: String,
}

impl Plan {
    /// Whether the model consumes the offer under this name. It is an error if the name is
    /// otherwise taken.
    fn is_consumed(&self, status: &Status) -> Result<bool, Failure> {
        let Self { place, url, application } = self;
        let is_ours = |other: &str| {
            other.parse().is_ok_and(|other: OfferUrl| other.seen_from(&place.controller) == *url)
        };
        let holder = match status.remote_applications.get(application) {
            Some(remote) if !remote.is_alive() => "an offer that is being removed".to_owned(),
            Some(remote) if is_ours(&remote.offer_url) => return Ok(true),
            Some(remote) => format!("offer {}", remote.offer_url),
            None if status.applications.contains_key(application) => "an application".to_owned(),
            None => return Ok(false),
        };
        let message = format!(
            "in model {}, {application} is the name of {holder}; set `application` to another",
            place.name
        );
        Err(Reason::ApplicationExists.because(message).in_field("application"))
    }

    fn failure(&self, error: juju::Error) -> Failure {
        if error.is(Refusal::is_not_found) {
            let message = format!("there is no offer {} ({error})", self.url);
            return Reason::OfferNotFound.because(message).in_field("url");
        }
        Failure::from(error).within(&format!("cannot consume {}: ", self.url))
    }
}

fn source(
    context: &Context,
    place: &FoundModel,
    url: &OfferUrl,
) -> Result<Arc<Controller>, Failure> {
    let name = url.controller.as_ref().unwrap_or(&place.controller);
    context.controllers.get(name).map_err(|failure| failure.in_field("url"))
}

impl Workflow<Context> for ConsumeOffer {
    const KIND: &'static str = "ConsumeOffer";
    type Request = ConsumeOfferRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &ConsumeOfferRequest) -> Result<Claim, Failure> {
        Ok(request.model.claim(&format!("{} as {}", request.url, request.application)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: ConsumeOfferRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let ConsumeOfferRequest { model, mut url, application } = request;
        let place = model.find(&context.controllers).await?;
        caller::authorise(Scope::Offering(url.model.name.clone()))
            .map_err(|it| it.in_field("url"))?;
        let source = source(context, &place, &url)?;
        // The model is not looked up, since a user who may consume its offer need not see it.
        url.model.owner.get_or_insert_with(|| source.user().to_owned());
        let plan = Plan { url: url.seen_from(&place.controller), place, application };
        source.consume_details(&plan.url).await.map_err(|error| plan.failure(error))?;
        plan.is_consumed(&*plan.place.open(&context.controllers)?.status().await?)?;
        Ok(Planned::locking(
            [plan.place.lock_on(&format!("application {}", plan.application))],
            plan,
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { place, url, application } = plan;
        let (source, model) = (source(context, place, url)?, place.open(&context.controllers)?);
        let created = operation.has_begun(CONSUME)
            || !plan.is_consumed(&*operation.retry_read(|| model.status()).await?)?;
        if created && !matches!(operation.step(CONSUME), Step::Done(())) {
            // Fetch the details again, so that the credential in them is never stored in the plan.
            let details = operation.retry_read(|| source.consume_details(url)).await;
            let details = details.map_err(|error| plan.failure(error))?;
            let look = || async {
                Ok(matches!(plan.is_consumed(&*model.status().await?), Ok(true)).then_some(()))
            };
            let act = || model.consume(&details, url, application);
            operation.reconcile(CONSUME, look, act).await.map_err(|error| plan.failure(error))?;
            let missing = || async {
                Ok(missing_unless(look().await?.is_some(), format!("the offer as {application}")))
            };
            confirm(operation, missing).await?;
        }
        let (application, url) = (application.clone(), url.to_string());
        Ok(outcome::Result::ConsumeOffer(ConsumeOfferResult { application, url, created }).into())
    }
}
