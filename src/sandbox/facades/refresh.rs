//! Reading and changing which charm an application runs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::application::Named;
use super::origin::{self, WireOrigin};
use super::{Call, deploy, network, wire};
use crate::formats::names::Base;
use crate::sandbox::Series;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{LocalCharm, Refresh, Spaces};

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
    endpoint_bindings: Spaces,
    force_units: bool,
    force_base: bool,
    /// What 2.9 calls `force_base`.
    force_series: bool,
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
            if !asked.force_base && !asked.force_series {
                check_release(charm, &origin.base)?;
            }
        }
        let kept = application.options.kept_by(&code);
        let mut options =
            kept.changed(&code, name, &asked.config_settings_yaml, asked.config_settings)?;
        // Before 4.0, the settings are stored only together with another charm.
        if origin.url == application.origin.url && call.series() < Series::V4_0 {
            options.set = kept.set;
        }
        let bindings =
            state.bindings_to_change(application, &asked.endpoint_bindings, call.series());
        let bindings = network::bind(call, bindings, asked.endpoint_bindings, &code)?;
        state.with_pending_resources(name, &asked.resource_ids, |state, resources| {
            let force_units = asked.force_units;
            state.refresh(name, Refresh { code, origin, options, bindings, resources, force_units })
        })
    })?;
    Ok(json!({}))
}

/// A Kubernetes charm brings its own base. Any other must run on the machines that there are.
fn check_release(LocalCharm { declared, .. }: &LocalCharm, base: &Base) -> Result<()> {
    let is_listed = declared.platforms.iter().any(|platform| platform.base == *base);
    if is_listed || declared.platforms.is_empty() || declared.needs_kubernetes {
        return Ok(());
    }
    Err(Error::new(format!("base \"{base}\" not supported by charm {:?}", declared.name)))
}
