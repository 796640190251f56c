//! Users' keys.

use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{HashAlg, PrivateKey, PublicKey};
use serde::{Deserialize, Serialize};

/// Both halves in OpenSSH's form. It has no `Debug`, so that it cannot be logged.
#[derive(Serialize, Deserialize)]
pub struct KeyPair {
    pub private: String,
    pub public: String,
}

/// A line of `authorized_keys`.
pub struct AuthorizedKey {
    pub line: String,
    pub fingerprint: String,
    pub comment: String,
}

impl KeyPair {
    pub fn generate(comment: &str) -> Option<Self> {
        let mut seed = [0; 32];
        rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut seed).ok()?;
        Self::from_seed(&seed, comment)
    }

    pub fn from_seed(seed: &[u8; 32], comment: &str) -> Option<Self> {
        let key = PrivateKey::new(Ed25519Keypair::from_seed(seed).into(), comment).ok()?;
        let private = key.to_openssh(LineEnding::LF).ok()?.to_string();
        Some(Self { private, public: key.public_key().to_openssh().ok()? })
    }
}

impl AuthorizedKey {
    pub fn parse(line: &str) -> Option<Self> {
        let line = line.trim();
        let key = PublicKey::from_openssh(line).ok().filter(|_| !line.contains(['\n', '\r']))?;
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        Some(Self { line: line.to_owned(), fingerprint, comment: key.comment().to_string() })
    }
}
