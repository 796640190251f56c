//! Making, finding, sharing and removing offers.

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::names;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Method::Plain;
use super::{Call, Facade, Socket, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Access, Connection, Grants, Model, Offer, State};
use crate::users::ADMIN;

pub const FACADE: Facade = Facade {
    name: "ApplicationOffers",
    socket: Socket::Controller,
    versions: |series| match series {
        Series::V2_9 => &[1, 2, 3, 4],
        Series::V3_6 => &[4, 5],
        Series::V4_0 => &[5, 6],
    },
    methods: &[
        ("DestroyOffers", Plain(destroy)),
        ("GetConsumeDetails", Plain(consume_details)),
        ("ListApplicationOffers", Plain(list)),
        ("ModifyOfferAccess", Plain(modify_access)),
        ("Offer", Plain(offer_all)),
    ],
};

/// From this version on, a filter has a `model-qualifier` in place of an `owner-name`.
const QUALIFIED: u32 = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddAll {
    offers: Vec<Add>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Add {
    model_tag: String,
    offer_name: String,
    application_name: String,
    application_description: String,
    endpoints: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filters {
    filters: Vec<Filter>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Filter {
    owner_name: String,
    model_qualifier: String,
    model_name: String,
    offer_name: String,
    application_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Urls<T: Default> {
    offer_urls: T,
    force: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccessChanges {
    changes: Vec<AccessChange>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct AccessChange {
    offer_url: String,
    user_tag: String,
    action: String,
    access: String,
}

fn offer_all(call: &Call) -> Result<Value> {
    let AddAll { offers } = call.params()?;
    if offers.len() != 1 && call.series() >= Series::V4_0 {
        return Err(Error::new(format!("expected exactly one offer, got {}", offers.len())));
    }
    Ok(wire::results(offers, |asked| {
        let model = call.controller().model(wire::untag("model", &asked.model_tag)?)?;
        call.check_acts_for(&model.owner)?;
        model.update(|state| offer(state, asked, &model)).map(|()| json!({}))
    }))
}

fn offer(state: &mut State, mut asked: Add, model: &Model) -> Result<()> {
    let is_4_0 = model.series >= Series::V4_0;
    // 4.0 has no aliases, and reads each key as the endpoint's name.
    if is_4_0 {
        asked.endpoints.iter_mut().for_each(|(alias, endpoint)| endpoint.clone_from(alias));
    }
    let Add { offer_name, application_name: application, application_description, .. } = asked;
    let name = if offer_name.is_empty() { application.clone() } else { offer_name };
    let refuse = |error: Error| error.context(format!("cannot add application offer {name:?}"));
    let ends = state.offered_ends(&application, &asked.endpoints).map_err(refuse)?;
    if names::check_application(&name).is_err() {
        return Err(refuse(Error::not_valid(format!("offer name {name:?}"))));
    }
    if let Some(earlier) = state.offers.get(&name).filter(|_| is_4_0) {
        let endpoints = earlier.ends.iter().map(|end| &end.name);
        if earlier.application == application && endpoints.eq(asked.endpoints.keys()) {
            return Ok(());
        }
        let message = format!("offer {name:?} already exists, updating offers is not supported");
        return Err(Error::coded("bad request", message));
    }
    let (uuid, grants) = match state.offers.remove(&name) {
        Some(earlier) => (earlier.uuid, earlier.grants),
        None => (Uuid::new_v4().to_string(), Grants::for_owner(&model.owner)),
    };
    let description = application_description;
    state.offers.insert(name, Offer { uuid, application, description, ends, grants });
    Ok(())
}

fn modify_access(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<AccessChanges>()?.changes, |asked| {
        let (model, name) = locate(call, &asked.offer_url)?;
        let (user, access) = (wire::untag("user", &asked.user_tag)?, Access::named(&asked.access)?);
        let user = user.strip_suffix("@local").unwrap_or(user);
        model.update(|state| {
            let grants = &mut state.offers.get_mut(name).ok_or_else(|| missing(name))?.grants;
            match asked.action.as_str() {
                "grant" => grants.grant(user, access)?,
                "revoke" => grants.revoke(user, access)?,
                action => return Err(Error::new(format!("unknown action {action:?}"))),
            }
            Ok(json!({}))
        })
    }))
}

fn list(call: &Call) -> Result<Value> {
    let Filters { filters } = call.params()?;
    if filters.is_empty() {
        return Err(Error::new("at least one offer filter is required"));
    }
    let mut found = BTreeMap::new();
    for filter in filters {
        if filter.model_name.is_empty() {
            return Err(Error::new("application offer filter must specify a model name"));
        }
        let is_qualified = call.request.version >= QUALIFIED;
        let owner = if is_qualified { &filter.model_qualifier } else { &filter.owner_name };
        let model = model_named(call, owner, &filter.model_name)?;
        let state = model.read();
        for (name, offer) in state.offers.iter().filter(|(name, offer)| filter.matches(name, offer))
        {
            let mut described = describe(&model, name, offer);
            let connections = model.connections.to(offer);
            described["application-name"] = json!(offer.application);
            described["charm-url"] = json!(state.application(&offer.application)?.origin.url);
            described["connections"] = connections.iter().map(describe_connection).collect();
            found.insert(url_of(&model, name), wire::omit_empty(described, &["connections"]));
        }
    }
    Ok(json!({"results": wire::null_if_empty(found.into_values().collect())}))
}

impl Filter {
    /// Juju reads the offer's name as a regular expression. The sandbox supports only
    /// `^name$` and plain text.
    fn matches(&self, name: &str, offer: &Offer) -> bool {
        let exact = self.offer_name.strip_prefix('^').and_then(|rest| rest.strip_suffix('$'));
        exact.map_or_else(|| name.contains(&self.offer_name), |exact| name == exact)
            && (self.application_name.is_empty() || self.application_name == offer.application)
    }
}

fn destroy(call: &Call) -> Result<Value> {
    let Urls::<Vec<String>> { offer_urls, force } = call.params()?;
    Ok(wire::results(offer_urls, |url| {
        let (model, name) = locate(call, &url)?;
        let removed = model.update(|state| {
            let relations = model.connections.to(find(state, name)?).len();
            if relations > 0 && !force {
                let plural = if relations == 1 { "" } else { "s" };
                return Err(Error::new(format!(
                    "cannot delete application offer {name:?}: offer has {relations} relation{plural}"
                )));
            }
            Ok(state.offers.remove(name))
        })?;
        if let Some(offer) = removed {
            for consumer in call.controller().models() {
                consumer.update(|state| state.lose_offer(&offer.uuid));
            }
        }
        Ok(json!({}))
    }))
}

fn consume_details(call: &Call) -> Result<Value> {
    let controller = call.controller();
    let urls = call.params::<Urls<Urls<Vec<String>>>>()?.offer_urls.offer_urls;
    Ok(wire::results(urls, |url| {
        if url.split_once(':').is_some_and(|(source, _)| !source.contains('.')) {
            return Err(Error::not_supported("query for non-local application offers"));
        }
        let (model, name) = locate(call, &url)?;
        let mut offer = describe(&model, name, find(&model.read(), name)?);
        if call.series() >= Series::V4_0 {
            offer["users"] = Value::Null;
        }
        Ok(json!({
            "offer": wire::omit_empty(offer, &["users"]),
            // The value has a macaroon's shape, and nothing ever checks it.
            "macaroon": {
                "caveats": [{"cid": format!("declared source-model-uuid {}", model.uuid)}],
                "location": format!("juju model {}", model.uuid),
                "identifier": "sandbox",
                "signature": "0".repeat(64),
            },
            "external-controller": {
                "controller-tag": format!("controller-{}", controller.uuid),
                "controller-alias": "",
                "addrs": *controller.addresses.lock(),
                "ca-cert": controller.ca_certificate,
            },
        }))
    }))
}

/// Reads `[controller:][owner/]model.offer[:endpoint]` as a model and an offer's name.
fn locate<'a>(call: &Call, url: &'a str) -> Result<(Arc<Model>, &'a str)> {
    let path = url.split(':').find_map(|part| part.rsplit_once('.'));
    let (model, name) = path.ok_or_else(|| Error::not_valid(format!("offer URL {url:?}")))?;
    let (owner, model) = model.split_once('/').unwrap_or(("", model));
    Ok((model_named(call, owner, model)?, name))
}

fn model_named(call: &Call, owner: &str, name: &str) -> Result<Arc<Model>> {
    let owner = if owner.is_empty() { call.user() } else { owner };
    let found = call.controller().find_model(|model| model.owner == owner && model.name == name);
    let model = found.ok_or_else(|| Error::not_found(format!("model \"{owner}/{name}\"")))?;
    call.check_acts_for(owner).map(|()| model)
}

fn find<'a>(state: &'a State, name: &str) -> Result<&'a Offer> {
    state.offers.get(name).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> Error {
    Error::not_found(format!("application offer {name:?}"))
}

fn url_of(model: &Model, offer: &str) -> String {
    format!("{}/{}.{offer}", model.owner, model.name)
}

fn describe(model: &Model, name: &str, offer: &Offer) -> Value {
    let users = offer.grants.iter().map(|(user, access)| {
        let display_name = if user == ADMIN { ADMIN } else { "" };
        json!({"user": user, "display-name": display_name, "access": access.name()})
    });
    json!({
        "source-model-tag": format!("model-{}", model.uuid),
        "offer-uuid": offer.uuid,
        "offer-url": url_of(model, name),
        "offer-name": name,
        "application-description": offer.description,
        "endpoints": Value::from_iter(offer.ends.iter().map(wire::remote_endpoint)),
        "users": Value::from_iter(users),
    })
}

fn describe_connection(connection: &Connection) -> Value {
    json!({
        "source-model-tag": format!("model-{}", connection.model_uuid),
        "relation-id": connection.relation,
        "username": ADMIN,
        "endpoint": connection.endpoint,
        "status": {"status": "joined", "info": "", "since": connection.since},
        "ingress-subnets": null,
    })
}
