//! Deploying and relating applications.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::formats::bundle::CharmhubCharm;
use crate::formats::names::Base;
use crate::formats::yaml;
use crate::juju::wire::{Bulk, Empty, Facade, Method, or_default};
use crate::juju::{Error, Model, Refusal};

const APPLICATION: Facade = Facade { name: "Application", versions: &[19, 20, 21, 22] };

const DEPLOY: Method = APPLICATION.method("Deploy");
const DEPLOY_FROM_REPOSITORY: Method = APPLICATION.method("DeployFromRepository");
const ADD_RELATION: Method = APPLICATION.method("AddRelation");
const LEADER: Method = APPLICATION.method("Leader");

pub struct Deployment<'a> {
    pub application: &'a str,
    pub charm: CharmOrigin<'a>,
    pub units: u32,
    pub options: &'a Map<String, Value>,
    pub trust: bool,
}

pub enum CharmOrigin<'a> {
    /// A charm that [`Model::upload_charm`] has put on the controller.
    Uploaded { url: &'a str, base: &'a Base, architecture: &'a str },
    /// A charm that the controller resolves and downloads.
    Charmhub { charm: &'a CharmhubCharm, base: Option<&'a Base> },
}

impl Model {
    pub async fn deploy(&self, deployment: &Deployment<'_>) -> Result<(), Error> {
        let Deployment { application, units, trust, .. } = *deployment;
        let config = config_yaml(application, deployment.options)?;
        match deployment.charm {
            CharmOrigin::Uploaded { url, base, architecture } => {
                let mut argument = json!({
                    "application": application,
                    "charm-url": url,
                    // The controller takes the revision from the URL.
                    "charm-origin": {"source": "local", "type": "charm", "architecture": architecture, "base": wire_base(base)},
                    "num-units": units,
                    "config-yaml": config,
                });
                if trust {
                    argument["config"] = json!({"trust": "true"});
                }
                let reply: Bulk<Empty> =
                    self.link.call(DEPLOY, &json!({"applications": [argument]})).await?;
                reply.only(DEPLOY).map(drop)
            }
            CharmOrigin::Charmhub { charm, base } => {
                let mut argument = json!({
                    "CharmName": charm.name,
                    "ApplicationName": application,
                    "num-units": units,
                    "ConfigYAML": config,
                    "Trust": trust,
                });
                let pins = [
                    ("channel", charm.channel.clone().map(Value::from)),
                    ("revision", charm.revision.map(Value::from)),
                    ("base", base.map(wire_base)),
                ];
                for (key, pin) in pins {
                    if let Some(pin) = pin {
                        argument[key] = pin;
                    }
                }
                let reply: Bulk<Findings> =
                    self.link.call(DEPLOY_FROM_REPOSITORY, &json!({"Args": [argument]})).await?;
                reply.only(DEPLOY_FROM_REPOSITORY)?.into_result()
            }
        }
    }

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

/// YAML is the one form of config that keeps types, and that both ways to deploy take.
fn config_yaml(application: &str, options: &Map<String, Value>) -> Result<String, Error> {
    if options.is_empty() {
        return Ok(String::new());
    }
    yaml::write(&json!({application: options}))
        .map_err(|error| Error::Malformed { method: DEPLOY.name, cause: error.to_string() })
}

fn wire_base(base: &Base) -> Value {
    json!({"name": base.name, "channel": base.channel})
}

/// `DeployFromRepository` lists all that is wrong, instead of giving one error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Findings {
    #[serde(rename = "Errors", deserialize_with = "or_default")]
    errors: Vec<Option<Refusal>>,
}

impl Findings {
    fn into_result(self) -> Result<(), Error> {
        let merged = self.errors.into_iter().flatten().reduce(|first, next| Refusal {
            message: format!("{}; {}", first.message, next.message),
            ..first
        });
        merged.map_or(Ok(()), |refusal| Err(refusal.of(DEPLOY_FROM_REPOSITORY.name)))
    }
}
