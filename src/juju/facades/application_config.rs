//! Reading and changing an application's configuration.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::applications::APPLICATION;
use crate::formats::constraints::Constraints;
use crate::juju::wire::{Bulk, Empty, Method, or_default};
use crate::juju::{Error, Model};

const GET: Method = APPLICATION.method("Get");
const SET: Method = APPLICATION.method("SetConfigs");
const UNSET: Method = APPLICATION.method("UnsetApplicationsConfig");
const SET_CONSTRAINTS: Method = APPLICATION.method("SetConstraints");
const MERGE_BINDINGS: Method = APPLICATION.method("MergeBindings");

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApplicationConfig {
    #[serde(rename = "config", deserialize_with = "or_default")]
    pub charm: BTreeMap<String, Setting>,
    /// Juju's own, such as `trust` and `juju-external-hostname`. They are set like the charm's.
    #[serde(rename = "application-config", deserialize_with = "or_default")]
    pub juju: BTreeMap<String, Setting>,
    #[serde(deserialize_with = "or_default")]
    pub constraints: Constraints,
    /// Spaces by endpoint. The empty name has the default.
    #[serde(rename = "endpoint-bindings", deserialize_with = "or_default")]
    pub bindings: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Setting {
    #[serde(rename = "type")]
    pub kind: String,
    pub description: String,
    pub source: String,
    pub default: Value,
    pub value: Value,
}

impl Setting {
    pub fn is_users(&self) -> bool {
        self.source == "user"
    }
}

impl Model {
    pub async fn application_config(&self, application: &str) -> Result<ApplicationConfig, Error> {
        self.link.read(GET, &json!({"application": application})).await
    }

    /// Safe to repeat.
    pub async fn set_options(
        &self,
        application: &str,
        options: &Map<String, Value>,
    ) -> Result<(), Error> {
        let argument = json!({"application": application, "config": config_strings(options)});
        self.link.call::<Bulk<Empty>>(SET, &json!({"Args": [argument]})).await?.only(SET).map(drop)
    }

    /// Safe to repeat.
    pub async fn reset_options(&self, application: &str, keys: &[String]) -> Result<(), Error> {
        let argument = json!({"application": application, "options": keys});
        self.link
            .call::<Bulk<Empty>>(UNSET, &json!({"Args": [argument]}))
            .await?
            .only(UNSET)
            .map(drop)
    }

    /// Replaces them all, for the units that are yet to come. Safe to repeat.
    pub async fn set_constraints(
        &self,
        application: &str,
        constraints: &Constraints,
    ) -> Result<(), Error> {
        let params = json!({"application": application, "constraints": constraints});
        self.link.call::<Empty>(SET_CONSTRAINTS, &params).await.map(drop)
    }

    /// Changes only the endpoints that it names. Safe to repeat.
    pub async fn bind(
        &self,
        application: &str,
        bindings: &BTreeMap<String, String>,
    ) -> Result<(), Error> {
        let tag = format!("application-{application}");
        let params = json!({"args": [{"application-tag": tag, "bindings": bindings}]});
        self.link.call::<Bulk<Empty>>(MERGE_BINDINGS, &params).await?.only(MERGE_BINDINGS).map(drop)
    }
}

/// Juju parses each by the charm's declared type. 4.0 takes no YAML after the deployment.
pub(super) fn config_strings(options: &Map<String, Value>) -> Value {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    options.iter().map(|(key, value)| (key, text(value))).collect()
}
