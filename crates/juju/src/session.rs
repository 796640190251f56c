//! A connection that has logged in, and the facade versions that it offers.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Error;
use super::access::Access;
use super::connection::{Connection, Request};
use super::login::{Answer, Login, log_in};
use super::wire::{Facade, Method};

/// Enough for a model that has moved three times, with a second login at each controller.
const MAX_LOGINS: usize = 8;

pub struct Session {
    /// The controller that accepted the login, which after a redirect is not the one first asked.
    pub(super) access: Arc<Access>,
    pub(super) login: Box<Login>,
    connection: Connection,
}

impl Session {
    pub async fn open(mut access: Arc<Access>, path: &str) -> Result<Self, Error> {
        let asked = access.clone();
        for _ in 0..MAX_LOGINS {
            let claimed = access.client_version.lock().clone();
            let answer = log_in(&access, path, &claimed).await.map_err(|error| match error {
                Error::Login { .. } if !Arc::ptr_eq(&access, &asked) => Error::MovedOutOfReach {
                    endpoints: access.dialer.endpoints().join(", "),
                    cause: error.into(),
                },
                other => other,
            });
            match answer? {
                Answer::Redirect(dialer) => access = access.at(*dialer),
                Answer::Welcome(connection, login) => {
                    let actual = &login.server_version;
                    if actual.is_empty() || actual.split('.').next() == claimed.split('.').next() {
                        return Ok(Self { access, login, connection });
                    }
                    access.client_version.lock().clone_from(actual);
                }
            }
        }
        let cause = "the model's redirects do not end".to_owned();
        Err(Error::Login { user: access.user.clone(), cause })
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    /// Juju's major version: 2, 3 or 4. The same facade version can behave differently in each.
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

    /// The highest facade version that both sides know. Patch releases of Juju add newer ones.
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
        let (version, limit) = (self.version(method.facade)?, self.access.timing.call_timeout);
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
