//! Bundles, read as Juju's command line reads them.
//!
//! A [`Draft`] merges the documents and overlays, and says which files they name. Checking it
//! against those files gives an [`Outline`], which is a [`Bundle`] if nothing is missing.

mod application;
mod charm_url;
mod check;
mod document;
mod draft;
mod findings;
mod merge;
mod outline;
mod parts;
mod placement;
mod provisions;
mod references;
mod wording;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::draft::{Draft, MAX_FILE_BYTES, Parameters, Text};
pub use self::findings::{Error, Purpose};
pub use self::outline::{Outline, PartialApplication};
pub use self::parts::{Audience, Host, Machine, Offer, Placement, Provisions, Resource};
pub use self::references::{Files, Reference, Use};
use super::listing;
use super::names::{self, Base};
use super::offer_url::OfferUrl;

pub const MAX_UNITS: u32 = 10_000;

#[derive(Debug, Default)]
pub struct Bundle {
    /// Whether the bundle says `bundle: kubernetes`.
    pub kubernetes: bool,
    pub applications: BTreeMap<String, Application>,
    pub machines: BTreeMap<String, Machine>,
    /// Each relation appears once, with its ends sorted. An end may name an entry of `saas`.
    pub relations: Vec<[Endpoint; 2]>,
    /// The offers that the bundle consumes, by their names in the model.
    pub saas: BTreeMap<String, OfferUrl>,
    /// Warnings about parts of the source that have no effect.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Application {
    pub charm: CharmSource,
    pub base: Option<Base>,
    pub units: u32,
    pub options: Map<String, Value>,
    pub trust: bool,
    pub resources: BTreeMap<String, Resource>,
    pub provisions: Provisions,
}

#[derive(Debug, PartialEq)]
pub enum CharmSource {
    /// A folder or archive, by its path among the source's files.
    Local(String),
    Charmhub(CharmhubCharm),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CharmhubCharm {
    pub name: String,
    pub channel: Option<String>,
    pub revision: Option<u32>,
}

impl CharmhubCharm {
    pub fn new(name: &str, channel: Option<String>, revision: Option<u32>) -> Result<Self, String> {
        if name.starts_with("cs:") {
            return Err(format!("{name:?} names the retired Charm Store; use its Charmhub name"));
        }
        let name = name.strip_prefix("ch:").unwrap_or(name);
        names::check_application(name)
            .map_err(|error| format!("{error}; a local charm's path starts with ./"))?;
        if revision.is_some() && channel.is_none() {
            return Err("a revision needs a channel too, for Juju to refresh from".to_owned());
        }
        Ok(Self { name: name.to_owned(), channel, revision })
    }
}

/// One end of a relation: `application` or `application:endpoint`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Endpoint {
    pub application: String,
    pub name: Option<String>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}:{name}", self.application),
            None => f.write_str(&self.application),
        }
    }
}
