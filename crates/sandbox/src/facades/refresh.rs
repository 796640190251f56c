//! Reading and changing which charm an application runs.

use std::collections::BTreeMap;

use formats::names::Base;
use serde::Deserialize;
use serde_json::{Value, json};

use super::application::Named;
use super::origin::{self, WireOrigin};
use super::{Call, deploy, network, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Application, LocalCharm, Refresh, Spaces};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct SetCharm {
    application: String,
    charm_url: String,
    charm_origin: Option<WireOrigin>,
    config_settings: BTreeMap<String, String>,
    config_settings_yaml: String,
    /// Pending resource ids, by resource name.
    resource_ids: BTreeMap<String, String>,
    endpoint_bindings: Spaces,
    force_units: bool,
    force_base: bool,
    /// What 2.9 calls `force_base`.
    force_series: bool,
}

pub fn get_origin(call: &Call) -> Result<Value> {
    let Named { application } = call.params()?;
    let state = call.model.read();
    Ok(wire::item(state.application(&application).map(|application| {
        let Application { name, origin, code, .. } = application;
        // An application that was deployed from the store learns its id from the download.
        let described = match state.is_downloading(name) && application.charm_version == 0 {
            true => origin::describe(origin, call.series()),
            false => origin::describe_added(origin, code.name(), call.series()),
        };
        json!({"url": origin.url, "charm-origin": described})
    })))
}

pub fn set_charm(call: &Call) -> Result<Value> {
    let mut asked: SetCharm = call.params()?;
    let is_4_0 = call.series() >= Series::V4_0;
    // 4.0 takes these arguments, and reads none of them.
    if is_4_0 {
        asked.config_settings.clear();
        asked.config_settings_yaml.clear();
        asked.resource_ids.clear();
        asked.force_units = false;
    }
    let given = WireOrigin::required(asked.charm_origin, call.series())?;
    let name = &asked.application;
    call.model.update(|state| {
        if std::mem::take(&mut *call.controller().faults.loses_next_charm.lock()) {
            state.charms.remove(&asked.charm_url);
            let context =
                format!("cannot upgrade application {name:?} to charm {:?}", asked.charm_url);
            return Err(Error::new("charm: not found or not alive").context(context));
        }
        let application = state.application(name)?;
        let code = state.charm(&asked.charm_url)?.clone();
        let current = &application.origin.base;
        let base = given.base(call.series())?.unwrap_or_else(|| current.clone());
        if base != *current && !(is_4_0 && asked.force_base) {
            check_change_of_base(call.series(), &asked.charm_url, current, &base)?;
        }
        let origin = given.of_charm(&asked.charm_url, base)?;
        if let Some(charm) = code.local() {
            deploy::check_base(charm, &origin.base)?;
            if !asked.force_base && !asked.force_series {
                check_release(charm, &origin.base)?;
            }
        }
        let kept = application.options.kept_by(&code);
        let mut options =
            kept.changed(&code, name, &asked.config_settings_yaml, asked.config_settings)?;
        // The settings are stored only together with another charm.
        let is_same_charm = origin.url == application.origin.url;
        if is_same_charm {
            options.set = kept.set;
        }
        let bindings =
            state.bindings_to_change(application, &asked.endpoint_bindings, call.series());
        let bindings = network::bind(call, bindings, asked.endpoint_bindings, &code)?;
        state.with_pending_resources(name, &asked.resource_ids, |state, resources| {
            let force_units = asked.force_units;
            // On 4.0, units run `upgrade-charm` even if nothing has changed.
            let is_upgrade = is_4_0 || !is_same_charm || !resources.is_empty();
            state.refresh(
                name,
                Refresh { code, origin, options, bindings, resources, force_units, is_upgrade },
            )
        })
    })?;
    Ok(json!({}))
}

fn check_change_of_base(series: Series, url: &str, from: &Base, to: &Base) -> Result<()> {
    match series {
        // An uploaded charm has its series in its URL.
        Series::V2_9 if url.starts_with("local:") => {
            Err(Error::new("cannot change an application's series"))
        }
        Series::V4_0 => Err(Error::coded(
            "incompatible base",
            format!("refreshing application from base \"{from}\" to \"{to}\""),
        )),
        _ => Ok(()),
    }
}

/// A Kubernetes charm brings its own base. Any other must run on the machines that there are.
fn check_release(LocalCharm { declared, .. }: &LocalCharm, base: &Base) -> Result<()> {
    let is_listed = declared.platforms.iter().any(|platform| platform.base == *base);
    if is_listed || declared.platforms.is_empty() || declared.needs_kubernetes {
        return Ok(());
    }
    Err(Error::new(format!("base \"{base}\" not supported by charm {:?}", declared.name)))
}
