//! An action whose request or answer is lost is never sent again, and is found if it can be.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Events, Gate, Rig, Server, assert_mentions};

on_each_series!(
    the_one_task_of_a_lost_answer_is_followed,
    an_earlier_equal_task_is_not_taken_for_a_lost_requests
);

fn enqueue() -> Value {
    json!({"request": "Action.EnqueueOperation"})
}

/// Starts an action whose answer the sandbox holds back.
async fn unanswered(rig: &Rig, script: &str) -> Events {
    rig.fault("hold", enqueue()).await;
    let action = rig.script(script, json!({})).await;
    rig.fault("await-held", json!({})).await;
    action
}

async fn the_one_task_of_a_lost_answer_is_followed(series: &str) {
    let (mut rig, gate) = (Rig::with_shop(series).await, Gate::new());
    gate.open();
    rig.fault("drop-reply", enqueue()).await;
    let ended = rig.script(&gate.pass(), json!({"units": ["db/0", "db/1"]})).await.end().await;
    ended.success();
    assert_mentions(ended.log()[0], &["got no answer", "following task"]);

    // The new server knows no task ids, so only their operation tells the earlier tasks from its own.
    rig.server.crash_and_restart().await;
    let id = unanswered(&rig, &gate.pass()).await.id;
    rig.server.crash_and_restart().await;
    let resumed = rig.watch(&id, 0).await.end().await;
    resumed.success();
    assert_ne!(resumed.task()["id"], ended.task()["id"]);
    assert_eq!((gate.arrivals(), rig.sent("Action.EnqueueOperation").len()), (3, 2));
}

async fn an_earlier_equal_task_is_not_taken_for_a_lost_requests(series: &str) {
    let (mut rig, gate) = (Rig::with_shop(series).await, Gate::new());
    gate.open();
    rig.script(&gate.pass(), json!({})).await.end().await.success();
    rig.server.crash_and_restart().await;
    rig.fault("drop-request", enqueue()).await;
    let mut lost = rig.script(&gate.pass(), json!({})).await;
    // Nor is a later one that belongs to another operation.
    lost.until("answer was lost").await;
    rig.script(&gate.pass(), json!({})).await.end().await.success();

    let ended = lost.end().await;
    ended.failure(Code::Unknown, "OUTCOME_UNKNOWN").mentions(&["no such task", "not sent again"]);
    assert_eq!(gate.arrivals(), 2);
}

#[tokio::test]
async fn a_strangers_equal_task_leaves_the_outcome_unknown_and_another_does_not() {
    let mut rig = Rig::with_shop("3.6").await;
    let stranger = Server::start(&["--juju-data", rig.sandbox.juju_data().to_str().unwrap()]).await;
    for (ours, theirs) in [("echo 1", "echo 2"), ("echo 3", "echo 3")] {
        let id = unanswered(&rig, ours).await.id;
        stranger.succeed("RunAction", Rig::script_request(theirs)).await;
        rig.server.crash_and_restart().await;
        rig.fault("release", json!({})).await;
        let ended = rig.watch(&id, 0).await.end().await;
        if ours == theirs {
            ended.failure(Code::Unknown, "OUTCOME_UNKNOWN").mentions(&["any of the tasks"]);
        } else {
            assert_eq!(ended.task()["stdout"], "1\n");
        }
    }
}

#[tokio::test]
async fn two_equal_requests_in_doubt_never_both_take_the_one_task() {
    let mut rig = Rig::with_shop("3.6").await;
    let arrived = unanswered(&rig, "true").await.id;
    rig.fault("drop-request", enqueue()).await;
    let mut lost = rig.script("true", json!({})).await;
    lost.until("answer was lost").await;
    rig.server.crash_and_restart().await;
    let mut successes = 0;
    for id in [arrived, lost.id] {
        successes += usize::from(rig.watch(&id, 0).await.end().await.outcome["error"].is_null());
    }
    assert!(successes <= 1);
}

#[tokio::test]
async fn a_cancel_stops_the_task_of_a_request_that_got_no_answer() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let action = unanswered(&rig, &gate.pass()).await;
    rig.call("CancelOperation", json!({"id": action.id})).await;
    let ended = action.end().await;
    ended.failure(Code::Cancelled, "CANCELLED");
    assert_eq!(ended.task()["state"], "TASK_STATE_ABORTED");
}
