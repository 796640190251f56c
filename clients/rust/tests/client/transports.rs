use std::sync::Arc;

use charmline_client::proto::ListOperationsRequest;
use charmline_client::{Code, Result, Settings};
use rcgen::{CertifiedKey, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::certificates::{Pair, expired, parameters};
use crate::proxy::Proxy;
use crate::server::Server;

type Identity = CertifiedKey<KeyPair>;

fn identity(name: &str) -> Identity {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

#[expect(deprecated, reason = "rustls deprecates each way to ask for ring, which tonic uses here")]
fn acceptor(server: &Identity, client: Option<&Identity>) -> Option<TlsAcceptor> {
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        WebPkiClientVerifier::builder(roots.into()).build().unwrap()
    });
    let key = PrivateKeyDer::Pkcs8(server.signing_key.serialize_der().into());
    let mut config = ServerConfig::builder()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![server.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    Some(Arc::new(config).into())
}

async fn call(settings: Settings) -> Result<()> {
    let client = settings.connect().await?;
    client.operations().list_operations(ListOperationsRequest::default()).await?;
    Ok(())
}

#[tokio::test]
async fn tls_checks_the_authority_and_the_name() {
    let (server, ours) = (Server::start(), identity("charmline.test"));
    let address = Proxy::new(&server.address, acceptor(&ours, None)).on_tcp().await;
    let trusting = Settings::new().address(&address).ca_certificate(ours.cert.pem());
    call(trusting.clone().server_name("charmline.test")).await.unwrap();

    let misnamed = call(trusting).await.unwrap_err();
    assert!(misnamed.message().contains("not valid for name"), "{misnamed}");
    let system = Settings::new().address(&address).tls().server_name("charmline.test");
    let untrusted = call(system).await.unwrap_err();
    assert!(untrusted.message().contains("UnknownIssuer"), "{untrusted}");
}

#[tokio::test]
async fn mutual_tls_presents_the_certificate() {
    let (server, ours, caller) = (Server::start(), identity("127.0.0.1"), identity("caller"));
    let address = Proxy::new(&server.address, acceptor(&ours, Some(&caller))).on_tcp().await;
    let anonymous = Settings::new().address(address).ca_certificate(ours.cert.pem());
    let known = anonymous.clone().identity(caller.cert.pem(), caller.signing_key.serialize_pem());
    call(known).await.unwrap();
    call(anonymous).await.unwrap_err();
}

#[tokio::test]
async fn a_unix_socket_works_with_and_without_tls() {
    let (server, ours) = (Server::start(), identity("localhost"));
    let folder = tempfile::tempdir().unwrap();
    let plain = Proxy::new(&server.address, None).on_unix(&folder.path().join("plain"));
    call(Settings::new().address(plain)).await.unwrap();
    let tls =
        Proxy::new(&server.address, acceptor(&ours, None)).on_unix(&folder.path().join("tls"));
    call(Settings::new().address(tls).ca_certificate(ours.cert.pem())).await.unwrap();
}

#[tokio::test]
async fn the_token_is_sent_and_never_shown() {
    // HPACK's Huffman code for "Bearer 00", padded with ones.
    const ON_THE_WIRE: &[u8] = &[0xba, 0x51, 0xd8, 0x5b, 0x14, 0x00, 0x3f];
    let server = Server::start();
    let proxy = Proxy::new(&server.address, None);
    let settings = Settings::new().address(proxy.on_tcp().await);
    call(settings.clone().token("00")).await.unwrap();
    assert!(proxy.sent().windows(ON_THE_WIRE.len()).any(|bytes| bytes == ON_THE_WIRE));

    let settings = settings.token("sesame");
    let shown = format!("{settings:?} {:?}", settings.clone().connect().await.unwrap());
    assert!(!shown.contains("sesame"), "{shown}");
}

#[tokio::test]
async fn bad_settings_say_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let absent = Settings::new().address(format!("unix:{}/absent", folder.path().display()));
    for (settings, code, remedy) in [
        (absent.clone(), Code::Unavailable, "check that charmline is serving"),
        (absent.clone().token("sesame\n"), Code::InvalidArgument, "line ending"),
        (absent.clone().ca_certificate("").identity("a", "b"), Code::InvalidArgument, "PEM"),
        (absent.clone().address("127.0.0.1:port"), Code::InvalidArgument, "HOST:PORT"),
        (absent.address("http://"), Code::InvalidArgument, "HOST:PORT"),
    ] {
        let error = settings.connect().await.unwrap_err();
        assert_eq!((error.code(), error.message().contains(remedy)), (code, true), "{error}");
    }
}

#[tokio::test]
async fn the_trusted_certificate_may_be_the_servers_own_and_the_clients_may_have_version_1() {
    let own = Pair::self_signed(parameters("own"));
    let (caller, other) =
        (own.issue_version_1(parameters("caller")), Pair::self_signed(parameters("own")));
    let old = Pair::self_signed(expired(parameters("old")));
    for (served, is_valid) in [(&own, true), (&own.issue(parameters("leaf")), true), (&old, false)]
    {
        let folder = tempfile::tempdir().unwrap();
        let callers =
            "access: {callers: [{name: caller, role: viewer, identity: caller}]}".to_owned();
        let files = [
            ("tls-certificate", &served.certificate),
            ("tls-key", &served.key),
            ("tls-client-ca", &own.certificate),
            ("config", &callers),
        ];
        let server = Server::with_flags(&files.map(|(flag, text)| {
            std::fs::write(folder.path().join(flag), text).unwrap();
            format!("--{flag}={}", folder.path().join(flag).display())
        }));
        let known =
            Settings::new().address(&server.address).identity(&caller.certificate, &caller.key);
        let trusting = |pair: &Pair| known.clone().ca_certificate(pair.certificate.clone());
        let refusal = async |settings| call(settings).await.unwrap_err().message().to_owned();
        if is_valid {
            call(trusting(served)).await.unwrap();
            assert!(
                refusal(trusting(served).server_name("other")).await.contains("not valid for name")
            );
            assert!(refusal(trusting(&other)).await.contains("invalid peer certificate"));
        } else {
            assert!(refusal(trusting(served)).await.contains("Expired"));
        }
    }
}
