//! Running actions.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Gate, Rig, merged};

on_each_series!(
    log_lines_arrive_live_and_the_last_event_holds_everything,
    no_inner_limit_cuts_a_long_action,
    a_timeout_names_the_task_and_leaves_it_running,
    parameters_arrive_with_their_declared_types,
    parameters_named_like_the_calls_own_fields_reach_the_charm,
    an_action_waits_for_a_leader_and_says_why,
    named_units_each_get_a_task,
);

async fn log_lines_arrive_live_and_the_last_event_holds_everything(series: &str) {
    let (rig, gate) = (Rig::with_shop(series).await, Gate::new());
    let script = format!(
        "action-log one; action-set a.b=1; {}; action-log two; echo out; echo err >&2; \
         action-fail 'disk full'",
        gate.pass()
    );
    let mut action = rig.script(&script, json!({})).await;
    assert_eq!(action.until(r#""text":"one""#).await["log"]["source"], "db/0");
    gate.open();

    let ended = action.end().await;
    ended.failure(Code::FailedPrecondition, "ACTION_FAILED").mentions(&["db/0", "disk full"]);
    assert_eq!(ended.log(), ["one", "two"]);
    let expected = json!({
        "state": "TASK_STATE_FAILED", "raw_state": "failed", "message": "disk full",
        "results": {"a": {"b": "1"}}, "stdout": "out\n", "stderr": "err\n", "return_code": 0,
    });
    assert_eq!(ended.task(), &merged(ended.task().clone(), expected.clone()));
    assert_eq!(ended.task()["results"], expected["results"]);
    assert!(ended.events.iter().all(|event| event["progress"]["task"]["results"].is_null()));

    let crashed = rig.script("exit 3", json!({})).await.end().await;
    crashed.failure(Code::FailedPrecondition, "ACTION_FAILED");
    assert_eq!(crashed.task()["return_code"], 3);
}

async fn no_inner_limit_cuts_a_long_action(series: &str) {
    let inner_limits =
        ["--juju-call-timeout", "2s", "--juju-ping-interval", "2s", "--juju-idle-timeout", "100ms"];
    let (rig, gate) = (Rig::with_flags(series, &inner_limits).await, Gate::new());
    rig.install_shop().await;
    let mut action = rig.script(&gate.pass(), json!({"options": {"timeout": "1800s"}})).await;
    action.until("TASK_STATE_RUNNING").await;
    action.heartbeats(50).await;
    gate.open();
    action.end().await.success();
}

async fn a_timeout_names_the_task_and_leaves_it_running(series: &str) {
    let (rig, gate) = (Rig::with_shop(series).await, Gate::new());
    let ended = rig.script(&gate.pass(), json!({"options": {"timeout": "3s"}})).await.end().await;
    let id = ended.task()["id"].as_str().unwrap();
    let failure = ended
        .failure(Code::DeadlineExceeded, "TIMEOUT")
        .mentions(&[&format!("task {id} on db/0 is still running")]);
    assert_eq!((&*failure.metadata["task_ids"], &*failure.metadata["still_running"]), (id, "true"));
    assert!(ended.task()["results"].is_null() && rig.sent("Action.Cancel").is_empty());
}

#[tokio::test]
async fn a_timeout_during_an_outage_does_not_claim_to_know_the_tasks_state() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let mut action = rig.script(&gate.pass(), json!({"options": {"progress_timeout": "3s"}})).await;
    action.until("TASK_STATE_RUNNING").await;
    rig.fault("stop", json!({})).await;
    let ended = action.end().await;
    let failure = ended
        .failure(Code::DeadlineExceeded, "NO_PROGRESS")
        .mentions(&["may still be running", "unavailable"]);
    assert_eq!(failure.metadata["still_running"], "unknown");
}

async fn given(rig: &Rig, action: &str, parameters: Value) -> Value {
    let outcome = rig
        .succeed(
            "RunAction",
            json!({
                "model": "shop", "application": "db", "action": action, "parameters": parameters,
            }),
        )
        .await;
    serde_json::from_str(outcome["run_action"]["tasks"][0]["results"]["given"].as_str().unwrap())
        .unwrap()
}

async fn parameters_arrive_with_their_declared_types(series: &str) {
    let rig = Rig::with_shop(series).await;
    let exact = json!({"count": 3, "dry-run": false});
    for parameters in
        [json!({"count": 3.0, "dry-run": false}), json!({"count": "3", "dry-run": "false"})]
    {
        assert_eq!(given(&rig, "typed", parameters).await, exact);
        let sent = rig.sent("Action.EnqueueOperation").pop().unwrap();
        assert_eq!(sent["actions"][0]["parameters"].to_string(), r#"{"count":3,"dry-run":false}"#);
    }

    // A controller can know better than the schema that was read a moment before.
    rig.fault("refuse", json!({
        "request": "Action.EnqueueOperation", "message": "validation failed: count is not allowed",
        "code": "",
    })).await;
    let ended = rig
        .start(
            "RunAction",
            json!({"model": "shop", "application": "db", "action": "typed", "parameters": exact}),
        )
        .await
        .end()
        .await;
    ended.failure(Code::InvalidArgument, "INVALID_PARAMETERS").mentions(&["count is not allowed"]);
}

async fn parameters_named_like_the_calls_own_fields_reach_the_charm(series: &str) {
    let rig = Rig::with_shop(series).await;
    let parameters = json!({
        "model_name": "m", "action_name": "a", "total_timeout": 0, "model": "x",
        "application-name": "y",
    });
    assert_eq!(given(&rig, "namesakes", parameters.clone()).await, parameters);
}

async fn an_action_waits_for_a_leader_and_says_why(series: &str) {
    let rig = Rig::new(series).await;
    rig.fault("hold-leaders", json!({})).await;
    rig.install_shop().await;

    let impatient = rig.script("true", json!({"options": {"timeout": "2s"}})).await;
    let mut patient = rig.script("is-leader", json!({})).await;
    patient.until("waiting for db to elect a leader").await;
    impatient
        .end()
        .await
        .failure(Code::DeadlineExceeded, "TIMEOUT")
        .mentions(&["elect a leader", "was not queued"]);

    rig.fault("release-leaders", json!({})).await;
    let ended = patient.end().await;
    ended.success();
    assert_eq!(ended.task()["stdout"], "True\n");
    assert_eq!(rig.sent("Action.EnqueueOperation").len(), 1);
}

async fn named_units_each_get_a_task(series: &str) {
    let rig = Rig::with_shop(series).await;
    let script = r#"action-log "$JUJU_UNIT_NAME"; [ "$JUJU_UNIT_NAME" = db/1 ]"#;
    let ended = rig.script(script, json!({"units": ["db/1", "db/0"]})).await.end().await;
    ended.failure(Code::FailedPrecondition, "ACTION_FAILED").mentions(&["on db/0"]);
    let tasks = ended.outcome["run_action"]["tasks"].as_array().unwrap();
    let states: Value = tasks.iter().map(|task| json!([task["unit"], task["raw_state"]])).collect();
    assert_eq!(states, json!([["db/1", "completed"], ["db/0", "failed"]]));
    let lines: Vec<_> = ended.events.iter().filter(|event| event["log"].is_object()).collect();
    assert!(
        lines.len() == 2 && lines.iter().all(|line| line["log"]["source"] == line["log"]["text"])
    );
}

#[tokio::test]
async fn a_task_that_juju_4_cannot_cancel_is_said_to_run_on() {
    let (rig, gate) = (Rig::with_shop("4.0").await, Gate::new());
    let mut running = rig.script(&gate.pass(), json!({})).await;
    running.until("TASK_STATE_RUNNING").await;
    rig.call("CancelOperation", json!({"id": running.id})).await;
    let ended = running.end().await;
    let failure =
        ended.failure(Code::Cancelled, "CANCELLED").mentions(&["Stopping the action failed"]);
    assert_eq!(failure.metadata["still_running"], "true");
}

#[tokio::test]
async fn cancelling_the_operation_cancels_the_task() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let mut running = rig.script(&gate.pass(), json!({})).await;
    running.until("TASK_STATE_RUNNING").await;
    let mut queued = rig.script("true", json!({})).await;
    queued.until("TASK_STATE_PENDING").await;

    for (action, state) in [(queued, "TASK_STATE_CANCELLED"), (running, "TASK_STATE_ABORTED")] {
        assert_eq!(
            rig.call("CancelOperation", json!({"id": action.id})).await["operation"]["cancel_requested"],
            true
        );
        let ended = action.end().await;
        assert_eq!(ended.failure(Code::Cancelled, "CANCELLED").metadata["still_running"], "false");
        assert_eq!(ended.task()["state"], state);
        assert_eq!(
            rig.call("GetOperation", json!({"id": ended.id})).await["operation"]["state"],
            "OPERATION_STATE_CANCELLED"
        );
    }
}

#[tokio::test]
async fn a_cancel_that_meets_the_enqueue_still_finds_the_task() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    rig.fault("hold", json!({"request": "Action.EnqueueOperation"})).await;
    let mut action = rig.script(&gate.pass(), json!({})).await;
    rig.fault("await-held", json!({})).await;
    rig.call("CancelOperation", json!({"id": action.id})).await;
    action.heartbeats(2).await;
    rig.fault("release", json!({})).await;

    let ended = action.end().await;
    assert_eq!(ended.failure(Code::Cancelled, "CANCELLED").metadata["still_running"], "false");
}

#[tokio::test]
async fn a_task_that_cannot_be_read_is_unknown_and_not_failed() {
    let (rig, gate) = (Rig::with_shop("4.0").await, Gate::new());
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    rig.fault("refuse", json!({
        "request": "Action.Actions", "message": "permission denied", "code": "unauthorized access",
    })).await;
    action
        .end()
        .await
        .failure(Code::Unknown, "OUTCOME_UNKNOWN")
        .mentions(&["permission denied", "may still be running"]);
}

#[tokio::test]
async fn a_controllers_passing_fault_loses_no_result() {
    let (rig, gate) = (Rig::with_shop("4.0").await, Gate::new());
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    rig.fault(
        "refuse",
        json!({
            "request": "Action.Actions", "message": "database is locked", "code": "", "times": 3,
        }),
    )
    .await;
    action.until("database is locked").await;
    gate.open();
    action.end().await.success();
}

#[tokio::test]
async fn a_cancel_waits_out_an_outage_and_a_refused_one_says_so() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    rig.fault("stop", json!({})).await;
    rig.call("CancelOperation", json!({"id": action.id})).await;
    action.heartbeats(5).await;
    rig.fault("start", json!({})).await;
    assert_eq!(action.end().await.task()["state"], "TASK_STATE_ABORTED");

    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    rig.fault("refuse", json!({
        "request": "Action.Cancel", "message": "changes are off", "code": "operation is blocked",
    })).await;
    rig.call("CancelOperation", json!({"id": action.id})).await;
    action
        .end()
        .await
        .failure(Code::Cancelled, "CANCELLED")
        .mentions(&["changes are off", "is still running"]);
}
