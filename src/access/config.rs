//! The configuration file's `access` section.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};

use super::issuer::IssuerEntry;
use super::mesh::Mesh;
use crate::caller::{Caller, Patterns, Role};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) callers: Vec<Entry>,
    pub(super) mesh: Option<Mesh>,
    pub(super) issuers: Vec<IssuerEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub name: String,
    role: Role,
    token: Option<SecretString>,
    token_file: Option<PathBuf>,
    pub identity: Option<String>,
    /// The name of one of the issuers, which goes with the `sub` claim of its tokens.
    pub issuer: Option<String>,
    subject: Option<String>,
    #[serde(default, deserialize_with = "limit")]
    controllers: Option<BTreeSet<String>>,
    #[serde(default, deserialize_with = "limit")]
    clusters: Option<BTreeSet<String>>,
    #[serde(default, deserialize_with = "limit")]
    pub models: Option<Patterns>,
    #[serde(default, deserialize_with = "limit")]
    pub namespaces: Option<Patterns>,
}

#[derive(PartialEq)]
pub(super) enum Credential {
    Token(TokenDigest),
    Identity(String),
    Subject { issuer: String, subject: String },
}

/// A token's SHA-256. Comparing digests leaks neither the token's length nor its prefix.
pub(super) struct TokenDigest([u8; 32]);

impl Config {
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let tokens = self.callers.iter_mut().filter_map(|caller| caller.token_file.as_mut());
        tokens.chain(self.issuers.iter_mut().flat_map(IssuerEntry::paths))
    }
}

impl Entry {
    /// This blocks while it reads `token_file`.
    pub fn resolve(self) -> anyhow::Result<(Credential, Caller)> {
        let Self {
            name,
            role,
            token,
            token_file,
            identity,
            issuer,
            subject,
            controllers,
            clusters,
            models,
            namespaces,
        } = self;
        // Names with spaces are reserved for the callers of delegated operations.
        ensure!(is_word(&name), "a name is visible ASCII, with no spaces");
        let token_of = |text: &str| {
            ensure!(is_word(text), "a token is visible ASCII, with no spaces");
            Ok(Credential::Token(TokenDigest::of(text)))
        };
        ensure!(issuer.is_some() == subject.is_some(), "give issuer and subject together");
        let credential = match (token, token_file, identity, issuer.zip(subject)) {
            (None, None, None, Some((issuer, subject))) => Credential::Subject { issuer, subject },
            (Some(token), None, None, None) => token_of(token.expose_secret().trim())?,
            (None, Some(path), None, None) => {
                let text = fs::read_to_string(&path);
                token_of(text.with_context(|| format!("cannot read {}", path.display()))?.trim())?
            }
            (None, None, Some(identity), None) if !identity.is_empty() => {
                Credential::Identity(identity)
            }
            _ => bail!("give exactly one of token, token_file, identity and issuer"),
        };
        let caller = Caller { name, role, controllers, clusters, models, namespaces };
        ensure!(
            role < Role::Admin || !caller.is_tenant(),
            "an admin changes what all tenants share; with models or namespaces, give the role operator"
        );
        Ok((credential, caller))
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
fn limit<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    names: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::<T>::deserialize(names)?.unwrap_or_default()))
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
