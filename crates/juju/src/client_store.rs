//! Reads controllers from the `juju` command's own files, usually in `~/.local/share/juju`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use formats::controller::is_ssh_key;
use formats::kubeconfig::Access;
use formats::{names, yaml};
use kubernetes::ServicePort;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Profile, Proof};

const PORT_FORWARD: &str = "kubernetes-port-forward";

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
}

#[derive(Default)]
pub struct ClientStore {
    pub current: Option<String>,
    /// Each controller's profile, or why this client cannot use the controller.
    pub controllers: BTreeMap<String, Result<Profile, String>>,
    /// Controller UUIDs by name. `juju bootstrap` writes the UUID before it creates anything.
    pub uuids: BTreeMap<String, String>,
}

impl ClientStore {
    /// The passwords and tokens of the store's usable controllers.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.controllers.values().flatten().flat_map(|profile| {
            let secret = match &profile.proof {
                Proof::Password(secret) | Proof::ClientCredentials { secret, .. } => Some(secret),
                Proof::Cookies(_) => None,
            };
            let token = profile.port_forward.as_ref().and_then(|target| target.credentials.token());
            token.into_iter().chain(secret.map(ExposeSecret::expose_secret))
        })
    }
}

pub fn read(folder: &Path) -> Result<ClientStore, Error> {
    let file: ControllersFile = read_file(folder.join("controllers.yaml"))?;
    let mut accounts = read_file::<AccountsFile>(folder.join("accounts.yaml"))?.controllers;
    let uuid =
        |(name, entry): (&String, &ControllerEntry)| Some((name.clone(), entry.uuid.clone()?));
    let uuids = file.controllers.iter().filter_map(uuid).collect();
    let controllers = file.controllers.into_iter().map(|(name, entry)| {
        let profile = profile(folder, &name, entry, accounts.remove(&name));
        (name, profile)
    });
    let current = file.current_controller.filter(|name| !name.is_empty());
    Ok(ClientStore { current, controllers: controllers.collect(), uuids })
}

fn profile(
    folder: &Path,
    name: &str,
    entry: ControllerEntry,
    account: Option<Account>,
) -> Result<Profile, String> {
    let remedy = "run `juju login`, or add a password to accounts.yaml";
    let Account { user, password } = account.ok_or(format!("it has no account; {remedy}"))?;
    let cookies = folder.join("cookies").join(format!("{name}.json"));
    let proof = match password {
        Some(password) => Proof::Password(password),
        None if cookies.is_file() => Proof::Cookies(cookies),
        None => return Err(format!("it has no password and no cookie; {remedy}")),
    };
    let port_forward = entry.proxy_config.map(port_forward).transpose();
    Ok(Profile {
        name: name.to_owned(),
        endpoints: entry.api_endpoints,
        port_forward: port_forward.map_err(|problem| format!("in its proxy-config, {problem}"))?,
        ca_certificate: entry.ca_cert.filter(|pem| !pem.trim().is_empty()),
        user,
        proof,
        model_defaults: Default::default(),
        ssh_keys: ssh_keys(folder),
        cloud: entry.cloud.filter(|cloud| !cloud.is_empty()),
    })
}

/// The keys that `juju ssh` logs in with. A store that has never been used for that may have none.
fn ssh_keys(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder.join("ssh")).into_iter().flatten().flatten();
    let public =
        files.map(|file| file.path()).filter(|path| path.extension() == Some("pub".as_ref()));
    let keys =
        public.filter_map(|path| Some(std::fs::read_to_string(path).ok()?.trim().to_owned()));
    keys.filter(|key| is_ssh_key(key)).collect()
}

fn port_forward(proxy: Value) -> Result<ServicePort, String> {
    if proxy["type"] != PORT_FORWARD {
        return Err(format!(
            "the type is not {PORT_FORWARD}, the only one that this service knows"
        ));
    }
    let text = |key| match &proxy["config"][key] {
        Value::String(text) if !text.trim().is_empty() => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(format!("`{key}` is missing")),
    };
    // The namespace and the service name become parts of a URL, so they are validated.
    let name = |key| {
        let name = text(key)?;
        names::check_model(&name).map_err(|_| format!("`{key}` is not a Kubernetes name"))?;
        Ok::<_, String>(name)
    };
    let authority = text("ca-cert").ok();
    let access = Access {
        endpoint: text("api-host")?,
        // Juju records a cloud with `skip-tls-verify` by leaving out the CA certificate.
        skip_tls_verify: authority.is_none(),
        ca_certificates: Vec::from_iter(authority),
        token: text("service-account-token")?,
        ..Access::default()
    };
    Ok(ServicePort {
        credentials: access.try_into()?,
        namespace: name("namespace")?,
        service: name("service")?,
        port: text("remote-port")?.parse().map_err(|_| "`remote-port` is not a port's number")?,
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
    uuid: Option<String>,
    proxy_config: Option<Value>,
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
