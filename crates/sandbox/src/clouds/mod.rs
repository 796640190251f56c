//! The controller's clouds and credentials. They are records only: no endpoint is ever contacted.

mod cloud;
mod credential;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::cloud::{Cloud, Definition, is_cloud_name};
pub use self::credential::{Credential, CredentialId};
use super::Series;
use super::error::{Error, Result};
use super::users::ADMIN;

/// The controller's own cloud, and so the default.
pub const MACHINES: &str = "sandbox";
pub const REGION: &str = "default";
const KUBERNETES: &str = "sandbox-k8s";

pub struct Clouds {
    series: Series,
    by_name: BTreeMap<String, Arc<Cloud>>,
    credentials: BTreeMap<CredentialId, Credential>,
}

/// Where a model lives.
pub struct Location {
    pub cloud: Arc<Cloud>,
    pub region: String,
    pub credential: Option<CredentialId>,
}

impl Clouds {
    /// The two clouds that a sandbox starts with, and the site of the controller's own model.
    pub fn new(series: Series) -> (Self, Location) {
        let machines = Arc::new(Cloud::built_in(MACHINES, "lxd", "empty"));
        let kubernetes = Arc::new(Cloud::built_in(KUBERNETES, "kubernetes", "oauth2"));
        let id =
            CredentialId { cloud: KUBERNETES.into(), owner: ADMIN.into(), name: KUBERNETES.into() };
        let attrs = [("Token".to_owned(), "placeholder".to_owned())].into();
        let clouds = Self {
            series,
            by_name: [machines.clone(), kubernetes].map(|cloud| (cloud.name.clone(), cloud)).into(),
            credentials: [(id, Credential { auth_type: "oauth2".into(), attrs })].into(),
        };
        (clouds, Location { cloud: machines, region: REGION.into(), credential: None })
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Cloud>> {
        self.by_name.values()
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Cloud>> {
        self.by_name.get(name).ok_or_else(|| Error::not_found(format!("cloud {name:?}")))
    }

    pub fn add(&mut self, cloud: Cloud) -> Result<()> {
        cloud.validate(self.series)?;
        if self.by_name.contains_key(&cloud.name) {
            return Err(match self.series {
                Series::V2_9 | Series::V3_6 => {
                    Error::already_exists(format!("cloud {:?}", cloud.name))
                }
                // The error comes from Juju's database, and so has no code.
                Series::V4_0 => Error::new("UNIQUE constraint failed: cloud.name")
                    .context(format!("creating cloud {:?}", cloud.name)),
            });
        }
        self.by_name.insert(cloud.name.clone(), Arc::new(cloud));
        Ok(())
    }

    /// Models keep the config that they inherited when they were made.
    pub fn update(&mut self, cloud: Cloud) -> Result<()> {
        cloud.validate(self.series)?;
        let updated = self.get(&cloud.name)?.replaced_by(cloud);
        self.by_name.insert(updated.name.clone(), Arc::new(updated));
        Ok(())
    }

    /// `models` is the number of models on the cloud.
    pub fn remove(&mut self, name: &str, models: usize) -> Result<()> {
        let has_credentials = self.credentials.keys().any(|id| id.cloud == name);
        // 4.0 gives this one answer whenever it deletes nothing, even for want of such a cloud.
        if self.series >= Series::V4_0 && (models > 0 || has_credentials || self.get(name).is_err())
        {
            return Err(Error::new("cannot delete cloud as it is still in use"));
        }
        self.get(name)?;
        if models > 0 {
            return Err(Error::new(format!("cloud is used by {}", count_of_models(models))));
        }
        self.credentials.retain(|id, _| id.cloud != name);
        self.by_name.remove(name);
        Ok(())
    }

    pub fn credential_ids(&self) -> impl Iterator<Item = &CredentialId> {
        self.credentials.keys()
    }

    pub fn credential(&self, id: &CredentialId) -> Result<&Credential> {
        let found = self.credentials.get(id);
        found.ok_or_else(|| Error::not_found(format!("credential {:?}", id.name)))
    }

    /// Like Juju, this does not look at the attributes. They count once a model uses them.
    pub fn put_credential(&mut self, id: CredentialId, credential: Credential) -> Result<()> {
        let Ok(cloud) = self.get(&id.cloud) else {
            return Err(Error::new(format!("controller does not manage cloud {:?}", id.cloud)));
        };
        cloud.check_auth_type(&credential.auth_type)?;
        self.credentials.insert(id, credential);
        Ok(())
    }

    /// `models` is the number of models that block the revocation. A credential that is already
    /// gone is no error.
    pub fn revoke_credential(&mut self, id: &CredentialId, models: usize) -> Result<()> {
        if models > 0 {
            let refusal = Error::new(format!("it is still used by {}", count_of_models(models)));
            return Err(refusal.context(format!("cannot revoke credential {}", id.tag())));
        }
        self.credentials.remove(id);
        Ok(())
    }

    /// Checks that a new model can live there. An empty region is one that was not given.
    pub fn site(&self, cloud: &str, region: &str, id: Option<CredentialId>) -> Result<Location> {
        let cloud = self.get(cloud)?;
        let region = cloud.region(region, self.series)?;
        match &id {
            None if cloud.check_auth_type("empty").is_ok() => {}
            None => return Err(Error::coded("not valid", "no credential specified")),
            Some(id) => {
                let found =
                    self.credential(id).map_err(|error| error.context("getting credential"))?;
                if id.cloud != cloud.name {
                    return Err(Error::not_valid(format!("credential {:?}", id.tag())));
                }
                cloud.check_auth_type(&found.auth_type)?;
                found.check_attributes(cloud)?;
            }
        }
        Ok(Location { cloud: cloud.clone(), region, credential: id })
    }
}

fn count_of_models(count: usize) -> String {
    format!("{count} model{}", if count == 1 { "" } else { "s" })
}
