//! JSON Web Tokens, and the keys of those who issue them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use formats::location::Location;
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, JwkSet};
use jsonwebtoken::{DecodingKey, Validation};
use parking_lot::RwLock;
use serde::Deserialize;
use tools::http::{self, Credentials, Limits, Origin};

/// How far the issuer's clock may be from ours.
const LEEWAY: Duration = Duration::from_secs(30);
const FETCH_LIMITS: Limits =
    Limits { silence: Duration::from_secs(5), whole: Duration::from_secs(10), max_bytes: 1 << 20 };

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct IssuerEntry {
    pub name: String,
    issuer: String,
    audience: String,
    keys_file: Option<PathBuf>,
    keys_url: Option<String>,
    /// These two are for fetching `keys_url`.
    ca_certificate_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
}

pub(super) struct Issuer {
    pub name: String,
    issuer: String,
    audience: String,
    /// Where the keys are fetched from, unless they came from a file.
    pub origin: Option<Origin>,
    keys: Arc<RwLock<JwkSet>>,
    /// Whether a token has named a key that was not known, as one does after a rotation.
    lacks_a_key: AtomicBool,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
}

impl IssuerEntry {
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.keys_file.iter_mut().chain(&mut self.ca_certificate_file).chain(&mut self.token_file)
    }

    /// This blocks while it reads the files.
    pub fn resolve(self) -> anyhow::Result<Issuer> {
        let Self { name, issuer, audience, keys_file, keys_url, ca_certificate_file, token_file } =
            self;
        ensure!(!issuer.is_empty() && !audience.is_empty(), "issuer and audience cannot be empty");
        let (keys, origin) = match (keys_file, keys_url) {
            (Some(path), None) => (key_set(read(&path)?.as_bytes())?, None),
            (None, Some(url)) => {
                ensure!(url.starts_with("https://"), "keys_url must begin with https://");
                let token = token_file.as_deref().map(read).transpose()?;
                let origin = Origin {
                    is_registry: false,
                    root: Location::parse(&url).context("keys_url")?,
                    credentials: token
                        .map(|it| Credentials::Bearer { token: it.trim().to_owned() }),
                    ca_certificate: ca_certificate_file.as_deref().map(read).transpose()?,
                };
                (JwkSet { keys: Vec::new() }, Some(origin))
            }
            _ => bail!("give exactly one of keys_file and keys_url"),
        };
        Ok(Issuer {
            name,
            issuer,
            audience,
            origin,
            keys: Arc::new(keys.into()),
            lacks_a_key: false.into(),
        })
    }
}

impl Issuer {
    /// What a token says of its issuer, before anything is checked. `None` means that it is no JWT.
    pub fn named_in(token: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Unchecked {
            iss: String,
        }
        jsonwebtoken::dangerous::insecure_decode_claims(token).ok().map(|it: Unchecked| it.iss)
    }

    pub fn is(&self, issuer: &str) -> bool {
        self.issuer == issuer
    }

    /// Gives a valid token's subject, and when it stops being valid.
    pub fn verify(&self, token: &str) -> Result<(String, Timestamp), String> {
        let header = jsonwebtoken::decode_header(token).map_err(|error| self.explain(&error))?;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.issuer]);
        rules.set_audience(&[&self.audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (rules.validate_nbf, rules.leeway) = (true, LEEWAY.as_secs());

        let (keys, mut refusal) = (self.keys.read(), None);
        for key in
            keys.keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
        {
            match DecodingKey::from_jwk(key)
                .and_then(|key| jsonwebtoken::decode(token, &key, &rules))
            {
                Ok(valid) => {
                    let Claims { sub, exp } = valid.claims;
                    let end = Timestamp::from_second((exp + LEEWAY.as_secs_f64()) as i64 + 1);
                    return Ok((sub, end.unwrap_or(Timestamp::MAX)));
                }
                Err(error) => refusal = Some(self.explain(&error)),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            self.lacks_a_key.store(true, Ordering::Relaxed);
            format!("issuer {} has no such key that the server knows of; if it is new, try again shortly", self.name)
        }))
    }

    /// Keeps the fetched keys of an issuer that has not moved, so that a reload refuses nobody.
    pub fn inherit_keys(&mut self, earlier: &[Self]) {
        let url = |it: &Self| it.origin.as_ref().map(|origin| origin.root.clone());
        if let Some(same) = earlier.iter().find(|it| url(it).is_some() && url(it) == url(self)) {
            self.keys = same.keys.clone();
        }
    }

    pub fn wants_keys(&self) -> bool {
        self.origin.is_some()
            && (self.lacks_a_key.load(Ordering::Relaxed) || self.keys.read().keys.is_empty())
    }

    /// Tells whether the keys have changed. After a failure the earlier ones stay.
    pub async fn fetch_keys(&self) -> anyhow::Result<bool> {
        let Some(origin) = &self.origin else { return Ok(false) };
        self.lacks_a_key.store(false, Ordering::Relaxed);
        let fetched = http::download(std::slice::from_ref(origin), &origin.root, FETCH_LIMITS)
            .await
            .map_err(|error| error.fault)?;
        let read = move || key_set(&fetched.slice(0, fetched.size())?);
        let keys = tokio::task::spawn_blocking(read).await??;
        Ok(std::mem::replace(&mut *self.keys.write(), keys.clone()) != keys)
    }

    fn explain(&self, error: &jsonwebtoken::errors::Error) -> String {
        match error.kind() {
            ErrorKind::ExpiredSignature => "the token has expired; get a new one".to_owned(),
            ErrorKind::ImmatureSignature => {
                "the token is not valid yet; check the clocks".to_owned()
            }
            ErrorKind::InvalidAudience => {
                format!("the token is for another audience; get one for {:?}", self.audience)
            }
            ErrorKind::MissingRequiredClaim(claim) => {
                format!("the token lacks the claim `{claim}`")
            }
            _ => format!("the token was not signed by issuer {}", self.name),
        }
    }
}

/// A shared secret is left out: whoever could read the set could sign with it.
fn key_set(json: &[u8]) -> anyhow::Result<JwkSet> {
    let mut set: JwkSet =
        serde_json::from_slice(json).context("the keys are no JSON Web Key Set")?;
    set.keys.retain(|key| !matches!(key.algorithm, AlgorithmParameters::OctetKey(_)));
    ensure!(!set.keys.is_empty(), "the key set has no public key");
    Ok(set)
}

fn read(path: &Path) -> anyhow::Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(formats::yaml::decode(&bytes)?.into_owned())
}
