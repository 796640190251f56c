//! Gives callers' values the types that a charm declares. Errors name keys, never values.

use std::collections::BTreeMap;

use serde_json::{Map, Number, Value};

use super::charm::{ConfigOption, OptionType};
use super::{listing, yaml};

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Mismatches(Vec<String>);

impl Mismatches {
    fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

/// Converts and checks a charm's options. A null leaves an option at its default.
pub fn options(
    declared: &BTreeMap<String, ConfigOption>,
    given: Map<String, Value>,
) -> Result<Map<String, Value>, Mismatches> {
    let mut typed = Map::new();
    let mut mismatches = Vec::new();
    for (key, value) in given {
        let Some(option) = declared.get(&key) else {
            mismatches
                .push(format!("it has no option {key:?} (it has: {})", listing(declared.keys())));
            continue;
        };
        let (kind, fits, wanted): (_, fn(&Value) -> bool, _) = match option.kind {
            OptionType::String | OptionType::Secret => {
                ("string", Value::is_string, "text, so put it in quotes")
            }
            OptionType::Int => ("integer", Value::is_i64, "a whole number"),
            OptionType::Float => ("number", Value::is_number, "a number"),
            OptionType::Boolean => ("boolean", Value::is_boolean, "true or false"),
        };
        match convert(kind, &value).unwrap_or(value) {
            Value::Null => {}
            value if fits(&value) => drop(typed.insert(key, value)),
            _ => mismatches.push(format!("option {key:?} must be {wanted}")),
        }
    }
    Mismatches(mismatches).or(typed)
}

/// Juju takes a default that is written as text for a value of the option's type.
pub(crate) fn type_default(option: &mut ConfigOption) {
    let kind = match option.kind {
        OptionType::String | OptionType::Secret => return,
        OptionType::Int => "integer",
        OptionType::Float => "number",
        OptionType::Boolean => "boolean",
    };
    option.default = convert(kind, &option.default).unwrap_or(option.default.take());
}

/// Converts an action's parameters, and checks them against its JSON schema. Optional
/// parameters' defaults are left for the controller to add.
///
/// Juju 3 passes on an undeclared key unless the schema forbids it, and Juju 4 refuses it unless
/// the schema allows it. The stricter rule holds here for both, since it catches a misspelling.
pub fn action_parameters(
    schema: &Value,
    given: Map<String, Value>,
) -> Result<Map<String, Value>, Mismatches> {
    let declared: Vec<&String> =
        schema["properties"].as_object().into_iter().flat_map(Map::keys).collect();
    let is_open = matches!(schema["additionalProperties"], Value::Bool(true) | Value::Object(_))
        || schema["patternProperties"].is_object();
    let unknown: Vec<String> = given
        .keys()
        .filter(|key| !is_open && !declared.contains(key))
        .map(|key| format!("{key:?}"))
        .collect();
    if !unknown.is_empty() {
        let mismatch =
            format!("it has no parameter {} (it has: {})", listing(unknown), listing(declared));
        return Err(Mismatches(vec![mismatch]));
    }

    let mut typed = convert_members(schema, given);
    // Fill in required parameters' defaults, as Juju checks `required` before it adds defaults.
    for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if let Some(default) = schema["properties"][key].get("default") {
            typed.entry(key).or_insert_with(|| default.clone());
        }
    }
    let mut schema = schema.clone();
    if let Some(keywords) = schema.as_object_mut() {
        // Charms write `required: []`, which Juju accepts and draft 4 does not.
        keywords.retain(|keyword, value| keyword != "required" || value.get(0).is_some());
    }
    // A schema that cannot be compiled here is left to the controller, which checks it too.
    let Ok(validator) = jsonschema::draft4::new(&schema) else { return Ok(typed) };
    let instance = Value::Object(typed.clone());
    let describe = |error: jsonschema::ValidationError<'_>| {
        let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
        let subject = if path.is_empty() {
            "the parameters".to_owned()
        } else {
            format!("parameter {path:?}")
        };
        error.masked_with(subject).to_string()
    };
    Mismatches(validator.iter_errors(&instance).take(20).map(describe).collect()).or(typed)
}

fn convert_members(schema: &Value, members: Map<String, Value>) -> Map<String, Value> {
    let convert = |(key, value): (String, Value)| {
        let declared = schema["properties"].get(&key).unwrap_or(&schema["additionalProperties"]);
        (key, convert_by_schema(declared, value))
    };
    members.into_iter().map(convert).collect()
}

fn convert_by_schema(schema: &Value, value: Value) -> Value {
    let kinds: Vec<&str> = match &schema["type"] {
        Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect(),
        kind => kind.as_str().into_iter().collect(),
    };
    if value.is_string() && kinds.contains(&"string") {
        return value;
    }
    match kinds.iter().find_map(|kind| convert(kind, &value)).unwrap_or(value) {
        Value::Object(members) => convert_members(schema, members).into(),
        Value::Array(items) => {
            items.into_iter().map(|item| convert_by_schema(&schema["items"], item)).collect()
        }
        scalar => scalar,
    }
}

/// Converts a value to the JSON schema type `kind`, if it is another spelling of that type.
fn convert(kind: &str, value: &Value) -> Option<Value> {
    match (kind, value) {
        ("integer", Value::String(text)) => text.trim().parse::<i64>().ok().map(Value::from),
        ("integer", Value::Number(number)) if number.is_f64() => {
            let float = number.as_f64()?;
            (float.fract() == 0.0 && float.abs() < 1e15).then(|| (float as i64).into())
        }
        ("number", Value::String(text)) => {
            Number::from_f64(text.trim().parse().ok()?).map(Value::from)
        }
        ("boolean", Value::String(text)) => {
            text.trim().to_lowercase().parse::<bool>().ok().map(Value::from)
        }
        ("array", Value::String(text)) => yaml::juju::parse(text).ok().filter(Value::is_array),
        ("object", Value::String(text)) => yaml::juju::parse(text).ok().filter(Value::is_object),
        _ => None,
    }
}

/// Whether the option that Juju `has` equals `wanted`. Juju takes text, and returns typed values.
pub fn is_same(wanted: &Value, has: &Value) -> bool {
    let text = wanted.as_str().map_or_else(|| wanted.to_string(), str::to_owned);
    match has {
        Value::Null => text.is_empty(),
        Value::Bool(flag) => {
            let spellings = if *flag { ["true", "t", "1"] } else { ["false", "f", "0"] };
            spellings.iter().any(|spelling| text.eq_ignore_ascii_case(spelling))
        }
        Value::Number(number) => match (text.parse::<i64>(), number.as_i64()) {
            (Ok(wanted), Some(has)) => wanted == has,
            _ => text.parse::<f64>().ok() == number.as_f64(),
        },
        Value::String(has) => text == *has,
        Value::Array(_) | Value::Object(_) => wanted == has,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parameters(schema: &Value, given: Value) -> Result<Value, String> {
        let given = serde_json::from_value(given).unwrap();
        action_parameters(schema, given).map(Value::from).map_err(|error| error.to_string())
    }

    fn schema() -> Value {
        json!({"type": "object", "required": [], "properties": {
            "count": {"type": "integer", "maximum": 10},
            "dry-run": {"type": "boolean"},
            "tag": {"type": "string"},
            "mode": {"type": "string", "enum": ["full", "quick"]},
            "sizes": {"type": "array", "items": {"type": "integer"}},
        }})
    }

    #[test]
    fn text_takes_the_declared_type_and_strings_stay_strings() {
        let given = json!({"count": "3", "dry-run": "False", "tag": "007", "sizes": "[1, '2']"});
        let typed = json!({"count": 3, "dry-run": false, "tag": "007", "sizes": [1, 2]});
        assert_eq!(parameters(&schema(), given).unwrap(), typed);
    }

    #[test]
    fn mismatches_name_the_key_and_never_the_value() {
        let error =
            parameters(&schema(), json!({"count": "hunter2", "mode": "hunter2"})).unwrap_err();
        assert!(error.contains("\"count\"") && error.contains("\"mode\""), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
        assert!(parameters(&schema(), json!({"count": 11})).unwrap_err().contains("maximum"));
    }

    #[test]
    fn an_undeclared_key_needs_the_schemas_leave() {
        let mut schema = schema();
        let error = parameters(&schema, json!({"cuont": 1})).unwrap_err();
        assert!(error.contains("\"cuont\"") && error.contains("count, dry-run"), "{error}");
        schema["additionalProperties"] = true.into();
        assert_eq!(parameters(&schema, json!({"cuont": "1"})).unwrap(), json!({"cuont": "1"}));
    }

    #[test]
    fn options_follow_the_charm() {
        let declared =
            yaml::juju::parse("{port: {type: int}, ratio: {type: float}, tag: {}}").unwrap();
        let typed = |given| options(&declared, serde_json::from_value(given).unwrap());
        let given = json!({"port": 80.0, "ratio": "0.5", "tag": null});
        assert_eq!(Value::from(typed(given).unwrap()), json!({"port": 80, "ratio": 0.5}));
        assert!(typed(json!({"tag": 1.1})).unwrap_err().to_string().contains("quotes"));
        assert!(typed(json!({"prot": 1})).unwrap_err().to_string().contains("port, ratio, tag"));
    }
}
