//! The stores that releases wrote, saved in `tests/stores`, must open whole in this version.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::sandbox::Sandbox;
use crate::support::{Postgres, Server, in_time, merged};

#[tokio::test]
async fn each_released_sqlite_store_is_read_whole_and_its_operations_go_on() {
    for release in releases() {
        let (saved, scratch) = (release.join("sqlite"), TempDir::new().unwrap());
        let (mut server, sandbox) = server_without_controller(&release, &scratch, &[]).await;
        restart_on(&mut server, &saved.join("charmline.db")).await;
        replay(&saved, &server, &sandbox).await;
    }
}

#[tokio::test]
async fn each_released_postgresql_store_is_read_whole_and_its_operations_go_on() {
    let Some(postgres) = Postgres::shared() else { return };
    for release in releases() {
        let (saved, scratch) = (release.join("postgres"), TempDir::new().unwrap());
        let url = postgres.new_database();
        let mut restore = Command::new("psql");
        restore.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", &url, "--file"]);
        let restored = restore.arg(saved.join("dump.sql")).output().unwrap();
        assert!(restored.status.success(), "{}", String::from_utf8_lossy(&restored.stderr));
        let (server, sandbox) =
            server_without_controller(&release, &scratch, &["--store", &url]).await;
        replay(&saved, &server, &sandbox).await;
    }
}

pub async fn restart_on(server: &mut Server, database: &Path) {
    server.stop(Signal::KILL).await;
    fs::remove_dir_all(server.state_dir()).unwrap();
    fs::create_dir(server.state_dir()).unwrap();
    fs::copy(database, server.state_dir().join("charmline.db")).unwrap();
    server.restart().await;
}

pub fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")).unwrap();
    let mut releases: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    releases.retain(|folder| folder.join("key").exists());
    assert!(!releases.is_empty());
    releases
}

/// While the controller is away, no running operation can change what was stored.
async fn server_without_controller(
    release: &Path,
    scratch: &TempDir,
    flags: &[&str],
) -> (Server, Sandbox) {
    let sandbox = Sandbox::start("3.6").await;
    sandbox.control(json!({"command": "stop"})).await;
    // Terraform's folder is empty, so its state can only come from the store.
    let terraform = json!({"folder": scratch.path().join("terraform")});
    let (config, key) = (scratch.path().join("config.yaml"), release.join("key"));
    let settings = json!({"topologies": {"adaptors": {"terraform": terraform}}});
    fs::write(&config, settings.to_string()).unwrap();
    let [config, key, juju_data] =
        [config.as_path(), key.as_path(), sandbox.juju_data()].map(|it| it.to_str().unwrap());
    let own = ["--config", config, "--store-key-file", key, "--juju-data", juju_data];
    let server = Server::start(&[&own, flags].concat()).await;
    (server, sandbox)
}

async fn replay(saved: &Path, server: &Server, sandbox: &Sandbox) {
    let expected = fs::read(saved.join("expected.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let list = |name: &str| expected[name].as_array().filter(|it| !it.is_empty()).expect(name);

    for call in list("while_the_controller_is_away") {
        repeat(server, call).await;
    }
    for model in list("empty_models") {
        sandbox.control(merged(json!({"command": "adopt-model"}), model.clone())).await;
    }
    sandbox.control(json!({"command": "start"})).await;
    for call in list("once_it_is_back") {
        repeat(server, call).await;
    }

    // The journals say that one install had made its model, and that the action was queued.
    let made = sandbox.calls("ModelManager.CreateModel");
    let made: Vec<_> = made.iter().map(|call| &call["request"]["params"]["name"]).collect();
    assert_eq!(made, ["begun"]);
    assert!(sandbox.calls("Action.EnqueueOperation").is_empty());
    assert!(!sandbox.calls("Action.Actions").is_empty());
}

/// Makes a saved call. `begins_with` has its first replies, and `ends_with` its outcome.
async fn repeat(server: &Server, call: &Value) {
    let (rpc, request) = (call["rpc"].as_str().unwrap(), &call["request"]);
    let what = format!("{rpc} {request}");
    let mut replies = server.open(rpc, vec![request.clone()]).await.expect(&what).into_inner();
    let mut next = async || loop {
        let reply = replies.message().await.expect(&what).expect(&what);
        if reply["heartbeat"].is_null() {
            return reply;
        }
    };
    in_time(&what, async {
        if let Some(first) = call["begins_with"].as_array() {
            for saved in first {
                assert_kept(saved, &next().await, &what);
            }
        } else {
            let mut last = next().await;
            while last["outcome"].is_null() {
                last = next().await;
            }
            assert_kept(&call["ends_with"], &last, &format!("{last} of {what}"));
        }
    })
    .await;
}

/// A later version may add fields, and change nothing else.
pub fn assert_kept(saved: &Value, read: &Value, place: &str) {
    match (saved, read) {
        (Value::Object(saved), Value::Object(_)) => {
            for (name, saved) in saved {
                assert_kept(saved, &read[name], &format!("{place}.{name}"));
            }
        }
        (Value::Array(saved), Value::Array(read)) => {
            assert_eq!(read.len(), saved.len(), "the length of {place}");
            for (index, (saved, read)) in saved.iter().zip(read).enumerate() {
                assert_kept(saved, read, &format!("{place}[{index}]"));
            }
        }
        // Protobuf JSON may quote a 64-bit number, and may write 3.0 as 3.
        (Value::String(saved), Value::Number(read)) => {
            assert_eq!(&read.to_string(), saved, "{place}");
        }
        (Value::Number(saved), Value::Number(read)) => {
            assert_eq!(read.as_f64(), saved.as_f64(), "{place}");
        }
        _ => assert_eq!(read, saved, "{place}"),
    }
}
