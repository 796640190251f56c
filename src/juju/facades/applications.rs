//! Operating an application that is deployed.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::juju::wire::{Empty, Facade, Method};
use crate::juju::{Error, Model, Refusal};

pub(super) const APPLICATION: Facade =
    Facade { name: "Application", versions: &[15, 19, 20, 21, 22] };

const ADD_RELATION: Method = APPLICATION.method("AddRelation");
const LEADER: Method = APPLICATION.method("Leader");

impl Model {
    /// Relates two endpoints, each written `application` or `application:endpoint`.
    pub async fn relate(&self, endpoints: [String; 2]) -> Result<(), Error> {
        self.link.call::<Empty>(ADD_RELATION, &json!({"endpoints": endpoints})).await.map(drop)
    }

    /// The leading unit, or nothing if none is elected or there is no such application.
    pub async fn leader(&self, application: &str) -> Result<Option<String>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reply {
            result: String,
            error: Option<Refusal>,
        }
        let reply: Reply =
            self.link.read(LEADER, &json!({"tag": format!("application-{application}")})).await?;
        match reply.error {
            Some(refusal) if !refusal.is_not_found() => Err(refusal.of(LEADER.name)),
            _ => Ok(Some(reply.result).filter(|unit| !unit.is_empty())),
        }
    }
}

/// Juju parses each by the charm's declared type. 4.0 takes no YAML after the deployment.
pub(super) fn config_strings(options: &Map<String, Value>) -> Value {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    options.iter().map(|(key, value)| (key, text(value))).collect()
}
