//! Reaching a controller: TCP to one of its endpoints or a port-forward, then TLS against its CA.
//!
//! The certificate is always verified, and each attempt has a timeout. Endpoints are tried
//! concurrently, so a dead one delays a connection only briefly.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kubernetes::{PortForward, ServicePort};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tls::Trust;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::Error;

/// Every controller's certificate carries this name, whatever address it is reached at.
const CERTIFICATE_NAME: &str = "juju-apiserver";
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// The head start that each endpoint has on the next, so that a dead one costs little.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_ENDPOINTS: usize = 32;

pub type TlsStream = tokio_rustls::client::TlsStream<Box<dyn Transport>>;

pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub struct Dialer {
    tls: TlsConnector,
    private_ca: bool,
    /// Trusts the system's roots, for a controller that has a public certificate beside its own CA.
    /// The roots are loaded on first use.
    public_tls: OnceCell<Option<TlsConnector>>,
    configured: Vec<String>,
    /// The endpoints as `host:port`. The one that last worked comes first.
    endpoints: Mutex<Vec<String>>,
    /// With a port-forward, the endpoints are addresses inside a cluster, and are never dialled.
    port_forward: Option<PortForward>,
}

impl Dialer {
    /// With no CA, as for a controller with a public certificate, the system's roots are trusted.
    pub fn new(endpoints: Vec<String>, ca_certificate: Option<&str>) -> Result<Self, String> {
        if endpoints.is_empty() {
            return Err("it has no API endpoint".to_owned());
        }
        let trust = match ca_certificate {
            Some(pem) => Trust::from_pem(pem.as_bytes())
                .map_err(|_| "it has no usable CA certificate in PEM form")?,
            None => Trust::of_system(),
        };
        Ok(Self {
            tls: trusting(&trust)?,
            public_tls: OnceCell::new(),
            private_ca: ca_certificate.is_some(),
            configured: endpoints.clone(),
            endpoints: Mutex::new(endpoints),
            port_forward: None,
        })
    }

    pub fn through(self, target: Option<ServicePort>) -> Self {
        Self { port_forward: target.map(PortForward::to), ..self }
    }

    /// The service that connections are forwarded to, as `namespace/name`.
    pub fn forwarded_service(&self) -> Option<String> {
        let ServicePort { namespace, service, .. } = &self.port_forward.as_ref()?.target;
        Some(format!("{namespace}/{service}"))
    }

    pub fn endpoints(&self) -> Vec<String> {
        self.endpoints.lock().clone()
    }

    /// The endpoints that the controller has reported, beyond the configured ones.
    pub fn learned(&self) -> Vec<String> {
        let mut learned = self.endpoints.lock().clone();
        learned.retain(|endpoint| !self.configured.contains(endpoint));
        learned.sort();
        learned
    }

    /// Replaces the learned endpoints. The configured endpoints always stay, as the addresses that
    /// the controller reports may be unreachable from the client.
    pub fn learn(&self, learned: Vec<String>) {
        // JAAS reports no endpoints on a model's connection.
        if learned.is_empty() {
            return;
        }
        let mut endpoints = self.endpoints.lock();
        endpoints.retain(|known| self.configured.contains(known) || learned.contains(known));
        for endpoint in learned {
            if endpoints.len() < MAX_ENDPOINTS && !endpoints.contains(&endpoint) {
                endpoints.push(endpoint);
            }
        }
    }

    /// Races the endpoints, and keeps the first on which `handshake` succeeds.
    pub async fn connect<T, F>(
        &self,
        handshake: impl Fn(String, TlsStream) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, String>>,
    {
        let mut endpoints = self.endpoints.lock().clone();
        let forwarded =
            self.forwarded_service().map(|service| format!("port-forward to service {service}"));
        if forwarded.is_some() {
            endpoints.truncate(1);
        }
        let handshake = &handshake;
        let mut attempts = FuturesUnordered::new();
        for (rank, endpoint) in (0..).zip(endpoints) {
            attempts.push(async move {
                if rank > 0 {
                    sleep(STAGGER * rank).await;
                }
                let attempt =
                    async { handshake(endpoint.clone(), self.secure(&endpoint).await?).await };
                let outcome = timeout(DIAL_TIMEOUT, attempt).await;
                (
                    outcome.unwrap_or_else(|_| Err(format!("no answer in {DIAL_TIMEOUT:?}"))),
                    endpoint,
                )
            });
        }
        let mut failures = Vec::new();
        while let Some((outcome, endpoint)) = attempts.next().await {
            match outcome {
                Ok(connected) => {
                    self.endpoints.lock().sort_by_key(|known| *known != endpoint);
                    return Ok(connected);
                }
                Err(cause) => {
                    failures.push(format!("{}: {cause}", forwarded.as_ref().unwrap_or(&endpoint)))
                }
            }
        }
        failures.sort();
        Err(Error::Unreachable(failures.join("; ")))
    }

    async fn secure(&self, endpoint: &str) -> Result<TlsStream, String> {
        let host =
            endpoint.rsplit_once(':').map_or(endpoint, |(host, _)| host).trim_matches(['[', ']']);
        let name = if self.private_ca { CERTIFICATE_NAME } else { host };
        let error = match self.handshake(&self.tls, name, endpoint).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        // As with the `juju` command, a public certificate for the host's own name will do too.
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        if self.private_ca
            && matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
            && let Some(public) = self.public_tls.get_or_init(trusting_the_system).await
            && let Ok(stream) = self.handshake(public, host, endpoint).await
        {
            return Ok(stream);
        }
        Err(error.to_string())
    }

    async fn handshake(
        &self,
        tls: &TlsConnector,
        name: &str,
        endpoint: &str,
    ) -> io::Result<TlsStream> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        tls.connect(name, self.transport(endpoint).await?).await
    }

    async fn transport(&self, endpoint: &str) -> io::Result<Box<dyn Transport>> {
        if let Some(port_forward) = &self.port_forward {
            return Ok(Box::new(port_forward.connect().await.map_err(io::Error::other)?));
        }
        let tcp = TcpStream::connect(endpoint).await?;
        tcp.set_nodelay(true)?;
        Ok(Box::new(tcp))
    }
}

fn trusting(trust: &Trust) -> Result<TlsConnector, String> {
    Ok(Arc::new(trust.client("http/1.1").map_err(|error| error.to_string())?).into())
}

async fn trusting_the_system() -> Option<TlsConnector> {
    let read = || trusting(&Trust::of_system()).ok();
    tokio::task::spawn_blocking(read).await.ok()?
}
