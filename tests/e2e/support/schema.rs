//! Checks recorded calls against Juju's published schemas. A controller ignores a key that it does
//! not know, so nothing else would catch a misspelt one.
//!
//! A call passes if its method is known, no key at any depth is unknown, and the JSON types agree.
//!
//! # Exceptions
//!
//! | Where | The wire has | Because |
//! |---|---|---|
//! | Anywhere | `null`, or no value for a required key | Go writes empty lists so, and reads both as zero |
//! | A request's keys | Any letter case | Go's decoder takes any, and python-libjuju relies on that |
//! | Open objects | Any JSON value | They stand for Go's `any`: config, parameters, output |
//! | [`WIRE_TYPES`] | Another type | These have encoders of their own |
//! | `StringsWatcher` | A facade that the schema omits | It is checked against 2.9's |
//! | A resource's `fingerprint` | Text | Go writes bytes as base64 |
//! | Status on 4.0 | `branches` | The key outlived the feature, and is always null |
//! | A deployment's `devices` | 4.0's keys on every series | Older schemas confuse two Go types named `Constraints` |
//! | Charms 6, on 3.6 | 2.9's shapes | A schema has only the newest version |
//! | A version older than 4.0's | 3.6's shapes | A schema has only the newest version |
//! | [`UNDESCRIBED`] | Methods that the schema omits | They are JAAS's, not Juju's |

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::reference_data;

const WIRE_TYPES: [(&str, &str); 3] =
    [("Delta", "array"), ("Macaroon", "object"), ("Number", "string")];
const UNDESCRIBED: [&str; 2] = ["Admin.LoginWithClientCredentials", "Admin.LoginWithSessionToken"];

static DEVICES: LazyLock<Value> = LazyLock::new(|| {
    json!({"type": "object", "patternProperties": {".*": {"type": "object", "properties": {
        "Type": {"type": "string"},
        "Count": {"type": "integer"},
        "Attributes": {"type": "object", "patternProperties": {".*": {"type": "string"}}},
    }}}})
});

/// One schema file, by facade name.
type Facades = HashMap<String, Value>;

/// Lists what is wrong with these calls, or gives nothing if the schemas are not at hand.
pub fn check(series: &str, calls: &[Value]) -> Option<BTreeSet<String>> {
    reference_data()?;
    Some(calls.iter().flat_map(|call| check_call(series, call)).collect())
}

/// As in `Action.Actions`.
pub fn method_of(call: &Value) -> String {
    let part = |key| call["request"][key].as_str().unwrap_or_default();
    format!("{}.{}", part("type"), part("request"))
}

fn check_call(series: &str, call: &Value) -> Vec<String> {
    let (request, reply, name) = (&call["request"], &call["reply"], method_of(call));
    if UNDESCRIBED.contains(&name.as_str()) {
        return Vec::new();
    }
    let (facade, method) = name.split_once('.').unwrap();
    let facades = describing(series, facade, &request["version"]);
    let schema = facades.get(facade).map_or(&Value::Null, |facade| &facade["Schema"]);
    let Some(method) = schema["properties"].get(method) else {
        return vec![format!("{name}: unknown method")];
    };

    let nothing = json!({"type": "object"});
    let part = |name| method["properties"].get(name).unwrap_or(&nothing);
    let envelope = json!({"type": "object", "properties": {
        "request-id": {"type": "integer"},
        "type": {"type": "string"},
        "version": {"type": "integer"},
        "id": {"type": "string"},
        "request": {"type": "string"},
        "params": part("Params"),
    }});
    let mut walk = Walk { definitions: &schema["definitions"], any_case: true, problems: vec![] };
    walk.visit(&format!("{name} request"), request, &envelope);
    walk.any_case = false;
    walk.visit(&format!("{name} response"), &reply["response"], part("Result"));
    walk.problems
}

/// The schema file that describes this version of a facade.
fn describing(series: &str, facade: &str, version: &Value) -> Arc<Facades> {
    let has_version = |file: &Facades| file.get(facade).is_some_and(|it| it["Version"] == *version);
    match series {
        _ if facade == "StringsWatcher" => load("2.9.43"),
        "2.9" => load("2.9.43"),
        "3.6" if facade == "Charms" && *version == 6 => load("2.9.43"),
        "3.6" => load("3.6.14"),
        "4.0" => {
            let (own, older) = (load("4.0.12"), load("3.6.14"));
            let is_older = own.contains_key(facade) && !has_version(&own) && has_version(&older);
            if is_older { older } else { own }
        }
        _ => panic!("there is no schema for the series {series}"),
    }
}

fn load(release: &'static str) -> Arc<Facades> {
    static LOADED: LazyLock<Mutex<HashMap<&str, Arc<Facades>>>> = LazyLock::new(Mutex::default);
    let parse = || {
        let path = reference_data().unwrap().join(format!("juju/schemas/juju-{release}.json"));
        let facades: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let named = facades.into_iter().map(|it| (it["Name"].as_str().unwrap().to_owned(), it));
        Arc::new(named.collect())
    };
    LOADED.lock().entry(release).or_insert_with(parse).clone()
}

struct Walk<'a> {
    definitions: &'a Value,
    any_case: bool,
    problems: Vec<String>,
}

impl Walk<'_> {
    fn visit(&mut self, path: &str, value: &Value, schema: &Value) {
        let name = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
        let schema = name.map_or(schema, |name| &self.definitions[name]);
        let schema = if path.to_lowercase().ends_with("[].devices") { &*DEVICES } else { schema };
        let is_base64 = path.ends_with(".fingerprint") && value.is_string();
        if value.is_null() || is_base64 || schema["additionalProperties"] == true {
            return;
        }
        let wire_type = WIRE_TYPES.iter().find(|(definition, _)| name == Some(definition));
        let expected = wire_type.map_or_else(|| schema["type"].as_str().unwrap(), |(_, it)| it);
        let found = type_of(value);
        if found != expected && (found, expected) != ("integer", "number") {
            return self.problems.push(format!("{path}: expected {expected}, found {found}"));
        }
        match value {
            _ if wire_type.is_some() => {}
            Value::Array(items) => {
                let path = format!("{path}[]");
                items.iter().for_each(|item| self.visit(&path, item, &schema["items"]));
            }
            Value::Object(members) => {
                for (key, member) in members {
                    let path = format!("{path}.{key}");
                    match self.member_schema(schema, key) {
                        Some(schema) => self.visit(&path, member, schema),
                        None if key == "branches" && member.is_null() => {}
                        None => self.problems.push(format!("{path}: unknown key")),
                    }
                }
            }
            _ => {}
        }
    }

    fn member_schema<'s>(&self, schema: &'s Value, key: &str) -> Option<&'s Value> {
        let mut declared = schema["properties"].as_object().into_iter().flatten();
        let found = declared
            .find(|(known, _)| *known == key || (self.any_case && known.eq_ignore_ascii_case(key)));
        found.map(|(_, schema)| schema).or(schema["patternProperties"].get(".*"))
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

mod tests {
    use super::*;

    fn problems(series: &str, method: &str, params: Value, response: Value) -> Option<Vec<String>> {
        let (facade, method) = method.split_once('.').unwrap();
        let request = json!({"request-id": 1, "type": facade, "request": method, "params": params});
        let call = json!({"request": request, "reply": {"request-id": 1, "response": response}});
        Some(check(series, &[call])?.into_iter().collect())
    }

    #[test]
    fn a_misspelt_key_and_a_wrong_type_are_caught_at_any_depth() {
        let params = json!({"actions": [{"reciever": "db/leader", "parameters": {"any": [1]}}]});
        let response = json!({"operation": 1, "actions": [{"Status": "pending"}]});
        let Some(found) = problems("3.6", "Action.EnqueueOperation", params, response) else {
            return;
        };
        let expected = [
            "Action.EnqueueOperation request.params.actions[].reciever: unknown key",
            "Action.EnqueueOperation response.actions[].Status: unknown key",
            "Action.EnqueueOperation response.operation: expected string, found integer",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_method_that_the_series_lacks_is_caught() {
        for (series, method) in [("3.6", "Action.Enqueue"), ("4.0", "AllWatcher.Next")] {
            let Some(found) = problems(series, method, json!({}), json!({})) else { return };
            assert_eq!(found, [format!("{method}: unknown method")]);
        }
    }

    #[test]
    fn a_key_of_another_series_is_caught() {
        let params = json!({"name": "m", "owner-tag": "user-admin"});
        let create =
            |series| problems(series, "ModelManager.CreateModel", params.clone(), json!({}));
        let (Some(on_3_6), Some(on_4_0)) = (create("3.6"), create("4.0")) else { return };
        assert!(on_3_6.is_empty(), "{on_3_6:?}");
        assert_eq!(on_4_0, ["ModelManager.CreateModel request.params.owner-tag: unknown key"]);
    }
}
