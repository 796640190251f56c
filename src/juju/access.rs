//! Where one controller is, and who we are to it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::Timing;
use super::dial::Dialer;

const FIRST_CLIENT_VERSION: &str = "3.6.0";

/// What shows that we are the user.
#[derive(Clone)]
pub enum Proof {
    Password(SecretString),
    /// A JAAS service account's.
    ClientCredentials {
        id: String,
        secret: SecretString,
    },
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
}

impl Access {
    pub fn new(dialer: Dialer, user: String, proof: Proof, timing: Timing) -> Arc<Self> {
        let client_version = Mutex::new(FIRST_CLIENT_VERSION.to_owned());
        Arc::new(Self { dialer, user, proof, timing, client_version })
    }

    /// The same user at another controller.
    pub fn at(&self, dialer: Dialer) -> Arc<Self> {
        Self::new(dialer, self.user.clone(), self.proof.clone(), self.timing)
    }

    pub fn user_tag(&self) -> String {
        format!("user-{}", self.user)
    }

    /// The `Authorization` header for uploads and the debug log.
    pub fn authorization(&self) -> String {
        let pair = match &self.proof {
            Proof::Password(password) => {
                format!("{}:{}", self.user_tag(), password.expose_secret())
            }
            Proof::ClientCredentials { id, secret } => format!("{id}:{}", secret.expose_secret()),
        };
        format!("Basic {}", BASE64_STANDARD.encode(pair))
    }
}
