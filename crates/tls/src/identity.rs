//! A certificate to present, with its key.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoClientAuth;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig};

use crate::callers::Callers;
use crate::{PROVIDER, Trust, certificate};

pub struct Identity(Arc<SingleCertAndKey>);

impl Identity {
    /// No error quotes the key.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        const NO_CERTIFICATE: &str = "the certificate is not in PEM form";
        const NO_KEY: &str = "the key is not an unencrypted private key in PEM form";
        const UNSUPPORTED: &str =
            "the key is not supported; use RSA of 2048 bits or more, ECDSA or Ed25519";
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.map_err(|_| NO_CERTIFICATE)?;
        let own =
            chain.first().and_then(|der| certificate::parse(der).ok()).ok_or(NO_CERTIFICATE)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| NO_KEY)?;
        let key = PROVIDER.key_provider.load_private_key(key).map_err(|_| UNSUPPORTED)?;
        // rustls makes this comparison only for version 3, and refuses the others.
        if key.public_key().is_some_and(|public| *public != *own.public_key().raw) {
            return Err("the key is not the certificate's; give the pair that belong together");
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key).into())))
    }

    pub fn present_in(&self, config: &mut ClientConfig) {
        config.client_auth_cert_resolver = self.0.clone();
    }

    /// With `callers`, a caller may show a certificate, which must then be trusted.
    pub fn server(&self, callers: Option<Trust>) -> Result<ServerConfig, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?;
        let builder = match callers {
            Some(trust) => builder.with_client_cert_verifier(Arc::new(Callers::new(trust)?)),
            None => builder.with_client_cert_verifier(Arc::new(NoClientAuth)),
        };
        Ok(builder.with_cert_resolver(self.0.clone()))
    }
}
