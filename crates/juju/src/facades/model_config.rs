//! A model's configuration.

use std::collections::BTreeMap;

use formats::values;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::wire::{Empty, Facade, Method, or_default};
use crate::{Error, Model};

const MODEL_CONFIG: Facade = Facade { name: "ModelConfig", versions: &[3, 4] };

const GET: Method = MODEL_CONFIG.method("ModelGet");
const SET: Method = MODEL_CONFIG.method("ModelSet");
const UNSET: Method = MODEL_CONFIG.method("ModelUnset");

/// A setting has no `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModelSetting {
    pub value: Value,
    pub source: String,
}

impl ModelSetting {
    /// Juju rewrites what it keeps as a list or a map, so only a plain value can be compared.
    pub fn shows(&self, given: &Value) -> bool {
        self.value.is_array() || self.value.is_object() || values::is_same(given, &self.value)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    #[serde(deserialize_with = "or_default")]
    config: BTreeMap<String, ModelSetting>,
}

impl Model {
    pub async fn settings(&self) -> Result<BTreeMap<String, ModelSetting>, Error> {
        Ok(self.link.read::<Settings>(GET, &json!({})).await?.config)
    }

    /// One text setting of the model, or `None` if it is unset or empty.
    pub async fn setting(&self, key: &str) -> Result<Option<String>, Error> {
        let settings = self.settings().await?;
        let text = settings.get(key).and_then(|setting| setting.value.as_str());
        Ok(text.filter(|text| !text.is_empty()).map(str::to_owned))
    }

    /// The space of an endpoint that is bound to none.
    pub async fn default_space(&self) -> Result<String, Error> {
        Ok(self.setting("default-space").await?.unwrap_or_else(|| "alpha".to_owned()))
    }

    pub async fn retries_hooks(&self) -> Result<bool, Error> {
        let settings = self.settings().await?;
        Ok(settings.get("automatically-retry-hooks").is_none_or(|setting| setting.value != false))
    }

    pub async fn set_settings(&self, values: &Map<String, Value>) -> Result<(), Error> {
        self.link.call::<Empty>(SET, &json!({"config": values})).await.map(drop)
    }

    pub async fn reset_settings(&self, keys: &[String]) -> Result<(), Error> {
        self.link.call::<Empty>(UNSET, &json!({"keys": keys})).await.map(drop)
    }
}
