//! The tools that tell a charm whom it is related to, and exchange data with them.

use formats::names::unit_order;
use serde_json::{Value, json};

use super::unit::led_application;
use super::{Arguments, change, pick};
use crate::agent::context::{Cause, Context};
use crate::agent::hooks::Hook;
use crate::agent::snapshot::Link;
use crate::agent::writes::Values;
use crate::error::{Error, Result};

pub fn ids(context: &Context, arguments: &Arguments) -> Result<Value> {
    let endpoint = arguments.first().or(current(context).map(|(_, link)| link.endpoint.as_str()));
    let endpoint = endpoint.ok_or_else(|| Error::new("no endpoint name specified"))?;
    let links = context.links.iter().filter(|(_, link)| link.endpoint == endpoint);
    Ok(links.map(|(id, _)| format!("{endpoint}:{id}")).collect())
}

pub fn list(context: &Context, arguments: &Arguments) -> Result<Value> {
    let (_, link) = chosen(context, arguments)?;
    Ok(if arguments.is_on("app") { json!(link.far_application) } else { json!(link.members) })
}

pub fn model(context: &Context, arguments: &Arguments) -> Result<Value> {
    chosen(context, arguments).map(|_| json!({"uuid": context.model.uuid}))
}

pub fn get(context: &Context, arguments: &Arguments) -> Result<Value> {
    let (id, link) = chosen(context, arguments)?;
    let of_hook = match &context.cause {
        Cause::Hook(hook) if !arguments.is_on("app") => hook.far_unit(),
        _ => arguments.is_on("app").then_some(&*link.far_application),
    };
    let named = arguments.words.get(1).map(String::as_str).or(of_hook);
    let named = named.ok_or_else(|| Error::new("no unit or application specified"))?;
    let owner = if arguments.is_on("app") { unit_order(named).0 } else { named };
    if owner == unit_order(&context.unit).0 && !link.is_peer {
        led_application(&context.model.read(), context).map_err(|_| Error::permission_denied())?;
    }
    Ok(pick(&data(context, id, owner)?, arguments.first()))
}

pub fn set(context: &Context, arguments: &Arguments) -> Result<Value> {
    let (id, _) = chosen(context, arguments)?;
    let owner = match arguments.is_on("app") {
        true => led_application(&context.model.read(), context)?.to_owned(),
        false => context.unit.clone(),
    };
    let mut values = data(context, id, &owner)?;
    change(&mut values, arguments.settings(0)?)?;
    context.report.lock().writes.bags.insert((id, owner), values);
    Ok(Value::Null)
}

/// A hook reads its own writes.
fn data(context: &Context, id: u32, owner: &str) -> Result<Values> {
    let written = context.report.lock().writes.bags.get(&(id, owner.to_owned())).cloned();
    let stored =
        || Some(context.model.read().relations.get(&id)?.data_of(owner, context.model.series));
    written.or_else(stored).ok_or_else(|| Error::not_found("relation"))
}

fn current(context: &Context) -> Option<(u32, &Link)> {
    match &context.cause {
        Cause::Hook(Hook::Relation { id, link, .. }) => {
            Some((*id, context.links.get(id).unwrap_or(link)))
        }
        _ => None,
    }
}

/// The relation that `-r` names, as `3` or `db:3`, or else the one whose hook is running.
pub(super) fn chosen<'a>(context: &'a Context, arguments: &Arguments) -> Result<(u32, &'a Link)> {
    let current = current(context);
    let Some(reference) = arguments.flag("relation") else {
        return current.ok_or_else(|| Error::new("no relation id specified"));
    };
    let wanted = reference.rsplit(':').next().and_then(|id| id.parse().ok());
    let mut known = context.links.iter().map(|(id, link)| (*id, link)).chain(current);
    known.find(|(id, _)| Some(*id) == wanted).ok_or_else(|| {
        Error::not_found(format!("invalid value {reference:?} for option -r: relation"))
    })
}
