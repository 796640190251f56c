//! A line of the tool's output, which with `-json` is an object.

use serde::Deserialize;
use serde_json::Value;

use super::Address;

const LOCK_REFUSED: &str = "Error acquiring the state lock";

#[derive(Debug, PartialEq)]
pub enum Message {
    /// Work on a resource has begun or ended.
    Resource {
        address: String,
        text: String,
        pending: bool,
        change: Option<(Address, Change)>,
    },
    Error(String),
    /// Another process holds the state's lock, so nothing was done.
    Locked,
    Text(String),
    /// A message that shows only that the tool is alive.
    Heartbeat,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Creating,
    Created { id: String },
    Deleted,
}

impl Message {
    pub fn read(line: String) -> Self {
        let Ok(object @ Value::Object(_)) = serde_json::from_str(&line) else {
            return if line.ends_with(LOCK_REFUSED) { Self::Locked } else { Self::Text(line) };
        };
        let at = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let resource = |pending| {
            let (address, text) = (at("/hook/resource/addr"), at("/@message"));
            let text =
                text.strip_prefix(address).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(text);
            let change = match (at("/type"), at("/hook/action"), at("/hook/id_value")) {
                ("apply_start", "create", _) => Some(Change::Creating),
                ("apply_complete", "create", id) if !id.is_empty() => {
                    Some(Change::Created { id: id.to_owned() })
                }
                ("apply_complete", "delete", _) => Some(Change::Deleted),
                _ => None,
            };
            let change = Address::deserialize(&object["hook"]["resource"]).ok().zip(change);
            Self::Resource { address: address.to_owned(), text: text.to_owned(), pending, change }
        };
        match at("/type") {
            "apply_start" => resource(true),
            "apply_complete" | "apply_errored" => resource(false),
            "version" | "apply_progress" | "state_lock_acquire" | "state_lock_release" => {
                Self::Heartbeat
            }
            "diagnostic" if at("/diagnostic/summary") == LOCK_REFUSED => Self::Locked,
            "diagnostic" => {
                let text = match at("/diagnostic/detail") {
                    "" => at("/@message").to_owned(),
                    detail => format!("{}: {detail}", at("/@message")),
                };
                if at("/@level") == "error" { Self::Error(text) } else { Self::Text(text) }
            }
            _ => Self::Text(at("/@message").to_owned()),
        }
    }
}
