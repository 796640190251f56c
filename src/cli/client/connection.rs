//! Reaching a server, and proving who is calling.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rustls::ClientConfig;
use tls::{Identity, Trust};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use super::secure;
use crate::access::DEFAULT_ADDRESS;
use crate::cli::flags::file_text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keepalive pings detect a connection that was dropped silently.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(30);

pub type Authorised = InterceptedService<Channel, Bearer>;

// These flags have longer names, as several commands have their own `--token-file` or
// `--ca-certificate`.
#[derive(clap::Args)]
pub struct ConnectionFlags {
    /// The server's address
    #[arg(long, global = true, env = "CHARMLINE_SERVER", default_value = DEFAULT_ADDRESS, value_name = "HOST:PORT|unix:PATH", help_heading = "Connection")]
    server: String,
    /// A file with the bearer token to send to the server [default: the token in CHARMLINE_TOKEN, or else CHARMLINE_TOKEN_FILE]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Connection")]
    server_token_file: Option<PathBuf>,
    /// Use TLS, and trust the system's roots
    #[arg(long, global = true, help_heading = "Connection")]
    tls: bool,
    /// Use TLS, and trust this CA [default: CHARMLINE_CA_CERTIFICATE]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Connection")]
    tls_ca_certificate: Option<PathBuf>,
    /// Use mutual TLS, with this certificate [default: CHARMLINE_CERTIFICATE]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Connection")]
    tls_certificate: Option<PathBuf>,
    /// That certificate's private key [default: CHARMLINE_KEY]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Connection")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl ConnectionFlags {
    pub async fn connect(self) -> anyhow::Result<Authorised> {
        let (server, bearer) = (self.server.as_str(), self.bearer().await?);
        let (url, tls) = if server.starts_with("unix:") || server.starts_with("http://") {
            (server.to_owned(), None)
        } else {
            (format!("http://{}", server.trim_start_matches("https://")), self.tls_config().await?)
        };
        let endpoint = Endpoint::from_shared(url)
            .ok()
            .with_context(|| format!("{server:?} is not a HOST:PORT or unix:PATH address"))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL);
        let (channel, remedy) = match tls {
            Some(tls) => (
                secure::connect(endpoint, tls).await,
                "check that it runs with TLS, and that --tls-ca-certificate names its CA",
            ),
            None => (
                endpoint.connect().await.map_err(Into::into),
                "start one with `charmline serve`, or name another with --server",
            ),
        };
        let channel = channel.map_err(|error| {
            anyhow!("cannot reach a server at {server} ({}); {remedy}", error.root_cause())
        })?;
        Ok(InterceptedService::new(channel, bearer))
    }

    async fn tls_config(&self) -> anyhow::Result<Option<ClientConfig>> {
        let path = |flag: &Option<PathBuf>, variable| {
            flag.clone()
                .or(env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from))
        };
        let ca = path(&self.tls_ca_certificate, "CHARMLINE_CA_CERTIFICATE");
        let certificate = path(&self.tls_certificate, "CHARMLINE_CERTIFICATE");
        let key = path(&self.tls_key, "CHARMLINE_KEY");
        if certificate.is_some() != key.is_some() {
            bail!("mutual TLS needs both --tls-certificate and --tls-key");
        }
        if !self.tls && !self.server.starts_with("https://") && ca.is_none() && key.is_none() {
            return Ok(None);
        }
        let trust = match ca {
            None => Trust::of_system(),
            ca => Trust::from_pem(file_text(ca).await?.as_bytes())
                .map_err(|problem| anyhow!("--tls-ca-certificate cannot be used: {problem}"))?,
        };
        let mut config = trust.client("h2")?;
        if key.is_some() {
            let (certificate, key) = (file_text(certificate).await?, file_text(key).await?);
            Identity::from_pem(certificate.as_bytes(), key.as_bytes())
                .map_err(|problem| {
                    anyhow!("--tls-certificate and --tls-key cannot be used: {problem}")
                })?
                .present_in(&mut config);
        }
        Ok(Some(config))
    }

    async fn bearer(&self) -> anyhow::Result<Bearer> {
        let mut token = env::var("CHARMLINE_TOKEN").unwrap_or_default();
        let named =
            env::var_os("CHARMLINE_TOKEN_FILE").filter(|path| !path.is_empty() && token.is_empty());
        if let Some(path) = self.server_token_file.clone().or(named.map(PathBuf::from)) {
            token = file_text(Some(path)).await?;
        }
        if token.trim().is_empty() {
            return Ok(Bearer(None));
        }
        let header = AsciiMetadataValue::try_from(format!("Bearer {}", token.trim()));
        let mut header = header.ok().context("the token must be one line of ASCII")?;
        header.set_sensitive(true);
        Ok(Bearer(Some(header)))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}
