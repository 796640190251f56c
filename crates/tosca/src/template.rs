//! A template that has been checked, with its defaults filled in and its functions evaluated.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Place;

#[derive(Debug, Default)]
pub struct Template {
    /// In document order, after substitution and `instance_count`, with `_` and `.` made `-`.
    pub nodes: Vec<Node>,
    pub policies: Vec<Policy>,
    pub outputs: BTreeMap<String, Output>,
    /// URLs by name.
    pub repositories: BTreeMap<String, String>,
    /// The values that the caller gave, and those of `secret` inputs, which no message may quote.
    pub secrets: Vec<Value>,
}

/// A type's full name, and then its ancestors'.
#[derive(Clone, Debug, Default)]
pub struct Types(pub Vec<String>);

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub place: Place,
    pub types: Types,
    pub properties: Map<String, Value>,
    /// For each property that is a map, its keys in the order in which they were written.
    pub key_order: BTreeMap<String, Vec<String>>,
    /// The node's interfaces, each with its effective `create` inputs. Those in the template come
    /// first, and then those of the node's type.
    pub interfaces: Vec<(String, Map<String, Value>)>,
    pub requirements: Vec<Requirement>,
    /// The properties of each capability that the template itself sets, such as `scalable`.
    pub capabilities: BTreeMap<String, Map<String, Value>>,
    pub image: Option<Artifact>,
    /// The minimum and the maximum. A maximum of `None` means `UNBOUNDED`.
    pub occurrences: Option<(u64, Option<u64>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Requirement {
    pub name: String,
    /// The name of the target node.
    pub node: String,
    /// The relationship's type as written, or else as the node's type declares it.
    pub relationship: Types,
    pub properties: Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Artifact {
    pub file: String,
    pub repository: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Policy names need not be unique.
    pub name: String,
    pub place: Place,
    pub types: Types,
    pub targets: Vec<String>,
    pub properties: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Value(Value),
    /// A value that is known only once the application runs.
    Attribute {
        node: String,
        attribute: String,
    },
}

impl Template {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

impl Types {
    /// Whether the type is `name`, or derives from it.
    pub fn is(&self, name: &str) -> bool {
        self.0.iter().any(|type_name| type_name == name)
    }
}

impl Node {
    pub fn interface(&self, name: &str) -> Option<&Map<String, Value>> {
        self.interfaces.iter().find(|(interface, _)| interface == name).map(|(_, inputs)| inputs)
    }
}
