//! The tools that tell a charm whom it is related to.

use serde_json::{Value, json};

use super::Arguments;
use crate::agent::context::{Cause, Context};
use crate::agent::hooks::Hook;
use crate::agent::snapshot::Link;
use crate::error::{Error, Result};

pub fn ids(context: &Context, arguments: &Arguments) -> Result<Value> {
    let endpoint = arguments.first().or(current(context).map(|(_, link)| link.endpoint.as_str()));
    let endpoint = endpoint.ok_or_else(|| Error::new("no endpoint name specified"))?;
    let links = context.links.iter().filter(|(_, link)| link.endpoint == endpoint);
    Ok(links.map(|(id, _)| format!("{endpoint}:{id}")).collect())
}

pub fn list(context: &Context, arguments: &Arguments) -> Result<Value> {
    let link = chosen(context, arguments)?;
    Ok(if arguments.is_on("app") { json!(link.far_application) } else { json!(link.members) })
}

/// Every relation's data is empty.
pub fn get(context: &Context, arguments: &Arguments) -> Result<Value> {
    chosen(context, arguments)?;
    Ok(if arguments.first().is_none_or(|key| key == "-") { json!({}) } else { Value::Null })
}

/// Always fails. Silently dropping the data would leave the other charm waiting with
/// no explanation.
pub fn set(_: &Context, _: &Arguments) -> Result<Value> {
    Err(Error::new("the sandbox has no relation data"))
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
fn chosen<'a>(context: &'a Context, arguments: &Arguments) -> Result<&'a Link> {
    let current = current(context);
    let Some(reference) = arguments.flag("relation") else {
        return current.map(|(_, link)| link).ok_or_else(|| Error::new("no relation id specified"));
    };
    let wanted = reference.rsplit(':').next().and_then(|id| id.parse().ok());
    let mut known = context.links.iter().map(|(id, link)| (*id, link)).chain(current);
    known.find(|(id, _)| Some(*id) == wanted).map(|(_, link)| link).ok_or_else(|| {
        Error::not_found(format!("invalid value {reference:?} for option -r: relation"))
    })
}
