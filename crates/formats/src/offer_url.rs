//! Parses and prints Juju's offer URLs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::names::{self, ModelName};

/// `[controller:][owner/]model.offer`. An `:endpoint` after it is dropped, as an offer is consumed whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OfferUrl {
    pub controller: Option<String>,
    pub model: ModelName,
    pub offer: String,
}

impl OfferUrl {
    /// Drops the controller's name from the URL if it equals `controller`.
    pub fn seen_from(mut self, controller: &str) -> Self {
        self.controller.take_if(|name| name == controller);
        self
    }
}

/// Splits the endpoint, if there is one, from the end of an offer's URL.
pub fn split_endpoint(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((url, endpoint)) if names::check_endpoint(endpoint).is_ok() => (url, Some(endpoint)),
        _ => (text, None),
    }
}

impl FromStr for OfferUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            // An owner's name may have dots, and an offer's has none.
            let (rest, offer) = split_endpoint(text).0.rsplit_once('.')?;
            names::check_application(offer).ok()?;
            let (controller, model) = match rest.split_once(':') {
                Some(("", _)) => return None,
                Some((controller, model)) => (Some(controller.to_owned()), model),
                None => (None, rest),
            };
            Some(Self { controller, model: model.parse().ok()?, offer: offer.to_owned() })
        };
        parse().ok_or("write [CONTROLLER:][OWNER/]MODEL.OFFER, as in admin/data.db")
    }
}

impl fmt::Display for OfferUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(controller) = &self.controller {
            write!(f, "{controller}:")?;
        }
        write!(f, "{}.{}", self.model, self.offer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_controller_and_the_owner_are_optional() {
        for good in ["data.db", "admin/data.db", "east:data.db", "a.b:j.doe@example.com/data.db"] {
            let url: OfferUrl = good.parse().unwrap();
            assert_eq!((&*url.model.name, &*url.offer, &*url.to_string()), ("data", "db", good));
        }
        assert_eq!("east:data.db:out".parse(), "east:data.db".parse::<OfferUrl>());
        assert_eq!(split_endpoint("east:data.db:out"), ("east:data.db", Some("out")));
        for bad in ["", "db", ".db", "data.", ":data.db", "/data.db", "data.db:", "a.b.c"] {
            assert!(bad.parse::<OfferUrl>().is_err(), "{bad}");
        }
    }
}
