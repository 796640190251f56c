//! User secrets. This client writes their values, and never reads them back.

use formats::secret::Content;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::{Bulk, Empty, Facade, Method, Wrapped, or_default, time};
use crate::{Error, Model};

const SECRETS: Facade = Facade { name: "Secrets", versions: &[2] };

const LIST: Method = SECRETS.method("ListSecrets");
const CREATE: Method = SECRETS.method("CreateSecrets");
const UPDATE: Method = SECRETS.method("UpdateSecrets");
const GRANT: Method = SECRETS.method("GrantSecret");
const REMOVE: Method = SECRETS.method("RemoveSecrets");

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Secret {
    pub uri: String,
    /// The label is unique among a model's user secrets, unless it is empty.
    pub label: String,
    pub description: String,
    pub latest_revision: u32,
    #[serde(deserialize_with = "time")]
    pub create_time: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    pub update_time: Option<Timestamp>,
    owner_tag: String,
    #[serde(deserialize_with = "or_default")]
    access: Vec<Access>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Access {
    target_tag: String,
}

impl Secret {
    /// The applications that the secret has been granted to.
    pub fn readers(&self) -> impl Iterator<Item = &str> {
        self.access.iter().filter_map(|access| access.target_tag.strip_prefix("application-"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Secrets {
    #[serde(deserialize_with = "or_default")]
    results: Vec<Secret>,
}

impl Model {
    /// The secrets that the model owns, and not those of its applications and units.
    pub async fn user_secrets(&self) -> Result<Vec<Secret>, Error> {
        let session = self.link.session().await?;
        if session.major() < 3 {
            return Err(session.lacks("user secrets"));
        }
        let Secrets { mut results } =
            self.link.read(LIST, &json!({"show-secrets": false, "filter": {}})).await?;
        results.retain(|secret| secret.owner_tag.starts_with("model-"));
        Ok(results)
    }

    /// Returns the new secret's URI. Juju refuses a label that is in use with `already exists`.
    pub async fn create_secret(
        &self,
        label: &str,
        description: &str,
        content: &Content,
    ) -> Result<String, Error> {
        let argument =
            json!({"label": label, "description": description, "content": wire_content(content)});
        let reply: Bulk<Wrapped<String>> =
            self.link.call(CREATE, &json!({"args": [argument]})).await?;
        Ok(reply.only(CREATE)?.result)
    }

    pub async fn update_secret(
        &self,
        uri: &str,
        description: Option<&str>,
        content: Option<&Content>,
    ) -> Result<(), Error> {
        let mut argument = json!({"uri": uri});
        if let Some(description) = description {
            argument["description"] = description.into();
        }
        if let Some(content) = content {
            argument["content"] = wire_content(content);
        }
        let reply: Bulk<Empty> = self.link.call(UPDATE, &json!({"args": [argument]})).await?;
        reply.only(UPDATE).map(drop)
    }

    /// Granting is idempotent.
    pub async fn grant_secret(&self, uri: &str, applications: &[String]) -> Result<(), Error> {
        let params = json!({"uri": uri, "applications": applications});
        let reply: Bulk<Empty> = self.link.call(GRANT, &params).await?;
        let mut items = reply.items(GRANT, applications.len())?.into_iter();
        items.try_for_each(|item| item.map(drop).map_err(|refusal| refusal.of(GRANT.name)))
    }

    pub async fn remove_secret(&self, uri: &str) -> Result<(), Error> {
        let reply: Bulk<Empty> = self.link.call(REMOVE, &json!({"args": [{"uri": uri}]})).await?;
        reply.only(REMOVE).map(drop)
    }
}

fn wire_content(content: &Content) -> Value {
    json!({"data": content.in_base64()})
}
