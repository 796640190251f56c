//! The check of a client's certificate.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_parser::certificate::X509Certificate;
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::x509::X509Version;

use crate::{PROVIDER, Trust, certificate};

#[derive(Debug)]
pub struct Callers {
    trust: Trust,
    standard: Arc<dyn ClientCertVerifier>,
}

impl Callers {
    pub fn new(trust: Trust) -> Result<Self, Error> {
        let standard =
            WebPkiClientVerifier::builder_with_provider(trust.roots.clone(), PROVIDER.clone())
                .build();
        Ok(Self { trust, standard: standard.map_err(|error| Error::General(error.to_string()))? })
    }

    /// Whether one of the trusted authorities signed the certificate, with no intermediate.
    fn has_issued(&self, own: &X509Certificate<'_>) -> bool {
        let is_weak =
            [OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&own.signature_algorithm.algorithm);
        let mut trusted = self.trust.certificates.iter().flat_map(certificate::parse);
        !is_weak
            && trusted.any(|issuer| {
                (issuer.is_ca() || issuer.version() == X509Version::V1)
                    && issuer.subject().as_raw() == own.issuer().as_raw()
                    && own.verify_signature(Some(issuer.public_key())).is_ok()
            })
    }
}

impl ClientCertVerifier for Callers {
    /// Health checks and callers with tokens have no certificate.
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.standard.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let details = certificate::parse(own)?;
        if !self.trust.has(own) {
            if details.version() != X509Version::V1 {
                return self.standard.verify_client_cert(own, intermediates, now);
            }
            if !self.has_issued(&details) {
                return Err(CertificateError::UnknownIssuer.into());
            }
        }
        certificate::check(&details, now, |purposes| purposes.client_auth)?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let (key, known) = (public_key(certificate)?, PROVIDER.signature_verification_algorithms);
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let of_scheme = known.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        algorithms
            .any(|algorithm| {
                key.verify_signature(*algorithm, message, signature.signature()).is_ok()
            })
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let known = &PROVIDER.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signature, known)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

/// Signatures are checked against the bare key, since rustls cannot read version 1.
fn public_key(der: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    Ok(certificate::parse(der)?.public_key().raw.to_vec().into())
}
