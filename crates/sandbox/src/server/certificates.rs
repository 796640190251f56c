//! A private authority and a leaf, shaped like a controller's.
//!
//! The keys are P-256 where Juju's are RSA 3072, which would add seconds to each start.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    SerialNumber,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;
use uuid::Uuid;

/// The certificate's names. None is an IP address, so a client must verify by name.
const LEAF_NAMES: [&str; 4] = ["juju-apiserver", "juju-mongodb", "localhost", "anything"];

pub struct Certificates {
    /// The authority's certificate, as PEM.
    pub authority: String,
    pub acceptor: TlsAcceptor,
}

impl Certificates {
    pub fn generate() -> anyhow::Result<Self> {
        let mut authority = parameters("juju-ca", &[])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages =
            vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let key = KeyPair::generate()?;
        let mut leaf = parameters("Juju server certificate", &LEAF_NAMES)?;
        leaf.use_authority_key_identifier_extension = true;
        let leaf = leaf.signed_by(&key, &authority)?;

        let chain = vec![leaf.der().clone(), authority.der().clone()];
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(Self { authority: authority.pem(), acceptor: Arc::new(config).into() })
    }
}

fn parameters(common_name: &str, names: &[&str]) -> Result<CertificateParams, rcgen::Error> {
    let names: Vec<String> = names.iter().map(ToString::to_string).collect();
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::OrganizationName, "Juju");
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    // Half of Juju's 160-bit serials have the top bit set, and so take 21 bytes: one more than
    // the standard allows. A client must accept that, so ours always do.
    let serial = [&[0xff; 4][..], Uuid::new_v4().as_bytes()].concat();
    parameters.serial_number = Some(SerialNumber::from_slice(&serial));
    Ok(parameters)
}
