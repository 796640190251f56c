//! A model's secrets. Those of users can be changed, and those of charms only read.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use formats::secret::Content;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::storage::untag;
use crate::wire::{Bulk, Empty, Facade, Method, Wrapped, or_default, time};
use crate::{Error, Model, Refusal};

const SECRETS: Facade = Facade { name: "Secrets", versions: &[2] };

const LIST: Method = SECRETS.method("ListSecrets");
const CREATE: Method = SECRETS.method("CreateSecrets");
const UPDATE: Method = SECRETS.method("UpdateSecrets");
const GRANT: Method = SECRETS.method("GrantSecret");
const REVOKE: Method = SECRETS.method("RevokeSecret");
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
    #[serde(deserialize_with = "or_default")]
    revisions: Vec<Revision>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Revision {
    revision: u32,
}

/// It has no `Debug`, so that it cannot be logged.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Revealed {
    #[serde(deserialize_with = "or_default")]
    value: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    #[serde(deserialize_with = "or_default")]
    data: BTreeMap<String, String>,
    error: Option<Refusal>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Access {
    target_tag: String,
}

impl Secret {
    /// The application or unit that owns it, or `None` for a user secret.
    pub fn owner(&self) -> Option<String> {
        let unit = self.owner_tag.starts_with("unit-").then(|| untag(&self.owner_tag));
        unit.or_else(|| self.owner_tag.strip_prefix("application-").map(str::to_owned))
    }

    pub fn revisions(&self) -> Vec<u32> {
        let mut numbers: Vec<_> = self.revisions.iter().map(|it| it.revision).collect();
        numbers.sort_unstable();
        numbers
    }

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
        let mut secrets = self.secrets().await?;
        secrets.retain(|secret| secret.owner_tag.starts_with("model-"));
        Ok(secrets)
    }

    pub async fn secrets(&self) -> Result<Vec<Secret>, Error> {
        let session = self.link.session().await?;
        if session.major() < 3 {
            return Err(session.lacks("user secrets"));
        }
        let params = json!({"show-secrets": false, "filter": {}});
        Ok(self.link.read::<Secrets>(LIST, &params).await?.results)
    }

    pub async fn reveal_secret(
        &self,
        uri: &str,
        revision: u32,
    ) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        let params = json!({"show-secrets": true, "filter": {"uri": uri, "revision": revision}});
        let Values { data, error } =
            self.link.read::<Bulk<Revealed>>(LIST, &params).await?.only(LIST)?.value;
        if let Some(refusal) = error {
            return Err(refusal.of(LIST.name));
        }
        let malformed =
            |_| Error::Malformed { method: LIST.name, cause: "a value is not Base64".to_owned() };
        let decode = |(key, value)| Ok((key, BASE64_STANDARD.decode(value).map_err(malformed)?));
        data.into_iter().map(decode).collect()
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
        self.change_access(GRANT, uri, applications).await
    }

    pub async fn revoke_secret(&self, uri: &str, applications: &[String]) -> Result<(), Error> {
        self.change_access(REVOKE, uri, applications).await
    }

    async fn change_access(
        &self,
        method: Method,
        uri: &str,
        applications: &[String],
    ) -> Result<(), Error> {
        let params = json!({"uri": uri, "applications": applications});
        let reply: Bulk<Empty> = self.link.call(method, &params).await?;
        let mut items = reply.items(method, applications.len())?.into_iter();
        items.try_for_each(|item| item.map(drop).map_err(|refusal| refusal.of(method.name)))
    }

    pub async fn remove_secret_revision(&self, uri: &str, revision: u32) -> Result<(), Error> {
        let params = json!({"args": [{"uri": uri, "revisions": [revision]}]});
        self.link.call::<Bulk<Empty>>(REMOVE, &params).await?.only(REMOVE).map(drop)
    }

    pub async fn remove_secret(&self, uri: &str) -> Result<(), Error> {
        let reply: Bulk<Empty> = self.link.call(REMOVE, &json!({"args": [{"uri": uri}]})).await?;
        reply.only(REMOVE).map(drop)
    }
}

fn wire_content(content: &Content) -> Value {
    json!({"data": content.in_base64()})
}
