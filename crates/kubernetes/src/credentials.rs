//! An endpoint and a way to log in, checked as far as can be without connecting.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use formats::kubeconfig::Access;
use formats::names;
use http::Uri;
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

use super::{Cluster, Error};

/// Credentials have no `Debug`, so that they cannot be logged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub server: Server,
    namespace: Option<String>,
    authorization: Option<Authorization>,
    client: Option<ClientCertificate>,
}

/// Where an API server is, and how to recognise it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    /// The URL, normalised so that endpoints can be compared.
    pub endpoint: String,
    /// Each entry is one PEM block.
    pub ca_certificates: Vec<String>,
    pub skip_tls_verify: bool,
    pub tls_name: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Authorization {
    Token(String),
    /// A file that is read again as the token is rotated.
    TokenFile(PathBuf),
    Basic {
        username: String,
        password: String,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ClientCertificate {
    chain: String,
    key: String,
}

impl TryFrom<Access> for Credentials {
    type Error = String;

    fn try_from(access: Access) -> Result<Self, String> {
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        let mut ca_certificates = Vec::new();
        for bundle in &access.ca_certificates {
            ca_certificates.extend(certificates("a CA certificate", bundle)?);
        }
        if access.skip_tls_verify && !ca_certificates.is_empty() {
            return Err("it has a CA certificate, and also skips verification; keep one".into());
        }
        let server = Server {
            endpoint: endpoint(&access.endpoint)?,
            ca_certificates,
            skip_tls_verify: access.skip_tls_verify,
            tls_name: filled(access.tls_server_name),
        };
        let authorization = authorization(access.token.trim(), access.username, access.password)?;
        let client = client_certificate(&access.client_certificate, &access.client_key)?;
        if authorization.is_none() && client.is_none() {
            return Err("it has no credential; give a token, a client certificate and key, or a \
                        username and password"
                .into());
        }
        let namespace = filled(access.namespace);
        if namespace.as_ref().is_some_and(|name| names::check_model(name).is_err()) {
            return Err("the namespace must be 1 to 63 lower-case letters, digits and inner \
                        hyphens"
                .into());
        }
        Ok(Self { server, namespace, authorization, client })
    }
}

impl Credentials {
    /// Credentials for the same server that use only this bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        let authorization = Some(Authorization::Token(token.to_owned()));
        Self { authorization, client: None, ..self.clone() }
    }

    pub fn token(&self) -> Option<&str> {
        match &self.authorization {
            Some(Authorization::Token(token)) => Some(token),
            _ => None,
        }
    }

    pub(super) fn with_token_file(self, path: PathBuf) -> Self {
        Self { authorization: Some(Authorization::TokenFile(path)), ..self }
    }

    /// Builds the client without connecting.
    pub async fn open(&self) -> Result<Cluster, Error> {
        let config = self.config()?;
        // Building the client may block to read the system's roots or a token file.
        super::off_thread(|| Cluster::new(config)).await
    }

    pub(super) fn config(&self) -> Result<kube::Config, Error> {
        let Self { server, namespace, authorization, client } = self.clone();
        let url = server.endpoint.parse();
        let mut config =
            kube::Config::new(url.map_err(|_| Error::Unusable("the endpoint is no URL".into()))?);
        let bundle = server.ca_certificates.concat();
        let roots = CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten();
        config.root_cert = (!bundle.is_empty()).then(|| roots.map(|root| root.to_vec()).collect());
        config.accept_invalid_certs = server.skip_tls_verify;
        config.tls_server_name = server.tls_name;
        config.default_namespace = namespace.unwrap_or(config.default_namespace);

        let login = &mut config.auth_info;
        match authorization {
            Some(Authorization::Token(token)) => login.token = Some(token.into()),
            Some(Authorization::TokenFile(path)) => {
                login.token_file = Some(path.display().to_string());
            }
            Some(Authorization::Basic { username, password }) => {
                (login.username, login.password) = (Some(username), Some(password.into()));
            }
            None => {}
        }
        if let Some(ClientCertificate { chain, key }) = client {
            login.client_certificate_data = Some(BASE64_STANDARD.encode(chain));
            login.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(config)
    }
}

/// The error does not quote the text, in which there may be a password.
pub(super) fn endpoint(text: &str) -> Result<String, String> {
    let spell = |url: Uri| {
        let host = url.host().filter(|host| !host.is_empty())?;
        // Nothing but a port may go with the host.
        let port = match url.authority()?.as_str().strip_prefix(host)? {
            "" | ":443" => String::new(),
            port => format!(":{}", port.strip_prefix(':')?.parse::<std::num::NonZeroU16>().ok()?),
        };
        let (host, path) = (host.to_lowercase(), url.path().trim_end_matches('/'));
        (url.scheme_str() == Some("https") && url.query().is_none())
            .then(|| format!("https://{host}{port}{path}"))
    };
    text.trim().parse().ok().and_then(spell).ok_or_else(|| {
        "the endpoint must be an https URL with a host, and no user or query, as in \
         https://10.0.0.1:6443"
            .to_owned()
    })
}

fn authorization(
    token: &str,
    username: String,
    password: String,
) -> Result<Option<Authorization>, &'static str> {
    match (token.is_empty(), username.is_empty(), password.is_empty()) {
        (true, true, true) => Ok(None),
        (true, false, false) => Ok(Some(Authorization::Basic { username, password })),
        (true, ..) => Err("a username and a password go together; give both"),
        (false, true, true) if token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(Some(Authorization::Token(token.to_owned())))
        }
        (false, true, true) => Err("the token must be one word of ASCII, with no line break"),
        (false, ..) => Err("it has a token, and also a username or password; keep one"),
    }
}

fn client_certificate(chain: &str, key: &str) -> Result<Option<ClientCertificate>, String> {
    match (chain.trim(), key.trim()) {
        ("", "") => Ok(None),
        ("", _) | (_, "") => Err("a client certificate and its key go together; give both".into()),
        (_, key) if PrivateKeyDer::from_pem_slice(key.as_bytes()).is_err() => {
            Err("the client key is not an unencrypted private key in PEM form".into())
        }
        (chain, key) => Ok(Some(ClientCertificate {
            chain: certificates("the client certificate", chain)?.concat(),
            // Stored credentials end so, and are compared with new ones.
            key: format!("{key}\n"),
        })),
    }
}

/// Splits PEM text into its certificates, and drops all else.
fn certificates(what: &str, text: &str) -> Result<Vec<String>, String> {
    let unix = EncodeConfig::new().set_line_ending(LineEnding::LF);
    let block = |der: CertificateDer| pem::encode_config(&Pem::new("CERTIFICATE", &*der), unix);
    let blocks = CertificateDer::pem_slice_iter(text.as_bytes()).map(|der| der.map(block).ok());
    blocks.collect::<Option<Vec<_>>>().filter(|blocks| !blocks.is_empty()).ok_or_else(|| {
        format!("{what} is not PEM text, which starts with -----BEGIN CERTIFICATE-----")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_has_one_spelling() {
        for (given, spelt) in [
            (" https://K8s.example:443/ ", "https://k8s.example"),
            ("https://[::1]:6443", "https://[::1]:6443"),
            ("https://rancher/k8s/clusters/c-1/", "https://rancher/k8s/clusters/c-1"),
        ] {
            assert_eq!(endpoint(given).unwrap(), spelt);
        }
        for bad in ["https://:1", "https://a:99999", "https://a:b@a", "https://a?b", "https://a:0"]
        {
            assert!(endpoint(bad).is_err(), "{bad}");
        }
    }
}
