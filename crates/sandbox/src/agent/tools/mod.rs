//! The hook tools. Each takes its arguments and gives a value to print.

mod action;
mod arguments;
mod charm;
mod relation;
mod unit;

use serde_json::Value;

use self::arguments::Arguments;
use super::context::Context;
use crate::error::{Error, Result};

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
    ("is-leader", unit::is_leader),
    ("juju-log", unit::log),
    ("open-port", unit::open_port),
    ("opened-ports", unit::opened_ports),
    ("relation-get", relation::get),
    ("relation-ids", relation::ids),
    ("relation-list", relation::list),
    ("relation-set", relation::set),
    ("resource-get", charm::get_resource),
    ("status-get", unit::get_status),
    ("status-set", unit::set_status),
];

pub fn find(name: &str) -> Option<Tool> {
    TOOLS.iter().find(|(known, _)| *known == name).map(|(_, tool)| *tool)
}

/// Returns what the tool prints.
pub fn run(context: &Context, name: &str, arguments: Vec<String>) -> Result<String> {
    let tool = find(name).ok_or_else(|| Error::new(format!("unknown command: {name}")))?;
    let arguments = Arguments::parse(arguments)?;
    arguments.print(&tool(context, &arguments)?)
}
