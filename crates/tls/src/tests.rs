use std::sync::Arc;

use rcgen::{CertificateParams, ExtendedKeyUsagePurpose};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, Connection, ServerConnection};
use testing::certificates::{Pair, expired, parameters};

use super::*;

fn trust(pair: &Pair) -> Trust {
    Trust::from_pem(pair.certificate.as_bytes()).unwrap()
}

fn identity(pair: &Pair) -> Result<Identity, &'static str> {
    Identity::from_pem(pair.certificate.as_bytes(), pair.key.as_bytes())
}

fn only_for(purpose: ExtendedKeyUsagePurpose) -> CertificateParams {
    let mut parameters = parameters("limited");
    parameters.extended_key_usages = vec![purpose];
    parameters
}

/// Shakes hands in TLS 1.2 and in 1.3, which must agree. `caller` has a certificate to show, which
/// need not match its key, and the one that the server trusts.
fn shake(
    served: &Pair,
    trusted: &Pair,
    host: &'static str,
    caller: Option<(&Pair, &Pair)>,
) -> Result<(), String> {
    let [old, new] = [&TLS12, &TLS13].map(|version| {
        let mut client = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[version])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust(trusted)))
            .with_no_client_auth();
        if let Some((Pair { certificate, key }, _)) = caller {
            let key = PROVIDER
                .key_provider
                .load_private_key(PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())?;
            let shown = CertifiedKey::new(certificate::from_pem(certificate.as_bytes()), key);
            client.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(shown));
        }
        let server = identity(served).unwrap().server(caller.map(|(_, known)| trust(known)))?;
        let mut ends: [Connection; 2] = [
            ClientConnection::new(client.into(), host.try_into().unwrap())?.into(),
            ServerConnection::new(server.into())?.into(),
        ];
        while ends.iter().any(|end| end.is_handshaking()) {
            let mut flight = Vec::new();
            while ends[0].write_tls(&mut flight).unwrap() > 0 {}
            let mut unread = flight.as_slice();
            while !unread.is_empty() {
                ends[1].read_tls(&mut unread).unwrap();
            }
            ends[1].process_new_packets()?;
            ends.swap(0, 1);
        }
        assert!(ends.iter().all(|end| caller.is_none() || end.peer_certificates().is_some()));
        Ok::<_, rustls::Error>(())
    });
    assert_eq!(old.is_ok(), new.is_ok());
    new.map_err(|error| format!("{error:?}"))
}

#[test]
fn a_server_may_have_the_trusted_certificate_or_one_that_it_issued() {
    let own = Pair::self_signed(parameters("own"));
    let leaf = own.issue(parameters("leaf"));
    for (served, trusted) in [(&own, &own), (&leaf, &own), (&leaf, &leaf)] {
        shake(served, trusted, "127.0.0.1", None).unwrap();
        assert!(shake(served, trusted, "localhost", None).unwrap_err().contains("NotValidForName"));
    }
}

#[test]
fn any_other_server_is_refused() {
    let own = Pair::self_signed(parameters("own"));
    let (namesake, old) =
        (Pair::self_signed(parameters("own")), Pair::self_signed(expired(parameters("old"))));
    let (leaf, sibling) = (own.issue(parameters("leaf")), own.issue(parameters("leaf")));
    let (old_leaf, clients) = (
        own.issue(expired(parameters("leaf"))),
        own.issue(only_for(ExtendedKeyUsagePurpose::ClientAuth)),
    );
    for (served, trusted, cause) in [
        (&namesake, &own, "UnknownIssuer"),
        (&sibling, &leaf, "UnknownIssuer"),
        (&leaf, &namesake, "BadSignature"),
        (&old, &old, "Expired"),
        (&old_leaf, &old_leaf, "Expired"),
        (&old_leaf, &own, "Expired"),
        (&clients, &clients, "InvalidPurpose"),
    ] {
        let refusal = shake(served, trusted, "127.0.0.1", None).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}, not {cause}");
    }
}

#[test]
fn a_caller_may_have_version_1_or_the_trusted_certificate_and_must_prove_it() {
    let (server, ca) =
        (Pair::self_signed(parameters("server")), Pair::self_signed(parameters("ca")));
    let call =
        |shown: &Pair, known: &Pair| shake(&server, &server, "127.0.0.1", Some((shown, known)));
    let (first, third) = (ca.issue_version_1(parameters("ops")), ca.issue(parameters("ops")));
    for (shown, known) in [(&first, &ca), (&third, &ca), (&ca, &ca), (&first, &first)] {
        call(shown, known).unwrap();
    }
    for (shown, known, cause) in [
        (
            Pair::self_signed(parameters("ca")).issue_version_1(parameters("ops")),
            &ca,
            "UnknownIssuer",
        ),
        (third.issue_version_1(parameters("admin")), &third, "UnknownIssuer"),
        (ca.issue_version_1(expired(parameters("ops"))), &ca, "Expired"),
        (Pair { key: third.key.clone(), ..first.clone() }, &ca, "BadSignature"),
        (ca.issue(only_for(ExtendedKeyUsagePurpose::ServerAuth)), &ca, "InvalidPurpose"),
    ] {
        let refusal = call(&shown, known).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}, not {cause}");
    }
}

#[test]
fn a_key_must_be_its_certificates() {
    let ca = Pair::self_signed(parameters("ca"));
    let first = ca.issue_version_1(parameters("ops"));
    assert!(identity(&first).is_ok());
    let refusal = identity(&Pair { key: ca.key, ..first }).map(drop).unwrap_err();
    assert!(refusal.contains("not the certificate's"));
}
