//! The hook tools. Each takes its arguments and gives a value to print.

mod action;
mod arguments;
mod charm;
mod relation;
mod secret;
mod state;
mod storage;
mod surroundings;
mod unit;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::arguments::Arguments;
use super::context::Context;
use super::writes::Values;
use crate::error::{Error, Result};

const MAX_DATA_BYTES: usize = 2 << 20;

type Tool = fn(&Context, &Arguments) -> Result<Value>;

pub const TOOLS: &[(&str, Tool)] = &[
    ("action-fail", action::fail),
    ("action-get", action::get),
    ("action-log", action::log),
    ("action-set", action::set),
    ("add-metric", charm::add_metric),
    ("application-version-set", unit::set_version),
    ("close-port", unit::close_port),
    ("config-get", unit::get_config),
    ("credential-get", surroundings::credential),
    ("goal-state", surroundings::goal_state),
    ("is-leader", unit::is_leader),
    ("juju-log", unit::log),
    ("leader-get", state::leader_get),
    ("leader-set", state::leader_set),
    ("network-get", surroundings::network),
    ("open-port", unit::open_port),
    ("opened-ports", unit::opened_ports),
    ("relation-get", relation::get),
    ("relation-ids", relation::ids),
    ("relation-list", relation::list),
    ("relation-model-get", relation::model),
    ("relation-set", relation::set),
    ("resource-get", charm::get_resource),
    ("secret-add", secret::add),
    ("secret-get", secret::get),
    ("secret-grant", secret::grant),
    ("secret-ids", secret::ids),
    ("secret-info-get", secret::info),
    ("secret-remove", secret::remove),
    ("secret-revoke", secret::revoke),
    ("secret-set", secret::set),
    ("state-delete", state::delete),
    ("state-get", state::get),
    ("state-set", state::set),
    ("status-get", unit::get_status),
    ("status-set", unit::set_status),
    ("storage-add", storage::add),
    ("storage-get", storage::get),
    ("storage-list", storage::list),
    ("unit-get", surroundings::address),
];

pub fn find(name: &str) -> Option<Tool> {
    TOOLS.iter().find(|(known, _)| *known == name).map(|(_, tool)| *tool)
}

/// Returns what the tool prints.
pub fn run(
    context: &Context,
    name: &str,
    arguments: Vec<String>,
    files: BTreeMap<String, Vec<u8>>,
) -> Result<String> {
    let tool = find(name).ok_or_else(|| Error::new(format!("unknown command: {name}")))?;
    let mut arguments = Arguments::parse(arguments)?;
    arguments.files = files;
    arguments.print(&tool(context, &arguments)?)
}

/// Sets each key, or deletes it if its value is empty.
fn change(values: &mut Values, settings: Vec<(String, String)>) -> Result<()> {
    values.extend(settings);
    values.retain(|_, value| !value.is_empty());
    let size: usize = values.iter().map(|(key, value)| key.len() + value.len()).sum();
    if size > MAX_DATA_BYTES {
        Err(Error::over_limit(MAX_DATA_BYTES, "bytes of data"))
    } else {
        Ok(())
    }
}

/// One value, or with no key or `-` all of them.
fn pick(values: &Values, key: Option<&str>) -> Value {
    key.filter(|key| *key != "-").map_or_else(|| json!(values), |key| json!(values.get(key)))
}
