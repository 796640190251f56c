//! Reads controllers from the `juju` command's own files, usually in `~/.local/share/juju`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Profile, Proof};
use crate::formats::yaml;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
}

#[derive(Default)]
pub struct ClientStore {
    pub current: Option<String>,
    /// Each controller's profile, or why this service cannot use it.
    pub controllers: BTreeMap<String, Result<Profile, String>>,
}

pub fn read(folder: &Path) -> Result<ClientStore, Error> {
    let file: ControllersFile = read_file(folder.join("controllers.yaml"))?;
    let mut accounts = read_file::<AccountsFile>(folder.join("accounts.yaml"))?.controllers;
    let controllers = file.controllers.into_iter().map(|(name, entry)| {
        let profile = profile(&name, entry, accounts.remove(&name));
        (name, profile)
    });
    let current = file.current_controller.filter(|name| !name.is_empty());
    Ok(ClientStore { current, controllers: controllers.collect() })
}

fn profile(
    name: &str,
    entry: ControllerEntry,
    account: Option<Account>,
) -> Result<Profile, String> {
    let Some(Account { user, password: Some(password) }) = account else {
        return Err("accounts.yaml has no password for it; add one there".to_owned());
    };
    if entry.proxy_config.is_some() {
        return Err(
            "it is reached through a Kubernetes port-forward, which this service cannot open; \
                    put a reachable address in api-endpoints and remove proxy-config"
                .to_owned(),
        );
    }
    Ok(Profile {
        name: name.to_owned(),
        endpoints: entry.api_endpoints,
        ca_certificate: entry.ca_cert.filter(|pem| !pem.trim().is_empty()),
        user,
        proof: Proof::Password(password),
        model_defaults: Default::default(),
        cloud: entry.cloud.filter(|cloud| !cloud.is_empty()),
    })
}

fn read_file<T: DeserializeOwned>(path: PathBuf) -> Result<T, Error> {
    let read = || {
        let bytes = std::fs::read(&path).map_err(|error| error.to_string())?;
        yaml::decode(&bytes)
            .and_then(|text| yaml::parse_operator_file(&text))
            .map_err(|e| e.to_string())
    };
    read().map_err(|cause| Error { path, cause })
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ControllersFile {
    current_controller: Option<String>,
    #[serde(default)]
    controllers: BTreeMap<String, ControllerEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ControllerEntry {
    #[serde(default)]
    api_endpoints: Vec<String>,
    ca_cert: Option<String>,
    cloud: Option<String>,
    proxy_config: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct AccountsFile {
    #[serde(default)]
    controllers: BTreeMap<String, Account>,
}

#[derive(Deserialize)]
struct Account {
    #[serde(default)]
    user: String,
    password: Option<SecretString>,
}
