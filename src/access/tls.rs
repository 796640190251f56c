//! The server's TLS settings, reloaded when their files change. If the new files cannot be used,
//! the previous certificate stays in use.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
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
    let chain =
        certificates(certificate).context("--tls-certificate is not certificates in PEM")?;
    // The parser's own error can quote the key.
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key = key.context("--tls-key is not an unencrypted private key in PEM")?;

    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            for root in certificates(pem).context("--tls-client-ca is not certificates in PEM")? {
                roots.add(root).context("--tls-client-ca has a certificate that cannot be used")?;
            }
            // Health checks and callers with tokens have no certificate.
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .allow_unauthenticated()
                .build()?
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .context("--tls-key and --tls-certificate are not a usable pair")?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}
