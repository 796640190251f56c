//! What is asked of a machine, or known of its hardware. It is shown, and has no other effect.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const ARCHITECTURE: &str = "arch";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
pub struct Constraints(BTreeMap<String, Value>);

impl Constraints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn architecture(&self) -> Option<&str> {
        self.0.get(ARCHITECTURE)?.as_str().filter(|name| !name.is_empty())
    }

    pub fn or_architecture(mut self, name: &str) -> Self {
        if self.architecture().is_none() {
            self.0.insert(ARCHITECTURE.to_owned(), name.into());
        }
        self
    }
}

impl From<BTreeMap<String, Value>> for Constraints {
    fn from(mut given: BTreeMap<String, Value>) -> Self {
        given.retain(|_, value| !value.is_null());
        Self(given)
    }
}

/// As status prints them: `cores=2 mem=4096M`.
impl fmt::Display for Constraints {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let words = self.0.iter().map(|(key, value)| match key.as_str() {
            "mem" | "root-disk" => format!("{key}={value}M"),
            "cpu-cores" => format!("cores={value}"),
            _ => format!("{key}={}", plain(value)),
        });
        formatter.write_str(&words.collect::<Vec<_>>().join(" "))
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
