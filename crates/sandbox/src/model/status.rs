//! Juju's words for how something is doing.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Life {
    #[default]
    Alive,
    Dying,
    Dead,
}

#[derive(Clone, Debug)]
pub struct Status {
    pub word: &'static str,
    pub message: String,
    pub since: Timestamp,
    /// What Juju notes about a failed hook.
    pub data: Map<String, Value>,
}

impl Status {
    pub fn new(word: &'static str, message: impl Into<String>) -> Self {
        Self::since(Timestamp::now(), word, message)
    }

    pub fn since(since: Timestamp, word: &'static str, message: impl Into<String>) -> Self {
        Self { word, message: message.into(), since, data: Map::new() }
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.word == other.word && self.message == other.message
    }

    /// Lower is worse. The worst unit speaks for an application whose charm does not.
    pub fn rank(&self) -> usize {
        let order = ["error", "blocked", "maintenance", "waiting", "active", "terminated"];
        order.iter().position(|word| *word == self.word).unwrap_or(order.len())
    }
}
