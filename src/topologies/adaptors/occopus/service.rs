//! One application's infrastructure, in Occopus's REST service.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::{NAME, Settings};
use crate::failure::Failure;
use crate::proto::TopologyNode;
use crate::topologies::adaptors::Subject;
use crate::topologies::adaptors::peer::{Error, Kind, Peer};

pub struct Infrastructure<'a> {
    pub id: String,
    peer: Peer<'a>,
}

#[derive(Deserialize)]
struct Listing {
    /// Occopus misspells this key.
    #[serde(alias = "infrastuctures")]
    infrastructures: Vec<String>,
}

#[derive(Deserialize)]
struct NodeReport {
    instances: BTreeMap<String, Instance>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance {
    state: Option<String>,
    /// One address, a list of addresses, or none yet.
    resource_address: Value,
}

impl<'a> Infrastructure<'a> {
    pub fn of(settings: &'a Settings, subject: &Subject<'a>) -> Self {
        let peer = Peer::new("Occopus", &settings.url, settings.timeout_seconds, subject);
        Self { id: format!("charmline-{}", subject.name), peer }
    }

    /// Searches the list, since other calls report an unknown id only in free text.
    pub async fn exists(&self) -> Result<bool, Failure> {
        let listing: Listing =
            self.peer.call(Method::GET, "/infrastructures/", None).await?.json()?;
        Ok(listing.infrastructures.contains(&self.id))
    }

    pub async fn attach(&self) -> Result<(), Failure> {
        Ok(self.order(self.peer, Method::POST, "/attach").await?)
    }

    /// Detaches an existing infrastructure. A refusal is taken to mean that it is already detached.
    /// If that is wrong, the later `attach` fails.
    pub async fn detach(&self) -> Result<(), Failure> {
        match self.order(self.peer, Method::POST, "/detach").await {
            Err(error) if error.kind != Kind::Refused => Err(error.failure),
            _ => Ok(()),
        }
    }

    pub async fn delete(&self, limit: Duration) -> Result<(), Failure> {
        Ok(self.order(Peer { limit, ..self.peer }, Method::DELETE, "").await?)
    }

    pub async fn machines(&self) -> Result<Vec<TopologyNode>, Failure> {
        let path = format!("/infrastructures/{}", self.id);
        let nodes: BTreeMap<String, NodeReport> =
            self.peer.call(Method::GET, &path, None).await?.json()?;
        let machines = nodes.into_iter().flat_map(|(node, report)| {
            report.instances.into_iter().map(move |(id, instance)| instance.report(id, &node))
        });
        Ok(machines.collect())
    }

    async fn order(&self, peer: Peer<'_>, method: Method, action: &str) -> Result<(), Error> {
        let path = format!("/infrastructures/{}{action}", self.id);
        peer.call(method, &path, None).await?.confirms("infraid", &self.id)
    }
}

impl Instance {
    fn report(self, id: String, node: &str) -> TopologyNode {
        let addresses = match self.resource_address {
            Value::Array(addresses) => addresses,
            address => vec![address],
        };
        TopologyNode {
            id,
            node: node.to_owned(),
            adaptor: NAME.to_owned(),
            raw_state: self.state.unwrap_or_default(),
            addresses: addresses.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        }
    }
}
