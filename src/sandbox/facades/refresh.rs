//! Reading and changing which charm an application runs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::application::Named;
use super::origin::{self, WireOrigin};
use super::{Call, deploy, wire};
use crate::sandbox::error::Result;
use crate::sandbox::model::Refresh;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct SetCharm {
    application: String,
    charm_url: String,
    charm_origin: Option<WireOrigin>,
    config_settings: BTreeMap<String, String>,
    config_settings_yaml: String,
    /// Pending ids, by name.
    resource_ids: BTreeMap<String, String>,
    force_units: bool,
}

pub fn get_origin(call: &Call) -> Result<Value> {
    let Named { application } = call.params()?;
    Ok(wire::item(call.model.read().application(&application).map(|application| {
        let origin =
            origin::describe_added(&application.origin, application.code.name(), call.series());
        json!({"url": application.origin.url, "charm-origin": origin})
    })))
}

pub fn set_charm(call: &Call) -> Result<Value> {
    let asked: SetCharm = call.params()?;
    let given = WireOrigin::required(asked.charm_origin, call.series())?;
    let name = &asked.application;
    call.model.update(|state| {
        let application = state.application(name)?;
        let code = state.charm(&asked.charm_url)?.clone();
        // Its machines are what they are, whatever base the request names.
        let origin = given.of_charm(&asked.charm_url, application.origin.base.clone())?;
        if let Some(charm) = code.local() {
            deploy::check_base(charm, &origin.base)?;
        }
        let kept = application.options.kept_by(&code);
        let options =
            kept.changed(&code, name, &asked.config_settings_yaml, asked.config_settings)?;
        state.with_pending_resources(name, &asked.resource_ids, |state, resources| {
            let force_units = asked.force_units;
            state.refresh(name, Refresh { code, origin, options, resources, force_units })
        })
    })?;
    Ok(json!({}))
}
