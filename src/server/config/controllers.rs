//! The `controllers` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Error, bail, ensure};
use formats::controller::{check_endpoints, check_model_defaults, check_ssh_keys};
use formats::names::InvalidName;
use formats::{names, yaml};
use juju::client_store::ClientStore;
use juju::{Profile, Proof};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Folder, Named, Section, by_name};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a controller: a map with `name` and `endpoints`")]
pub struct Entry {
    name: String,
    endpoints: Vec<String>,
    ca_certificate: Option<String>,
    ca_certificate_file: Option<PathBuf>,
    user: Option<String>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
    client_id: Option<String>,
    client_secret: Option<SecretString>,
    client_secret_file: Option<PathBuf>,
    cloud: Option<String>,
    model_config: Option<Map<String, Value>>,
    ssh_keys: Option<Vec<String>>,
    #[serde(default, deserialize_with = "yaml::switch")]
    default: bool,
}

#[derive(Default)]
pub struct DeclaredControllers {
    profiles: BTreeMap<String, Profile>,
    default: Option<String>,
}

impl DeclaredControllers {
    /// Adds the declared controllers to those of `--juju-data`. A name in both is an error.
    pub fn added_to(self, mut given: ClientStore) -> anyhow::Result<ClientStore> {
        for (name, profile) in self.profiles {
            ensure!(
                !given.controllers.contains_key(&name),
                "controller {name} is in both the configuration file and --juju-data; rename one"
            );
            given.controllers.insert(name, Ok(profile));
        }
        Ok(ClientStore { current: self.default.or(given.current), ..given })
    }
}

impl Section for Vec<Entry> {
    type Checked = DeclaredControllers;

    fn check(self, folder: &Folder) -> anyhow::Result<DeclaredControllers> {
        let mut defaults =
            self.iter().filter(|entry| entry.default).map(|entry| entry.name.clone());
        let default = defaults.next();
        ensure!(defaults.next().is_none(), "more than one has `default: true`; keep one");
        Ok(DeclaredControllers { profiles: by_name(self, folder)?, default })
    }
}

impl Named for Entry {
    type Checked = Profile;
    const CHECK_NAME: fn(&str) -> Result<(), InvalidName> = names::check_controller;

    fn name(&self) -> &str {
        &self.name
    }

    fn check(self, folder: &Folder) -> anyhow::Result<Profile> {
        check_endpoints(&self.endpoints).map_err(Error::msg).context("`endpoints`")?;
        let model_defaults = self.model_config.unwrap_or_default();
        check_model_defaults(&model_defaults).map_err(Error::msg).context("`model_config`")?;
        let ssh_keys = self.ssh_keys.unwrap_or_default();
        check_ssh_keys(&ssh_keys).map_err(Error::msg).context("`ssh_keys`")?;

        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        let password = folder.secret("password", self.password, self.password_file)?;
        let secret = folder.secret("client_secret", self.client_secret, self.client_secret_file)?;
        let (user, proof) = match (filled(self.user), password, filled(self.client_id), secret) {
            (Some(user), Some(password), None, None) => (user, Proof::Password(password)),
            (user, None, Some(id), Some(secret)) => {
                (user.unwrap_or_else(|| jaas_user(&id)), Proof::ClientCredentials { id, secret })
            }
            _ => bail!("give either `user` and `password`, or `client_id` and `client_secret`"),
        };
        Ok(Profile {
            name: self.name,
            endpoints: self.endpoints,
            port_forward: None,
            ca_certificate: folder.ca_certificate(self.ca_certificate, self.ca_certificate_file)?,
            user,
            proof,
            cloud: filled(self.cloud),
            model_defaults,
            ssh_keys,
        })
    }
}

/// Derives the JAAS user from the client id, as a declared controller may be unreachable.
fn jaas_user(client_id: &str) -> String {
    format!("{}@serviceaccount", client_id.trim_end_matches("@serviceaccount"))
}
