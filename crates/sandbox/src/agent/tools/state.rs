//! The tools with which a unit and a leader keep settings.

use serde_json::{Value, json};

use super::unit::led_application;
use super::{Arguments, change, pick};
use crate::Series;
use crate::agent::context::Context;
use crate::agent::writes::Values;
use crate::error::{Error, Result};

pub fn get(context: &Context, arguments: &Arguments) -> Result<Value> {
    let found = pick(&kept(context)?, arguments.first());
    match arguments.first().filter(|_| found.is_null()) {
        Some(key) if arguments.is_on("strict") => Err(Error::not_found(format!("{key:?}"))),
        Some(_) => Ok(json!("")),
        None => Ok(found),
    }
}

pub fn set(context: &Context, arguments: &Arguments) -> Result<Value> {
    keep(context, arguments.settings(0)?)
}

pub fn delete(context: &Context, arguments: &Arguments) -> Result<Value> {
    keep(context, arguments.words.iter().map(|key| (key.clone(), String::new())).collect())
}

pub fn leader_get(context: &Context, arguments: &Arguments) -> Result<Value> {
    check_series(context)?;
    let state = context.model.read();
    let application = state.application(&state.unit(&context.unit)?.application)?;
    Ok(pick(&application.leader_settings.values, arguments.first()))
}

/// Unlike other writes, this takes effect at once.
pub fn leader_set(context: &Context, arguments: &Arguments) -> Result<Value> {
    check_series(context)?;
    context.model.update(|state| {
        let name = led_application(state, context)?.to_owned();
        let settings = &mut state.application_mut(&name)?.leader_settings;
        let mut values = settings.values.clone();
        change(&mut values, arguments.settings(0)?)?;
        settings.replace(values);
        Ok(Value::Null)
    })
}

fn check_series(context: &Context) -> Result<()> {
    (context.model.series < Series::V4_0)
        .then_some(())
        .ok_or_else(|| Error::new("Juju 4 has no leader settings"))
}

fn kept(context: &Context) -> Result<Values> {
    let written = context.report.lock().writes.kept.clone();
    written.map_or_else(|| Ok(context.model.read().unit(&context.unit)?.kept.clone()), Ok)
}

fn keep(context: &Context, settings: Vec<(String, String)>) -> Result<Value> {
    let mut values = kept(context)?;
    change(&mut values, settings)?;
    context.report.lock().writes.kept = Some(values);
    Ok(Value::Null)
}
