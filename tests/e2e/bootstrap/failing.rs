//! A bootstrap that fails, is stopped, or loses its server.

use rustix::process::Signal;
use serde_json::json;
use tonic::Code;

use super::{assert_ended, hanging};

#[tokio::test]
async fn a_program_that_fails_or_is_killed_is_no_success_and_leaves_nothing() {
    let ground = ground!();
    for (fault, words) in
        [("fail", ["status 1", "the scripted failure"]), ("signal", ["signal 9", "Creating"])]
    {
        ground.script(json!({"fault": fault}));
        let ended = ground.bootstrap(json!({})).await.end().await;
        ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(&words);
        ground.assert_no_trace().await;
    }
}

#[tokio::test]
async fn a_namesake_that_another_party_made_meanwhile_is_never_deleted() {
    let ground = ground!();
    ground.script(json!({"fault": "fail", "namespace_owner": "another"}));
    let ended = ground.bootstrap(json!({})).await.end().await;
    ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(&["stays", "kubectl delete"]);
    assert!(ground.namespace().await.is_some());
    assert_eq!(ground.bindings().await, 1);
}

#[tokio::test]
async fn cancelling_ends_the_program_and_its_children_and_clears_up() {
    let ground = ground!();
    ground.script(json!({"fault": "hang"}));
    let mut events = ground.bootstrap(json!({})).await;
    let processes = hanging(&mut events).await;
    let removal = ground.refusal("RemoveCluster", ground.named(json!({}))).await;
    removal.is(Code::Aborted, "OPERATION_CONFLICT");

    ground.call("CancelOperation", json!({"id": events.id})).await;
    events.end().await.failure(Code::Cancelled, "CANCELLED").mentions(&["being deleted"]);
    assert_ended(&processes).await;
    ground.assert_no_trace().await;
}

#[tokio::test]
async fn a_silent_program_is_ended_at_the_progress_timeout() {
    let ground = ground!();
    ground.script(json!({"fault": "hang"}));
    let mut events = ground.bootstrap(json!({"options": {"progress_timeout": "15s"}})).await;
    let processes = hanging(&mut events).await;
    let ended = events.end().await;
    ended.failure(Code::DeadlineExceeded, "NO_PROGRESS").mentions(&["juju bootstrap"]);
    assert_ended(&processes).await;
}

#[tokio::test]
async fn the_program_ends_with_the_server_and_a_restart_makes_one_controller() {
    let mut ground = ground!();
    ground.script(json!({"fault": "hang"}));
    let mut events = ground.bootstrap(json!({})).await;
    for (signal, next) in [(Signal::TERM, json!({"fault": "hang"})), (Signal::KILL, json!({}))] {
        let processes = hanging(&mut events).await;
        ground.server.stop(signal).await;
        assert_ended(&processes).await;
        ground.script(next);
        ground.server.restart().await;
        events = ground.watch(&events.id, events.sequence).await;
    }
    let made = events.end().await.success()["bootstrap_controller"]["controller"].take();
    let marks = ground.namespace().await.unwrap()["metadata"]["annotations"].take();
    assert_eq!(marks["controller.juju.is/id"], made["uuid"]);
    assert_eq!((ground.runs().len(), ground.bindings().await, ground.workspaces()), (3, 2, 0));
}
