//! The public keys with which users reach a model's machines.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Method::Plain;
use super::wire::{self, Entities};
use super::{Call, Facade, Socket};
use crate::Series;
use crate::error::{Error, Result};

pub const FACADE: Facade = Facade {
    name: "KeyManager",
    socket: Socket::Model,
    versions: |_| &[1],
    methods: &[("AddKeys", Plain(add)), ("DeleteKeys", Plain(delete)), ("ListKeys", Plain(list))],
};

/// The model config key that holds SSH keys before 4.0.
pub const SETTING: &str = "authorized-keys";
const MAX_KEYS: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Add {
    ssh_keys: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct List {
    entities: Entities,
    /// Whether to list whole keys, and not fingerprints.
    mode: bool,
}

pub fn keys_in(setting: &Value) -> Vec<String> {
    let lines = setting.as_str().unwrap_or_default().lines().map(str::trim);
    lines.filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// 4.0 adds all or none, and gives a result only when it fails.
fn add(call: &Call) -> Result<Value> {
    let Add { ssh_keys } = call.params()?;
    let series = call.series();
    Ok(call.model.update(|state| {
        if series < Series::V4_0 {
            return wire::results(ssh_keys, |key| {
                add_one(&mut state.ssh_keys, key, series).map(|()| json!({}))
            });
        }
        let mut keys = state.ssh_keys.clone();
        if let Err(error) = ssh_keys.into_iter().try_for_each(|key| add_one(&mut keys, key, series))
        {
            return wire::results([error], Err);
        }
        state.ssh_keys = keys;
        json!({"results": null})
    }))
}

fn add_one(keys: &mut Vec<String>, key: String, series: Series) -> Result<()> {
    let refuse = |fault: &str, code: &str| {
        let code = if series >= Series::V4_0 { code } else { "" };
        Err(Error::coded(code, format!("{fault} ssh key: {key}")))
    };
    let Some(material) = material_of(&key) else { return refuse("invalid", "invalid public key") };
    if keys.iter().any(|known| material_of(known) == Some(material)) {
        return refuse("duplicate", "public key already exists");
    } else if keys.len() >= MAX_KEYS {
        return Err(Error::over_limit(MAX_KEYS, "SSH keys in a model"));
    }
    keys.push(key);
    Ok(())
}

/// The key without its type and comment. It starts with its type again, after a length.
fn material_of(key: &str) -> Option<&str> {
    let mut words = key.split_whitespace();
    let (kind, material) = (words.next()?, words.next()?);
    BASE64_STANDARD
        .decode(material)
        .ok()?
        .get(4..)?
        .starts_with(kind.as_bytes())
        .then_some(material)
}

fn list(call: &Call) -> Result<Value> {
    let List { entities, mode } = call.params()?;
    let keys = call.model.read().ssh_keys.clone();
    let brief = |key: &String| format!("{} ({})", fingerprint(key), comment(key));
    let keys = if mode { keys } else { keys.iter().map(brief).collect() };
    let listed = wire::omit_empty(json!({"result": keys}), &["result"]);
    Ok(wire::results(entities.entities, |_| Ok(listed.clone())))
}

/// Only 4.0 takes a whole key.
fn delete(call: &Call) -> Result<Value> {
    let is_4_0 = call.series() >= Series::V4_0;
    let results = wire::results(call.params::<Add>()?.ssh_keys, |name| {
        let is_named = |key: &String| {
            fingerprint(key) == name || comment(key) == name || is_4_0 && *key == name
        };
        call.model.update(|state| {
            match state.ssh_keys.extract_if(.., |key| is_named(key)).count() {
                0 if !is_4_0 => Err(Error::new(format!("key not found: {name}"))),
                _ => Ok(json!({})),
            }
        })
    });
    Ok(if is_4_0 { json!({"results": null}) } else { results })
}

fn comment(key: &str) -> &str {
    key.splitn(3, ' ').nth(2).unwrap_or_default()
}

/// It has the form of Juju's, which is an MD5, but not its value.
fn fingerprint(key: &str) -> String {
    let digest = Sha256::digest(material_of(key).unwrap_or(key));
    Vec::from_iter(digest.iter().take(16).map(|byte| format!("{byte:02x}"))).join(":")
}
