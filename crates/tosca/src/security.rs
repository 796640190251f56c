//! The secrets that a template hands to the security service.

use serde_json::Value;

use super::{Findings, Input, Part};

const POLICY: &str = "tosca.policies.Security.MiCADO.Secret.KubernetesSecretDistribution";
const LONGEST_NAME: usize = 253;

/// Produces no files. `Part::private` holds the secrets, by name.
pub fn translate(input: Input<'_>, findings: &mut Findings) -> Option<Part> {
    let mut part = Part::default();
    for policy in input.template.policies.iter().filter(|policy| policy.types.is(POLICY)) {
        let about = |problem: &str| format!("policy {}: {problem}", policy.name);
        if policy.properties.get("file_secrets").is_some_and(|secrets| !secrets.is_null()) {
            findings.warn(&policy.place, about("file_secrets has no effect; use text_secrets"));
        }
        match policy.properties.get("text_secrets") {
            None | Some(Value::Null) => {}
            Some(Value::Object(secrets)) => {
                for (name, value) in secrets {
                    if let Err(problem) = add(&mut part, name, value) {
                        findings.refuse(&policy.place, about(&problem));
                    }
                }
            }
            Some(_) => findings.refuse(&policy.place, about("text_secrets must be a map")),
        }
    }
    (!part.private.is_empty()).then_some(part)
}

fn add(part: &mut Part, name: &str, value: &Value) -> Result<(), String> {
    if !is_key(name) {
        return Err(format!(
            "a secret's name must have 1 to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, and \
             neither be `.` nor begin with `..`"
        ));
    }
    let Some(value) = value.as_str().filter(|text| !text.is_empty()) else {
        return Err(format!("the secret {name} must be text that is not empty; quote a number"));
    };
    part.claims.insert(format!("the secret {name}"));
    match part.private.insert(name.to_owned(), value.to_owned()) {
        Some(other) if other != value => Err(format!("the secret {name} is given two values")),
        _ => Ok(()),
    }
}

/// Whether a Kubernetes Secret can have this key. Such a name needs no escaping in a URL.
fn is_key(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && name != "."
        && !name.starts_with("..")
}
