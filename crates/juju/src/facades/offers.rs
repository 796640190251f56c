//! Offering endpoints to other models, and consuming such offers.

use std::cmp::Ordering;

use formats::offer_url::OfferUrl;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::applications::APPLICATION;
use crate::status::{Detail, OfferedEndpoint};
use crate::wire::{Bulk, Empty, Facade, Method, or_default};
use crate::{Controller, Error, Model};

const OFFERS: Facade = Facade { name: "ApplicationOffers", versions: &[4, 5, 6] };
/// From this version on, a filter's `model-qualifier` replaces its `owner-name`.
const QUALIFIED: u32 = 6;
/// Each level includes the levels before it.
const ACCESS_LEVELS: [&str; 3] = ["read", "consume", "admin"];

const CREATE: Method = OFFERS.method("Offer");
const LIST: Method = OFFERS.method("ListApplicationOffers");
const DESTROY: Method = OFFERS.method("DestroyOffers");
const MODIFY_ACCESS: Method = OFFERS.method("ModifyOfferAccess");
const CONSUME_DETAILS: Method = OFFERS.method("GetConsumeDetails");
const CONSUME: Method = APPLICATION.method("Consume");
const DESTROY_CONSUMED: Method = APPLICATION.method("DestroyConsumedApplications");

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Offer {
    pub offer_name: String,
    pub offer_url: String,
    pub application_name: String,
    #[serde(deserialize_with = "or_default")]
    pub endpoints: Vec<OfferedEndpoint>,
    #[serde(deserialize_with = "or_default")]
    pub connections: Vec<OfferConnection>,
    #[serde(deserialize_with = "or_default")]
    pub users: Vec<OfferUser>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct OfferUser {
    pub user: String,
    pub access: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct OfferConnection {
    pub username: String,
    pub endpoint: String,
    pub relation_id: u32,
    #[serde(deserialize_with = "or_default")]
    pub status: Detail,
    source_model_tag: String,
}

impl OfferConnection {
    pub fn model_uuid(&self) -> &str {
        self.source_model_tag.strip_prefix("model-").unwrap_or(&self.source_model_tag)
    }
}

/// What one controller hands out for another to consume an offer. Its macaroon is a credential.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ConsumeDetails {
    #[serde(deserialize_with = "or_default")]
    offer: Map<String, Value>,
    macaroon: Option<Value>,
    external_controller: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Offers {
    #[serde(deserialize_with = "or_default")]
    results: Vec<Offer>,
}

impl Controller {
    /// The offers of a model, written `owner/name`.
    pub async fn offers(&self, model: &str) -> Result<Vec<Offer>, Error> {
        let (owner, model) = model.split_once('/').unwrap_or((self.user(), model));
        let qualified = self.link.session().await?.version(OFFERS)? >= QUALIFIED;
        let owner_key = if qualified { "model-qualifier" } else { "owner-name" };
        let params = json!({"Filters": [{owner_key: owner, "model-name": model}]});
        Ok(self.link.read::<Offers>(LIST, &params).await?.results)
    }

    /// Before Juju 4, this replaces an offer of the same name, so check for one first.
    pub async fn create_offer(
        &self,
        model_uuid: &str,
        name: &str,
        application: &str,
        endpoints: impl IntoIterator<Item = &String>,
    ) -> Result<(), Error> {
        let aliases: Value = endpoints.into_iter().map(|name| (name, name.as_str())).collect();
        let params = json!({"Offers": [{
            "model-tag": format!("model-{model_uuid}"),
            "offer-name": name,
            "application-name": application,
            "endpoints": aliases,
        }]});
        self.link.call::<Bulk<Empty>>(CREATE, &params).await?.only(CREATE).map(drop)
    }

    pub async fn remove_offer(&self, url: &str, force: bool) -> Result<(), Error> {
        let params = json!({"offer-urls": [url], "force": force});
        self.link.call::<Bulk<Empty>>(DESTROY, &params).await?.only(DESTROY).map(drop)
    }

    /// Gives a user just this access to an offer, or none. Juju refuses to grant what a user has,
    /// so `offer` must be freshly read.
    pub async fn set_offer_access(
        &self,
        offer: &Offer,
        user: &str,
        access: Option<&str>,
    ) -> Result<(), Error> {
        let rank = |access: &str| ACCESS_LEVELS.iter().position(|level| *level == access);
        let has = offer
            .users
            .iter()
            .find(|grantee| grantee.user == user)
            .and_then(|grantee| rank(&grantee.access));
        let wanted = access.and_then(rank);
        // Revoking a level leaves the one below it.
        let (action, level) = match (wanted.cmp(&has), wanted) {
            (Ordering::Greater, Some(wanted)) => ("grant", wanted),
            (Ordering::Less, wanted) => ("revoke", wanted.map_or(0, |level| level + 1)),
            _ => return Ok(()),
        };
        let params = json!({"changes": [{
            "offer-url": offer.offer_url,
            "user-tag": format!("user-{user}"),
            "action": action,
            "access": ACCESS_LEVELS[level],
        }]});
        self.link.call::<Bulk<Empty>>(MODIFY_ACCESS, &params).await?.only(MODIFY_ACCESS).map(drop)
    }

    /// Looks the offer up on this controller, ignoring any controller that the URL names.
    pub async fn consume_details(&self, url: &OfferUrl) -> Result<ConsumeDetails, Error> {
        let local = OfferUrl { controller: None, ..url.clone() };
        let params = json!({"offer-urls": {"offer-urls": [local.to_string()]}});
        let reply: Bulk<ConsumeDetails> = self.link.read(CONSUME_DETAILS, &params).await?;
        reply.only(CONSUME_DETAILS)
    }
}

impl Model {
    /// Adds an offer under the name `application`. Status will show it with `url`.
    pub async fn consume(
        &self,
        details: &ConsumeDetails,
        url: &OfferUrl,
        application: &str,
    ) -> Result<(), Error> {
        let session = self.link.session().await?;
        let mut argument = details.offer.clone();
        // An offer from 2.9 has spaces and bindings, which later series do not have.
        if session.major() > 2 {
            argument.retain(|key, _| !matches!(key.as_str(), "spaces" | "bindings"));
        }
        let additions = [
            ("offer-url", Some(url.to_string().into())),
            ("application-alias", Some(application.into())),
            ("macaroon", details.macaroon.clone()),
            ("external-controller", details.external_controller.clone()),
        ];
        argument.extend(
            additions.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))),
        );
        let reply: Bulk<Empty> = session.call(CONSUME, &json!({"args": [argument]})).await?;
        reply.only(CONSUME).map(drop)
    }

    /// Only starts the removal.
    pub async fn stop_consuming(&self, application: &str, force: bool) -> Result<(), Error> {
        let argument =
            json!({"application-tag": format!("application-{application}"), "force": force});
        let reply: Bulk<Empty> =
            self.link.call(DESTROY_CONSUMED, &json!({"applications": [argument]})).await?;
        reply.only(DESTROY_CONSUMED).map(drop)
    }
}
