//! JSON logs, and a standard error that does not take them.

use std::fs::File;
use std::io::{self, Read};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Grpc, Rig, assert_mentions, charmline, in_time};

fn parse(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[tokio::test]
async fn each_line_is_json_and_names_its_operation() {
    let mut rig = Rig::with_flags("3.6", &["--log-format", "json"]).await;
    let id = rig.start("CreateModel", json!({"model": "shop"})).await.end().await.id;
    assert!(rig.server.stop(Signal::TERM).await.success());

    let lines = parse(&rig.log());
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
    let running = lines.iter().find(|line| line["message"] == "running").unwrap();
    assert_eq!(
        (&running["span"]["id"], &running["span"]["kind"]),
        (&json!(id), &json!("CreateModel"))
    );
    assert!(lines.iter().any(|line| line["message"] == "stopping"));
}

#[tokio::test]
async fn a_failure_to_start_is_json_too_and_quotes_no_password() {
    let state = tempfile::tempdir().unwrap();
    for endpoint in ["127.0.0.1:1", "http://user:hunter2@127.0.0.1:1"] {
        let mut server = charmline();
        server.args(["serve", "--log-format", "json", "--otlp-endpoint", endpoint, "--state-dir"]);
        let output = in_time("a refusal", server.arg(state.path()).output()).await.unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(
            parse(&log).last().unwrap()["message"].as_str().unwrap(),
            &["--otlp-endpoint"],
        );
        assert!(!log.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_full_disk_or_a_closed_pipe_stops_nothing() {
    serves_and_stops_with(File::options().write(true).open("/dev/full").unwrap().into()).await;
    let (_, closed) = io::pipe().unwrap();
    serves_and_stops_with(closed.into()).await;
}

#[tokio::test]
async fn a_pipe_that_nobody_reads_stops_nothing() {
    let (mut reader, unread) = io::pipe().unwrap();
    serves_and_stops_with(unread.into()).await;
    let mut taken = String::new();
    reader.read_to_string(&mut taken).unwrap();
    assert!(!taken.is_empty() && !taken.contains("\"stopping\""), "the pipe did not fill");
}

async fn serves_and_stops_with(stderr: Stdio) {
    let state = tempfile::tempdir().unwrap();
    let mut command = charmline();
    command.args(["serve", "--listen", "127.0.0.1:0", "--log-format", "json", "--state-dir"]);
    command.arg(state.path()).env("RUST_LOG", "trace").stdout(Stdio::piped()).stderr(stderr);
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let line = in_time("the server to listen", lines.next_line()).await.unwrap().unwrap();

    let client = Grpc::to(line.rsplit(' ').next().unwrap());
    for _ in 0..50 {
        client.call("ListOperations", json!({})).await;
    }
    kill_process(Pid::from_raw(server.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert!(in_time("the server to exit", server.wait()).await.unwrap().success());
}
