//! The actions that an upgrade runs before and after its changes.

use serde_json::{Value, json};
use tonic::Code;

use super::{SHOP, history, picture, rig_with_shop, upgrade, upgrading};
use crate::support::{Gate, assert_mentions, eventually};

fn running(script: &str) -> Value {
    json!([{"application": "db", "action": "run", "parameters": {"script": script}}])
}

fn changing(when: &str, script: &str) -> Value {
    json!({"parameters": {"db": {"config": {"failures": 7}}}, when: running(script), "atomic": true})
}

#[tokio::test]
async fn each_action_runs_once_on_its_side_of_the_change_even_across_crashes() {
    let mut rig = rig_with_shop("3.6").await;
    let gates = [Gate::new(), Gate::new()];
    let mut request =
        changing("before", &format!("{}; [ $(config-get failures) = 1000 ]", gates[0].pass()));
    request["after"] = running(&format!("{}; [ $(config-get failures) = 7 ]", gates[1].pass()));
    let id = upgrade(&rig, SHOP, request).await.id;
    for gate in &gates {
        eventually("the action", async || gate.arrivals() == 1).await;
        rig.server.crash_and_restart().await;
        gate.open();
    }
    rig.watch(&id, 0).await.end().await.success();
    assert_eq!(gates.each_ref().map(Gate::arrivals), [1, 1]);
}

#[tokio::test]
async fn an_action_that_fails_fails_the_upgrade() {
    let rig = rig_with_shop("3.6").await;
    let before = picture(&rig, "shop").await;
    for (when, aftermath) in [("before", "Nothing was changed"), ("after", "changed back")] {
        let ended =
            upgrade(&rig, SHOP, changing(when, "action-fail 'no backup'")).await.end().await;
        ended
            .failure(Code::FailedPrecondition, "ACTION_FAILED")
            .mentions(&["no backup", aftermath]);
        assert_eq!(picture(&rig, "shop").await, before);
    }
    assert_eq!(history(&rig).await, json!(["REVISION_STATE_APPLIED", "REVISION_STATE_UNDONE"]));
}

#[tokio::test]
async fn a_cancel_stops_the_action_too() {
    let (rig, gate) = (rig_with_shop("3.6").await, Gate::new());
    let events = upgrade(&rig, SHOP, changing("before", &gate.pass())).await;
    eventually("the action", async || gate.arrivals() == 1).await;
    rig.call("CancelOperation", json!({"id": events.id})).await;
    events.end().await.failure(Code::Cancelled, "CANCELLED");
    let latest = rig.call("ListOperations", json!({})).await["operations"][0]["id"].take();
    let action = rig.watch(latest.as_str().unwrap(), 0).await.end().await;
    assert_eq!(action.task()["state"], "TASK_STATE_ABORTED");
}

#[tokio::test]
async fn an_action_that_cannot_run_is_refused_and_a_dry_run_runs_none() {
    let rig = rig_with_shop("3.6").await;
    for when in ["before", "after"] {
        let request =
            upgrading("shop", SHOP, json!({when: [{"application": "db", "action": "nap"}]}));
        rig.refusal("Upgrade", request)
            .await
            .is(Code::NotFound, "ACTION_NOT_FOUND")
            .mentions(&[when, "run"]);
    }
    let flags = ["upgrade", "shop", "--converge", "--settle", "0s", "--before", "db/typed"];
    assert_mentions(
        &rig.cli_error(&[&flags[..], &["--after", "cache/typed"]].concat()).await,
        &["cache"],
    );
    rig.cli_ok(&[&flags[..], &["--dry-run"]].concat()).await;
    assert_eq!(rig.sent("Action.EnqueueOperation").len(), 0);
    rig.cli_ok(&[&flags[..], &["--after", "db/typed"]].concat()).await;
    assert_eq!(rig.sent("Action.EnqueueOperation").len(), 2);
}
