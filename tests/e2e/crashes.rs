//! Work outlives the server, and lost replies repeat nothing.

use rustix::process::Signal;
use serde_json::json;
use tonic::Code;

use crate::support::{Gate, Rig, eventually, served_by};

on_each_series!(
    an_action_survives_a_killed_server_and_runs_once,
    an_install_survives_a_kill_at_each_change,
    an_install_survives_a_lost_request_or_reply_at_each_change,
);

const BUNDLE: &str = "
    applications: {db: {charm: ./probe, num_units: 1}, web: {charm: nginx, num_units: 1}}
    relations: [['db:out', 'web:in']]";
const CHANGES: [&str; 4] = [
    "ModelManager.CreateModel",
    "Application.Deploy",
    "Application.DeployFromRepository",
    "Application.AddRelation",
];

async fn an_action_survives_a_killed_server_and_runs_once(series: &str) {
    let (mut rig, gate) = (Rig::with_shop(series).await, Gate::new());
    let script =
        format!("action-log before; {}; action-log after; action-set answer=42", gate.pass());
    let mut action = rig.script(&script, json!({})).await;
    action.until(r#""text":"before""#).await;

    rig.server.stop(Signal::KILL).await;
    assert!(action.drain().await.is_some());
    gate.open();
    rig.server.restart().await;

    let resumed = rig.watch(&action.id, action.sequence).await.end().await;
    resumed.success();
    assert_eq!(
        (resumed.log(), &resumed.task()["results"]),
        (vec!["after"], &json!({"answer": "42"}))
    );
    assert_eq!(rig.watch(&action.id, 0).await.end().await.log(), ["before", "after"]);
    assert_eq!((gate.arrivals(), rig.sent("Action.EnqueueOperation").len()), (1, 1));
}

#[tokio::test]
async fn an_action_that_was_certainly_not_queued_is_sent_again() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    gate.open();
    let refusal = json!({
        "request": "Action.EnqueueOperation", "message": "busy", "code": "try again", "times": 2,
    });
    rig.fault("refuse", refusal).await;
    rig.script(&gate.pass(), json!({})).await.end().await.success();
    assert_eq!(gate.arrivals(), 1);
}

async fn an_install_survives_a_kill_at_each_change(series: &str) {
    let mut rig = Rig::new(series).await;
    for (number, change) in served_by(series, CHANGES).into_iter().enumerate() {
        let name = format!("shop-{number}");
        rig.fault("hold", json!({"request": change})).await;
        let id = rig.install(&name, BUNDLE, json!({})).await.id;
        rig.fault("await-held", json!({})).await;
        rig.server.crash_and_restart().await;
        rig.fault("release", json!({})).await;

        rig.watch(&id, 0).await.end().await.success();
        assert_whole(&rig, &name).await;
    }
    assert_eq!(rig.sent("ModelManager.CreateModel").len(), served_by(series, CHANGES).len());
    assert_eq!(rig.sent("Application.AddRelation").len(), served_by(series, CHANGES).len());

    rig.fault("hold", json!({"request": "ModelManager.DestroyModels"})).await;
    let id = rig.start("Uninstall", json!({"name": "shop-0"})).await.id;
    rig.fault("await-held", json!({})).await;
    rig.server.crash_and_restart().await;
    assert_eq!(rig.watch(&id, 0).await.end().await.success()["uninstall"]["gone"], true);
}

async fn an_install_survives_a_lost_request_or_reply_at_each_change(series: &str) {
    let rig = Rig::new(series).await;
    for fault in ["drop-request", "drop-reply"] {
        for change in served_by(series, CHANGES) {
            rig.fault(fault, json!({"request": change})).await;
        }
        rig.install(fault, BUNDLE, json!({})).await.end().await.success();
        assert_whole(&rig, fault).await;
    }
}

async fn assert_whole(rig: &Rig, name: &str) {
    let status = rig.status(name).await;
    let count = |list: &serde_json::Value| list.as_array().unwrap().len();
    let applications = &status["model"]["applications"];
    let counts = [
        count(applications),
        count(&applications[0]["units"]),
        count(&applications[1]["units"]),
        count(&status["model"]["relations"]),
    ];
    assert_eq!((counts, &status["ready"]), ([2, 1, 1, 1], &json!(true)), "{status}");
}

#[tokio::test]
async fn a_model_whose_creation_was_never_confirmed_can_still_be_uninstalled() {
    let rig = Rig::new("4.0").await;
    rig.fault("hold", json!({"request": "ModelManager.CreateModel"})).await;
    let ended =
        rig.install("shop", BUNDLE, json!({"options": {"timeout": "3s"}})).await.end().await;
    ended.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&["creating model admin/shop"]);

    rig.succeed("Uninstall", json!({"name": "shop"})).await;
    assert_eq!(rig.sent("ModelManager.DestroyModels").len(), 1);
}

#[tokio::test]
async fn a_deadline_and_a_cancel_hold_across_a_restart() {
    let (mut rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    rig.fault("limit-units", json!({"application": "web", "count": 0})).await;
    let mut cancelled = rig.script(&gate.pass(), json!({})).await;
    cancelled.until("TASK_STATE_RUNNING").await;
    let mut expiring = rig.install("late", BUNDLE, json!({"options": {"timeout": "5s"}})).await;
    let deadline: jiff::Timestamp =
        expiring.until("deadline").await["started"]["deadline"].as_str().unwrap().parse().unwrap();
    expiring.until("web: 0 of 1 units").await;

    rig.fault("stop", json!({})).await;
    rig.call("CancelOperation", json!({"id": cancelled.id})).await;
    rig.server.stop(Signal::KILL).await;
    rig.fault("start", json!({})).await;
    eventually("the deadline", async || jiff::Timestamp::now() > deadline).await;
    rig.server.restart().await;

    let expired = rig.watch(&expiring.id, 0).await;
    // It was waiting for web, or for the controller if it noticed the outage before it was killed.
    let outstanding = ["Outstanding: waiting for "];
    expired.end().await.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&outstanding);
    let cancelled = rig.watch(&cancelled.id, 0).await.end().await;
    cancelled.failure(Code::Cancelled, "CANCELLED");
    assert_eq!(cancelled.task()["state"], "TASK_STATE_ABORTED");
}

#[tokio::test]
async fn sigterm_ends_streams_as_unavailable_and_the_work_goes_on_later() {
    let (mut rig, gate) = (Rig::with_shop("4.0").await, Gate::new());
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;
    assert!(rig.server.stop(Signal::TERM).await.success());
    action.drain().await.unwrap().is(Code::Unavailable, "SHUTTING_DOWN");

    rig.server.restart().await;
    gate.open();
    rig.watch(&action.id, action.sequence).await.end().await.success();
    assert_eq!(gate.arrivals(), 1);
}
