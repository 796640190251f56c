//! What a controller answered, and how two such records differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde_json::{Value, json};

pub const ABSENT: &str = "absent";

/// Both by label.
#[derive(Default)]
pub struct Transcript {
    /// Compared by shape and error codes.
    pub replies: BTreeMap<String, Value>,
    /// What the calls did, compared by value.
    pub facts: BTreeMap<String, Value>,
}

pub struct Difference {
    /// A label and a path, as in `FullStatus: response.machines.0.id`.
    pub place: String,
    pub juju: String,
    pub sandbox: String,
}

/// The JSON types found at each place. All the items of a list share one place.
type Shape = BTreeMap<String, BTreeSet<String>>;

impl Transcript {
    pub fn save(&self, path: &Path) {
        let whole = json!({"replies": self.replies, "facts": self.facts});
        std::fs::write(path, format!("{whole:#}")).unwrap();
    }

    fn shape(&self) -> Shape {
        let mut shape = Shape::new();
        for (label, reply) in &self.replies {
            for (key, value) in reply.as_object().unwrap() {
                add(&mut shape, format!("{label}: {key}"), value);
            }
        }
        shape.extend(self.facts.iter().map(|(label, it)| (label.clone(), [it.to_string()].into())));
        shape
    }
}

/// Reports a place once, and nothing that lies beneath it.
pub fn differences(juju: &Transcript, sandbox: &Transcript) -> Vec<Difference> {
    let shapes = [juju.shape(), sandbox.shape()];
    let places: BTreeSet<&String> = shapes.iter().flat_map(Shape::keys).collect();
    let mut found: Vec<Difference> = Vec::new();
    for place in places {
        let [juju, sandbox] = shapes.each_ref().map(|shape| match shape.get(place) {
            Some(types) => Vec::from_iter(types.iter().cloned()).join(" or "),
            None => ABSENT.to_owned(),
        });
        let is_beneath = |above: &Difference| {
            place.strip_prefix(&above.place).is_some_and(|rest| rest.starts_with(['.', '[']))
        };
        if juju != sandbox && !found.iter().any(is_beneath) {
            found.push(Difference { place: place.clone(), juju, sandbox });
        }
    }
    found
}

fn add(shape: &mut Shape, place: String, value: &Value) {
    let kind = match value {
        Value::String(_) if place.ends_with("error-code") || place.ends_with(".code") => {
            &value.to_string()
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add(shape, format!("{place}[]"), item));
            "list"
        }
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| add(shape, format!("{place}.{key}"), member));
            "object"
        }
    };
    shape.entry(place).or_default().insert(kind.to_owned());
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} is {} on Juju, and {} on the sandbox",
            self.place, self.juju, self.sandbox
        )
    }
}
