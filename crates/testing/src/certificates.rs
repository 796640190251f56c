//! Certificates as people make them for private use.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    SigningKey,
};
use x509_parser::parse_x509_certificate;

/// The keys' algorithm, ECDSA with SHA-256, in DER.
const ALGORITHM: &[u8] = b"\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02";

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub fn parameters(common_name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

pub fn expired(mut parameters: CertificateParams) -> CertificateParams {
    parameters.not_after = rcgen::date_time_ymd(2001, 1, 1);
    parameters
}

impl Pair {
    /// As `openssl req -x509` makes it: marked as a CA, even if it is only for a server.
    pub fn self_signed(mut parameters: CertificateParams) -> Self {
        let key = new_key();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self { certificate: parameters.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn issue(&self, parameters: CertificateParams) -> Self {
        let (own, key) = (pem::parse(&self.certificate).unwrap(), new_key());
        let (_, own) = parse_x509_certificate(own.contents()).unwrap();
        let name = own.subject().iter_common_name().next().unwrap().as_str().unwrap();
        let issuer = Issuer::new(self::parameters(name), KeyPair::from_pem(&self.key).unwrap());
        Self {
            certificate: parameters.signed_by(&key, &issuer).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// As OpenSSL 3.0 signs a request with no extensions. rcgen writes only version 3.
    pub fn issue_version_1(&self, parameters: CertificateParams) -> Self {
        let modern = self.issue(parameters);
        let der = pem::parse(&modern.certificate).unwrap();
        let (_, fields) = parse_x509_certificate(der.contents()).unwrap();
        let (issuer, subject) = (fields.issuer().as_raw(), fields.subject().as_raw());
        let start = |part: &[u8]| part.as_ptr().addr() - der.contents().as_ptr().addr();
        let validity = &der.contents()[start(issuer) + issuer.len()..start(subject)];
        let signed = element(
            0x30,
            &[b"\x02\x01\x0b", ALGORITHM, issuer, validity, subject, fields.public_key().raw],
        );
        let signature = KeyPair::from_pem(&self.key).unwrap().sign(&signed).unwrap();
        let whole = element(0x30, &[&signed, ALGORITHM, &element(0x03, &[b"\0", &signature])]);
        Self { certificate: pem::encode(&pem::Pem::new("CERTIFICATE", whole)), ..modern }
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..128] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, content].concat()
}
