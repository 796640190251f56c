//! Relations within a model, and offers that carry them across models and controllers.

mod add;
mod consume;
mod offer;
mod removal;
mod remove;
mod remove_offer;
mod stop_consuming;

use formats::bundle::Endpoint;
use formats::listing;
use juju::status::Status;

pub use self::add::{AddRelation, AddRelationRequest};
pub use self::consume::{ConsumeOffer, ConsumeOfferRequest};
pub use self::offer::{CreateOffer, CreateOfferRequest};
pub use self::removal::{RemovalOptions, RemovalRequest};
pub use self::remove::RemoveRelation;
pub use self::remove_offer::RemoveOffer;
pub use self::stop_consuming::StopConsuming;
use super::Context;
use crate::failure::{Failure, Reason};
use crate::inventory::models::NamedModel;
use crate::{proto, views};

pub async fn list(
    context: &Context,
    model: &NamedModel,
    application: Option<&str>,
) -> Result<Vec<proto::RelationStatus>, Failure> {
    let model = model.open(&context.controllers).await?;
    let status = model.status().await?;
    if let Some(application) = application {
        require_relatable(&status, application, "application")?;
    }
    let wanted =
        status.relations.iter().filter(|found| application.is_none_or(|name| found.has(name)));
    Ok(wanted.map(views::relation).collect())
}

pub async fn offers(context: &Context, model: &NamedModel) -> Result<Vec<proto::Offer>, Failure> {
    let place = model.find(&context.controllers).await?;
    let offers = context.controllers.get(&place.controller)?.offers(&place.name).await?;
    Ok(offers.iter().map(offer::view).collect())
}

/// Requires an application or a consumed offer of that name.
fn require_relatable(status: &Status, name: &str, field: &'static str) -> Result<(), Failure> {
    let names = || status.applications.keys().chain(status.remote_applications.keys());
    if names().any(|known| known == name) {
        return Ok(());
    }
    let (model, known) = (&status.model.name, listing(names()));
    let message = format!("model {model} has no application {name:?} (it has: {known})");
    Err(Reason::ApplicationNotFound.because(message).in_field(field))
}

fn describe([first, second]: &[Endpoint; 2]) -> String {
    format!("relation {first} {second}")
}

/// The lock on a pair of applications, as a request may leave the endpoints to Juju. The
/// applications themselves are not locked, since a deployment may be waiting for this relation.
fn pair_lock(ends: &[Endpoint; 2]) -> String {
    let [first, second] = ends.each_ref().map(|end| &end.application);
    format!("relations of {} and {}", first.min(second), first.max(second))
}
