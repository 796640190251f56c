//! The Envoy configurations in `deploy/proxies`, with a real Envoy. `scripts/test --envoy` runs these.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::time::Instant;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::tls::{Authority, Pair};
use super::{Files, Guarded, caller, install, token, who};
use crate::support::{Gate, Grpc, Rig, assert_mentions, eventually, in_time, services};

const HEADER: &str = "x-forwarded-client-cert";
/// Envoy's limit on a whole response, unless a route lifts it.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

struct Front {
    server: Guarded,
    authority: Authority,
    address: String,
    _envoy: Child,
}

impl Front {
    async fn start(config: &str) -> Self {
        let known = |role| json!({"name": role, "role": role, "identity": format!("spiffe://example.org/{role}")});
        let callers =
            json!([known("viewer"), known("operator"), caller("page", "operator", json!({}))]);
        let mesh = json!({"header": HEADER, "trusted_peers": ["127.0.0.1"]});
        let server =
            Files::new().serve(json!({"callers": callers, "mesh": mesh}), &["--sandbox"]).await;
        let (authority, files) = (Authority::new(), &server.files);
        let Pair(certificate, key) = authority.issue("envoy", &["charmline.test"]);
        for (name, pem) in
            [("tls.crt", certificate), ("tls.key", key), ("ca.crt", authority.0.pem())]
        {
            files.write(name, pem);
        }
        let here = |text: &str| text.replace("/etc/envoy/", &files.path(""));

        let page = include_str!("../../../docs/using/grpcurl-and-http.md");
        let recipe =
            page.split_once("\n## curl and browsers\n").unwrap().1.split("```sh\n").nth(1).unwrap();
        let recipe =
            here(recipe.split("```").next().unwrap()).replace("127.0.0.1:50051", &server.address);
        let recipe = recipe.replace(
            "-plaintext",
            &format!("-plaintext -H 'authorization: Bearer {}'", token("page")),
        );
        assert!(Command::new("sh").args(["-ec", &recipe]).status().await.unwrap().success());

        // A loopback address of its own, where no other test can take the port meanwhile.
        let [.., b, c] = *uuid::Uuid::new_v4().as_bytes();
        let own = TcpListener::bind((Ipv4Addr::new(127, 1, b, c), 0))
            .await
            .unwrap()
            .local_addr()
            .unwrap();
        let listener = format!("{}, port_value: {}", own.ip(), own.port());
        let config = here(config)
            .replace("127.0.0.1, port_value: 8443", &listener)
            .replace("127.0.0.1, port_value: 8444", &listener)
            .replace("50051", server.address.rsplit(':').next().unwrap())
            .replace("stream_idle_timeout: 300s", "stream_idle_timeout: 5s");
        let mut command = Command::new("envoy");
        command.args(["--disable-hot-restart", "--log-level", "error", "--concurrency", "1", "-c"]);
        let mut envoy =
            command.arg(files.write("envoy.yaml", config)).kill_on_drop(true).spawn().unwrap();
        eventually("Envoy to listen", async || {
            assert_eq!(envoy.try_wait().unwrap(), None);
            TcpStream::connect(own).await.is_ok()
        })
        .await;
        Self { server, authority, address: own.to_string(), _envoy: envoy }
    }

    fn client(&self, identity: Option<Pair>) -> Grpc {
        let mut tls = ClientTlsConfig::new()
            .domain_name("charmline.test")
            .ca_certificate(Certificate::from_pem(self.authority.0.pem()));
        if let Some(Pair(certificate, key)) = identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        Grpc::at(
            Endpoint::from_shared(format!("https://{}", self.address))
                .unwrap()
                .tls_config(tls)
                .unwrap(),
        )
    }

    /// The head and the body of the answer.
    async fn curl(&self, rpc: &str, flags: &[&str]) -> (String, String) {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--dump-header",
            "/dev/stderr",
            "--noproxy",
            "*",
            "--cacert",
            &self.server.files.path("ca.crt"),
        ]);
        curl.args(["--connect-to", &format!("charmline.test:443:{}", self.address)]).args(flags);
        curl.arg(format!("https://charmline.test/charmline.v1.{rpc}")).stdin(Stdio::null());
        let answer = in_time(rpc, curl.output()).await.unwrap();
        [answer.stderr, answer.stdout].map(|it| String::from_utf8_lossy(&it).into_owned()).into()
    }
}

#[tokio::test]
#[ignore = "it needs Envoy"]
async fn certificates_give_roles_a_callers_header_is_dropped_and_streams_last() {
    let (front, gate) =
        (Front::start(include_str!("../../../deploy/proxies/envoy.yaml")).await, Gate::new());
    let of = |authority: &Authority, role| {
        front.client(Some(authority.issue("x", &[&format!("spiffe://example.org/{role}")])))
    };
    let [viewer, operator, stranger] =
        ["viewer", "operator", "stranger"].map(|role| of(&front.authority, role));
    let claim = "URI=spiffe://example.org/operator";
    assert_eq!(who(&front.server.with_header(HEADER, claim)).await, "operator");
    assert_eq!(who(&viewer.with_header(HEADER, claim)).await, "viewer");
    assert_eq!(who(&stranger.with_header(HEADER, claim)).await, "UNAUTHENTICATED");
    for unproven in [front.client(None), of(&Authority::new(), "operator")] {
        let refusal = unproven.with_header(HEADER, claim).refusal("GetServerInfo", json!({})).await;
        assert_eq!(refusal.reason, "", "it must not reach the server");
    }

    operator.succeed("Install", install("shop", json!({}))).await;
    let (mut action, began) =
        (operator.start("RunAction", Rig::script_request(&gate.pass())).await, Instant::now());
    while began.elapsed() < DEFAULT_TIMEOUT + Duration::from_secs(2) {
        action.heartbeats(1).await;
    }
    gate.open();
    action.end().await.success();
}

#[tokio::test]
#[ignore = "it needs Envoy"]
async fn curl_and_browsers_can_call_and_errors_are_in_the_body() {
    let front = Front::start(include_str!("../../../deploy/proxies/envoy-web.yaml")).await;
    let bearer = format!("authorization: Bearer {}", token("page"));
    let post = async |rpc, request: Value| {
        front.curl(rpc, &["-H", &bearer, "-d", &request.to_string()]).await
    };
    let last_line = |body: &str| {
        serde_json::from_str::<Value>(body.trim().lines().last().unwrap()).expect(body)
    };

    let (_, events) = post("ConnectorService/Install", install("shop", json!({}))).await;
    assert_eq!(last_line(&events)["outcome"]["install"]["instance"]["name"], "shop");
    let (_, events) = post("ActionService/RunAction", Rig::script_request("exit 1")).await;
    assert_eq!(last_line(&events)["outcome"]["error"]["reason"], "ACTION_FAILED");
    for rpc in ["ModelService/GetModelStatus", "ModelService/WatchModelStatus"] {
        let (head, body) = post(rpc, json!({"model": "absent"})).await;
        assert!(head.starts_with("HTTP/2 404"), "{head}");
        assert_eq!(last_line(&body)["details"][0]["reason"], "MODEL_NOT_FOUND");
    }
    let claim = format!("{HEADER}: URI=spiffe://example.org/operator");
    let (head, body) = front.curl("ModelService/ListModels", &["-H", &claim, "-d", "{}"]).await;
    assert!(head.starts_with("HTTP/2 401") && body.contains("no credentials"), "{head} {body}");

    let origin = "origin: https://console.example.org";
    let asks = ["-X", "OPTIONS", "-H", origin, "-H", "access-control-request-method: POST"];
    assert_mentions(
        &front.curl("ModelService/ListModels", &asks).await.0,
        &["allow-origin: https://console", "authorization"],
    );
    let empty_message = [
        "--http1.1",
        "-H",
        origin,
        "-H",
        &bearer,
        "-H",
        "content-type: application/grpc-web-text",
        "-H",
        "accept: application/grpc-web",
        "-d",
        "AAAAAAA=",
    ];
    assert_mentions(
        &front.curl("ModelService/ListModels", &empty_message).await.1,
        &["shop", "grpc-status:0"],
    );
}

#[test]
fn the_web_front_names_every_service() {
    let config = include_str!("../../../deploy/proxies/envoy-web.yaml");
    assert_mentions(config, &Vec::from_iter(services().iter().map(String::as_str)));
}
