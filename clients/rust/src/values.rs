//! Converts between native values and protobuf's well-known types.

use std::time::Duration;

use prost_types::value::Kind;
use prost_types::{ListValue, NullValue, Struct};
use serde_json::{Map, Number, Value};

use crate::error::{Error, Result};
use crate::proto::Task;

/// Beyond this, a double cannot hold every integer.
const MAX_EXACT: u64 = 1 << 53;

/// Converts a JSON object. Integers beyond 2^53 go as text, which the server converts to the type
/// that the charm declares.
pub fn to_struct(value: Value) -> Result<Struct> {
    match value {
        Value::Object(fields) => Ok(encode_object(fields)),
        _ => Err(Error::invalid(r#"values go by name; give an object, as in json!({"parts": 2})"#)),
    }
}

/// Converts to a JSON object, in which whole numbers are integers.
pub fn from_struct(fields: &Struct) -> Value {
    fields.fields.iter().map(|(name, value)| (name.clone(), decode(value))).collect()
}

/// Converts a duration, such as a settle period. One that does not fit becomes the longest.
pub fn to_duration(duration: Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

impl Task {
    /// What the action set, as a JSON object. It is empty until the task has ended.
    pub fn results(&self) -> Value {
        from_struct(self.results.as_ref().unwrap_or(&Struct::default()))
    }
}

fn encode_object(fields: Map<String, Value>) -> Struct {
    Struct { fields: fields.into_iter().map(|(name, value)| (name, encode(value))).collect() }
}

fn encode(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(NullValue::NullValue.into()),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => encode_number(&number),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.into_iter().map(encode).collect() })
        }
        Value::Object(fields) => Kind::StructValue(encode_object(fields)),
    };
    kind.into()
}

fn encode_number(number: &Number) -> Kind {
    let is_exact = number.is_f64()
        || number.as_i64().is_some_and(|integer| integer.unsigned_abs() <= MAX_EXACT);
    match number.as_f64() {
        Some(double) if is_exact => Kind::NumberValue(double),
        _ => Kind::StringValue(number.to_string()),
    }
}

fn decode(value: &prost_types::Value) -> Value {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => Value::from(*flag),
        Some(Kind::NumberValue(number)) if is_integer(*number) => Value::from(*number as i64),
        Some(Kind::NumberValue(number)) => Value::from(*number),
        Some(Kind::StringValue(text)) => Value::from(text.as_str()),
        Some(Kind::ListValue(list)) => list.values.iter().map(decode).collect(),
        Some(Kind::StructValue(fields)) => from_struct(fields),
    }
}

fn is_integer(number: f64) -> bool {
    number.fract() == 0.0 && number.abs() <= MAX_EXACT as f64
}
