//! Relations, and how Juju works out the endpoints that a request leaves unnamed.

use std::collections::BTreeMap;

use formats::charm::{Charm, Endpoint, Role};
use jiff::Timestamp;

use super::{Application, Lifecycle};
use crate::Series;
use crate::error::{Error, Result};

/// Every charm provides this endpoint without declaring it.
pub const IMPLICIT: &str = "juju-info";
/// The endpoint and interface between two placeholders, when the request names neither.
const UNNAMED: &str = "placeholder";

pub struct Relation {
    pub id: u32,
    /// One for a peer relation; otherwise the requirer, then the provider.
    pub ends: Vec<End>,
    pub lifecycle: Lifecycle,
    pub created: Timestamp,
    /// What has been published, by the name of a unit or an application.
    pub bags: BTreeMap<String, Bag>,
}

#[derive(Clone, Default)]
pub struct Bag {
    pub values: BTreeMap<String, String>,
    /// Counts its changes.
    pub version: u64,
}

#[derive(Clone, Debug)]
pub struct End {
    pub application: String,
    pub name: String,
    pub endpoint: Endpoint,
}

/// An application, and the endpoint that the request names on it.
pub struct Side<'a> {
    pub application: &'a str,
    pub endpoint: Option<&'a str>,
    /// A placeholder has no list, since it takes any endpoint.
    pub ends: Option<Vec<End>>,
    pub is_subordinate: bool,
    pub lifecycle: Lifecycle,
}

impl<'a> Side<'a> {
    pub fn of(application: &'a Application, endpoint: Option<&'a str>) -> Self {
        let ends = End::declared_by(application).chain([End::implicit(&application.name)]);
        Self {
            application: &application.name,
            endpoint,
            ends: application.code.local().map(|_| ends.collect()),
            is_subordinate: application.is_subordinate(),
            lifecycle: application.lifecycle,
        }
    }

    pub fn covers(&self, end: &End) -> bool {
        end.application == self.application && self.endpoint.is_none_or(|name| name == end.name)
    }
}

impl Relation {
    /// A unit's data begins with its addresses.
    pub fn data_of(&self, owner: &str, series: Series) -> BTreeMap<String, String> {
        let addresses = [
            ("egress-subnets", "127.0.0.1/32"),
            ("ingress-address", "127.0.0.1"),
            ("private-address", "127.0.0.1"),
        ];
        let given = addresses.into_iter().filter(|(key, _)| {
            owner.contains('/') && (series < Series::V4_0 || *key != "private-address")
        });
        let first = || given.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        self.bags.get(owner).map_or_else(first, |bag| bag.values.clone())
    }

    pub fn key(&self) -> String {
        key_of(&self.ends)
    }

    pub fn joins(&self, ends: &[End]) -> bool {
        ends.iter().all(|end| self.ends.iter().any(|own| own.is_same(end)))
    }

    pub fn is_container_scoped(&self) -> bool {
        self.ends.iter().any(|end| end.endpoint.container_scoped)
    }

    pub fn scope(&self) -> &'static str {
        if self.is_container_scoped() { "container" } else { "global" }
    }

    /// The application's own end and the far one, which between peers are the same.
    pub fn seen_from(&self, application: &str) -> Option<(&End, &End)> {
        let own = self.ends.iter().find(|end| end.application == application)?;
        let far = self.ends.iter().find(|end| end.application != application);
        Some((own, far.unwrap_or(own)))
    }
}

impl Bag {
    pub fn replace(&mut self, values: BTreeMap<String, String>) {
        self.version += u64::from(values != self.values);
        self.values = values;
    }
}

impl End {
    pub fn role(&self) -> &'static str {
        match self.endpoint.role {
            Role::Provider => "provider",
            Role::Requirer => "requirer",
            Role::Peer => "peer",
        }
    }

    /// Every end that the application's charm declares.
    pub fn declared_by(application: &Application) -> impl Iterator<Item = Self> {
        let charm = application.code.local().into_iter();
        charm.flat_map(|charm| Self::all_of(&application.name, &charm.declared))
    }

    pub fn all_of(application: &str, charm: &Charm) -> impl Iterator<Item = Self> {
        charm.endpoints.iter().map(|(name, endpoint)| Self {
            application: application.to_owned(),
            name: name.clone(),
            endpoint: endpoint.clone(),
        })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.application == other.application && self.name == other.name
    }

    pub fn implicit(application: &str) -> Self {
        Self::invented(application, IMPLICIT, Role::Provider, IMPLICIT)
    }

    pub fn is_implicit(&self) -> bool {
        self.name == IMPLICIT && self.endpoint.role == Role::Provider
    }

    pub fn invented(application: &str, name: &str, role: Role, interface: &str) -> Self {
        let endpoint = Endpoint { role, interface: interface.to_owned(), container_scoped: false };
        Self { application: application.to_owned(), name: name.to_owned(), endpoint }
    }

    fn fits(&self, other: &Self) -> bool {
        self.endpoint.role != other.endpoint.role
            && self.endpoint.interface == other.endpoint.interface
    }
}

pub fn key_of(ends: &[End]) -> String {
    let ends: Vec<_> = ends.iter().map(|end| format!("{}:{}", end.application, end.name)).collect();
    ends.join(" ")
}

/// Finds the two ends that a request means: the requirer, then the provider.
pub fn infer(first: &Side, second: &Side) -> Result<Vec<End>> {
    let mut ends = match (&first.ends, &second.ends) {
        _ if first.application == second.application => return Err(no_relations()),
        (Some(_), Some(_)) => between_declared(first, second)?,
        (Some(_), None) => with_placeholder(first, second)?,
        (None, Some(_)) => with_placeholder(second, first)?,
        (None, None) => {
            let interface = first.endpoint.or(second.endpoint).unwrap_or(UNNAMED);
            [(first, Role::Requirer), (second, Role::Provider)].map(|(side, role)| {
                End::invented(side.application, side.endpoint.unwrap_or(interface), role, interface)
            })
        }
    };
    ends.sort_by_key(|end| end.endpoint.role != Role::Requirer);
    Ok(ends.into())
}

fn between_declared(first: &Side, second: &Side) -> Result<[End; 2]> {
    let has_subordinate = first.is_subordinate || second.is_subordinate;
    let others = candidates(second)?;
    let mut pairs = Vec::new();
    for end in candidates(first)? {
        let fitting = others.iter().filter(|other| end.fits(other));
        pairs.extend(fitting.map(|other| [end.clone(), other.clone()]));
    }
    pairs.retain(|pair| has_subordinate || pair.iter().all(|end| !end.endpoint.container_scoped));

    // The implicit endpoint gives way to a declared one.
    let is_declared = |pair: &[End; 2]| !pair.iter().any(End::is_implicit);
    if pairs.iter().any(is_declared) {
        pairs.retain(is_declared);
    }
    if pairs.len() > 1 {
        let keys: Vec<String> = pairs.iter().map(|pair| format!("{:?}", key_of(pair))).collect();
        let asked = format!("{} {}", first.application, second.application);
        let message = format!("ambiguous relation: {asked:?} could refer to {}", keys.join("; "));
        return Err(Error::new(message));
    }
    pairs.pop().ok_or_else(no_relations)
}

/// The placeholder mirrors the local charm's endpoint of the same name, or else its first.
fn with_placeholder(local: &Side, placeholder: &Side) -> Result<[End; 2]> {
    let name = placeholder.endpoint;
    let candidates = candidates(local)?;
    let namesake = candidates
        .iter()
        .find(|end| name.is_some_and(|name| end.name == name || end.endpoint.interface == name));
    let end = namesake.or(candidates.first()).ok_or_else(no_relations)?;
    let role = if end.endpoint.role == Role::Provider { Role::Requirer } else { Role::Provider };
    let name = name.unwrap_or(&end.name);
    Ok([end.clone(), End::invented(placeholder.application, name, role, &end.endpoint.interface)])
}

fn candidates(side: &Side) -> Result<Vec<End>> {
    let mut ends = side.ends.clone().unwrap_or_default();
    if let Some(name) = side.endpoint {
        ends.retain(|end| end.name == name);
        if ends.is_empty() {
            let application = side.application;
            return Err(Error::new(format!(
                "application {application:?} has no {name:?} relation"
            )));
        }
    }
    ends.retain(|end| end.endpoint.role != Role::Peer);
    Ok(ends)
}

fn no_relations() -> Error {
    Error::new("no relations found")
}
