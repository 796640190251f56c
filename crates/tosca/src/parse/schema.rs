//! Checks values against their definitions, and fills in defaults.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::functions::Scope;
use super::report::names_in;
use super::tree::{Item, Shape};
use super::types::{Kind, PRIMITIVES, Type};
use super::{Context, constraints};

/// How strictly values are checked. Existing templates rely on the relaxed rules.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    Strict,
    /// Any scalar passes for a string, and a `{{CONSTANT}}` for anything.
    Policy,
    /// Properties that the type does not declare are kept, since they are a mount's options.
    Relationship,
}

pub type Properties = BTreeMap<String, Item>;

pub fn values(properties: &Properties) -> Map<String, Value> {
    properties.iter().map(|(name, item)| (name.clone(), item.value())).collect()
}

pub fn is_required(definition: &Item) -> bool {
    definition.get("required").and_then(Item::scalar) != Some(&Value::Bool(false))
}

impl<'a> Context<'a> {
    /// The evaluated and checked `properties` of `owner`, which `what` names in findings.
    pub fn properties(
        &self,
        owner: &Item,
        what: &str,
        of: &Type<'a>,
        scope: Scope<'_, 'a>,
        rules: Rules,
    ) -> Properties {
        let written = self.report.map(owner, "properties").into_iter();
        let written = written.map(|(name, item)| (name.to_owned(), self.evaluate(item, scope)));
        let mut properties = written.collect();
        self.complete(&mut properties, owner, what, of, scope, rules);
        properties
    }

    /// Checks a value against the definition of a property, an input or an entry.
    pub fn check(
        &self,
        item: &mut Item,
        what: &str,
        definition: &Item,
        scope: Scope<'_, 'a>,
        rules: Rules,
    ) {
        let is_placeholder =
            rules == Rules::Policy && item.text().is_some_and(|text| text.contains("{{"));
        if item.is_unknown() || is_placeholder || !self.report.afford(item, what.len() + 64) {
            return;
        }
        let Some(scope) = self.deeper(scope, item) else { return };
        let Some(type_name) = definition.or_its("type") else { return };
        let mut definitions = vec![definition];
        let primitive = match type_name.text().filter(|name| PRIMITIVES.contains(name)) {
            Some(primitive) => primitive,
            None => {
                let Some(data) = self.types.require(Kind::Data, type_name) else { return };
                if let (None, Shape::Map(_)) = (data.primitive, &item.shape) {
                    let owner = item.with(Shape::Null);
                    if let Shape::Map(fields) = &mut item.shape {
                        self.complete(fields, &owner, what, &data, scope, rules);
                    }
                }
                definitions.extend(&data.lineage);
                data.primitive.unwrap_or("map")
            }
        };
        if !conform(item, primitive, rules) {
            let remedy =
                if item.scalar().is_some() && is_text(primitive) { "; quote it" } else { "" };
            self.report.refuse(item, format!("{what} must be of type {primitive}{remedy}"));
            *item = item.with(Shape::Unknown);
            return;
        }
        for definition in definitions {
            constraints::check(item, what, primitive, definition, self.report);
            let Some(schema) = definition.get("entry_schema") else { continue };
            let what = format!("an entry of {what}");
            let check = |entry| self.check(entry, &what, schema, scope, rules);
            match &mut item.shape {
                Shape::List(items) => items.iter_mut().for_each(check),
                Shape::Map(map) => map.values_mut().for_each(check),
                _ => {}
            }
        }
    }

    fn complete(
        &self,
        properties: &mut Properties,
        owner: &Item,
        what: &str,
        of: &Type<'a>,
        scope: Scope<'_, 'a>,
        rules: Rules,
    ) {
        properties.retain(|_, item| !item.is_null());
        if !self.report.afford(owner, of.weight()) {
            return;
        }
        for (name, item) in properties.iter_mut().take_while(|_| !self.report.is_spent()) {
            match of.properties.get(name.as_str()) {
                Some(it) => self.check(item, &format!("`{name}` of {what}"), it, scope, rules),
                None if rules == Rules::Relationship => {}
                None => {
                    let known = names_in(&of.properties);
                    let message = format!("{what} has no property `{name}`; its type has {known}");
                    self.report.refuse(item, message);
                }
            }
        }
        for (&name, definition) in &of.properties {
            if properties.contains_key(name) || self.report.is_spent() {
                continue;
            }
            // Defaults are not checked, since existing types have defaults that break
            // their own rules.
            match definition.get("default") {
                Some(it) => drop(properties.insert(name.to_owned(), self.evaluate(it, scope))),
                None if is_required(definition) => {
                    self.report.refuse(owner, format!("{what} needs the property `{name}`"));
                }
                None => {}
            }
        }
    }
}

pub fn is_text(primitive: &str) -> bool {
    matches!(primitive, "string" | "secret")
}

/// Whether the value has the type. A function's result or a policy's number is converted to text if
/// the type is a string.
fn conform(item: &mut Item, primitive: &str, rules: Rules) -> bool {
    let value = match &item.shape {
        Shape::Scalar(value) => value,
        Shape::Map(_) => return primitive == "map",
        Shape::List(items) => {
            return primitive == "list" || primitive == "range" && items.len() == 2;
        }
        Shape::Null | Shape::Unknown => return false,
    };
    match primitive {
        _ if is_text(primitive)
            && (value.is_string() || value.is_boolean() && rules == Rules::Policy) =>
        {
            true
        }
        _ if is_text(primitive) && (item.is_computed || rules == Rules::Policy) => {
            *item = item.with_value(value.to_string().into());
            true
        }
        "integer" => value.is_i64() || value.is_u64(),
        "float" => value.is_number(),
        "boolean" => value.is_boolean(),
        "version" => item.spelled().starts_with(|first: char| first.is_ascii_digit()),
        "timestamp" => constraints::magnitude(item, primitive).is_some(),
        _ => {
            primitive.starts_with("scalar-unit")
                && constraints::magnitude(item, primitive).is_some()
        }
    }
}
