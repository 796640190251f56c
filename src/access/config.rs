//! The configuration file's `access` section.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};

use super::mesh::Mesh;
use crate::caller::{Caller, Role};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) callers: Vec<Entry>,
    pub(super) mesh: Option<Mesh>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub name: String,
    role: Role,
    token: Option<SecretString>,
    token_file: Option<PathBuf>,
    pub identity: Option<String>,
    #[serde(default, deserialize_with = "limit")]
    controllers: Option<BTreeSet<String>>,
    #[serde(default, deserialize_with = "limit")]
    clusters: Option<BTreeSet<String>>,
}

#[derive(PartialEq)]
pub(super) enum Credential {
    Token(TokenDigest),
    Identity(String),
}

/// A token's SHA-256. Comparing digests leaks neither the token's length nor its prefix.
pub(super) struct TokenDigest([u8; 32]);

impl Config {
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.callers.iter_mut().filter_map(|caller| caller.token_file.as_mut())
    }
}

impl Entry {
    /// This blocks while it reads `token_file`.
    pub fn resolve(self) -> anyhow::Result<(Credential, Caller)> {
        let Self { name, role, token, token_file, identity, controllers, clusters } = self;
        // Names with spaces are reserved for the callers of delegated operations.
        ensure!(is_word(&name), "a name is visible ASCII, with no spaces");
        let token_of = |text: &str| {
            ensure!(is_word(text), "a token is visible ASCII, with no spaces");
            Ok(Credential::Token(TokenDigest::of(text)))
        };
        let credential = match (token, token_file, identity) {
            (Some(token), None, None) => token_of(token.expose_secret().trim())?,
            (None, Some(path), None) => {
                let text = fs::read_to_string(&path);
                token_of(text.with_context(|| format!("cannot read {}", path.display()))?.trim())?
            }
            (None, None, Some(identity)) if !identity.is_empty() => Credential::Identity(identity),
            _ => bail!("give exactly one of token, token_file and identity"),
        };
        Ok((credential, Caller { name, role, controllers, clusters }))
    }
}

impl TokenDigest {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

impl PartialEq for TokenDigest {
    /// Compares in constant time.
    fn eq(&self, other: &Self) -> bool {
        let pairs = self.0.iter().zip(other.0);
        pairs.fold(0, |differences, (a, b)| std::hint::black_box(differences | (a ^ b))) == 0
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Reads an allow-list. A key with no value, as a template may leave it, allows nothing.
fn limit<'de, D: Deserializer<'de>>(names: D) -> Result<Option<BTreeSet<String>>, D::Error> {
    Ok(Some(Option::deserialize(names)?.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_with_no_value_allows_nothing() {
        let text = "name: a\nrole: admin\ntoken: t\ncontrollers:\n";
        let entry: Entry = formats::yaml::parse_operator_file(text).unwrap();
        assert_eq!((entry.controllers, entry.clusters), (Some(BTreeSet::new()), None));
    }
}
