//! Says how to reach a server, and takes the rest from the environment.

use std::env::{self, VarError};
use std::{fmt, fs};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::tls::{self, Identity};
use crate::token::Token;
use crate::transport::{self, Tls};

const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

/// How to reach a server. Whatever is not set comes from the environment, and any TLS setting
/// implies TLS.
#[derive(Clone, Default)]
#[must_use]
pub struct Settings {
    address: Option<String>,
    token: Option<String>,
    tls: bool,
    ca_certificate: Option<Vec<u8>>,
    identity: Option<Identity>,
    server_name: Option<String>,
}

impl Settings {
    /// Settings that leave everything to the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// `HOST:PORT` or `unix:PATH`. The default is `CHARMLINE_SERVER`, or else `127.0.0.1:50051`.
    pub fn address(self, address: impl Into<String>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// A bearer token, sent on any transport. The default is `CHARMLINE_TOKEN`, or else
    /// what the file `CHARMLINE_TOKEN_FILE` holds, which is read again each second.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Uses TLS, with the system's roots unless there is a CA certificate.
    pub fn tls(self) -> Self {
        Self { tls: true, ..self }
    }

    /// Trusts only this PEM. The default is the file that `CHARMLINE_CA_CERTIFICATE` names.
    pub fn ca_certificate(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_certificate: Some(pem.into()), ..self }
    }

    /// The PEM certificate and key for mutual TLS. The defaults are the files that
    /// `CHARMLINE_CERTIFICATE` and `CHARMLINE_KEY` name.
    pub fn identity(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        let identity = Identity { chain: certificate.as_ref().into(), key: key.as_ref().into() };
        Self { identity: Some(identity), ..self }
    }

    /// The name that the server's certificate must have. The default is the address's host.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// Connects now. If the connection is lost later, the next call makes another.
    pub async fn connect(mut self) -> Result<Client> {
        let address = or_else(self.address.take(), || variable("CHARMLINE_SERVER"))?;
        let token = or_else(self.token.take(), || variable("CHARMLINE_TOKEN"))?;
        let token = match (token, variable("CHARMLINE_TOKEN_FILE")?) {
            (Some(token), _) => Some(Token::fixed(&token)?),
            (None, Some(path)) => Some(Token::in_file(path).await?),
            (None, None) => None,
        };
        let address = address.as_deref().unwrap_or(DEFAULT_ADDRESS);
        Ok(Client::new(transport::open(address, token, self.into_tls()?).await?))
    }

    fn into_tls(self) -> Result<Option<Tls>> {
        let authority = or_else(self.ca_certificate, || file_named_by("CHARMLINE_CA_CERTIFICATE"))?;
        let identity = or_else(self.identity, identity_from_environment)?;
        if !self.tls && authority.is_none() && identity.is_none() && self.server_name.is_none() {
            return Ok(None);
        }
        let connector =
            tls::connector(authority.as_deref(), identity.as_ref()).map_err(|cause| {
                Error::invalid(format!(
                    "cannot set up TLS ({cause}); certificates and keys must be PEM"
                ))
            })?;
        Ok(Some(Tls { connector, server_name: self.server_name }))
    }
}

/// Leaves out the token and the key.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Settings").field("address", &self.address).finish_non_exhaustive()
    }
}

fn or_else<T>(given: Option<T>, default: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
    if given.is_some() { Ok(given) } else { default() }
}

fn identity_from_environment() -> Result<Option<Identity>> {
    match (file_named_by("CHARMLINE_CERTIFICATE")?, file_named_by("CHARMLINE_KEY")?) {
        (Some(chain), Some(key)) => Ok(Some(Identity { chain, key })),
        (None, None) => Ok(None),
        _ => Err(Error::invalid("set both CHARMLINE_CERTIFICATE and CHARMLINE_KEY, or neither")),
    }
}

fn file_named_by(name: &str) -> Result<Option<Vec<u8>>> {
    let Some(path) = variable(name)? else { return Ok(None) };
    fs::read(&path)
        .map(Some)
        .map_err(|cause| Error::invalid(format!("cannot read {path}, which {name} names: {cause}")))
}

fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Error::invalid(format!("{name} must be UTF-8"))),
    }
}
