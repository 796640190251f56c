//! The upload that names an OCI image.

use formats::yaml;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};

/// As YAML writes it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    #[serde(rename = "registrypath")]
    pub name: String,
    username: String,
    password: String,
}

impl Image {
    /// Juju tries JSON first, where the name's key is `ImageName`. JSON that has `registrypath`
    /// is valid, and names nothing.
    pub fn read(content: &[u8]) -> Result<Self> {
        if let Ok(Value::Object(members)) = serde_json::from_slice(content) {
            let text = |wanted: &str| {
                let member = members.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted));
                member.and_then(|(_, value)| value.as_str()).unwrap_or_default().to_owned()
            };
            let [name, username, password] = ["ImageName", "username", "password"].map(text);
            return Ok(Self { name, username, password });
        }
        let parsed = yaml::decode(content).and_then(|text| yaml::parse::<Option<Self>>(&text));
        let refusal = |_| Error::new("docker resource is neither valid json or yaml");
        parsed.map(Option::unwrap_or_default).map_err(refusal)
    }
}
