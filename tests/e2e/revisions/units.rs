//! Units go only when the caller has asked for that.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;
use tonic::Code;

use super::{each, roll_back, upgrade, upgrading};
use crate::support::{Rig, assert_mentions, edited_charm, in_time, merged, python_has};

fn bundle(units: u32) -> String {
    format!("applications: {{db: {{charm: ./probe, num_units: {units}}}}}")
}

async fn rig_with(units: u32) -> Rig {
    let rig = Rig::new("3.6").await;
    rig.install("shop", &bundle(units), json!({})).await.end().await.success();
    rig
}

async fn units(rig: &Rig) -> usize {
    rig.status("shop").await["model"]["applications"][0]["units"].as_array().unwrap().len()
}

async fn scale(rig: &Rig, application: &str, count: &str) {
    rig.cli_ok(&["scale", "shop", application, count, "--settle", "0s"]).await;
}

fn amending(parameters: Value) -> Value {
    json!({"name": "shop", "parameters": parameters, "wait": {"settle": "0s"}})
}

#[tokio::test]
async fn a_source_that_states_no_count_changes_none() {
    let rig = Rig::new("3.6").await;
    let lone = |version| {
        let source = json!({"archive": edited_charm("probe", &[("version", version)])});
        json!({"name": "shop", "source": source, "wait": {"settle": "0s"}})
    };
    rig.succeed("Install", merged(lone("1"), json!({"parameters": {"probe": {"scale": 3}}}))).await;
    let upgraded = rig.start("Upgrade", lone("2")).await.end().await;
    assert_eq!(
        each(&upgraded.success()["upgrade"]["changes"], "aspect"),
        json!(["CHANGE_ASPECT_CHARM"])
    );
    assert_eq!((units(&rig).await, upgraded.log()), (3, vec![]));

    scale(&rig, "probe", "2").await;
    rig.succeed("Upgrade", lone("3")).await;
    assert_eq!((units(&rig).await, &rig.status("shop").await["ready"]), (2, &json!(true)));
    upgrade(&rig, "applications: {probe: {charm: ./probe}}", json!({})).await.end().await.success();
    assert_eq!(units(&rig).await, 2);
}

#[tokio::test]
async fn units_that_somebody_added_outlive_routine_changes() {
    for bundle in
        [bundle(3), "{bundle: kubernetes, applications: {db: {charm: ./probe, scale: 3}}}".into()]
    {
        let rig = Rig::new("3.6").await;
        rig.install("shop", &bundle, json!({})).await.end().await.success();
        scale(&rig, "db", "5").await;
        let set = rig.start("Upgrade", amending(json!({"db": {"config": {"failures": 1}}})));
        assert_mentions(set.await.end().await.log()[0], &["db keeps its 5 units", "`converge`"]);
        roll_back(&rig, json!({})).await;
        upgrade(&rig, &bundle, json!({})).await.end().await.success();
        assert_eq!(units(&rig).await, 5);
    }
}

#[tokio::test]
async fn units_go_for_a_named_count_a_new_count_or_converge() {
    let rig = rig_with(2).await;
    let converging = upgrading("shop", &bundle(2), json!({"converge": true}));
    for (request, left) in [
        (amending(json!({"db": {"scale": 2}})), 2),
        (converging, 2),
        (upgrading("shop", &bundle(1), json!({})), 1),
    ] {
        scale(&rig, "db", "3").await;
        let changes = rig.succeed("Upgrade", request).await["upgrade"]["changes"].take();
        assert_eq!((each(&changes, "destructive"), units(&rig).await), (json!([true]), left));
    }
    rig.succeed("Upgrade", amending(json!({"db": {"scale": 3}}))).await;
    roll_back(&rig, json!({})).await;
    assert_eq!(units(&rig).await, 1);
}

#[tokio::test]
async fn only_a_rollback_takes_back_the_units_of_a_failed_upgrade() {
    let rig = rig_with(1).await;
    let slow = merged(amending(json!({"db": {"scale": 2}})), json!({"wait": {"settle": "600s"}}));
    let mut events = rig.start("Upgrade", slow).await;
    events.until("readiness to hold").await;
    rig.call("CancelOperation", json!({"id": events.id})).await;
    events.end().await.failure(Code::Cancelled, "CANCELLED");

    let routine =
        rig.succeed("Upgrade", merged(amending(json!({})), json!({"dry_run": true}))).await;
    assert_eq!(routine["upgrade"]["changes"], json!([]));
    roll_back(&rig, json!({})).await;
    assert_eq!(units(&rig).await, 1);
}

#[tokio::test]
async fn a_signed_count_is_relative() {
    let rig = rig_with(2).await;
    for (count, left) in [("+1", 3), ("-2", 1), ("+0", 1)] {
        scale(&rig, "db", count).await;
        assert_eq!(units(&rig).await, left);
    }
    assert_mentions(&rig.cli_error(&["scale", "shop", "db", "-2"]).await, &["db has 1 units"]);
}

#[tokio::test]
async fn a_relative_count_is_added_once_across_a_crash() {
    let mut rig = rig_with(1).await;
    let request = json!({"model": "shop", "application": "db", "by": 2, "wait": {"settle": "0s"}});
    rig.crash_during("Application.AddUnits", "ScaleApplication", request).await.success();
    assert_eq!(units(&rig).await, 3);
}

/// Runs `upgrade` on a terminal where `typed` is the input, and gives all that it showed.
async fn on_a_terminal(rig: &Rig, flags: &[&str], typed: &str) -> String {
    const TERMINAL: &str = "
import os, pty, sys
child, terminal = pty.fork()
if child == 0:
    os.execv(sys.argv[2], sys.argv[2:])
os.write(terminal, sys.argv[1].encode())
try:
    while shown := os.read(terminal, 4096):
        sys.stdout.buffer.write(shown)
except OSError:
    pass";
    let mut python = Command::new("python3");
    python.args(["-c", TERMINAL, typed, env!("CARGO_BIN_EXE_charmline"), "upgrade", "shop"]);
    python.args(["--settle", "0s", "--server", &rig.address]).args(flags).stdin(Stdio::null());
    let output = in_time("the command", python.kill_on_drop(true).output()).await.unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn a_terminal_is_asked_before_units_go_and_a_pipe_is_not() {
    if !python_has("pty") {
        return;
    }
    let rig = rig_with(4).await;
    let declined = on_a_terminal(&rig, &["--scale", "db=3"], "\n").await;
    assert_mentions(&declined, &["- remove db/3", "Go on?", "nothing was changed"]);
    assert_eq!(units(&rig).await, 4);

    for (flags, typed, left) in [
        (&["--set", "db.failures=1"][..], "", 4),
        (&["--scale", "db=3"], "y\n", 3),
        (&["--scale", "db=2", "--yes"], "", 2),
    ] {
        let shown = on_a_terminal(&rig, flags, typed).await;
        assert_mentions(&shown, &["Upgraded shop"]);
        assert_eq!((shown.contains("Go on?"), units(&rig).await), (!typed.is_empty(), left));
    }
    rig.cli_ok(&["upgrade", "shop", "--scale", "db=1", "--settle", "0s"]).await;
    assert_eq!(units(&rig).await, 1);
}
