//! Logging in to a host with a key, and running scripts there as root.

mod keys;
mod process;
mod run;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::client::{self, Handle};
use russh::keys::{
    Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate,
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

pub use self::keys::{AuthorizedKey, KeyPair};
pub use self::process::Process;
pub use self::run::{Exit, Output, quote};

/// The timeout for logging in, and for each answer that does not wait on a script.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// How to log in to a host. It has no `Debug`, so that it cannot be logged.
#[derive(Serialize, Deserialize)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub private_key: String,
    pub passphrase: Option<String>,
    /// The expected host key. Without one, any key is accepted.
    pub host_key: Option<HostKey>,
}

/// A public key, written as in `known_hosts` but without the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HostKey(PublicKey);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a private key in OpenSSH's or PEM form, or its passphrase is wrong")]
    PrivateKey,
    #[error("{0}")]
    Unreachable(String),
    #[error("it shows the key {}, and not the one expected", .0.fingerprint())]
    WrongHostKey(Box<HostKey>),
    #[error("it has no key of the expected type")]
    WrongKindOfHostKey,
    #[error("it refused the key for user {0}")]
    Denied(String),
}

pub struct Session {
    handle: Handle<KeyCheck>,
    is_root: bool,
    pub host_key: HostKey,
    /// The public half of the key that logged in, as a line for `authorized_keys`.
    pub public_key: String,
}

struct KeyCheck {
    /// Empty if any key is accepted.
    expected: Vec<HostKey>,
    shown: Arc<Mutex<Option<HostKey>>>,
}

impl Login {
    pub async fn connect(&self) -> Result<Session, Error> {
        self.connect_to_one_of(self.host_key.as_slice()).await
    }

    /// Expects one of these host keys, in place of the login's own.
    pub async fn connect_to_one_of(&self, expected: &[HostKey]) -> Result<Session, Error> {
        let (text, passphrase) = (self.private_key.clone(), self.passphrase.clone());
        // Decrypting a key with a passphrase is slow by design.
        let decode = move || russh::keys::decode_secret_key(&text, passphrase.as_deref()).ok();
        let key = tokio::task::spawn_blocking(decode).await.ok().flatten();
        in_time(self.log_in(key.ok_or(Error::PrivateKey)?, expected)).await
    }

    async fn log_in(&self, key: PrivateKey, expected: &[HostKey]) -> Result<Session, Error> {
        let shown = Arc::new(Mutex::new(None));
        let check = KeyCheck { expected: expected.to_vec(), shown: shown.clone() };
        let connected =
            client::connect(Self::config(expected).into(), (&*self.host, self.port), check).await;
        let shown = shown.lock().take();
        let (mut handle, host_key) = match (connected, shown) {
            (Ok(handle), Some(key)) => (handle, key),
            (Err(russh::Error::UnknownKey), Some(key)) => {
                return Err(Error::WrongHostKey(key.into()));
            }
            (Err(russh::Error::NoCommonAlgo { kind: russh::AlgorithmKind::Key, .. }), _)
                if !expected.is_empty() =>
            {
                return Err(Error::WrongKindOfHostKey);
            }
            (Err(error), _) => return Err(error.into()),
            (Ok(_), None) => return Err(Error::WrongKindOfHostKey),
        };
        let public_key = HostKey::bare(key.public_key()).into();
        let hash = match key.algorithm() {
            Algorithm::Rsa { .. } => handle.best_supported_rsa_hash().await?.flatten(),
            _ => None,
        };
        let key = PrivateKeyWithHashAlg::new(key.into(), hash);
        if !handle.authenticate_publickey(&self.user, key).await?.success() {
            return Err(Error::Denied(self.user.clone()));
        }
        Ok(Session { handle, is_root: self.user == "root", host_key, public_key })
    }

    fn config(expected: &[HostKey]) -> client::Config {
        let mut config = client::Config {
            keepalive_interval: Some(KEEPALIVE_INTERVAL),
            nodelay: true,
            ..client::Config::default()
        };
        // A host has keys of several types, and must be asked for the one that is expected.
        let is_expected = |offered: &Algorithm| {
            expected.iter().any(|HostKey(key)| match key.algorithm() {
                Algorithm::Rsa { .. } => matches!(offered, Algorithm::Rsa { .. }),
                other => *offered == other,
            })
        };
        config.preferred.key.to_mut().retain(|offered| expected.is_empty() || is_expected(offered));
        config
    }
}

impl client::Handler for KeyCheck {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        *self.shown.lock() = Some(HostKey::bare(key));
        Ok(self.expected.is_empty()
            || self.expected.iter().any(|it| it.0.key_data() == key.key_data()))
    }
}

impl HostKey {
    /// Drops the key's comment, which is untrusted text.
    fn bare(key: &PublicKey) -> Self {
        Self(key.key_data().clone().into())
    }

    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }
}

impl TryFrom<String> for HostKey {
    type Error = &'static str;

    fn try_from(line: String) -> Result<Self, Self::Error> {
        let key = PublicKey::from_openssh(line.trim());
        key.map(|key| Self::bare(&key)).or(Err("write a public key, as in `ssh-ed25519 AAAA...`"))
    }
}

impl From<HostKey> for String {
    fn from(key: HostKey) -> Self {
        key.0.to_openssh().unwrap_or_default()
    }
}

impl From<russh::Error> for Error {
    fn from(error: russh::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silence = |_| Error::Unreachable(format!("no answer in {ANSWER_LIMIT:?}"));
    timeout(ANSWER_LIMIT, work).await.map_err(silence)?
}
