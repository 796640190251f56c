//! The values of a template's inputs. They are data: nothing in them is evaluated.

use std::collections::BTreeMap;

use formats::yaml;
use serde_json::{Map, Value};

use super::Context;
use super::functions::Scope;
use super::report::names_in;
use super::schema::{Rules, is_required, is_text};
use super::tree::{Item, Shape};
use crate::Place;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "type", "description", "default", "required", "constraints", "entry_schema", "key_schema",
    "status", "metadata",
];
/// A double represents every integer up to this value exactly.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

impl<'a> Context<'a> {
    /// Gives each input its value, and returns the values that must be redacted from messages.
    pub fn bind_inputs(
        &mut self,
        topologies: &[&'a Item],
        mut given: Map<String, Value>,
    ) -> Vec<Value> {
        // All topologies share one set of inputs, and the entry file's definition wins.
        let definitions =
            topologies.iter().rev().flat_map(|topology| self.report.map(topology, "inputs"));
        let definitions: BTreeMap<_, _> = definitions.collect();
        let mut secrets = Vec::new();
        for (name, definition) in definitions {
            let given = given.remove(name).filter(|value| !value.is_null());
            let is_secret = given.is_some() || type_of(definition) == Some("secret");
            let item = self.input(name, definition, given);
            if is_secret && !item.is_null() {
                secrets.push(item.value());
            }
            self.inputs.insert(name, item);
        }
        let known = names_in(&self.inputs);
        for name in given.keys() {
            let message = format!("the template has no input `{name}`; it has {known}");
            self.report.refuse_at(Place::default(), message);
        }
        secrets
    }

    fn input(&self, name: &str, definition: &Item, given: Option<Value>) -> Item {
        let what = format!("the input `{name}`");
        self.report.keys(definition, &what, KEYS);
        let Some(type_name) = type_of(definition) else {
            self.report.refuse(definition, format!("{what} needs a `type`"));
            return definition.with(Shape::Unknown);
        };
        let mut item = match (given, definition.get("default")) {
            (Some(value), _) => definition.with_value(typed(value, type_name)),
            (None, Some(default)) => default.clone(),
            (None, None) if is_required(definition) => {
                self.report.refuse(definition, format!("{what} has no default; give it a value"));
                definition.with(Shape::Unknown)
            }
            (None, None) => return definition.with(Shape::Null),
        };
        self.check(&mut item, &what, definition, Scope::default(), Rules::Strict);
        item
    }
}

fn type_of(definition: &Item) -> Option<&str> {
    definition.get("type")?.text()
}

/// Converts an input to its declared type. The command line has only text, and protobuf doubles.
fn typed(value: Value, type_name: &str) -> Value {
    match value {
        Value::String(text) if !is_text(type_name) && type_name != "version" => {
            yaml::parse(&text).unwrap_or(Value::String(text))
        }
        other => with_integers(other),
    }
}

fn with_integers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_integers).collect(),
        Value::Object(map) => {
            map.into_iter().map(|(key, member)| (key, with_integers(member))).collect()
        }
        _ => match value.as_f64() {
            Some(number) if number.fract() == 0.0 && number.abs() < MAX_EXACT => {
                (number as i64).into()
            }
            _ => value,
        },
    }
}
