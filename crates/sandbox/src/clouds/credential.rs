//! A credential, its name, and what its attributes mean.

use std::collections::BTreeMap;

use serde::Deserialize;

use self::Role::{Optional, Public, Secret};
use super::{Cloud, is_cloud_name};
use crate::error::{Error, Result};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CredentialId {
    pub cloud: String,
    pub owner: String,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Credential {
    pub auth_type: String,
    pub attrs: BTreeMap<String, String>,
}

/// All but `Optional` attributes are required.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Public,
    Secret,
    Optional,
}

/// Underscores separate the parts of a tag, so an underscore within a part is escaped.
const UNDERSCORE: &str = "%5f";

impl CredentialId {
    pub fn from_tag(tag: &str) -> Result<Self> {
        let parts = tag.strip_prefix("cloudcred-").into_iter().flat_map(|id| id.split('_'));
        let parts: Vec<String> = parts.map(|part| part.replace(UNDERSCORE, "_")).collect();
        let id = <[String; 3]>::try_from(parts).ok().map(|[cloud, owner, name]| Self {
            cloud,
            owner: owner.trim_end_matches("@local").to_owned(),
            name,
        });
        id.filter(Self::is_valid)
            .ok_or_else(|| Error::new(format!("{tag:?} is not a valid cloudcred tag")))
    }

    pub fn tag(&self) -> String {
        let parts =
            [&self.cloud, &self.owner, &self.name].map(|part| part.replace('_', UNDERSCORE));
        format!("cloudcred-{}", parts.join("_"))
    }

    pub fn is_valid(&self) -> bool {
        is_cloud_name(&self.cloud)
            && !self.owner.is_empty()
            && self.name.starts_with(|first: char| first.is_ascii_alphabetic())
            && self
                .name
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || ".@_+-".contains(character))
    }
}

impl Credential {
    /// Stands in for the attempt to connect with which Juju tries a credential for a model.
    pub fn check_attributes(&self, cloud: &Cloud) -> Result<()> {
        let is_missing = |name: &str| self.attrs.get(name).is_none_or(String::is_empty);
        let auth_type = &self.auth_type;
        match self.schema(cloud).iter().find(|(name, role)| *role != Optional && is_missing(name)) {
            Some((name, _)) => {
                Err(Error::not_valid(format!("{auth_type} credential without {name}")))
            }
            None => Ok(()),
        }
    }

    /// The names of the attributes to hide, whether or not they are set.
    pub fn secrets(&self, cloud: &Cloud) -> Vec<&str> {
        let secrets = self.schema(cloud).into_iter().filter(|(_, role)| *role == Secret);
        secrets.map(|(name, _)| name).collect()
    }

    /// Whether the provider knows this attribute.
    pub fn declares(&self, cloud: &Cloud, attribute: &str) -> bool {
        self.schema(cloud).iter().any(|(name, _)| *name == attribute)
    }

    fn schema(&self, cloud: &Cloud) -> Vec<(&str, Role)> {
        const CERTIFICATE: (&str, Role) = ("ClientCertificateData", Public);
        const KEY: (&str, Role) = ("ClientKeyData", Secret);
        const TOKEN: (&str, Role) = ("Token", Secret);
        const RBAC_ID: (&str, Role) = ("rbac-id", Optional);
        match self.auth_type.as_str() {
            "userpass" if cloud.is_kubernetes() => vec![("username", Public), ("password", Secret)],
            "oauth2" if cloud.is_kubernetes() => vec![TOKEN, RBAC_ID],
            "clientcertificate" if cloud.is_kubernetes() => vec![CERTIFICATE, KEY, RBAC_ID],
            "certificate" if cloud.is_kubernetes() => vec![CERTIFICATE, TOKEN, RBAC_ID],
            "oauth2withcert" if cloud.is_kubernetes() => vec![CERTIFICATE, KEY, TOKEN],
            // The sandbox knows no other provider's attributes, so it shows none of them.
            _ => {
                let set = self.attrs.iter().filter(|(_, value)| !value.is_empty());
                set.map(|(name, _)| (name.as_str(), Secret)).collect()
            }
        }
    }
}
