//! SIGTERM, with work in hand and with things that hang.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::time::Instant;
use tonic::Code;

use crate::support::{
    Collector, Events, Gate, Probes, Rig, Server, assert_mentions, charmline, eventually, in_time,
    streams,
};

const SHORT_GRACE: [&str; 2] = ["--shutdown-grace", "6s"];
/// That grace, and a second for a busy machine.
const EXIT_LIMIT: Duration = Duration::from_secs(7);

/// An action that Juju has queued without saying so, for which a stopping server waits.
async fn unanswered_action(rig: &Rig, gate: &Gate) -> Events {
    rig.install_shop().await;
    rig.fault("hold", json!({"request": "Action.EnqueueOperation"})).await;
    let action = rig.script(&gate.pass(), json!({})).await;
    rig.fault("await-held", json!({})).await;
    action
}

#[tokio::test]
async fn a_stopping_server_is_live_but_not_ready_and_ends_its_streams() {
    let (mut rig, gate) = (Rig::with_flags("3.6", &Probes::FLAGS).await, Gate::new());
    let probes = Probes::in_log(|| rig.log()).await;
    let mut action = unanswered_action(&rig, &gate).await;
    let health = rig.open("grpc.health.v1.Health.Watch", vec![json!({})]).await;
    let mut health = health.unwrap().into_inner();
    assert_eq!(probes.status("/readyz").await, 200);

    let meanwhile = async {
        action.drain().await.unwrap().is(Code::Unavailable, "SHUTTING_DOWN");
        streams::until(&mut health, "NOT_SERVING").await;
        assert_eq!((probes.status("/livez").await, probes.status("/readyz").await), (200, 503));
        rig.sandbox.control(json!({"command": "release"})).await;
    };
    assert!(tokio::join!(rig.server.stop(Signal::TERM), meanwhile).0.success());

    rig.server.restart().await;
    gate.open();
    rig.watch(&action.id, action.sequence).await.end().await.success();
    assert_eq!(gate.arrivals(), 1);
}

#[tokio::test]
async fn a_call_that_hangs_holds_up_neither_the_exit_nor_the_last_spans() {
    let (collector, gate) = (Collector::start(), Gate::new());
    let flags = [SHORT_GRACE, ["--otlp-endpoint", &collector.endpoint]].concat();
    let mut rig = Rig::with_flags("3.6", &flags).await;
    let mut action = unanswered_action(&rig, &gate).await;

    let signalled = Instant::now();
    assert_eq!(rig.server.stop(Signal::TERM).await.code(), Some(1));
    assert!(signalled.elapsed() < EXIT_LIMIT);
    action.drain().await.unwrap().is(Code::Unavailable, "SHUTTING_DOWN");
    assert_mentions(&rig.log(), &["did not stop within --shutdown-grace"]);
    assert_mentions(&collector.text(), &["ActionService/RunAction", "UNAVAILABLE"]);

    rig.fault("release", json!({})).await;
    rig.server.restart().await;
    gate.open();
    let ended = rig.watch(&action.id, action.sequence).await.end().await;
    assert_mentions(ended.log()[0], &["following task"]);
    assert_eq!(rig.sent("Action.EnqueueOperation").len(), 1);
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_exit() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let mut server = Server::start(&[SHORT_GRACE, ["--otlp-endpoint", &endpoint]].concat()).await;
    server.call("ListOperations", json!({})).await;

    assert!(server.stop(Signal::TERM).await.success());
    assert_mentions(&server.log(), &["did not reach the collector"]);
}

#[tokio::test]
async fn a_start_that_hangs_holds_up_no_exit() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("kubeconfig");
    assert!(std::process::Command::new("mkfifo").arg(&kubeconfig).status().unwrap().success());
    let mut command = charmline();
    command.args(["serve", "--listen", "127.0.0.1:0"]).args(SHORT_GRACE);
    command
        .arg("--kubeconfig")
        .arg(&kubeconfig)
        .arg("--state-dir")
        .arg(folder.path().join("state"));
    let mut server = command.spawn().unwrap();
    // This end opens once the server has opened the other, which then waits for ever.
    let mut silent_writer = None;
    eventually("the server to read", async || {
        silent_writer = tokio::net::unix::pipe::OpenOptions::new().open_sender(&kubeconfig).ok();
        silent_writer.is_some()
    })
    .await;

    let signalled = Instant::now();
    kill_process(Pid::from_raw(server.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert_eq!(in_time("the server to exit", server.wait()).await.unwrap().code(), Some(1));
    assert!(signalled.elapsed() < EXIT_LIMIT);
}
