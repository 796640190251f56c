//! Offers, and the applications that stand for consumed ones. No unit is seen across models: a
//! relation to an offer is a record, which the offering model only counts.

use std::collections::{BTreeMap, HashMap};

use formats::charm::Role;
use formats::names;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::relation::Side;
use super::{End, Grants, Lifecycle, State, Status};
use crate::error::{Error, Result};

pub struct Offer {
    pub uuid: String,
    pub application: String,
    pub description: String,
    /// The offered endpoints, each under the name that consumers know it by.
    pub ends: Vec<End>,
    pub grants: Grants,
}

pub struct RemoteApplication {
    pub offer_uuid: String,
    pub offer_url: String,
    pub ends: Vec<End>,
    pub status: Status,
    pub lifecycle: Lifecycle,
}

/// A consumer's relation to an offer.
#[derive(Clone)]
pub struct Connection {
    pub offer_uuid: String,
    pub model_uuid: String,
    pub relation: u32,
    pub endpoint: String,
    pub since: Timestamp,
}

/// Every model's connections, by its UUID, so that no model has to lock another to count its own.
#[derive(Default)]
pub struct Connections(Mutex<HashMap<String, Vec<Connection>>>);

impl Connections {
    pub fn to(&self, offer: &Offer) -> Vec<Connection> {
        let all = self.0.lock();
        all.values()
            .flatten()
            .filter(|connection| connection.offer_uuid == offer.uuid)
            .cloned()
            .collect()
    }

    pub(super) fn publish(&self, model_uuid: &str, state: &State) {
        let connections = state.remote_applications.iter().flat_map(|(name, remote)| {
            state.relations.values().filter_map(move |relation| {
                Some(Connection {
                    offer_uuid: remote.offer_uuid.clone(),
                    model_uuid: model_uuid.to_owned(),
                    relation: relation.id,
                    endpoint: relation.seen_from(name)?.0.name.clone(),
                    since: relation.created,
                })
            })
        });
        match connections.collect::<Vec<_>>() {
            none if none.is_empty() => self.0.lock().remove(model_uuid),
            connections => self.0.lock().insert(model_uuid.to_owned(), connections),
        };
    }
}

impl RemoteApplication {
    pub(super) fn side<'a>(&self, name: &'a str, endpoint: Option<&'a str>) -> Side<'a> {
        let ends = Some(self.ends.clone());
        Side { application: name, endpoint, ends, is_subordinate: false, lifecycle: self.lifecycle }
    }
}

impl State {
    /// `endpoints` gives the charm's names by their aliases. A placeholder provides each, with an
    /// interface of the same name.
    pub fn offered_ends(
        &self,
        name: &str,
        endpoints: &BTreeMap<String, String>,
    ) -> Result<Vec<End>> {
        let application = self.application(name)?;
        application.check_alive()?;
        let ends = endpoints.iter().map(|(alias, endpoint)| {
            let end = match Side::of(application, None).ends {
                Some(ends) => ends.into_iter().find(|end| end.name == *endpoint),
                None => Some(End::invented(name, endpoint, Role::Provider, endpoint)),
            };
            let missing =
                || Error::new(format!("application {name:?} has no {endpoint:?} relation"));
            Ok(End { name: alias.clone(), ..end.ok_or_else(missing)? })
        });
        ends.collect()
    }

    /// Consuming the same offer under the same name again changes nothing.
    pub fn consume(&mut self, name: &str, remote: RemoteApplication) -> Result<()> {
        let refuse =
            |error: Error| Err(error.context(format!("cannot add saas application {name:?}")));
        if let Err(error) = self.check_alive() {
            return refuse(error);
        } else if names::check_application(name).is_err() {
            return refuse(Error::not_valid(format!("name {name:?}")));
        } else if self.applications.contains_key(name) {
            return refuse(Error::already_exists("local application with same name"));
        }
        match self.remote_applications.get(name) {
            None => drop(self.remote_applications.insert(name.to_owned(), remote)),
            Some(same) if same.offer_uuid == remote.offer_uuid && same.lifecycle.is_alive() => {}
            Some(_) => return refuse(Error::already_exists("saas application")),
        }
        Ok(())
    }

    /// Updates a consuming model after an offer is removed.
    pub fn lose_offer(&mut self, offer_uuid: &str) {
        let remotes = self.remote_applications.iter_mut();
        for (name, remote) in remotes.filter(|(_, remote)| remote.offer_uuid == offer_uuid) {
            remote.status = Status::new("terminated", "offer has been removed");
            let related =
                self.relations.values_mut().filter(|relation| relation.seen_from(name).is_some());
            related.for_each(|relation| relation.lifecycle.destroy(None));
        }
    }
}
