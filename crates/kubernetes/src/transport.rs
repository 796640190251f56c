//! Builds `kube`'s client on our own TLS settings.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use tls::{Identity, Trust};
use tower::{BoxError, ServiceBuilder};

use super::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// This blocks while it reads files or runs a credential plugin. The client retries nothing, so
/// that callers can report the delay.
pub fn client(mut config: kube::Config) -> Result<kube::Client, Error> {
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls(&mut config)?).https_only();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| unusable("`tls-server-name` is no host's name"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut connector = TimeoutConnector::new(https.enable_http1().build());
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// Takes the certificates out of `config`. `kube` is left with those that a plugin gives.
fn tls(config: &mut kube::Config) -> Result<ClientConfig, Error> {
    // This fails only if there is a default already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let identity = take_identity(&mut config.auth_info)?;
    let roots = config.root_cert.replace(Vec::new());
    let mut tls = config.rustls_client_config()?;
    if let Some(identity) = identity.filter(|_| !tls.client_auth_cert_resolver.has_certs()) {
        identity.present_in(&mut tls);
    }
    if !config.accept_invalid_certs {
        let given = |roots: Vec<Vec<u8>>| Trust::new(roots.into_iter().map(Into::into).collect());
        tls.dangerous()
            .set_certificate_verifier(Arc::new(roots.map_or_else(Trust::of_system, given)));
    }
    Ok(tls)
}

fn take_identity(login: &mut AuthInfo) -> Result<Option<Identity>, Error> {
    let key = login.client_key_data.take().map(|key| key.expose_secret().to_owned());
    let chain = content(
        "client-certificate",
        login.client_certificate_data.take(),
        login.client_certificate.take(),
    )?;
    match (chain, content("client-key", key, login.client_key.take())?) {
        (Some(chain), Some(key)) => Identity::from_pem(&chain, &key).map(Some).map_err(unusable),
        (None, None) => Ok(None),
        _ => Err(unusable("a client certificate and its key go together; give both")),
    }
}

fn content(
    key: &str,
    inline: Option<String>,
    path: Option<String>,
) -> Result<Option<Vec<u8>>, Error> {
    let bytes = match (inline, path) {
        (Some(text), _) => BASE64_STANDARD
            .decode(text.split_whitespace().collect::<String>())
            .map_err(|_| format!("`{key}-data` is not base64")),
        (None, Some(path)) => {
            fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))
        }
        (None, None) => return Ok(None),
    };
    bytes.map(Some).map_err(Error::Unusable)
}

fn unusable(problem: &str) -> Error {
    Error::Unusable(problem.to_owned())
}
