//! What the store remembers of a controller.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::{Failure, Reason};
use crate::juju::{Greeting, Profile, Proof};
use crate::operations::Claim;
use crate::store::{Record, RecordKey};

pub const REGISTRATIONS: &str = "controllers";
pub const ENDPOINTS: &str = "controller endpoints";

/// What a caller gives. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub name: String,
    pub endpoints: Vec<String>,
    pub ca_certificate: Option<String>,
    pub login: Login,
    pub model_config: Map<String, Value>,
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
    pub greeting: Greeting,
    pub cloud: Option<String>,
    pub is_default: bool,
}

/// The endpoints that a controller has reported, be it registered or from a client store.
#[derive(Serialize, Deserialize)]
pub struct Endpoints {
    /// Once these change, the name may stand for another controller.
    pub configured: Vec<String>,
    pub learned: Vec<String>,
}

impl Details {
    pub fn profile(&self) -> Profile {
        let Self { name, endpoints, ca_certificate, login, model_config } = self.clone();
        let (user, proof) = match login {
            Login::Password { user, password } => (user, Proof::Password(password.into())),
            Login::ClientCredentials { id, secret } => {
                (id.clone(), Proof::ClientCredentials { id, secret: secret.into() })
            }
        };
        let model_defaults = model_config;
        Profile { name, endpoints, ca_certificate, user, proof, cloud: None, model_defaults }
    }
}

impl Registration {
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
    let payload = serde_json::to_vec(value).map_err(|error| Reason::Internal.because(error))?;
    Ok(Record { key: key(collection, name), payload })
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(payload)
        .map_err(|_| Reason::Internal.because("a stored controller cannot be read"))
}

pub fn claim(name: &str) -> Claim {
    Claim { target: name.to_owned(), locks: vec![format!("controller {name}")], takes_over: false }
}
