//! The server's TLS settings, reloaded when their files change. If the new files cannot be used,
//! the previous certificate stays in use.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tls::{Identity, Trust};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

/// The files are polled and their contents compared, since Kubernetes updates a mounted Secret by
/// swapping a link to its folder.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

#[derive(PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
}

pub struct Tls {
    files: Files,
    /// The result of the latest read of the files, whether or not it was usable.
    seen: Result<Contents, String>,
    acceptor: TlsAcceptor,
}

impl Tls {
    /// This blocks while it reads the files.
    pub fn load(files: Files) -> anyhow::Result<Self> {
        let seen = files.read();
        Ok(Self { acceptor: acceptor(&seen)?, files, seen })
    }

    /// Publishes the latest valid acceptor, and polls the files until every receiver is dropped.
    pub fn follow(self) -> watch::Receiver<TlsAcceptor> {
        let Self { files, mut seen, acceptor: first } = self;
        let (latest, receiver) = watch::channel(first);
        tokio::spawn(async move {
            while tokio::time::timeout(POLL_INTERVAL, latest.closed()).await.is_err() {
                let files = files.clone();
                match tokio::task::spawn_blocking(move || files.read()).await {
                    Ok(now) if now != seen => seen = now,
                    _ => continue,
                }
                match acceptor(&seen) {
                    Ok(new) => {
                        latest.send_replace(new);
                        tracing::info!("new connections use the new TLS files");
                    }
                    Err(error) => tracing::warn!("keeping the earlier TLS files: {error:#}"),
                }
            }
        });
        receiver
    }
}

impl Files {
    fn read(&self) -> Result<Contents, String> {
        let read = |path: &Path| {
            fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        Ok(Contents {
            certificate: read(&self.certificate)?,
            key: read(&self.key)?,
            client_ca: self.client_ca.as_deref().map(read).transpose()?,
        })
    }
}

fn acceptor(reading: &Result<Contents, String>) -> anyhow::Result<TlsAcceptor> {
    let Contents { certificate, key, client_ca } =
        reading.as_ref().map_err(|problem| anyhow!("{problem}"))?;
    let identity = Identity::from_pem(certificate, key).map_err(anyhow::Error::msg);
    let identity = identity.context("--tls-key and --tls-certificate are not a usable pair")?;
    let callers = client_ca.as_deref().map(Trust::from_pem).transpose().map_err(anyhow::Error::msg);
    let mut config = identity.server(callers.context("--tls-client-ca cannot be used")?)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}
