//! Rules for a controller's details, whether a caller or the operator gives them.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::uri::Authority;
use serde_json::{Map, Value};

const MAX_ENDPOINTS: usize = 16;
const MAX_SSH_KEYS: usize = 64;
/// The config keys that identify a model, and so cannot have a default.
pub const PER_MODEL_KEYS: [&str; 3] = ["name", "type", "uuid"];

pub fn check_endpoints(endpoints: &[String]) -> Result<(), String> {
    if !(1..=MAX_ENDPOINTS).contains(&endpoints.len()) {
        return Err(format!("give from 1 to {MAX_ENDPOINTS}"));
    }
    let is_address = |endpoint: &String| {
        let parsed = endpoint.parse::<Authority>().ok().filter(|_| !endpoint.contains('@'));
        parsed.is_some_and(|authority| {
            !authority.host().is_empty() && authority.port_u16().is_some_and(|port| port > 0)
        })
    };
    // The error gives the endpoint's position, not its text, as a URL may hold a password.
    match endpoints.iter().position(|endpoint| !is_address(endpoint)) {
        Some(index) => {
            Err(format!("write number {} as HOST:PORT, as in 10.0.0.5:17070", index + 1))
        }
        None => Ok(()),
    }
}

pub fn check_ssh_keys(keys: &[String]) -> Result<(), String> {
    if keys.len() > MAX_SSH_KEYS {
        return Err(format!("give at most {MAX_SSH_KEYS}"));
    }
    // The error gives the key's position, not its text, as it may be a private key.
    match keys.iter().position(|key| !is_ssh_key(key)) {
        Some(index) => Err(format!(
            "write number {} as one line of a public key's file: `ssh-ed25519 AAAA... name`",
            index + 1
        )),
        None => Ok(()),
    }
}

pub fn is_ssh_key(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let (Some(kind), Some(body)) = (words.next(), words.next()) else { return false };
    // The body begins with the length of the key's type, and then the type.
    let names_kind =
        |body: Vec<u8>| body.get(4..).is_some_and(|rest| rest.starts_with(kind.as_bytes()));
    text.trim().lines().count() == 1 && BASE64_STANDARD.decode(body).is_ok_and(names_kind)
}

/// Checks config for models that are yet to be made.
pub fn check_model_defaults(config: &Map<String, Value>) -> Result<(), String> {
    for (key, value) in config {
        if PER_MODEL_KEYS.contains(&key.as_str()) {
            return Err(format!("`{key}` is each model's own, and can have no default"));
        }
        if matches!(value, Value::Null | Value::Array(_) | Value::Object(_)) {
            // Without a space after its colon, a value is read as part of its key.
            let key = key.split([':', '=', ' ']).next().unwrap_or_default();
            return Err(format!("`{key}` must be text, a number or a boolean"));
        }
    }
    Ok(())
}
