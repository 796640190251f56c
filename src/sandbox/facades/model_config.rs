//! A model's configuration.

use serde_json::{Map, Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, origin, store};
use crate::formats::names::Base;
use crate::sandbox::Series;
use crate::sandbox::error::Result;
use crate::sandbox::model::Model;

pub const FACADE: Facade = Facade {
    name: "ModelConfig",
    socket: Socket::Either,
    versions: |series| match series {
        Series::V2_9 | Series::V3_6 => &[3],
        Series::V4_0 => &[3, 4],
    },
    methods: &[
        ("GetModelConstraints", Plain(|_| Ok(json!({"constraints": {}})))),
        ("ModelGet", Plain(model_get)),
    ],
};

fn model_get(call: &Call) -> Result<Value> {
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
        // Some clients query this themselves. It is the discard port, so they fail on this host.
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
    (defaults.into_iter().map(|(key, value)| (key.to_owned(), value, "default")))
        .chain(model.settings().map(|(key, value, source)| (key.clone(), value.clone(), source)))
        .chain(identity.map(|(key, value)| (key.to_owned(), value, "model")))
}
