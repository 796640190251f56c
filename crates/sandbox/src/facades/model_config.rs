//! A model's configuration.

use formats::names::Base;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, key_manager, origin, store};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::Model;

pub const FACADE: Facade = Facade {
    name: "ModelConfig",
    socket: Socket::Either,
    versions: |series| match series {
        Series::V2_9 => &[1, 2, 3],
        Series::V3_6 => &[3],
        Series::V4_0 => &[3, 4],
    },
    methods: &[
        (
            "GetModelConstraints",
            Plain(|call| Ok(json!({"constraints": call.model.read().constraints}))),
        ),
        ("ModelGet", Plain(model_get)),
        ("ModelSet", Plain(model_set)),
        ("ModelUnset", Plain(model_unset)),
        ("SetModelConstraints", Plain(super::constraints::set_for_model)),
    ],
};

const IMMUTABLE: [&str; 4] = ["agent-version", "name", "type", "uuid"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    config: Map<String, Value>,
    keys: Vec<String>,
}

fn model_set(call: &Call) -> Result<Value> {
    call.check_acts_for(&call.model.owner)?;
    let Change { mut config, .. } = call.params()?;
    let keys = config.remove(key_manager::SETTING).map(|setting| key_manager::keys_in(&setting));
    if keys.is_some() && call.series() > Series::V2_9 {
        return Err(call.coded_on_4_0("not valid", Error::new("authorized-keys cannot be set")));
    }
    let current = values(&call.model);
    let checked = config.into_iter().map(|(key, value)| {
        let value = match (current.get(&key), value) {
            (Some(old), new) if IMMUTABLE.contains(&key.as_str()) && *old != new => {
                let error = Error::new(format!("cannot change {key} from {old} to {new}"));
                return Err(call.coded_on_4_0("not valid", error));
            }
            (Some(Value::Bool(_)), Value::String(text)) => (text.parse::<bool>().map(Value::from))
                .map_err(|_| Error::new(format!("{key}: expected bool, got string({text:?})")))?,
            (_, value) => value,
        };
        Ok((key, value))
    });
    let checked = checked.collect::<Result<Vec<_>>>()?;
    call.model.update(|state| {
        if let Some(keys) = keys {
            state.ssh_keys = keys;
        }
        call.model.config.lock().extend(checked);
    });
    Ok(json!({}))
}

fn model_unset(call: &Call) -> Result<Value> {
    call.check_acts_for(&call.model.owner)?;
    let Change { keys, .. } = call.params()?;
    if let Some(key) = keys.iter().find(|key| IMMUTABLE.contains(&key.as_str())) {
        return Err(Error::new(format!("cannot remove {key} from the model's configuration")));
    }
    call.model.update(|_| call.model.config.lock().retain(|key, _| !keys.contains(key)));
    Ok(json!({}))
}

fn model_get(call: &Call) -> Result<Value> {
    call.check_acts_for(&call.model.owner)?;
    let config = sourced(&call.model)
        .map(|(key, value, source)| (key, json!({"value": value, "source": source})));
    Ok(json!({"config": Value::from_iter(config)}))
}

pub fn values(model: &Model) -> Map<String, Value> {
    sourced(model).map(|(key, value, _)| (key, value)).collect()
}

/// What a machine gets when the request names no base.
pub fn default_base(model: &Model) -> Base {
    let config = values(model);
    let chosen = config.get(default_base_key(model.series)).and_then(Value::as_str);
    let chosen = chosen.and_then(|text| text.parse().ok().or(origin::base_of(text).ok()));
    chosen.unwrap_or_else(|| store::default_base(model.series))
}

fn default_base_key(series: Series) -> &'static str {
    if series == Series::V2_9 { "default-series" } else { "default-base" }
}

/// Each setting with its source. A later one overrides an earlier.
fn sourced(model: &Model) -> impl Iterator<Item = (String, Value, &'static str)> {
    let defaults = [
        ("automatically-retry-hooks", json!(true)),
        // Some clients query Charmhub themselves. The discard port makes them fail locally.
        ("charmhub-url", json!("http://127.0.0.1:9")),
        (default_base_key(model.series), json!("")),
        ("mode", json!("requires-prompts")),
    ];
    let identity = [
        ("agent-version", json!(model.series.version())),
        ("name", json!(model.name)),
        ("type", json!(model.cloud.provider())),
        ("uuid", json!(model.uuid)),
    ];
    let has_class = model.cloud.is_kubernetes() && model.series < Series::V4_0;
    let defaults = defaults.into_iter().chain(has_class.then(|| ("workload-storage", json!(""))));
    (defaults.map(|(key, value)| (key.to_owned(), value, "default")))
        .chain(model.settings())
        .chain(identity.map(|(key, value)| (key.to_owned(), value, "model")))
}
