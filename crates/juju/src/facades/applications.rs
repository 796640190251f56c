//! Operating an application that is deployed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::units::UnitRemoval;
use crate::wire::{Bulk, Empty, Facade, Method, entities, or_default, time};
use crate::{Error, Model, Refusal};

pub(super) const APPLICATION: Facade =
    Facade { name: "Application", versions: &[15, 19, 20, 21, 22] };

const LEADER: Method = APPLICATION.method("Leader");
const EXPOSE: Method = APPLICATION.method("Expose");
const UNEXPOSE: Method = APPLICATION.method("Unexpose");
const DESTROY: Method = APPLICATION.method("DestroyApplication");
const GET_METRICS: Method = Facade { name: "MetricsDebug", versions: &[2] }.method("GetMetrics");

#[derive(Serialize, Deserialize)]
pub struct Exposure {
    /// The endpoints to expose. An empty list means all.
    pub endpoints: Vec<String>,
    pub cidrs: Vec<String>,
    pub spaces: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metric {
    pub unit: String,
    pub key: String,
    pub value: String,
    #[serde(deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "time")]
    pub time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Leader {
    result: String,
    error: Option<Refusal>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Collected {
    #[serde(deserialize_with = "or_default")]
    metrics: Vec<Metric>,
}

impl Model {
    /// The leader unit, or `None` if none is elected or there is no such application.
    pub async fn leader(&self, application: &str) -> Result<Option<String>, Error> {
        let reply: Leader =
            self.link.read(LEADER, &json!({"tag": format!("application-{application}")})).await?;
        match reply.error {
            Some(refusal) if !refusal.is_not_found() => Err(refusal.of(LEADER.name)),
            _ => Ok(Some(reply.result).filter(|unit| !unit.is_empty())),
        }
    }

    /// The call is idempotent.
    pub async fn expose(&self, application: &str, exposure: &Exposure) -> Result<(), Error> {
        let Exposure { endpoints, cidrs, spaces } = exposure;
        let audience = json!({"expose-to-cidrs": cidrs, "expose-to-spaces": spaces});
        // The empty name stands for every endpoint.
        let names = endpoints.iter().map(String::as_str).chain(endpoints.is_empty().then_some(""));
        let exposed: Value = names.map(|name| (name, audience.clone())).collect();
        let params = json!({"application": application, "exposed-endpoints": exposed});
        self.link.call::<Empty>(EXPOSE, &params).await.map(drop)
    }

    /// Juju refuses an endpoint that is not exposed by name. An empty list means the
    /// whole application.
    pub async fn unexpose(&self, application: &str, endpoints: &[String]) -> Result<(), Error> {
        let params = json!({"application": application, "exposed-endpoints": endpoints});
        self.link.call::<Empty>(UNEXPOSE, &params).await.map(drop)
    }

    /// Only starts the removal. The call is idempotent while the application exists.
    pub async fn destroy_application(
        &self,
        application: &str,
        removal: UnitRemoval,
    ) -> Result<(), Error> {
        let argument = removal.argument("application-tag", format!("application-{application}"));
        let reply: Bulk<Empty> =
            self.link.call(DESTROY, &json!({"applications": [argument]})).await?;
        reply.only(DESTROY).map(drop)
    }

    pub async fn metrics(&self, application: &str) -> Result<Vec<Metric>, Error> {
        // The facade was removed during the 3.6 series, so checking the major version
        // is not enough.
        let session = self.link.session().await?;
        session.version(GET_METRICS.facade).map_err(|_| session.lacks("charm metrics"))?;
        let reply: Bulk<Collected> =
            self.link.read(GET_METRICS, &entities([format!("application-{application}")])).await?;
        Ok(reply.only(GET_METRICS)?.metrics)
    }
}
