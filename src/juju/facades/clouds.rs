//! Clouds and their credentials.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use crate::juju::wire::{Bulk, Facade, Method, Wrapped, or_default};
use crate::juju::{Controller, Error};

const CLOUD: Facade = Facade { name: "Cloud", versions: &[7, 8] };

const LIST: Method = CLOUD.method("Clouds");
const USER_CREDENTIALS: Method = CLOUD.method("UserCredentials");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cloud {
    #[serde(rename = "type")]
    kind: String,
}

impl Cloud {
    pub fn is_kubernetes(&self) -> bool {
        self.kind == "kubernetes"
    }
}

impl Controller {
    /// The clouds that the user can see, by name.
    pub async fn clouds(&self) -> Result<BTreeMap<String, Cloud>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reply {
            #[serde(deserialize_with = "or_default")]
            clouds: BTreeMap<String, Cloud>,
        }
        let reply: Reply = self.link.read(LIST, &json!({})).await?;
        let name = |tag: &str| tag.strip_prefix("cloud-").unwrap_or(tag).to_owned();
        Ok(reply.clouds.into_iter().map(|(tag, cloud)| (name(&tag), cloud)).collect())
    }

    /// The tags of a user's credentials for a cloud.
    pub async fn credential_tags(&self, user: &str, cloud: &str) -> Result<Vec<String>, Error> {
        let pair =
            json!({"user-tag": format!("user-{user}"), "cloud-tag": format!("cloud-{cloud}")});
        let reply: Bulk<Wrapped<Vec<String>>> =
            self.link.read(USER_CREDENTIALS, &json!({"user-clouds": [pair]})).await?;
        Ok(reply.only(USER_CREDENTIALS)?.result)
    }
}
