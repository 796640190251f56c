//! TLS, mutual TLS, and new certificates without a restart.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use serde_json::json;
use testing::certificates::{self, expired, parameters};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::{Files, Guarded, caller, token, who};
use crate::support::{Grpc, assert_mentions, eventually, in_time};

const HEALTH: &str = "grpc.health.v1.Health.Check";
const SPIFFE: &str = "spiffe://example.org/lcm";

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub struct Pair(pub String, pub String);

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, common_name: &str, names: &[&str]) -> Pair {
        let (uris, hosts): (Vec<String>, Vec<String>) =
            names.iter().map(ToString::to_string).partition(|name| name.contains("://"));
        let mut parameters = CertificateParams::new(hosts).unwrap();
        let uris = uris.into_iter().map(|uri| SanType::URI(uri.try_into().unwrap()));
        parameters.subject_alt_names.extend(uris);
        parameters.distinguished_name.push(DnType::CommonName, common_name);
        let key = KeyPair::generate().unwrap();
        Pair(parameters.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// Writes the server's three files, and gives their paths.
    pub fn equip(&self, files: &Files) -> [String; 3] {
        let Pair(certificate, key) = self.issue("server", &["127.0.0.1"]);
        [("crt", certificate), ("key", key), ("ca", self.0.pem())]
            .map(|(name, pem)| files.write(name, pem))
    }

    async fn serve(&self) -> Guarded {
        let files = Files::new();
        let [crt, key, ca] = self.equip(&files);
        let known = |name, identity| json!({"name": name, "role": "viewer", "identity": identity});
        let callers = [
            known("by-name", "alice"),
            known("by-host", "lcm.example.org"),
            known("by-uri", SPIFFE),
            caller("by-token", "viewer", json!({})),
        ];
        let flags = ["--tls-certificate", &crt, "--tls-key", &key, "--tls-client-ca", &ca];
        files.serve(json!({"callers": callers}), &flags).await
    }

    /// A new connection that trusts this authority.
    fn client(&self, server: &Guarded, pair: Option<Pair>) -> Grpc {
        let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(self.0.pem()));
        if let Some(Pair(certificate, key)) = pair {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        let endpoint = Endpoint::from_shared(format!("https://{}", server.address)).unwrap();
        Grpc::at(endpoint.tls_config(tls).unwrap())
    }
}

async fn connects(client: &Grpc) -> bool {
    client.try_call(HEALTH, vec![json!({})]).await.is_ok()
}

#[tokio::test]
async fn a_certificate_names_its_caller() {
    let ca = Authority::new();
    let server = ca.serve().await;
    for (common_name, names, expected) in [
        ("alice", &["lcm.example.org", SPIFFE][..], "by-uri"),
        ("alice", &["lcm.example.org"], "by-host"),
        ("alice", &[], "by-name"),
        ("bob", &[], "UNAUTHENTICATED"),
        (SPIFFE, &[], "UNAUTHENTICATED"),
    ] {
        assert_eq!(who(&ca.client(&server, Some(ca.issue(common_name, names)))).await, expected);
    }
    let bare = ca.client(&server, None);
    assert!(connects(&bare).await);
    assert_eq!(who(&bare).await, "UNAUTHENTICATED");
    let bearer = format!("bearer {}", token("by-token"));
    assert_eq!(who(&bare.with_header("authorization", &bearer)).await, "by-token");

    assert!(!connects(&ca.client(&server, Some(Authority::new().issue("alice", &[])))).await);
    assert!(!connects(&Grpc::to(&server.address)).await);

    let (Pair(certificate, key), files) = (ca.issue("alice", &[]), &server.files);
    let (certificate, key) = (files.write("alice.crt", certificate), files.write("alice.key", key));
    let list = ["controller", "list", "--tls-certificate", &certificate, "--tls-key", &key];
    server.cli_ok(&[&list[..], &["--tls-ca-certificate", &files.path("ca")]].concat()).await;
    let other = files.write("other", Authority::new().0.pem());
    let error = server.cli_error(&[&list[..], &["--tls-ca-certificate", &other]].concat()).await;
    assert_mentions(&error, &["certificate", "names its CA"]);
}

#[tokio::test]
async fn new_files_are_taken_up_and_bad_ones_are_not() {
    let (old, new) = (Authority::new(), Authority::new());
    let server = old.serve().await;
    let open = old.client(&server, Some(old.issue("alice", &[])));
    assert_eq!(who(&open).await, "by-name");

    for (file, content, complaint) in [
        ("key", new.issue("server", &[]).1, "not a usable pair"),
        ("crt", "half a file".to_owned(), "certificate is not in PEM form"),
    ] {
        server.files.write(file, content);
        eventually(complaint, async || server.log().contains(complaint)).await;
        assert!(connects(&old.client(&server, None)).await);
    }

    new.equip(&server.files);
    let renewed = async || connects(&new.client(&server, Some(new.issue("alice", &[])))).await;
    eventually("the new certificate and CA", renewed).await;
    assert!(!connects(&old.client(&server, None)).await);
    assert!(!connects(&new.client(&server, Some(old.issue("alice", &[])))).await);
    assert_eq!(who(&open).await, "by-name");
}

#[tokio::test]
async fn a_silent_peer_holds_up_nobody_and_is_dropped() {
    let ca = Authority::new();
    let server = ca.serve().await;
    let mut silent = TcpStream::connect(&server.address).await.unwrap();
    assert!(connects(&ca.client(&server, None)).await);
    let still_open = silent.try_read(&mut [0]).unwrap_err();
    assert_eq!(still_open.kind(), std::io::ErrorKind::WouldBlock);
    assert_eq!(in_time("the handshake's deadline", silent.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn one_self_signed_certificate_serves_as_the_ca_and_issues_version_1_to_a_caller() {
    let own = certificates::Pair::self_signed(parameters("localhost"));
    let (alice, files) = (own.issue_version_1(parameters("alice")), Files::new());
    let (crt, key) = (files.write("crt", own.certificate), files.write("key", own.key));
    let shown = [files.write("alice.crt", alice.certificate), files.write("alice.key", alice.key)];
    let other =
        files.write("other", certificates::Pair::self_signed(parameters("localhost")).certificate);
    let callers = json!({"callers": [{"name": "alice", "role": "viewer", "identity": "alice"}]});
    let server = files
        .serve(callers, &["--tls-certificate", &crt, "--tls-key", &key, "--tls-client-ca", &crt])
        .await;

    let list = |ca| {
        [
            "controller",
            "list",
            "--tls-certificate",
            &shown[0],
            "--tls-key",
            &shown[1],
            "--tls-ca-certificate",
            ca,
        ]
    };
    server.cli_ok(&list(&crt)).await;
    assert_mentions(&server.cli_error(&list(&other)).await, &["UnknownIssuer"]);
    let by_name = server.address.replace("127.0.0.1", "localhost");
    let misnamed = [&list(&crt)[..], &["--server", &by_name]].concat();
    assert_mentions(&server.cli_error(&misnamed).await, &["not valid for name"]);

    let old = certificates::Pair::self_signed(expired(parameters("localhost")));
    server.files.write("key", old.key);
    server.files.write("crt", old.certificate);
    server.logs(&["new TLS files"]).await;
    assert_mentions(&server.cli_error(&list(&crt)).await, &["Expired"]);
}

#[tokio::test]
async fn a_meshs_header_inside_the_servers_own_tls_is_warned_of() {
    let files = Files::new();
    let [crt, key, _] = Authority::new().equip(&files);
    let mesh = json!({"header": "x-forwarded-client-cert", "trusted_peers": ["127.0.0.6"]});
    let access = json!({"callers": [caller("a", "viewer", json!({}))], "mesh": mesh});
    let server = files.serve(access, &["--tls-certificate", &crt, "--tls-key", &key]).await;
    server.logs(&["DANGER", "CAN CLAIM ANY IDENTITY"]).await;
}
