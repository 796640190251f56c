//! The command line, and the demo.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Gate, Proxy, Rig, Server, assert_mentions, charm_folder, charmline, in_time};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop");

#[tokio::test]
async fn the_demo_runs_from_any_folder_and_leaves_nothing_behind() {
    let folder = TempDir::new().unwrap();
    let mut demo = charmline();
    demo.arg("demo")
        .current_dir(&folder)
        .envs(["HOME", "TMPDIR", "XDG_STATE_HOME"].map(|name| (name, folder.path())));
    let output = in_time("the demo", demo.output()).await.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let expected = [
        "sandbox",
        "ledger/0 | compressed",
        "orders: 60000",
        "Model admin/shop is gone",
        "charmline serve --sandbox",
    ];
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &expected);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn the_commands_cover_an_instances_life() {
    let mut server = Server::start(&["--sandbox"]).await;
    server.logs(&["charms' code on this host"]).await;
    server.cli_ok(&["install", "shop", EXAMPLE, "--settle", "0s"]).await;
    server
        .cli_ok(&["install", "hub", "ch:postgresql", "--channel", "14/stable", "--no-wait"])
        .await;
    assert_mentions(
        &server.cli_ok(&["list"]).await,
        &["shop  installed", "ledger,storefront", "hub"],
    );
    assert_mentions(
        &server.cli_ok(&["status", "shop"]).await,
        &["installed, ready", "ledger/0*", "keeping the books"],
    );
    let status: Value =
        serde_json::from_str(&server.cli_ok(&["status", "hub", "-o", "json"]).await).unwrap();
    assert_eq!(status["model"]["applications"][0]["charm"]["channel"], "14/stable");

    let lines = server
        .cli_ok(&["run", "shop", "ledger", "backup", "parts=2", "--unit", "ledger/1", "-o", "json"])
        .await;
    let events: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        (1..)
            .zip(&events)
            .all(|(sequence, event)| event["sequence"] == format!("{sequence}").as_str())
    );
    assert_eq!(events.last().unwrap()["outcome"]["runAction"]["tasks"][0]["unit"], "ledger/1");
    assert_mentions(
        &server.cli_error(&["run", "shop", "ledger", "backup", "parts=99"]).await,
        &["maximum", "[INVALID_PARAMETERS]"],
    );

    server.cli_ok(&["uninstall", "shop"]).await;
    assert_mentions(
        &server.cli_error(&["status", "shop"]).await,
        &["it has: hub", "[INSTANCE_NOT_FOUND]"],
    );
    assert!(server.stop(Signal::TERM).await.success());
    assert_mentions(
        &server.cli_error(&["list"]).await,
        &["cannot reach a server", "charmline serve"],
    );
}

#[tokio::test]
async fn operations_can_be_detached_watched_and_cancelled() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let script = format!("script={}", gate.pass());
    let detach =
        ["run", "shop", "db", "run", &script, "--detach", "--request-id", "r1", "-o", "json"];
    let started: Value = serde_json::from_str(&rig.cli_ok(&detach).await).unwrap();
    let id = started["operationId"].as_str().unwrap();
    assert_mentions(&rig.cli_ok(&detach).await, &[id]);

    assert_mentions(
        &rig.cli_ok(&["operations", "list", "--state", "running"]).await,
        &[id, "run on db in shop"],
    );
    assert_mentions(
        &rig.cli_error(&["operations", "watch", id, "--timeout", "200ms"]).await,
        &["goes on"],
    );
    rig.cli_ok(&["operations", "cancel", id]).await;
    assert_mentions(&rig.cli_error(&["operations", "watch", id]).await, &["[CANCELLED]"]);
    assert_mentions(&rig.cli_ok(&["operations", "get", id]).await, &["): cancelled"]);
    assert_mentions(
        &rig.cli_error(&["run", "shop", "db", "run", "script=exit 3"]).await,
        &["[ACTION_FAILED]"],
    );
}

#[tokio::test]
async fn a_command_attaches_again_after_a_cut_and_after_a_crash() {
    let (mut rig, gates) = (Rig::with_shop("3.6").await, [Gate::new(), Gate::new()]);
    let proxy = Proxy::to(&rig.address).await;
    let script = format!(
        "script=action-log one; {}; action-log two; {}; action-log three",
        gates[0].pass(),
        gates[1].pass()
    );
    let mut command = charmline();
    command.args(["run", "shop", "db", "run", &script, "--server", &proxy.address]);
    let mut command = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(command.stdout.take().unwrap()).lines();
    let mut next_log_line = async || loop {
        let line = in_time("a line", lines.next_line()).await.unwrap()?;
        if let Some((_, text)) = line.split_once(" | ") {
            return Some(text.to_owned());
        }
    };

    assert_eq!(next_log_line().await.unwrap(), "one");
    proxy.cut();
    gates[0].open();
    assert_eq!(next_log_line().await.unwrap(), "two");
    rig.server.crash_and_restart().await;
    proxy.redirect(&rig.address);
    gates[1].open();
    assert_eq!(next_log_line().await.unwrap(), "three");
    assert_eq!(next_log_line().await, None);
    assert!(command.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_bundle_file_from_windows_finds_a_charm_outside_its_folder() {
    let (rig, folder) = (Rig::new("3.6").await, TempDir::new().unwrap());
    fs::create_dir(folder.path().join("bundles")).unwrap();
    std::os::unix::fs::symlink(charm_folder("probe"), folder.path().join("probe")).unwrap();
    let text = "\u{feff}applications:\r\n  db:\r\n    charm: ../probe\r\n    num_units: 1\r\n";
    let file = folder.path().join("bundles/shop.yaml");
    fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_mentions(
        &rig.cli_ok(&["install", "shop", file.to_str().unwrap(), "--settle", "0s"]).await,
        &["db/0: active"],
    );

    let not_a_source = rig.cli_error(&["install", "other", folder.path().to_str().unwrap()]).await;
    assert_mentions(&not_a_source, &["neither bundle.yaml nor metadata.yaml"]);
    rig.fault("stop", serde_json::json!({})).await;
    assert_mentions(
        &rig.cli_error(&["install", "other", "ch:db"]).await,
        &["[CONTROLLER_UNREACHABLE]"],
    );
}

#[tokio::test]
async fn each_shell_gets_completions_for_commands_and_flags() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let output =
            in_time(shell, charmline().args(["completions", shell]).output()).await.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let script = String::from_utf8(output.stdout).unwrap();
        assert_mentions(&script, &["charmline", "rollback", "undeploy", "request-id"]);
    }
}

#[tokio::test]
async fn bash_completes_a_command_and_a_flag() {
    let script = r#"
        eval "$("$0" completions bash)"
        COMP_WORDS=(charmline roll) COMP_CWORD=1
        _charmline charmline roll charmline; echo "${COMPREPLY[*]}"
        COMP_WORDS=(charmline install --ato) COMP_CWORD=2
        _charmline charmline --ato install; echo "${COMPREPLY[*]}"
    "#;
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-c", script, env!("CARGO_BIN_EXE_charmline")]);
    let output = in_time("bash", bash.output()).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "rollback\n--atomic\n", "{output:?}");
}
