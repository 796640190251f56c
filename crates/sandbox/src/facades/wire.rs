//! Shapes that several facades share.

use formats::names;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Call;
use crate::clouds::is_cloud_name;
use crate::error::{Error, Result};
use crate::model::{End, Machine, MachineId, Unit};

/// Every machine and pod is this host.
pub const ADDRESS: &str = "127.0.0.1";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entity {
    pub tag: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entities {
    pub entities: Vec<Entity>,
}

/// Answers a bulk call, in which each item succeeds or fails by itself.
pub fn results<T>(
    items: impl IntoIterator<Item = T>,
    answer: impl FnMut(T) -> Result<Value>,
) -> Value {
    json!({"results": items.into_iter().map(answer).map(item).collect::<Value>()})
}

pub fn item(outcome: Result<Value>) -> Value {
    outcome.unwrap_or_else(|error| json!({"error": error}))
}

/// Answers a bulk call whose items are tags.
pub fn for_each_tag(call: &Call, mut answer: impl FnMut(&str) -> Result<Value>) -> Result<Value> {
    Ok(results(call.params::<Entities>()?.entities, |entity| answer(&entity.tag)))
}

/// What follows the kind in a tag: `db` in `application-db`.
pub fn untag<'a>(kind: &str, tag: &'a str) -> Result<&'a str> {
    let id = tag.strip_prefix(kind).and_then(|rest| rest.strip_prefix('-'));
    id.filter(|id| !id.is_empty()).ok_or_else(|| invalid_tag(kind, tag))
}

pub fn untag_number(kind: &str, tag: &str) -> Result<u64> {
    untag(kind, tag)?.parse().map_err(|_| invalid_tag(kind, tag))
}

pub fn untag_cloud(tag: &str) -> Result<&str> {
    let name = untag("cloud", tag)?;
    if is_cloud_name(name) { Ok(name) } else { Err(invalid_tag("cloud", tag)) }
}

pub fn untag_unit(tag: &str) -> Result<String> {
    let name = untag("unit", tag)?.rsplit_once('-').map(|(app, number)| format!("{app}/{number}"));
    name.filter(|name| names::application_of(name).is_ok()).ok_or_else(|| invalid_tag("unit", tag))
}

pub fn unit_tag(unit: &str) -> String {
    format!("unit-{}", unit.replace('/', "-"))
}

pub fn unit_entities<'a>(units: impl Iterator<Item = &'a Unit>) -> Value {
    units.map(|unit| json!({"tag": unit_tag(&unit.name)})).collect()
}

pub fn untag_machine(tag: &str) -> Result<MachineId> {
    untag("machine", tag)?.replace('-', "/").parse()
}

fn invalid_tag(kind: &str, tag: &str) -> Error {
    Error::new(format!("{tag:?} is not a valid {kind} tag"))
}

/// Go writes an empty map or list as null if nothing was ever put in it.
pub fn null_if_empty(value: Value) -> Value {
    if value == json!({}) || value == json!([]) { Value::Null } else { value }
}

/// Leaves out the members that Go's `omitempty` would.
pub fn omit_empty(mut object: Value, keys: &[&str]) -> Value {
    let empties = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    if let Some(members) = object.as_object_mut() {
        members.retain(|key, value| !keys.contains(&key.as_str()) || !empties.contains(value));
    }
    object
}

pub fn addresses_of(machine: &Machine) -> Vec<&str> {
    match &machine.manual {
        Some(host) if !host.addresses.is_empty() => {
            host.addresses.iter().map(String::as_str).collect()
        }
        _ if machine.has_started() => vec![ADDRESS],
        _ => Vec::new(),
    }
}

pub fn remote_endpoint(end: &End) -> Value {
    json!({"name": end.name, "role": end.role(), "interface": end.endpoint.interface, "limit": 0})
}

pub fn charm_relation(end: &End) -> Value {
    json!({
        "name": end.name,
        "role": end.role(),
        "interface": end.endpoint.interface,
        "optional": false,
        "limit": 0,
        "scope": if end.endpoint.container_scoped { "container" } else { "global" },
    })
}
