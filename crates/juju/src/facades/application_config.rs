//! Reading and changing an application's configuration.

use std::collections::BTreeMap;

use formats::constraints::Constraints;
use formats::values;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::applications::APPLICATION;
use crate::wire::{Bulk, Empty, Method, or_default};
use crate::{Error, Model};

const GET: Method = APPLICATION.method("Get");
const SET: Method = APPLICATION.method("SetConfigs");
const UNSET: Method = APPLICATION.method("UnsetApplicationsConfig");
const SET_CONSTRAINTS: Method = APPLICATION.method("SetConstraints");

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApplicationConfig {
    #[serde(rename = "config", deserialize_with = "or_default")]
    pub charm: BTreeMap<String, Setting>,
    /// Juju's own settings, such as `trust` and `juju-external-hostname`. They are set like the
    /// charm's options.
    #[serde(rename = "application-config", deserialize_with = "or_default")]
    pub juju: BTreeMap<String, Setting>,
    #[serde(deserialize_with = "or_default")]
    pub constraints: Constraints,
    /// Spaces by endpoint. The empty name holds the default space.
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

impl ApplicationConfig {
    pub fn is_trusted(&self) -> bool {
        self.juju.get("trust").is_some_and(|setting| setting.value == true)
    }

    /// The keys among `options` whose values differ from this configuration's.
    pub fn lacking<'a>(&self, options: &'a Map<String, Value>) -> Vec<&'a str> {
        let shown = |key, value| self.setting(key).is_some_and(|setting| setting.shows(value));
        options
            .iter()
            .filter(|(key, value)| !shown(key, value))
            .map(|option| option.0.as_str())
            .collect()
    }

    /// The keys among `keys` that a user has set.
    pub fn set_among<'a>(&self, keys: &'a [String]) -> Vec<&'a str> {
        let keys = keys.iter().map(String::as_str);
        keys.filter(|key| self.setting(key).is_some_and(Setting::is_users)).collect()
    }

    /// Whether resetting `keys` would change a value.
    pub fn differs_from_default(&self, keys: &[String]) -> bool {
        keys.iter()
            .filter_map(|key| self.setting(key))
            .any(|setting| setting.value != setting.default)
    }

    fn setting(&self, key: &str) -> Option<&Setting> {
        self.charm.get(key).or_else(|| self.juju.get(key))
    }
}

impl Setting {
    fn shows(&self, given: &Value) -> bool {
        values::is_same(given, &self.value)
    }

    pub fn is_users(&self) -> bool {
        self.source == "user"
    }
}

impl Model {
    pub async fn application_config(&self, application: &str) -> Result<ApplicationConfig, Error> {
        self.link.read(GET, &json!({"application": application})).await
    }

    /// Sets the given options, and leaves the others. The call is idempotent.
    pub async fn set_options(
        &self,
        application: &str,
        options: &Map<String, Value>,
    ) -> Result<(), Error> {
        let argument = json!({"application": application, "config": config_strings(options)});
        self.link.call::<Bulk<Empty>>(SET, &json!({"Args": [argument]})).await?.only(SET).map(drop)
    }

    /// Resets options to their defaults. The call is idempotent.
    pub async fn reset_options(&self, application: &str, keys: &[String]) -> Result<(), Error> {
        let argument = json!({"application": application, "options": keys});
        self.link
            .call::<Bulk<Empty>>(UNSET, &json!({"Args": [argument]}))
            .await?
            .only(UNSET)
            .map(drop)
    }

    /// Replaces all constraints, which affects only future units. The call is idempotent.
    pub async fn set_constraints(
        &self,
        application: &str,
        constraints: &Constraints,
    ) -> Result<(), Error> {
        let params = json!({"application": application, "constraints": constraints});
        self.link.call::<Empty>(SET_CONSTRAINTS, &params).await.map(drop)
    }
}

/// Juju parses each string by the option's declared type. 4.0 takes no YAML after deployment.
fn config_strings(options: &Map<String, Value>) -> Value {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    options.iter().map(|(key, value)| (key, text(value))).collect()
}
