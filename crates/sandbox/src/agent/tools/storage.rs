//! The tools for a unit's storage, each instance of which is a folder.

use serde_json::{Value, json};

use super::Arguments;
use super::arguments::pair;
use crate::agent::context::{Cause, Context};
use crate::agent::hooks::Hook;
use crate::error::{Error, Result};
use crate::model::{StorageDirective, StorageKind};

pub fn list(context: &Context, arguments: &Arguments) -> Result<Value> {
    let state = context.model.read();
    let own = state.stores.all().filter(|it| it.owner() == Some(&context.unit));
    Ok(own
        .filter(|it| arguments.first().is_none_or(|name| name == it.name))
        .map(|it| it.id())
        .collect())
}

pub fn get(context: &Context, arguments: &Arguments) -> Result<Value> {
    let of_hook = match &context.cause {
        Cause::Hook(Hook::Storage { id, .. }) => Some(id.as_str()),
        _ => None,
    };
    let id = arguments
        .flag("s")
        .or(of_hook)
        .ok_or_else(|| Error::new("no storage instance specified"))?;
    let found = context
        .model
        .read()
        .stores
        .all()
        .find(|it| it.id() == id && it.unit == context.unit)
        .cloned();
    let storage = found.ok_or_else(|| Error::not_found(format!("storage {id:?}")))?;
    let location = context.model.read().stores.location(&storage);
    std::fs::create_dir_all(&location).map_err(|error| Error::new(error.to_string()))?;
    let kind = if storage.kind == StorageKind::Block { "block" } else { "filesystem" };
    let facts = json!({"kind": kind, "location": location});
    Ok(arguments.first().map_or(facts.clone(), |key| facts[key].clone()))
}

pub fn add(context: &Context, arguments: &Arguments) -> Result<Value> {
    for word in &arguments.words {
        let (name, count) = pair(word).unwrap_or((word.clone(), "1".to_owned()));
        let count = count
            .parse()
            .map_err(|_| Error::new(format!("only count can be specified for {name:?}")))?;
        let directive = StorageDirective { count, ..StorageDirective::default() };
        context.model.update(|state| state.add_to_unit(&context.unit, &name, &directive))?;
    }
    Ok(Value::Null)
}
