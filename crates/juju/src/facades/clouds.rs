//! Clouds and their credentials.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::wire::{Bulk, Empty, Facade, Method, Wrapped, entities, or_default};
use crate::{Controller, Error, Refusal};

const CLOUD: Facade = Facade { name: "Cloud", versions: &[7, 8] };

const LIST: Method = CLOUD.method("Clouds");
const GET: Method = CLOUD.method("Cloud");
const ADD: Method = CLOUD.method("AddCloud");
const UPDATE: Method = CLOUD.method("UpdateCloud");
const REMOVE: Method = CLOUD.method("RemoveClouds");
const USER_CREDENTIALS: Method = CLOUD.method("UserCredentials");
const CREDENTIAL: Method = CLOUD.method("Credential");
const CREDENTIAL_CONTENTS: Method = CLOUD.method("CredentialContents");
const PUT_CREDENTIALS: Method = CLOUD.method("UpdateCredentialsCheckModels");
const REVOKE_CREDENTIALS: Method = CLOUD.method("RevokeCredentialsCheckModels");

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cloud {
    #[serde(rename = "type")]
    pub kind: String,
    pub endpoint: String,
    pub identity_endpoint: String,
    pub storage_endpoint: String,
    pub host_cloud_region: String,
    #[serde(deserialize_with = "or_default")]
    pub regions: Vec<Region>,
    pub is_controller_cloud: bool,
    #[serde(deserialize_with = "or_default")]
    pub auth_types: Vec<String>,
    /// Each entry is one PEM block.
    #[serde(deserialize_with = "or_default")]
    pub ca_certificates: Vec<String>,
    pub skip_tls_verify: bool,
    /// Defaults for the cloud's models. Juju does not give them back.
    #[serde(deserialize_with = "or_default")]
    pub config: Map<String, Value>,
    /// All other fields, which are kept because an update replaces the whole definition.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Region {
    pub name: String,
    pub endpoint: String,
    pub identity_endpoint: String,
    pub storage_endpoint: String,
}

/// A credential has no `Debug`, so that it cannot be logged.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Credential {
    pub auth_type: String,
    #[serde(rename = "attrs", deserialize_with = "or_default")]
    pub attributes: BTreeMap<String, String>,
}

impl Cloud {
    pub const KUBERNETES: &str = "kubernetes";

    /// Juju wants to know what hosts a Kubernetes cloud, and takes `other` for an answer.
    pub fn of_kind(kind: String) -> Self {
        let host = if kind == Self::KUBERNETES { "other" } else { "" };
        Self { kind, host_cloud_region: host.to_owned(), ..Self::default() }
    }

    pub fn is_kubernetes(&self) -> bool {
        self.kind == Self::KUBERNETES
    }
}

impl Region {
    /// The region that Juju gives a cloud that has none.
    pub const DEFAULT: &str = "default";
}

impl Credential {
    pub fn tag(cloud: &str, owner: &str, name: &str) -> String {
        let parts = [cloud, owner, name].map(|part| part.replace('_', "%5f"));
        format!("cloudcred-{}", parts.join("_"))
    }

    /// The credential's own name, out of its tag.
    pub fn name_in(tag: &str) -> String {
        tag.rsplit('_').next().unwrap_or_default().replace("%5f", "_")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Clouds {
    #[serde(deserialize_with = "or_default")]
    clouds: BTreeMap<String, Cloud>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct FoundCloud {
    cloud: Option<Cloud>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AttributeNames {
    #[serde(deserialize_with = "or_default")]
    attrs: BTreeMap<String, serde::de::IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    redacted: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Contents {
    content: OwnedCredential,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnedCredential {
    cloud: String,
    #[serde(flatten)]
    credential: Credential,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Checked {
    #[serde(deserialize_with = "or_default")]
    models: Vec<CheckedModel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CheckedModel {
    #[serde(deserialize_with = "or_default")]
    errors: Vec<Objection>,
}

#[derive(Deserialize)]
struct Objection {
    error: Option<Refusal>,
}

impl Controller {
    /// The clouds that the user can see, by name.
    pub async fn clouds(&self) -> Result<BTreeMap<String, Cloud>, Error> {
        let reply: Clouds = match self.link.read(LIST, &json!({})).await {
            // Juju 4 refuses the whole list to a user who lacks any one cloud.
            Err(error) if error.is(Refusal::is_unauthorized) => return self.clouds_in_use().await,
            reply => reply?,
        };
        let name = |tag: &str| tag.strip_prefix("cloud-").unwrap_or(tag).to_owned();
        Ok(reply.clouds.into_iter().map(|(tag, cloud)| (name(&tag), cloud)).collect())
    }

    /// The clouds that the user has a credential for or a model on, and the controller's own.
    async fn clouds_in_use(&self) -> Result<BTreeMap<String, Cloud>, Error> {
        let params = json!({"include-secrets": false});
        let credentials: Bulk<Wrapped<Contents>> =
            match self.link.read(CREDENTIAL_CONTENTS, &params).await {
                Err(error) if error.is(Refusal::is_not_found) => Bulk::default(),
                reply => reply?,
            };
        let models = self.model_summaries().await?;
        let mut names: BTreeSet<String> =
            credentials.all().flatten().map(|item| item.result.content.cloud).collect();
        names.extend(
            models.iter().map(|model| model.cloud()).chain(self.own_cloud()).map(str::to_owned),
        );
        let mut clouds = BTreeMap::new();
        for name in names {
            clouds.extend(self.cloud(&name).await?.map(|cloud| (name, cloud)));
        }
        Ok(clouds)
    }

    /// Returns `None` if the cloud does not exist, or if the user may not use it.
    pub async fn cloud(&self, name: &str) -> Result<Option<Cloud>, Error> {
        let reply: Bulk<FoundCloud> = self.link.read(GET, &entities([tag(name)])).await?;
        match reply.only(GET) {
            Err(error)
                if error.is(|refusal| refusal.is_not_found() || refusal.is_unauthorized()) =>
            {
                Ok(None)
            }
            found => found.map(|found| found.cloud),
        }
    }

    /// One of the user's own credentials, with its secrets.
    pub(super) async fn whole_credential(
        &self,
        cloud: &str,
        name: &str,
    ) -> Result<Credential, Error> {
        let credentials = json!([{"cloud-name": cloud, "credential-name": name}]);
        let params = json!({"credentials": credentials, "include-secrets": true});
        let reply: Bulk<Wrapped<Contents>> = self.link.read(CREDENTIAL_CONTENTS, &params).await?;
        Ok(reply.only(CREDENTIAL_CONTENTS)?.result.content.credential)
    }

    /// Without `force`, Juju refuses a type of cloud that it does not expect to reach.
    pub async fn add_cloud(&self, name: &str, cloud: &Cloud, force: bool) -> Result<(), Error> {
        let params = json!({"name": name, "cloud": cloud, "force": force});
        self.link.call::<Empty>(ADD, &params).await.map(drop)
    }

    pub async fn update_cloud(&self, name: &str, cloud: &Cloud) -> Result<(), Error> {
        self.change_one(UPDATE, json!({"clouds": [{"name": name, "cloud": cloud}]})).await
    }

    /// Juju refuses while the cloud has models.
    pub async fn remove_cloud(&self, name: &str) -> Result<(), Error> {
        self.change_one(REMOVE, entities([tag(name)])).await
    }

    /// Whether a cloud's credentials must be revoked before the cloud can be removed. Otherwise
    /// they are removed with it.
    pub async fn credentials_hold_clouds(&self) -> Result<bool, Error> {
        Ok(self.link.session().await?.major() >= 4)
    }

    /// The names of the models on a cloud, among those that the user can reach.
    pub async fn models_on(&self, cloud: &str) -> Result<Vec<String>, Error> {
        let there =
            self.model_summaries().await?.into_iter().filter(|model| model.cloud() == cloud);
        Ok(there.map(|model| model.name).collect())
    }

    /// One of the user's credentials with its public attributes alone, and the names of the rest.
    pub async fn redacted_credential(
        &self,
        cloud: &str,
        name: &str,
    ) -> Result<(Credential, Vec<String>), Error> {
        // `Credential` shows any attribute that the provider does not know, such as a secret under
        // a misspelt name. So the values come from a call that shows only the known public ones.
        let by_tag = entities([Credential::tag(cloud, self.user(), name)]);
        let by_name = json!({
            "credentials": [{"cloud-name": cloud, "credential-name": name}],
            "include-secrets": false,
        });
        let (names, contents) = tokio::try_join!(
            self.link.read::<Bulk<Wrapped<AttributeNames>>>(CREDENTIAL, &by_tag),
            self.link.read::<Bulk<Wrapped<Contents>>>(CREDENTIAL_CONTENTS, &by_name),
        )?;
        let public = contents.only(CREDENTIAL_CONTENTS)?.result.content.credential;
        let AttributeNames { attrs, mut redacted } = names.only(CREDENTIAL)?.result;
        redacted.extend(attrs.into_keys().filter(|name| !public.attributes.contains_key(name)));
        redacted.sort();
        Ok((public, redacted))
    }

    /// The tags of a user's credentials for a cloud.
    pub async fn credential_tags(&self, user: &str, cloud: &str) -> Result<Vec<String>, Error> {
        let pair = json!({"user-tag": format!("user-{user}"), "cloud-tag": tag(cloud)});
        let reply: Bulk<Wrapped<Vec<String>>> =
            self.link.read(USER_CREDENTIALS, &json!({"user-clouds": [pair]})).await?;
        Ok(reply.only(USER_CREDENTIALS)?.result)
    }

    /// Adds or replaces a credential. Juju refuses one that fails for a model that uses it.
    pub async fn put_credential(&self, tag: &str, credential: &Credential) -> Result<(), Error> {
        let params =
            json!({"credentials": [{"tag": tag, "credential": credential}], "force": false});
        let reply: Bulk<Checked> = self.link.call(PUT_CREDENTIALS, &params).await?;
        // A model's objection can come with no error for the credential as a whole.
        let models = reply.only(PUT_CREDENTIALS)?.models.into_iter();
        let objection = models.flat_map(|model| model.errors).find_map(|objection| objection.error);
        objection.map_or(Ok(()), |refusal| Err(refusal.of(PUT_CREDENTIALS.name)))
    }

    /// Juju refuses while a model uses the credential.
    pub async fn revoke_credential(&self, tag: &str) -> Result<(), Error> {
        let params = json!({"credentials": [{"tag": tag, "force": false}]});
        self.change_one(REVOKE_CREDENTIALS, params).await
    }

    async fn change_one(&self, method: Method, params: Value) -> Result<(), Error> {
        self.link.call::<Bulk<Empty>>(method, &params).await?.only(method).map(drop)
    }
}

fn tag(cloud: &str) -> String {
    format!("cloud-{cloud}")
}
