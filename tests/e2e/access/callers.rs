//! Callers known by a token or by a mesh's header.

use serde_json::json;
use tonic::transport::Endpoint;

use super::{Files, Guarded, who};
use crate::support::{Grpc, assert_mentions, charmline};

const XFCC: &str = "x-forwarded-client-cert";

/// A server whose proxy is on its Unix socket, and that proxy's connection.
async fn behind_a_proxy(header: &str, identity: &str) -> (Guarded, Grpc) {
    let files = Files::new();
    let socket = format!("unix:{}", files.path("socket"));
    let access = json!({
        "callers": [{"name": "lcm", "role": "viewer", "identity": identity}],
        "mesh": {"header": header, "trusted_peers": ["unix", "127.0.0.6"]},
    });
    let server = files.serve(access, &["--listen", &socket]).await;
    (server, Grpc::at(Endpoint::from_shared(socket).unwrap()))
}

#[tokio::test]
async fn envoys_header_counts_only_from_a_trusted_peer() {
    let (server, proxy) = behind_a_proxy(XFCC, "spiffe://mesh/lcm").await;
    let lcm = r#"By=spiffe://mesh/charmline;Hash=0a;Subject="";URI=spiffe://mesh/lcm"#;
    assert_eq!(who(&proxy.with_header(XFCC, lcm)).await, "lcm");
    for stranger in [
        server.with_header(XFCC, lcm),
        proxy.clone(),
        proxy.with_header(XFCC, &format!("{lcm},URI=spiffe://mesh/other")),
        proxy.with_header(XFCC, lcm).with_header(XFCC, "URI=spiffe://mesh/other"),
        proxy.with_header(XFCC, lcm).with_header("authorization", "Bearer wrong"),
        proxy.with_header("l5d-client-id", "spiffe://mesh/lcm"),
    ] {
        assert_eq!(who(&stranger).await, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn linkerds_header_counts_only_from_a_trusted_peer() {
    let (header, lcm) = ("l5d-client-id", "lcm.osm.serviceaccount.identity.linkerd.cluster.local");
    let (server, proxy) = behind_a_proxy(header, lcm).await;
    assert_eq!(who(&proxy.with_header(header, lcm)).await, "lcm");
    assert_eq!(who(&server.with_header(header, lcm)).await, "UNAUTHENTICATED");
    let twice = proxy.with_header(header, "other").with_header(header, lcm);
    assert_eq!(who(&twice).await, "UNAUTHENTICATED");
}

#[tokio::test]
async fn the_command_line_sends_a_token_from_a_file_or_the_environment() {
    let files = Files::new();
    let token = files.write("token", "s3cret\n");
    let callers = json!([{"name": "ci", "role": "viewer", "token_file": token}]);
    let server = files.serve(json!({"callers": callers}), &[]).await;
    assert!(!server.log().contains("no authentication"));

    assert_mentions(&server.cli_error(&["controller", "list"]).await, &["[UNAUTHENTICATED]"]);
    server.cli_ok(&["controller", "list", "--server-token-file", &token]).await;
    let mut command = charmline();
    command.args(["controller", "list", "--server", &server.address]);
    assert!(command.env("CHARMLINE_TOKEN", "s3cret").output().await.unwrap().status.success());
}
