//! A location that requests may go to, with the credentials and the CA to use there.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use formats::location::Location;
use http::HeaderValue;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

/// An origin has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub root: Location,
    pub credentials: Option<Credentials>,
    /// A CA certificate in PEM form, which is trusted in place of the system's roots.
    pub ca_certificate: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credentials {
    Basic { user: String, password: String },
    Bearer { token: String },
}

impl Origin {
    pub fn public(root: Location) -> Self {
        Self { root, credentials: None, ca_certificate: None }
    }

    pub(super) async fn tls(&self) -> Result<ClientConfig, String> {
        static SYSTEM: OnceCell<Arc<RootCertStore>> = OnceCell::const_new();
        let roots = match &self.ca_certificate {
            Some(pem) => authorities(pem)?.into(),
            None => SYSTEM.get_or_try_init(system_roots).await?.clone(),
        };
        let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }
}

impl Credentials {
    /// The `Authorization` header, or why these credentials cannot go in one.
    pub fn header(&self) -> Result<HeaderValue, &'static str> {
        const UNFIT: &str = "a token must be printable ASCII, with no space or line break";
        let text = match self {
            Self::Basic { user, .. } if user.contains(':') => {
                return Err("a user's name can have no colon");
            }
            Self::Basic { user, password } => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            Self::Bearer { token } if token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                format!("Bearer {token}")
            }
            Self::Bearer { .. } => return Err(UNFIT),
        };
        let mut header = HeaderValue::try_from(text).map_err(|_| UNFIT)?;
        header.set_sensitive(true);
        Ok(header)
    }
}

pub fn authorities(pem: &str) -> Result<RootCertStore, &'static str> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if roots.is_empty() { Err("it holds no certificate in PEM form") } else { Ok(roots) }
}

async fn system_roots() -> Result<Arc<RootCertStore>, String> {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.map_err(|error| error.to_string())?.certs);
    Ok(roots.into())
}
