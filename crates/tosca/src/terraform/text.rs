//! Escapes a user's text, so that Terraform never evaluates it as an expression.
//!
//! In the JSON syntax every string is a template, and so is every key of a map.

use serde_json::Value;

pub fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (escape(key), literal(member))).collect()
        }
        other => other.clone(),
    }
}

/// Appends the instance's key to text that is already escaped.
pub fn keyed(escaped: &str) -> String {
    followed_by(escaped, "${each.key}")
}

fn escape(text: &str) -> String {
    let text = text.replace("${", "$${").replace("%{", "%%{");
    // Terraform misreads text after a bare carriage return, so each is written as an expression.
    let piece = |piece: &str| match piece.strip_suffix('\r') {
        Some(before) => followed_by(before, r#"${"\r"}"#),
        None => piece.to_owned(),
    };
    text.split_inclusive('\r').map(piece).collect()
}

fn followed_by(escaped: &str, interpolation: &str) -> String {
    // A trailing `$` would escape the interpolation, and a trailing `%` would hide it.
    let stem = escaped.trim_end_matches(['$', '%']);
    match escaped.strip_prefix(stem).unwrap_or_default() {
        "" => format!("{stem}{interpolation}"),
        signs => format!("{stem}${{\"{signs}\"}}{interpolation}"),
    }
}
