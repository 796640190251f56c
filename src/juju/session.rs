//! A connection that has logged in, and the facade versions that it offers.

use std::net::Ipv6Addr;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::connection::{Connection, Request};
use super::dial::Dialer;
use super::wire::{Facade, Method, or_default};
use super::{Error, Timing};

const LOGIN: Method = Facade { name: "Admin", versions: &[3] }.method("Login");
const FIRST_CLIENT_VERSION: &str = "3.6.0";

/// All that it takes to open a session with one controller.
pub struct Access {
    pub dialer: Dialer,
    pub user: String,
    pub password: SecretString,
    pub timing: Timing,
    /// Some controllers let a client of another major version log in, and then refuse its calls.
    /// So the client claims the controller's own version, once it has learned it.
    client_version: Mutex<String>,
}

impl Access {
    pub fn new(dialer: Dialer, user: String, password: SecretString, timing: Timing) -> Self {
        let client_version = Mutex::new(FIRST_CLIENT_VERSION.to_owned());
        Self { dialer, user, password, timing, client_version }
    }

    pub fn user_tag(&self) -> String {
        format!("user-{}", self.user)
    }
}

pub struct Session {
    connection: Connection,
    login: Login,
    call_timeout: Duration,
}

impl Session {
    pub async fn open(access: &Access, path: &str) -> Result<Self, Error> {
        let claimed = access.client_version.lock().clone();
        let session = Self::log_in(access, path, &claimed).await?;
        let actual = &session.login.server_version;
        if actual.is_empty() || actual.split('.').next() == claimed.split('.').next() {
            return Ok(session);
        }
        access.client_version.lock().clone_from(actual);
        Self::log_in(access, path, actual).await
    }

    async fn log_in(access: &Access, path: &str, client_version: &str) -> Result<Self, Error> {
        let connection = Connection::open(&access.dialer, path, access.timing).await?;
        let params = json!({
            "auth-tag": access.user_tag(),
            "credentials": access.password.expose_secret(),
            "client-version": client_version,
        });
        let limit = access.timing.call_timeout;
        let request = Request { method: LOGIN, version: 3, watcher: None, params: &params, limit };
        let denied =
            |cause: &str| Error::Login { user: access.user.clone(), cause: cause.to_owned() };
        let login: Login = connection.call(request).await.map_err(|error| match error {
            Error::Refused { refusal, .. } if refusal.is_model_gone() => Error::ModelGone,
            Error::Refused { refusal, .. } if !refusal.is_transient() => denied(&refusal.message),
            // The call that needed this session was never sent, whatever became of the login.
            other => Error::Unreachable(other.to_string()),
        })?;
        // A demand for a macaroon looks like success, but offers no facades.
        if login.facades.is_empty() {
            return Err(denied("it wants a macaroon, and this service logs in with a password"));
        }
        access.dialer.learn(login.endpoints());
        Ok(Self { connection, login, call_timeout: limit })
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    /// 2, 3 or 4. Equal facade versions do not mean equal behaviour across these.
    pub fn major(&self) -> u32 {
        self.login
            .server_version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            .unwrap_or_default()
    }

    /// The error for something that this controller's series cannot do.
    pub fn lacks(&self, feature: &'static str) -> Error {
        Error::Unsupported { feature, server_version: self.login.server_version.clone() }
    }

    /// The highest version that both sides know. Patch releases add versions that we do not.
    pub fn version(&self, facade: Facade) -> Result<u32, Error> {
        let offer = self.login.facades.iter().find(|offer| offer.name == facade.name);
        let theirs = offer.map_or(&[][..], |offer| &offer.versions);
        let common = facade.versions.iter().copied().filter(|version| theirs.contains(version));
        common.max().ok_or_else(|| Error::NoCommonVersion {
            facade: facade.name,
            server_version: self.login.server_version.clone(),
            ours: facade.versions,
            theirs: theirs.to_vec(),
        })
    }

    pub async fn call<T>(&self, method: Method, params: &Value) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let (version, limit) = (self.version(method.facade)?, self.call_timeout);
        self.connection.call(Request { method, version, watcher: None, params, limit }).await
    }

    /// Calls a watcher, whose id is valid on this session alone.
    pub async fn call_watcher<T>(
        &self,
        method: Method,
        id: &str,
        limit: Duration,
    ) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let version = self.version(method.facade)?;
        self.connection
            .call(Request { method, version, watcher: Some(id), params: &json!({}), limit })
            .await
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Login {
    server_version: String,
    #[serde(deserialize_with = "or_default")]
    facades: Vec<FacadeOffer>,
    /// One list for each node of the controller.
    #[serde(deserialize_with = "or_default")]
    servers: Vec<Node>,
}

impl Login {
    fn endpoints(&self) -> impl Iterator<Item = String> {
        self.servers.iter().flat_map(|node| &node.0).filter_map(Server::endpoint)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FacadeOffer {
    name: String,
    #[serde(deserialize_with = "or_default")]
    versions: Vec<u32>,
}

#[derive(Deserialize)]
struct Node(#[serde(deserialize_with = "or_default")] Vec<Server>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    value: String,
    port: u16,
    scope: String,
}

impl Server {
    fn endpoint(&self) -> Option<String> {
        let Self { value, port, scope } = self;
        match (scope.as_str(), value.parse::<Ipv6Addr>()) {
            ("local-machine" | "link-local", _) => None,
            (_, Ok(_)) => Some(format!("[{value}]:{port}")),
            (_, Err(_)) => Some(format!("{value}:{port}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn learned_endpoints_skip_local_scopes_and_bracket_ipv6() {
        let login: Login = serde_json::from_value(json!({"facades": null, "servers": [null, [
            {"value": "127.0.0.1", "port": 17070, "scope": "local-machine"},
            {"value": "2001:db8::1", "port": 17070, "scope": "public"},
            {"value": "juju.example", "port": 443, "scope": "local-cloud"},
        ]]}))
        .unwrap();
        assert_eq!(
            login.endpoints().collect::<Vec<_>>(),
            ["[2001:db8::1]:17070", "juju.example:443"]
        );
    }
}
