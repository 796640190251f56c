//! Finds what would lead Helm's validator out of a chart's schema, to a file or a URL.

use serde_json::Value;

pub const FILE: &str = "values.schema.json";
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// The dialects that the validator has built in. It would fetch any other.
const DIALECTS: [&str; 6] = [
    "schema",
    "draft-04/schema",
    "draft-06/schema",
    "draft-07/schema",
    "draft/2019-09/schema",
    "draft/2020-12/schema",
];

pub fn reaches_out(schema: &str) -> Result<bool, String> {
    let parse = || {
        schema
            .parse()
            .map_err(|error| format!("it is not JSON ({error}); correct it, or delete it"))
    };
    Ok(!schema.is_empty() && has_outward_member(&parse()?))
}

/// A reference can point at any part of the schema, so every part is taken for a schema.
fn has_outward_member(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_outward_member),
        Value::Object(members) => members.iter().any(|(key, member)| match member.as_str() {
            Some(dialect) if key == "$schema" => !is_built_in(dialect),
            Some(target) => REFERENCES.contains(&key.as_str()) && !target.starts_with('#'),
            None => has_outward_member(member),
        }),
        _ => false,
    }
}

fn is_built_in(dialect: &str) -> bool {
    let rest = dialect.strip_prefix("https://").or(dialect.strip_prefix("http://"));
    let name = rest.and_then(|rest| rest.strip_prefix("json-schema.org/"));
    name.is_some_and(|name| DIALECTS.contains(&name.strip_suffix('#').unwrap_or(name)))
}
