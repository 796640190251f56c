//! A controller's address, and the user and credentials with which to log in to it.

use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::cookies::Cookies;
use super::dial::Dialer;
use super::doubts::RetryWindow;
use super::{Error, Timing};

const FIRST_CLIENT_VERSION: &str = "3.6.0";

/// The credentials that authenticate the user.
#[derive(Clone)]
pub enum Proof {
    Password(SecretString),
    /// The credentials of a JAAS service account.
    ClientCredentials {
        id: String,
        secret: SecretString,
    },
    /// The file in which the `juju` command keeps the user's macaroons.
    Cookies(PathBuf),
}

/// All that it takes to open a session with one controller.
pub struct Access {
    pub dialer: Dialer,
    pub user: String,
    pub proof: Proof,
    pub timing: Timing,
    /// Some controllers let a client of another major version log in, and then refuse its calls.
    /// So the client claims the controller's own version, once it has learned it.
    pub client_version: Mutex<String>,
    /// Logins that were refused with no explanation, by path.
    pub doubts: RetryWindow,
}

impl Access {
    pub fn new(dialer: Dialer, user: String, proof: Proof, timing: Timing) -> Arc<Self> {
        let client_version = Mutex::new(FIRST_CLIENT_VERSION.to_owned());
        Arc::new(Self {
            dialer,
            user,
            proof,
            timing,
            client_version,
            doubts: RetryWindow::default(),
        })
    }

    /// The same user at another controller.
    pub fn at(&self, dialer: Dialer) -> Arc<Self> {
        Self::new(dialer, self.user.clone(), self.proof.clone(), self.timing)
    }

    pub fn user_tag(&self) -> String {
        format!("user-{}", self.user)
    }

    pub fn denied(&self, cause: impl Into<String>) -> Error {
        Error::Login { user: self.user.clone(), cause: cause.into() }
    }

    /// The authentication headers for uploads and the debug log.
    pub async fn headers(&self) -> Result<HeaderMap, Error> {
        let basic = |user: &str, password: &str| {
            (
                AUTHORIZATION,
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
            )
        };
        let headers = match &self.proof {
            Proof::Password(password) => vec![basic(&self.user_tag(), password.expose_secret())],
            Proof::ClientCredentials { id, secret } => vec![basic(id, secret.expose_secret())],
            Proof::Cookies(file) => {
                let cookies = Cookies::read(file).await.map_err(|cause| self.denied(cause))?;
                vec![basic(&self.user_tag(), ""), (COOKIE, cookies.header())]
            }
        };
        let header = |(name, value): (_, String)| {
            let value = HeaderValue::try_from(value);
            Ok((name, value.map_err(|_| self.denied("a cookie is not fit for a header"))?))
        };
        headers.into_iter().map(header).collect()
    }
}
