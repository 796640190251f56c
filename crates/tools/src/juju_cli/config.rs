//! A caller's settings for `juju bootstrap`, none of which can make it read a file of this host.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Juju treats this setting's value as a path, if a file of that name exists.
const IMAGE_REPOSITORY: &str = "caas-image-repo";

/// The settings have no `Debug`, so that they cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Config(Map<String, Value>);

impl TryFrom<Map<String, Value>> for Config {
    type Error = String;

    fn try_from(mut settings: Map<String, Value>) -> Result<Self, String> {
        for (key, value) in &mut settings {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            if key.is_empty() || !key.bytes().all(is_plain) {
                return Err(
                    "a key may have only letters, digits, dots, hyphens and underscores".to_owned()
                );
            }
            if let Some(inline) = key.strip_suffix("-path") {
                return Err(format!(
                    "`{key}` would name a file on the server; give its content as `{inline}`"
                ));
            }
            let text = value.as_str().unwrap_or_default();
            if key.ends_with("-metadata-url") && !is_web_address(text) {
                return Err(format!("`{key}` must be an http or https URL"));
            }
            if key == IMAGE_REPOSITORY {
                *value = image_repository(value)?.to_string().into();
            }
        }
        Ok(Self(settings))
    }
}

impl Config {
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.values()
    }

    pub fn with(&self, key: &str, value: &str) -> Self {
        let mut settings = self.0.clone();
        settings.insert(key.to_owned(), value.into());
        Self(settings)
    }
}

fn is_web_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// Converts the setting to a JSON object, which Juju reads as content and not as a file name.
fn image_repository(value: &Value) -> Result<Value, String> {
    match value {
        Value::Object(_) => Ok(value.clone()),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(object @ Value::Object(_)) => Ok(object),
            _ => Ok(json!({"repository": text})),
        },
        _ => Err(format!("`{IMAGE_REPOSITORY}` must be a repository's name, or a JSON object")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(settings: Value) -> Result<Value, String> {
        Config::try_from(settings.as_object().unwrap().clone()).map(|config| config.0.into())
    }

    #[test]
    fn no_setting_names_a_file() {
        for bad in ["ca-cert-path", "authorized-keys-path", "agent-metadata-url", "<<", ""] {
            assert!(config(json!({bad: "credentials.yaml"})).is_err(), "{bad}");
        }
        let inline = json!({IMAGE_REPOSITORY: r#"{"repository":"credentials.yaml"}"#});
        assert_eq!(config(json!({IMAGE_REPOSITORY: "credentials.yaml"})), Ok(inline.clone()));
        assert_eq!(config(inline.clone()), Ok(inline));
    }
}
