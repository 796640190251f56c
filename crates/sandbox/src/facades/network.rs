//! Binding endpoints to spaces, and exposing them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Bindings, Code, DEFAULT_SPACE, EXTERNAL_HOSTNAME, Exposure, Spaces};

const EVERYWHERE: [&str; 2] = ["0.0.0.0/0", "::/0"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct MergeAll {
    args: Vec<Merge>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Merge {
    application_tag: String,
    bindings: Spaces,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Exposing<Endpoints: Default> {
    application: String,
    exposed_endpoints: Endpoints,
}

pub fn merge_bindings(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<MergeAll>()?.args, |asked| {
        let name = wire::untag("application", &asked.application_tag)?;
        call.model.update(|state| {
            let application = state.application(name)?;
            let current = state.bindings_to_change(application, &asked.bindings, call.series());
            let merged = bind(call, current, asked.bindings, &application.code)?;
            state.application_mut(name)?.bindings = merged;
            Ok(json!({}))
        })
    }))
}

pub fn bind(call: &Call, current: Bindings, given: Spaces, code: &Code) -> Result<Bindings> {
    let mut spaces = given.values().filter(|space| !space.is_empty());
    spaces.try_for_each(|space| check_space(call, space))?;
    current.merged(given, code, call.series())
}

pub fn expose(call: &Call) -> Result<Value> {
    let Exposing::<BTreeMap<String, Exposure>> { application, mut exposed_endpoints } =
        call.params()?;
    if exposed_endpoints.is_empty() {
        exposed_endpoints.insert(String::new(), Exposure::default());
    }
    for Exposure { expose_to_spaces, expose_to_cidrs } in exposed_endpoints.values_mut() {
        expose_to_spaces.iter().try_for_each(|space| check_space(call, space))?;
        expose_to_cidrs.iter().try_for_each(|cidr| check_cidr(cidr))?;
        if expose_to_spaces.is_empty() && expose_to_cidrs.is_empty() {
            *expose_to_cidrs = EVERYWHERE.map(str::to_owned).into();
        }
    }
    let needs_hostname = call.model.cloud.is_kubernetes() && call.series() < Series::V4_0;
    call.model.update(|state| {
        let application =
            state.application_mut(&application).map_err(|error| call.uncoded_on_4_0(error))?;
        if needs_hostname && application.options.external_hostname.is_none() {
            return Err(Error::new(format!(
                "cannot expose a container application without a {EXTERNAL_HOSTNAME:?} value set"
            )));
        }
        let mut named = exposed_endpoints.keys().filter(|name| !name.is_empty());
        if let Some(name) = named.find(|name| !application.code.has_endpoint(name)) {
            return Err(call.uncoded_on_4_0(Error::not_found(format!("endpoint {name:?}"))));
        }
        application.exposed.extend(exposed_endpoints);
        Ok(json!({}))
    })
}

pub fn unexpose(call: &Call) -> Result<Value> {
    let Exposing::<Vec<String>> { application, exposed_endpoints: names } = call.params()?;
    call.model.update(|state| {
        let exposed = &mut state.application_mut(&application)?.exposed;
        if let Some(name) = names.iter().find(|name| !exposed.contains_key(*name)) {
            return Err(Error::coded("bad request", format!("endpoint {name:?} is not exposed")));
        }
        exposed.retain(|name, _| !names.is_empty() && !names.contains(name));
        Ok(json!({}))
    })
}

/// Every space that Juju could name exists, until a test lists them.
fn check_space(call: &Call, space: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    let exists = match &*call.controller().faults.spaces.lock() {
        Some(listed) => space == DEFAULT_SPACE || listed.contains(space),
        None => space.split('-').all(is_word),
    };
    if exists { Ok(()) } else { Err(Error::not_found(format!("space {space:?}"))) }
}

fn check_cidr(cidr: &str) -> Result<()> {
    let (address, length) = cidr.split_once('/').unwrap_or_default();
    match (address.parse(), length.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(..=32)) | (Ok(IpAddr::V6(_)), Ok(..=128)) => Ok(()),
        _ => Err(Error::new(format!("unable to parse {cidr:?} as a CIDR"))),
    }
}
