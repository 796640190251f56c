//! The objects that a chart renders.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::yaml;

/// Where the kinds that make pods keep their template.
const POD_TEMPLATES: [&str; 2] = ["/spec/template", "/spec/jobTemplate/spec/template"];
const SECRET_PARTS: [&str; 2] = ["data", "stringData"];

/// An object as a chart wrote it. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq)]
pub struct Object(pub Value);

/// What a caller lays over every object of a chart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Amendments {
    pub labels: BTreeMap<String, String>,
    pub node_selector: BTreeMap<String, String>,
}

/// Reads rendered text. A `List` gives its items.
pub fn read(text: &str) -> Result<Vec<Object>, yaml::Error> {
    let documents: Vec<Value> = yaml::parse_generated(text)?;
    Ok(documents.into_iter().flat_map(flatten).collect())
}

fn flatten(mut document: Value) -> Vec<Object> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items").filter(|_| is_list).map(Value::take) {
        Some(Value::Array(items)) => items.into_iter().flat_map(flatten).collect(),
        None if document["metadata"].is_object() => vec![Object(document)],
        _ => Vec::new(),
    }
}

/// Sets one of the labels or annotations of an object, whatever a chart put in their place.
pub fn set_member(object: &mut Value, [outer, inner]: [&str; 2], key: &str, text: &str) {
    let mut place = object;
    for name in [outer, inner, key] {
        if !place.is_object() {
            *place = Value::Object(Default::default());
        }
        place = &mut place[name];
    }
    *place = text.into();
}

impl Object {
    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.text("/apiVersion").rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        (self.group(), self.kind()) == (group, kind)
    }

    /// The namespace that it names, or else the release's.
    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.text("/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or(default)
    }

    /// What tells it from a release's other objects, whatever its API version.
    pub fn identity<'a>(&'a self, default_namespace: &'a str) -> [&'a str; 4] {
        [self.group(), self.kind(), self.namespace(default_namespace), self.name()]
    }

    /// A Secret's values, as written and decoded.
    pub fn secrets(&self) -> Vec<Value> {
        let parts = SECRET_PARTS.iter().filter(|_| self.is("", "Secret"));
        let written = parts.filter_map(|part| self.0[part].as_object()).flat_map(|it| it.values());
        let decoded =
            |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
        written.flat_map(|value| [value.clone(), decoded(value).into()]).collect()
    }

    /// The object, with a null for each of a Secret's values.
    pub fn without_secrets(mut self) -> Value {
        for part in if self.is("", "Secret") { &SECRET_PARTS[..] } else { &[] } {
            match self.0.get_mut(part) {
                Some(Value::Object(data)) => data.values_mut().for_each(|it| *it = Value::Null),
                other => drop(other.map(Value::take)),
            }
        }
        self.0
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind(), self.name())?;
        match self.namespace("") {
            "" => Ok(()),
            namespace => write!(f, " in {namespace}"),
        }
    }
}

impl Amendments {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.node_selector.is_empty()
    }

    /// Amends rendered text.
    pub fn apply(&self, text: &str) -> Result<String, yaml::Error> {
        let amended = |mut document: Value| {
            self.amend(&mut document);
            Ok(format!("---\n{}\n", yaml::write(&document)?))
        };
        yaml::parse_generated(text)?.into_iter().filter(Value::is_object).map(amended).collect()
    }

    fn amend(&self, object: &mut Value) {
        if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut) {
            return items.iter_mut().for_each(|item| self.amend(item));
        }
        for (key, text) in &self.labels {
            set_member(object, ["metadata", "labels"], key, text);
        }
        for pointer in [""].into_iter().chain(POD_TEMPLATES) {
            let is_pod = |pod: &&mut Value| pod["spec"]["containers"].is_array();
            let Some(pod) = object.pointer_mut(pointer).filter(is_pod) else { continue };
            for (key, text) in &self.labels {
                set_member(pod, ["metadata", "labels"], key, text);
            }
            for (key, text) in &self.node_selector {
                set_member(pod, ["spec", "nodeSelector"], key, text);
            }
        }
    }
}
