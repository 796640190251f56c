//! Traces, as a collector receives them.

use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Command;
use tonic::Code;

use crate::support::{
    Collector, Probes, Rig, Server, assert_mentions, eventually, has_program, in_time,
};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLERS_SPAN: &str = "b7ad6b7169203331";
const SECRET: &str = "marked-secret";
/// With this, spans leave only when the server exits.
const NO_BATCHES: (&str, &str) = ("OTEL_BSP_SCHEDULE_DELAY", "3600000");

async fn call(server: &Server, traceparent: &str, method: &str, request: Value) {
    let mut grpcurl = Command::new("grpcurl");
    grpcurl.args(["-plaintext", "-rpc-header", &format!("traceparent: {traceparent}")]);
    grpcurl.args(["-rpc-header", &format!("tracestate: vendor={SECRET}"), "-d"]);
    grpcurl.args([&request.to_string(), &server.address, &format!("charmline.v1.{method}")]);
    let output = in_time(method, grpcurl.output()).await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[track_caller]
fn child<'a>(spans: &'a [Span], parent: &[u8], name: &str) -> &'a Span {
    let found = spans.iter().find(|span| span.parent_span_id == parent && span.name == name);
    found.unwrap_or_else(|| panic!("no {name} there, in {spans:?}"))
}

#[tokio::test]
async fn a_callers_trace_runs_through_the_operation_to_juju() {
    if !has_program("grpcurl") {
        return;
    }
    let collector = Collector::start();
    let mut rig = Rig::with_flags("3.6", &["--otlp-endpoint", &collector.endpoint]).await;
    rig.install_shop().await;
    let request = Rig::script_request(&format!("action-log {SECRET}"));
    call(&rig, &format!("00-{TRACE}-{CALLERS_SPAN}-01"), "ActionService/RunAction", request).await;
    assert!(rig.server.stop(Signal::TERM).await.success());

    let mut spans = collector.spans();
    assert!(spans.iter().all(|it| !(it.name.starts_with("juju") && it.parent_span_id.is_empty())));
    spans.retain(|span| hex::encode(&span.trace_id) == TRACE);
    let caller = hex::decode(CALLERS_SPAN).unwrap();
    let rpc = child(&spans, &caller, "charmline.v1.ActionService/RunAction");
    let operation = child(&spans, &rpc.span_id, "operation RunAction");
    let enqueue = child(&spans, &operation.span_id, "juju Action.EnqueueOperation");
    assert!(rpc.end_time_unix_nano > enqueue.end_time_unix_nano, "it covers the stream");
    assert_mentions(&format!("{operation:?}"), &["charmline.operation.id", "succeeded"]);
    assert!(!collector.text().contains(SECRET));
}

#[tokio::test]
async fn a_failure_is_traced_and_counted_without_the_controllers_words() {
    let collector = Collector::start();
    let flags = [Probes::FLAGS, ["--otlp-endpoint", &collector.endpoint]].concat();
    let mut rig = Rig::with_flags("3.6", &flags).await;
    rig.fault("refuse", json!({"request": "ModelManager.CreateModel", "message": SECRET})).await;
    let ended = rig.start("CreateModel", json!({"model": "shop"})).await.end().await;
    ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED");
    let page = Probes::in_log(|| rig.log()).await.metrics().await;
    assert!(rig.server.stop(Signal::TERM).await.success());

    let spans = collector.spans();
    let rpc = child(&spans, &[], "charmline.v1.ModelService/CreateModel");
    let operation = child(&spans, &rpc.span_id, "operation CreateModel");
    let refused = child(&spans, &operation.span_id, "juju ModelManager.CreateModel");
    for (span, word) in [(operation, "CONTROLLER_REFUSED"), (refused, "refused")] {
        let status = span.status.clone().unwrap();
        assert_eq!((status.code(), status.message.as_str()), (StatusCode::Error, word));
    }
    assert_mentions(&page, &[r#"{method="ModelManager.CreateModel",outcome="refused"} 1"#]);
    assert!(!collector.text().contains(SECRET) && !page.contains(SECRET));
}

#[tokio::test]
async fn an_unsampled_call_makes_no_span_and_a_malformed_parent_begins_a_trace() {
    if !has_program("grpcurl") {
        return;
    }
    let collector = Collector::start();
    let flags = ["--otlp-endpoint", &collector.endpoint];
    let mut server = Server::start_with(&[NO_BATCHES], &flags).await;
    let unsampled = format!("00-{TRACE}-{CALLERS_SPAN}-00");
    call(&server, &unsampled, "OperationService/ListOperations", json!({})).await;
    call(&server, SECRET, "ControllerService/ListControllers", json!({})).await;
    assert!(collector.spans().is_empty());
    assert!(server.stop(Signal::TERM).await.success());

    child(&collector.spans(), &[], "charmline.v1.ControllerService/ListControllers");
    assert!(!collector.text().contains("ListOperations") && !collector.text().contains(SECRET));
}

#[tokio::test]
async fn a_collector_that_is_away_costs_a_warning() {
    // Bound and not listening, so it refuses connections, and nothing else can take the port.
    let away = tokio::net::TcpSocket::new_v4().unwrap();
    away.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for scheme in ["http", "https"] {
        let endpoint = format!("{scheme}://{}", away.local_addr().unwrap());
        let eager = [("OTEL_BSP_SCHEDULE_DELAY", "10")];
        let server = Server::start_with(&eager, &["--otlp-endpoint", &endpoint]).await;
        server.call("ListOperations", json!({})).await;
        eventually("a warning", async || server.log().contains("dropping spans")).await;
        server.call("ListOperations", json!({})).await;
    }
}
