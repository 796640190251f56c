//! Charm metrics, which only 2.9 still has.

use serde_json::{Value, json};

use super::Method::Plain;
use super::wire::{self, Entities};
use super::{Call, Facade, Socket};
use crate::Series;
use crate::error::Result;
use crate::model::Unit;

pub const FACADE: Facade = Facade {
    name: "MetricsDebug",
    socket: Socket::Model,
    versions: |series| if series == Series::V2_9 { &[2] } else { &[] },
    methods: &[("GetMetrics", Plain(get))],
};

fn get(call: &Call) -> Result<Value> {
    let Entities { entities } = call.params()?;
    let state = call.model.read();
    if entities.is_empty() {
        return Ok(json!({"results": [metrics_of(state.units.values())]}));
    }
    Ok(wire::results(entities, |entity| match wire::untag("application", &entity.tag) {
        Ok(name) => Ok(metrics_of(state.units_of(&state.application(name)?.name))),
        Err(_) => Ok(metrics_of([state.unit(&wire::untag_unit(&entity.tag)?)?].into_iter())),
    }))
}

fn metrics_of<'a>(units: impl Iterator<Item = &'a Unit>) -> Value {
    let metrics = units.flat_map(|unit| {
        unit.metrics.iter().map(|(key, metric)| {
            json!({
                "unit": unit.name,
                "key": key,
                "value": metric.value,
                "labels": wire::null_if_empty(json!(metric.labels)),
                "time": metric.time,
            })
        })
    });
    wire::omit_empty(json!({"metrics": Value::from_iter(metrics)}), &["metrics"])
}
