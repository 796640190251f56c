//! A location that requests may go to, with the credentials and the CA to use there.

use base64::prelude::{BASE64_STANDARD, Engine};
use formats::location::{self, Location};
use http::HeaderValue;
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};
use tls::Trust;
use tokio::sync::OnceCell;

const REGISTRY_SCHEMES: [(&str, &str); 2] = [("oci://", "https://"), ("oci+http://", "http://")];

/// An origin has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub root: Location,
    pub credentials: Option<Credentials>,
    /// A CA certificate in PEM form, which is trusted in place of the system's roots.
    pub ca_certificate: Option<String>,
    /// Whether it is an OCI registry. Then `root` begins with the `/v2/` of the registry's API.
    #[serde(default)]
    pub is_registry: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credentials {
    Basic { user: String, password: String },
    Bearer { token: String },
}

impl Origin {
    pub fn public(root: Location) -> Self {
        Self { root, credentials: None, ca_certificate: None, is_registry: false }
    }

    /// Reads the URL of a folder, or of a registry: `oci://`, or `oci+http://` for one with no TLS.
    pub fn parse(url: &str) -> Result<Self, location::Error> {
        let in_registry = REGISTRY_SCHEMES.iter().find_map(|(own, plain)| {
            let rest = url.strip_prefix(own)?;
            let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
            Some(format!("{plain}{host}/v2/{path}"))
        });
        let root = Location::parse_folder(in_registry.as_deref().unwrap_or(url))?;
        Ok(Self { is_registry: in_registry.is_some(), ..Self::public(root) })
    }

    /// The URL as [`Self::parse`] reads it.
    pub fn url(&self) -> String {
        let root = self.root.to_string();
        let mut schemes = REGISTRY_SCHEMES.iter().filter(|_| self.is_registry);
        let own =
            schemes.find_map(|(own, plain)| Some(format!("{own}{}", root.strip_prefix(plain)?)));
        own.map_or(root, |url| url.replacen("/v2/", "/", 1))
    }

    pub(super) async fn tls(&self) -> Result<ClientConfig, String> {
        static SYSTEM: OnceCell<Trust> = OnceCell::const_new();
        let trust = match &self.ca_certificate {
            Some(pem) => &Trust::from_pem(pem.as_bytes())?,
            None => {
                let read = || tokio::task::spawn_blocking(Trust::of_system);
                SYSTEM.get_or_try_init(read).await.map_err(|error| error.to_string())?
            }
        };
        trust.client("http/1.1").map_err(|error| error.to_string())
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
