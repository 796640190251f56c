//! The real binary, started as each manifest's container would start it.

use std::fs::{self, File};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request};
use tonic_prost::ProstCodec;

use super::manifest::{Manifest, list, under};
use crate::support::{Postgres, Probes, charmline, in_time};

#[tokio::test]
async fn the_sidecar_starts_from_its_config_map() {
    starts_and_authenticates(Manifest::read("sidecar.yaml"), "http", "").await;
}

#[tokio::test]
async fn the_sidecar_starts_with_its_controller_uncommented() {
    let controller = regex::Regex::new(r"(?m)^    # (controllers:|  )").unwrap();
    let manifest = Manifest::edited("sidecar.yaml", |text| {
        assert_eq!(controller.find_iter(&text).count(), 6);
        controller.replace_all(&text, "    $1").replace("10.0.0.5:17070", "127.0.0.1:1")
    });
    starts_and_authenticates(manifest, "http", "").await;
}

#[test]
fn no_port_is_one_that_a_mesh_would_pass_through_unread() {
    let manifest = Manifest::read("replicated.yaml");
    let protocols = list(&manifest.object("Service")["spec"]["ports"]).map(|it| &it["appProtocol"]);
    assert_eq!(Vec::from_iter(protocols), ["grpc"]);
}

#[tokio::test]
async fn a_replica_starts_from_its_config_map() {
    let Some(store_url) = Postgres::shared().map(Postgres::new_database) else { return };
    starts_and_authenticates(Manifest::read("replicated.yaml"), "https", &store_url).await;
}

async fn starts_and_authenticates(manifest: Manifest, scheme: &str, store_url: &str) {
    let root = tempfile::tempdir().unwrap();
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let secret = |name: &str| hex::encode(format!("{name:.<32}"));
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let api_server = format!("https://{}", unused.local_addr().unwrap());
    manifest.mount(root.path(), &api_server, |name| match name {
        "tls.crt" | "ca.crt" => tls.cert.pem(),
        "tls.key" => tls.signing_key.serialize_pem(),
        "store-url" => format!("{store_url}\n"),
        _ => format!("{}\n", secret(name)),
    });

    let mut command = charmline();
    for argument in list(&manifest.container()["args"]).map(|it| it.as_str().unwrap()) {
        let is_path = argument.starts_with('/');
        command.arg(if is_path { under(root.path(), argument) } else { argument.into() });
    }
    let log_file = root.path().join("log");
    let log = || fs::read_to_string(&log_file).unwrap();
    command.stdout(Stdio::piped()).stderr(File::create(&log_file).unwrap());
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let line = in_time("the server to listen", lines.next_line()).await.unwrap();
    let line = line.unwrap_or_else(|| panic!("{}", log()));

    let probes = Probes::in_log(log).await;
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = manifest.container()[probe]["httpGet"]["path"].as_str().unwrap();
        assert_eq!(probes.status(path).await, 200);
    }

    let port = line.rsplit(':').next().unwrap();
    let mut endpoint = Endpoint::from_shared(format!("{scheme}://127.0.0.1:{port}")).unwrap();
    if scheme == "https" {
        let trust = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(tls.cert.pem()));
        endpoint = endpoint.tls_config(trust).unwrap();
    }
    let mut client = tonic::client::Grpc::new(endpoint.connect().await.unwrap());
    for (token, expected) in [(None, Err(Code::Unauthenticated)), (Some("app-token"), Ok(()))] {
        let mut request = Request::new(());
        if let Some(name) = token {
            let bearer = format!("Bearer {}", secret(name));
            request.metadata_mut().insert("authorization", bearer.parse().unwrap());
        }
        client.ready().await.unwrap();
        let path = "/charmline.v1.OperationService/ListOperations".parse().unwrap();
        let reply = client.unary(request, path, ProstCodec::<(), ()>::default()).await;
        assert_eq!(reply.map(drop).map_err(|status| status.code()), expected);
    }
    assert!(log().lines().all(|line| line.starts_with('{')), "{}", log());
}
