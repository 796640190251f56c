//! Building JSON from a template's values, which may have any shape.

use serde_json::{Map, Value};

/// `over` on top of `base`: maps merge at any depth, null changes nothing, and all else replaces.
pub fn merged(base: Value, over: Value) -> Value {
    match (base, over) {
        (Value::Object(mut members), Value::Object(changes)) => {
            for (key, change) in changes {
                let old = members.remove(&key).unwrap_or_default();
                members.insert(key, merged(old, change));
            }
            members.into()
        }
        (base, Value::Null) => base,
        (_, over) => over,
    }
}

/// A map without its members that are empty, false, zero or null.
pub(super) fn compact(mut map: Value) -> Value {
    if let Some(members) = map.as_object_mut() {
        members.retain(|_, value| !is_blank(value));
    }
    map
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

/// Removes and returns a member, or null if it is absent.
pub(super) fn take(map: &mut Value, key: &str) -> Value {
    map.as_object_mut().and_then(|members| members.remove(key)).unwrap_or_default()
}

pub(super) fn member<'a>(map: &'a Map<String, Value>, key: &str) -> &'a Value {
    map.get(key).unwrap_or(&Value::Null)
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A value as text. Null is empty, and any other non-string is written as JSON.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
