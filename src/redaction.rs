//! Keeps a request's own values out of errors and progress, when Juju or a charm quotes them.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use juju::Error;
use serde_json::Value;

/// A shorter value would match ordinary words and numbers, and garble every message.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_LINE: usize = 12;
const MASK: &str = "[redacted]";

#[derive(Clone, Default)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub const NONE: &'static Self = &Self(Vec::new());

    pub fn among<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut redactor = Self(Vec::new());
        values.into_iter().for_each(|value| redactor.collect(value));
        redactor.0.retain(|secret| secret.len() >= SHORTEST_SECRET);
        // Mask the longest values first, or masking a short one would expose the rest of a longer
        // one that contains it.
        redactor.0.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        redactor.0.dedup();
        redactor
    }

    pub fn scrub(&self, text: &str) -> String {
        // This message holds only Juju's words and a hook's name, which a value such as "install"
        // must not hide.
        if text.starts_with("hook failed: \"") { text.to_owned() } else { self.mask(text) }
    }

    /// Like `scrub`, for text that is not Juju's.
    pub fn mask(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.0 {
            if text.contains(secret) {
                // Replace only between existing masks, so that no value can match inside a mask.
                let parts: Vec<String> =
                    text.split(MASK).map(|part| part.replace(secret, MASK)).collect();
                text = parts.join(MASK);
            }
        }
        text
    }

    pub fn scrub_error(&self, mut error: Error) -> Error {
        if let Some(message) = error.message_mut() {
            *message = self.scrub(message);
        }
        error
    }

    fn collect(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                // Juju often quotes a value, with its special characters escaped.
                let quoted = value.to_string();
                self.0.extend([text.clone(), quoted[1..quoted.len() - 1].to_owned()]);
                // YAML's errors name an alias, an anchor or a tag without its first character.
                self.0.extend(text.strip_prefix(['*', '&', '!']).map(str::to_owned));
                // A chart writes a value so for a Secret.
                self.0
                    .extend((text.len() >= SHORTEST_SECRET).then(|| BASE64_STANDARD.encode(text)));
                // A log has each line of a key or a certificate in a record of its own.
                let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
                self.0.extend(lines.map(str::to_owned));
            }
            Value::Number(number) => self.0.push(number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.collect(item)),
            Value::Object(members) => members.values().for_each(|member| self.collect(member)),
            Value::Bool(_) | Value::Null => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn masks_nested_overlapping_and_escaped_values() {
        let redactor = Redactor::among([
            &json!({"a": ["pass", "password9"], "b": "x\"y\nz", "c": "a", "d": "acted"}),
        ]);
        assert_eq!(
            redactor.scrub(r#"a password9, a pass, given "x\"y\nz""#),
            r#"a [redacted], a [redacted], given "[redacted]""#
        );
    }

    #[test]
    fn masks_a_value_that_yaml_took_for_an_alias() {
        let redactor = Redactor::among([&json!("*hunter2")]);
        assert_eq!(redactor.mask("hook failed: \"hunter2\""), "hook failed: \"[redacted]\"");
    }

    #[test]
    fn masks_each_long_line_of_a_value() {
        let redactor = Redactor::among([&json!("key:\n  MIIEvQIBADANBgkq\n")]);
        assert_eq!(redactor.scrub("bad key: MIIEvQIBADANBgkq"), "bad key: [redacted]");
    }
}
