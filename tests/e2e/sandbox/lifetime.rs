//! What the sandbox takes from its host, and gives back.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::raw::Target;

/// A sandbox that keeps both its store and its temporary files in `folder`.
fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_charmline"));
    command.args(["sandbox", "--juju-data"]).arg(folder.join("juju"));
    command.env("TMPDIR", folder).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

async fn listening(folder: &Path) -> Child {
    let mut sandbox = command(folder).spawn().unwrap();
    let mut lines = BufReader::new(sandbox.stdout.take().unwrap()).lines();
    assert!(lines.next_line().await.unwrap().unwrap().contains("127.0.0.1"));
    sandbox
}

async fn refusal(folder: &Path) -> String {
    let output = command(folder).output().await.unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

/// Leaves a daemon and a running action behind, signals the sandbox, and waits until both are gone.
async fn end_with_charms_running(folder: &Path, signal: Signal) -> std::process::ExitStatus {
    let mut sandbox = listening(folder).await;
    let (_, mut model) = Target::of(&folder.join("juju")).with_model().await;
    model.deploy("probe", "probe", 1, json!({})).await;

    // The pipe ends when the last process that holds it does.
    let elsewhere = tempfile::tempdir().unwrap();
    let fifo = elsewhere.path().join("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().await.unwrap().success());
    let mut pipe = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();
    let daemon = model.run_script(&format!("exec 3>{fifo:?}; sleep 600 &")).await;
    model.task_when(&daemon, "completed").await;
    model.run_script(&format!("exec 3>{fifo:?}; printf . >&3; sleep 600")).await;
    assert_eq!(pipe.read_u8().await.unwrap(), b'.');

    kill_process(Pid::from_raw(sandbox.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
    let end = tokio::time::timeout(Duration::from_secs(60), pipe.read(&mut [0])).await;
    assert_eq!(end.expect("a charm's process outlived the sandbox").unwrap(), 0);
    sandbox.wait().await.unwrap()
}

#[tokio::test]
async fn an_interrupt_leaves_no_process_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    assert!(end_with_charms_running(folder.path(), Signal::INT).await.success());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_killed_sandbox_takes_its_charms_along_and_its_store_can_be_used_again() {
    let folder = tempfile::tempdir().unwrap();
    assert!(!end_with_charms_running(folder.path(), Signal::KILL).await.success());
    let _successor = listening(folder.path()).await;
    Target::of(&folder.path().join("juju")).log_in("/api").await;
}

#[tokio::test]
async fn the_store_is_private_and_not_shared_with_a_second_sandbox() {
    let folder = tempfile::tempdir().unwrap();
    let _first = listening(folder.path()).await;
    assert!(refusal(folder.path()).await.contains("another sandbox is running"));
    for name in ["", "controllers.yaml", "accounts.yaml", "models.yaml"] {
        let mode = folder.path().join("juju").join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[tokio::test]
async fn a_real_store_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let accounts = folder.path().join("juju/accounts.yaml");
    fs::create_dir(accounts.parent().unwrap()).unwrap();
    fs::write(&accounts, "controllers: {production: {}}").unwrap();
    assert!(refusal(folder.path()).await.contains("not written by a sandbox"));
    assert_eq!(fs::read_to_string(accounts).unwrap(), "controllers: {production: {}}");
}
