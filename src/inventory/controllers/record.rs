//! What the store remembers of a controller.

use juju::client_store::ClientStore;
use juju::{LoginInfo, Profile, Proof};
use kubernetes::ServicePort;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use store::{Record, RecordKey};
use tools::juju_cli::{Config, StoreFiles, Version};

use crate::caller;
use crate::caller::Scope;
use crate::engine::Claim;
use crate::failure::Failure;

pub const REGISTRATIONS: &str = "controllers";
pub const ENDPOINTS: &str = "controller endpoints";

/// A controller's address and login, as a caller gives them. There is no `Debug`, so that they
/// cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub name: String,
    pub endpoints: Vec<String>,
    #[serde(default)]
    pub port_forward: Option<ServicePort>,
    pub ca_certificate: Option<String>,
    pub login: Login,
    pub model_config: Map<String, Value>,
    #[serde(default)]
    pub ssh_keys: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    Password { user: String, password: String },
    ClientCredentials { id: String, secret: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub details: Details,
    pub greeting: LoginInfo,
    pub cloud: Option<String>,
    pub is_default: bool,
    /// Present if this service bootstrapped the controller.
    #[serde(default)]
    pub origin: Option<BootstrapRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BootstrapRecord {
    /// The bootstrap request, kept to tell a retry from a different request.
    pub request: Bootstrap,
    pub files: StoreFiles,
}

/// A request for a new controller.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Bootstrap {
    pub name: String,
    pub cluster: String,
    pub service_type: Option<ServiceType>,
    pub storage_class: Option<String>,
    pub controller_config: Config,
    pub model_defaults: Config,
    pub agent_version: Option<Version>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceType {
    LoadBalancer,
    ClusterIp,
    External,
}

/// The endpoints that a controller has reported, be it registered or from a client store.
#[derive(Serialize, Deserialize)]
pub struct Endpoints {
    /// The endpoints that were configured then. If they change, the name may mean another
    /// controller.
    pub configured: Vec<String>,
    pub learned: Vec<String>,
}

impl Details {
    pub fn profile(&self) -> Profile {
        let Self { name, endpoints, port_forward, ca_certificate, login, model_config, ssh_keys } =
            self.clone();
        let (user, proof) = match login {
            Login::Password { user, password } => (user, Proof::Password(password.into())),
            Login::ClientCredentials { id, secret } => {
                (id.clone(), Proof::ClientCredentials { id, secret: secret.into() })
            }
        };
        let model_defaults = model_config;
        Profile {
            name,
            endpoints,
            port_forward,
            ca_certificate,
            user,
            proof,
            cloud: None,
            model_defaults,
            ssh_keys,
        }
    }
}

impl Bootstrap {
    pub fn config_values(&self) -> impl Iterator<Item = &Value> {
        self.controller_config.values().chain(self.model_defaults.values())
    }
}

impl ServiceType {
    pub const KEY: &str = "controller-service-type";

    pub fn word(self) -> &'static str {
        match self {
            Self::LoadBalancer => "loadbalancer",
            Self::ClusterIp => "cluster",
            Self::External => "external",
        }
    }
}

impl Registration {
    /// Builds a registration from the client store that `juju bootstrap` wrote. The controller's
    /// version and the user's access stay empty until a login.
    pub fn bootstrapped(mut store: ClientStore, origin: BootstrapRecord) -> Result<Self, String> {
        let name = &origin.request.name;
        let found = store.controllers.remove(name).zip(store.uuids.remove(name));
        let (profile, uuid) = found.ok_or("controllers.yaml does not list it")?;
        let Profile { name, endpoints, port_forward, ca_certificate, user, proof, cloud, .. } =
            profile?;
        let Proof::Password(password) = proof else { return Err("it has no password".to_owned()) };
        let login =
            Login::Password { user: user.clone(), password: password.expose_secret().into() };
        Ok(Self {
            details: Details {
                name,
                endpoints,
                port_forward,
                ca_certificate,
                login,
                model_config: Map::new(),
                ssh_keys: Vec::new(),
            },
            greeting: LoginInfo { uuid, user, version: String::new(), access: String::new() },
            cloud,
            is_default: false,
            origin: Some(origin),
        })
    }

    /// The user is the one that the controller named, as JAAS derives it from the client's id.
    pub fn profile(&self) -> Profile {
        let user = self.greeting.user.clone();
        Profile { user, cloud: self.cloud.clone(), ..self.details.profile() }
    }
}

pub fn key(collection: &str, name: &str) -> RecordKey {
    RecordKey { collection: collection.to_owned(), name: name.to_owned() }
}

pub fn encode(collection: &str, name: &str, value: &impl Serialize) -> Result<Record, Failure> {
    Ok(Record::json(key(collection, name), value)?)
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    Ok(Record::decode("controller", payload)?)
}

pub fn lock(name: &str) -> String {
    format!("controller {name}")
}

pub fn claim(name: &str) -> Result<Claim, Failure> {
    caller::authorise(Scope::WholeController(name.to_owned()))?;
    Ok(Claim::on(name).locking(lock(name)))
}
