//! Probes and metrics.

use futures::future::join_all;
use serde_json::json;
use tokio::net::TcpStream;
use tonic::Code;
use tonic::transport::Endpoint;
use tonic_prost::ProstCodec;

use crate::support::{Gate, Probes, Rig, Server, assert_mentions, charmline, in_time};

#[tokio::test]
async fn a_controllers_outage_shows_in_metrics_and_fails_no_probe() {
    let flags = [Probes::FLAGS, ["--juju-check-interval", "200ms"]].concat();
    let rig = Rig::with_flags("3.6", &flags).await;
    let probes = Probes::in_log(|| rig.log()).await;
    probes.shows(r#"controller_healthy{controller="sandbox"} 1"#).await;

    rig.fault("stop", json!({})).await;
    probes.shows(r#"controller_healthy{controller="sandbox"} 0"#).await;
    assert_eq!((probes.status("/livez").await, probes.status("/readyz").await), (200, 200));

    rig.fault("start", json!({})).await;
    probes.shows(r#"controller_healthy{controller="sandbox"} 1"#).await;
}

#[tokio::test]
async fn metrics_follow_rpcs_streams_operations_and_calls() {
    const RUN: &str = r#"method="charmline.v1.ActionService/RunAction""#;
    let (rig, gate) = (Rig::with_flags("3.6", &Probes::FLAGS).await, Gate::new());
    let probes = Probes::in_log(|| rig.log()).await;
    rig.install_shop().await;

    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    probes.shows(&format!("open_streams{{{RUN}}} 1")).await;
    let id = action.id.clone();
    drop(action);
    probes.shows(&format!(r#"rpcs_total{{{RUN},code="CANCELLED"}} 1"#)).await;
    probes.shows(&format!("open_streams{{{RUN}}} 0")).await;
    probes.shows(r#"operations_running{kind="RunAction"} 1"#).await;
    gate.open();

    let failed = rig.script("action-fail no", json!({})).await.end().await;
    failed.failure(Code::FailedPrecondition, "ACTION_FAILED");
    rig.refusal("RunAction", json!({})).await;
    for sample in [
        &format!(r#"rpcs_total{{{RUN},code="FAILED_PRECONDITION"}} 1"#),
        &format!(r#"rpcs_total{{{RUN},code="INVALID_ARGUMENT"}} 1"#),
        &format!("rpc_duration_seconds_count{{{RUN}}} 3"),
        r#"rpcs_total{method="charmline.v1.ConnectorService/Install",code="OK"} 1"#,
        r#"operations_running{kind="RunAction"} 0"#,
        r#"operations_ended_total{kind="RunAction",state="succeeded"} 1"#,
        r#"operations_ended_total{kind="RunAction",state="failed"} 1"#,
        r#"operation_duration_seconds_count{kind="RunAction"} 2"#,
        r#"controller_calls_total{method="Action.EnqueueOperation",outcome="ok"} 2"#,
        r#"controller_calls_total{method="HTTP.Upload",outcome="ok"} 1"#,
    ] {
        probes.shows(sample).await;
    }

    let page = probes.metrics().await;
    assert!(page.ends_with("# EOF\n") && !page.contains("shop") && !page.contains(&id), "{page}");
    let manual = include_str!("../../../docs/running/production.md");
    for declared in page.lines().filter_map(|line| line.strip_prefix("# TYPE charmline_")) {
        assert_mentions(manual, &[&format!("`{}", declared.split(' ').next().unwrap())]);
    }
}

#[tokio::test]
async fn paths_that_are_not_served_share_one_label() {
    let server = Server::start(&Probes::FLAGS).await;
    let probes = Probes::in_log(|| server.log()).await;
    let endpoint = Endpoint::from_shared(format!("http://{}", server.address)).unwrap();
    let mut client = tonic::client::Grpc::new(endpoint.connect_lazy());
    for path in ["/misspelt.Service/Get", "/charmline.v1.ActionService/misspelt"] {
        client.ready().await.unwrap();
        let codec = ProstCodec::<(), ()>::default();
        client.unary(tonic::Request::new(()), path.parse().unwrap(), codec).await.unwrap_err();
    }
    probes.shows(r#"rpcs_total{method="unknown",code="UNIMPLEMENTED"} 2"#).await;
    assert!(!probes.metrics().await.contains("misspelt"));
}

#[tokio::test]
async fn the_probe_port_outlasts_idle_connections_and_bad_requests() {
    let server = Server::start(&Probes::FLAGS).await;
    let probes = Probes::in_log(|| server.log()).await;
    let idle = join_all((0..100).map(|_| TcpStream::connect(&probes.address))).await;
    assert!(idle.iter().all(Result::is_ok));

    assert_mentions(&probes.send("nonsense\r\n\r\n").await, &[" 400 "]);
    assert_mentions(&probes.send("POST /livez HTTP/1.1\r\n\r\n").await, &[" 405 "]);
    assert_eq!((probes.status("/").await, probes.status("/readyz?verbose").await), (404, 200));

    let state = tempfile::tempdir().unwrap();
    let mut second = charmline();
    second.args(["serve", "--listen", "127.0.0.1:0", "--probe-listen", &probes.address]);
    let refused = in_time("a refusal", second.arg("--state-dir").arg(state.path()).output()).await;
    assert_mentions(&String::from_utf8(refused.unwrap().stderr).unwrap(), &["--probe-listen"]);
}
