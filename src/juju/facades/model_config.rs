//! A model's configuration.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::juju::wire::{Empty, Facade, Method, or_default};
use crate::juju::{Error, Model};

const MODEL_CONFIG: Facade = Facade { name: "ModelConfig", versions: &[3, 4] };

const GET: Method = MODEL_CONFIG.method("ModelGet");
const SET: Method = MODEL_CONFIG.method("ModelSet");
const UNSET: Method = MODEL_CONFIG.method("ModelUnset");

/// It has no `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModelSetting {
    pub value: Value,
    pub source: String,
}

impl Model {
    pub async fn settings(&self) -> Result<BTreeMap<String, ModelSetting>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reply {
            #[serde(deserialize_with = "or_default")]
            config: BTreeMap<String, ModelSetting>,
        }
        Ok(self.link.read::<Reply>(GET, &json!({})).await?.config)
    }

    /// One text setting of the model, or nothing if it is unset or empty.
    pub async fn setting(&self, key: &str) -> Result<Option<String>, Error> {
        let settings = self.settings().await?;
        let text = settings.get(key).and_then(|setting| setting.value.as_str());
        Ok(text.filter(|text| !text.is_empty()).map(str::to_owned))
    }

    /// The space of an endpoint that is bound to none.
    pub async fn default_space(&self) -> Result<String, Error> {
        Ok(self.setting("default-space").await?.unwrap_or_else(|| "alpha".to_owned()))
    }

    pub async fn set_settings(&self, values: &Map<String, Value>) -> Result<(), Error> {
        self.link.call::<Empty>(SET, &json!({"config": values})).await.map(drop)
    }

    pub async fn reset_settings(&self, keys: &[String]) -> Result<(), Error> {
        self.link.call::<Empty>(UNSET, &json!({"keys": keys})).await.map(drop)
    }
}
