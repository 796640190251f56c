//! A unit's relation data.

use serde_json::{Value, json};

use super::{Call, wire};
use crate::Series;
use crate::error::Result;

pub fn get(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let (state, series) = (call.model.read(), call.series());
        let unit = state.unit(&wire::untag_unit(tag)?)?;
        let relations = state.relations.values().filter_map(|relation| {
            let (own, far) = relation.seen_from(&unit.application)?;
            let units = state.units_of(&far.application).map(|other| {
                let in_scope = other.scopes.contains(&relation.id);
                let data = in_scope.then(|| relation.data_of(&other.name, series));
                (&other.name, json!({"InScope": in_scope, "UnitData": data}))
            });
            // 4.0 gives the data of the wrong application, and calls no relation cross-model.
            let is_4_0 = series >= Series::V4_0;
            Some(json!({
                "relation-id": relation.id,
                "endpoint": own.name,
                "related-endpoint": far.name,
                "cross-model": !is_4_0 && !state.applications.contains_key(&far.application),
                "ApplicationData": relation.data_of(if is_4_0 { &own.application } else { &far.application }, series),
                "unit-relation-data": Value::from_iter(units),
            }))
        });
        let described = json!({
            "tag": tag,
            "charm": unit.charm_url.as_deref().unwrap_or_default(),
            "workload-version": unit.workload_version,
            "opened-ports": unit.opened_ports,
            "leader": state.is_leader(unit),
            "relation-data": Value::from_iter(relations),
        });
        Ok(json!({"result": wire::omit_empty(described, &["leader", "relation-data"])}))
    })
}
