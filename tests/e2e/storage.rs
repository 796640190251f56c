//! The SQLite store's limits, its backup, and a disk that fills.

use std::fs;
use std::process::Stdio;

use rustix::process::{Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{
    Events, Gate, Grpc, Probes, Rig, Server, assert_mentions, eventually, has_user_namespaces,
};

#[tokio::test]
async fn a_backup_of_a_running_server_restores_with_its_key() {
    let mut rig = Rig::with_shop("3.6").await;
    let (state, elsewhere) = (rig.state_dir(), tempfile::tempdir().unwrap());
    let [copy, key] = ["backup.db", "key"].map(|name| elsewhere.path().join(name));
    let backup = ["backup", copy.to_str().unwrap(), "--state-dir", state.to_str().unwrap()];
    rig.cli_ok(&backup).await;
    assert_mentions(&rig.cli_error(&backup).await, &["backup.db", "exists"]);
    fs::copy(state.join("charmline.key"), &key).unwrap();
    let later = rig.script("true", json!({})).await.end().await.id;

    rig.server.stop(Signal::KILL).await;
    fs::remove_dir_all(&state).unwrap();
    fs::create_dir(&state).unwrap();
    fs::copy(&copy, state.join("charmline.db")).unwrap();
    rig.server.add_flags(&["--store-key-file", key.to_str().unwrap()]);
    rig.server.restart().await;
    assert_eq!(rig.status("shop").await["ready"], true);
    rig.refusal("GetOperation", json!({"id": later}))
        .await
        .is(Code::NotFound, "OPERATION_NOT_FOUND");
}

#[tokio::test]
async fn a_full_disk_refuses_new_work_and_acknowledges_nothing_unstored() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    // No file of the server's can be written beyond its first byte, the log included.
    let limit = |bytes| {
        prlimit(Some(rig.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap()
    };
    limit(Some(1));
    gate.open();
    rig.refusal("RunAction", Rig::script_request(&gate.pass()))
        .await
        .is(Code::Unavailable, "STORE_UNAVAILABLE");
    rig.refusal("UploadArtifact", json!({"chunk": "AAAA"}))
        .await
        .is(Code::Unavailable, "STORE_UNAVAILABLE");
    action.heartbeats(10).await;

    limit(None);
    action.end().await.success();
    rig.script("true", json!({})).await.end().await.success();
    assert_eq!(gate.arrivals(), 1);
}

#[tokio::test]
async fn a_small_disk_outlives_an_upload_that_would_fill_it_and_the_probe_tells_when_it_is_full() {
    if !has_user_namespaces() {
        return;
    }
    let (folder, sandbox) = (tempfile::tempdir().unwrap(), Sandbox::start("3.6").await);
    let state = folder.path().to_str().unwrap();
    let mut disk = Command::new("unshare");
    disk.args([
        "-rm",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=24m disk "$0" && echo && exec cat"#,
        state,
    ]);
    let mut disk =
        disk.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    disk.stdout.as_mut().unwrap().read_u8().await.unwrap();
    let holder = disk.id().unwrap().to_string();
    let inside = ["nsenter", "--target", &holder, "--user", "--mount", "--preserve-credentials"];
    let flags = ["--state-dir", state, "--juju-data", sandbox.juju_data().to_str().unwrap()];
    let server = Server::start_under(&inside, &[&flags[..], &Probes::FLAGS].concat()).await;
    let mut rig = Rig { server, sandbox };
    rig.install_shop().await;

    let chunk = json!({"chunk": "AAAA".repeat(1 << 18)});
    let refusal = rig.try_call("UploadArtifact", vec![chunk; 40]).await.unwrap_err();
    refusal.is(Code::Unavailable, "STORE_UNAVAILABLE");
    rig.script("true", json!({})).await.end().await.success();
    rig.server.crash_and_restart().await;
    rig.script("true", json!({})).await.end().await.success();

    let probes = Probes::in_log(|| rig.log()).await;
    let filler = format!("/proc/{holder}/root{state}/filler");
    assert!(fs::write(&filler, vec![0; 24 << 20]).is_err());
    assert_eq!(probes.status("/readyz").await, 503);
    rig.refusal("RunAction", Rig::script_request("true"))
        .await
        .is(Code::Unavailable, "STORE_UNAVAILABLE");
    fs::remove_file(&filler).unwrap();
    assert_eq!(probes.status("/readyz").await, 200);
    rig.script("true", json!({})).await.end().await.success();
}

#[tokio::test]
async fn each_limit_is_named_when_it_is_reached() {
    let mut rig = Rig::with_shop("3.6").await;
    rig.server.add_flags(&["--max-running-operations", "1", "--max-events", "10"]);
    rig.server.crash_and_restart().await;
    let gate = Gate::new();
    let script =
        format!("{}; for n in $(seq 20); do action-log $n; done; action-set a=b", gate.pass());
    let action = rig.script(&script, json!({})).await;
    let refusal = rig.refusal("RunAction", Rig::script_request("true")).await;
    refusal.is(Code::ResourceExhausted, "LIMIT_EXCEEDED").mentions(&["--max-running-operations"]);
    gate.open();
    let ended = action.end().await;
    assert_mentions(ended.log().last().unwrap(), &["10 events", "--max-events"]);
    assert_eq!((ended.events.len(), &ended.task()["results"]), (12, &json!({"a": "b"})));

    rig.server.add_flags(&["--retention", "100ms"]);
    rig.server.crash_and_restart().await;
    eventually("retention", async || {
        rig.call("ListOperations", json!({})).await["operations"] == json!([])
    })
    .await;
    assert_eq!(rig.status("shop").await["ready"], true);
}

#[tokio::test]
async fn a_reader_that_never_reads_holds_up_nobody() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let stalled = stalled_reader(&rig, &gate).await;
    assert_eq!(rig.watch(&stalled.id, 0).await.end().await.log().len(), 400);
    assert_eq!(stalled.end().await.log().len(), 400);
}

#[tokio::test]
async fn a_reader_is_told_when_retention_takes_what_it_has_yet_to_read() {
    let (mut rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    rig.server.add_flags(&["--retention", "100ms"]);
    rig.server.crash_and_restart().await;
    let mut stalled = stalled_reader(&rig, &gate).await;
    eventually("retention", async || {
        rig.call("ListOperations", json!({})).await["operations"] == json!([])
    })
    .await;
    let refusal = stalled.drain().await.unwrap();
    refusal.is(Code::NotFound, "OPERATION_NOT_FOUND").mentions(&["--retention"]);
}

/// Starts an action that logs several times what HTTP/2 lets the server send unread.
async fn stalled_reader(rig: &Rig, gate: &Gate) -> Events {
    let script = format!(
        "{}; line=$(printf %16000s x); for n in $(seq 400); do action-log \"$n$line\"; done",
        gate.pass()
    );
    let stalled = Grpc::to(&rig.address).start("RunAction", Rig::script_request(&script)).await;
    gate.open();
    stalled
}
