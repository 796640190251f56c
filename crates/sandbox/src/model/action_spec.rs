//! An action's parameters, as the JSON Schema that Juju makes of `actions.yaml`.

use serde_json::{Map, Value, json};

use crate::Series;
use crate::error::{Error, Result};

pub struct ActionSpec {
    pub schema: Value,
    validator: jsonschema::Validator,
}

impl ActionSpec {
    pub fn new(name: &str, written: &Map<String, Value>, series: Series) -> Result<Self> {
        if !Self::is_name(name) {
            return Err(Error::new(format!("bad action name {name}")));
        }
        let mut schema = json!({
            "type": "object",
            "title": name,
            "description": "No description",
            "properties": {},
        });
        if series >= Series::V4_0 {
            schema["additionalProperties"] = false.into();
        }
        for (key, value) in written {
            match key.as_str() {
                "parallel" | "execution-group" => {}
                "params" => schema["properties"] = value.clone(),
                key => schema[key] = value.clone(),
            }
        }
        if let Some(key) = ["$ref", "$schema"].into_iter().find(|key| mentions(&schema, key)) {
            let message = format!("schema key {key:?} not compatible with this version of juju");
            return Err(Error::new(message));
        }
        // Juju takes an empty `required`, which draft 4 does not.
        let mut checked = schema.clone();
        if checked["required"] == json!([]) {
            checked.as_object_mut().and_then(|schema| schema.remove("required"));
        }
        let validator = jsonschema::draft4::new(&checked).map_err(|error| {
            Error::new(format!("invalid params schema for action schema {name}: {error}"))
        })?;
        Ok(Self { schema, validator })
    }

    /// The rule for the names of actions, and for the keys of their results.
    pub fn is_name(name: &str) -> bool {
        let inner = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        inner && !name.is_empty() && !name.starts_with('-') && !name.ends_with('-')
    }

    /// What the charm gets for these parameters. They are checked before defaults are filled in,
    /// so a default does not satisfy `required`.
    pub fn complete(&self, given: &Map<String, Value>) -> Result<Value> {
        let mut parameters = Value::Object(given.clone());
        read_numbers_as_go_does(&mut parameters);
        let problems: Vec<String> = (self.validator.iter_errors(&parameters))
            .map(|error| format!("(root){} : {error}", error.instance_path()).replace('/', "."))
            .collect();
        if !problems.is_empty() {
            return Err(Error::new(format!("validation failed: {}", problems.join("; "))));
        }
        insert_defaults(&self.schema, &mut parameters);
        Ok(parameters)
    }
}

fn mentions(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(map) => map.contains_key(key) || map.values().any(|v| mentions(v, key)),
        Value::Array(items) => items.iter().any(|item| mentions(item, key)),
        _ => false,
    }
}

/// Every number passes through a float: 3.0 is an integer, and one beyond 2^53 is rounded.
fn read_numbers_as_go_does(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(read_numbers_as_go_does),
        Value::Array(items) => items.iter_mut().for_each(read_numbers_as_go_does),
        Value::Number(number) => {
            let whole = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < i64::MAX as f64);
            if let Some(whole) = whole {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn insert_defaults(schema: &Value, target: &mut Value) {
    let (Some(properties), Some(target)) =
        (schema["properties"].as_object(), target.as_object_mut())
    else {
        return;
    };
    for (name, property) in properties {
        if let Some(given) = target.get_mut(name) {
            insert_defaults(property, given);
        } else if let Some(default) = property.get("default") {
            target.insert(name.clone(), default.clone());
        } else {
            let mut nested = json!({});
            insert_defaults(property, &mut nested);
            if nested != json!({}) {
                target.insert(name.clone(), nested);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complete(written: Value, series: Series, given: Value) -> Result<Value> {
        let spec = ActionSpec::new("backup", written.as_object().unwrap(), series)?;
        spec.complete(given.as_object().unwrap())
    }

    #[test]
    fn undeclared_parameters_pass_on_3_6_and_on_4_0_only_by_leave() {
        let extra = json!({"extra": 1});
        assert_eq!(complete(json!({}), Series::V3_6, extra.clone()).unwrap(), extra);
        assert!(complete(json!({}), Series::V4_0, extra.clone()).is_err());
        assert!(complete(json!({"additionalProperties": true}), Series::V4_0, extra).is_ok());
    }

    #[test]
    fn defaults_are_filled_in_at_any_depth_but_do_not_satisfy_required() {
        let mut written = json!({"params": {
            "count": {"type": "integer", "default": 1},
            "zip": {"type": "object", "properties": {"level": {"default": 9}}},
        }});
        let completed = complete(written.clone(), Series::V3_6, json!({"count": 3.0})).unwrap();
        assert_eq!(completed, json!({"count": 3, "zip": {"level": 9}}));

        written["required"] = json!(["count"]);
        assert!(complete(written, Series::V3_6, json!({})).is_err());
    }

    #[test]
    fn a_schema_may_not_refer_to_another() {
        let written = json!({"params": {"a": {"$ref": "#/b"}}});
        let error = complete(written, Series::V3_6, json!({})).unwrap_err();
        assert!(error.message.contains("\"$ref\" not compatible"), "{error}");
    }
}
