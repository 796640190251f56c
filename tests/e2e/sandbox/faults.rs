//! The control socket's commands.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::raw::{Target, start};

const DEPLOY: &str = "Application.DeployFromRepository";

fn deployment(name: &str) -> Value {
    json!({"params": {"Args": [{"CharmName": name}]}})
}

#[tokio::test]
async fn a_dropped_reply_has_its_effect_and_a_dropped_request_has_none() {
    let (sandbox, _controller, mut model) = start("3.6").await;
    for (command, name) in [("drop-request", "lost"), ("drop-reply", "kept")] {
        sandbox.control(json!({"command": command, "request": DEPLOY})).await;
        model.send(DEPLOY, deployment(name)).await;
        assert_eq!(model.receive().await, None);
        model = model.reopened().await;
    }
    let applications = model.applications_when(|_| true).await;
    assert_eq!(Vec::from_iter(applications.as_object().unwrap().keys()), ["kept"]);
    assert_eq!(sandbox.calls(DEPLOY).len(), 1);
    let stats = sandbox.control(json!({"command": "stats"})).await;
    assert_eq!(stats["connections_opened"], 4);
}

#[tokio::test]
async fn a_call_takes_effect_though_its_caller_leaves_at_once() {
    let (_sandbox, _, mut model) = start("3.6").await;
    let mut hasty = model.reopened().await;
    hasty.send(DEPLOY, deployment("db")).await;
    drop(hasty);
    model.unit_when_idle("db/0", "active").await;
}

#[tokio::test]
async fn replies_can_be_held_delayed_and_refused() {
    let (sandbox, _, mut model) = start("3.6").await;
    sandbox.control(json!({"command": "hold", "request": DEPLOY})).await;
    let held = model.send(DEPLOY, deployment("db")).await;
    sandbox.control(json!({"command": "await-held"})).await;
    assert!(model.applications_when(|_| true).await.get("db").is_some());
    sandbox.control(json!({"command": "release"})).await;
    assert_eq!(model.receive().await.unwrap()["request-id"], held);

    let refusal = json!({
        "command": "refuse", "request": "Pinger.Ping", "message": "busy", "code": "try again", "times": 2,
    });
    sandbox.control(refusal).await;
    for code in [json!("try again"), json!("try again"), Value::Null] {
        assert_eq!(model.call("Pinger.Ping", json!({})).await["error-code"], code);
    }

    sandbox.control(json!({"command": "delay", "request": "Pinger.Ping", "millis": 200})).await;
    let sent = Instant::now();
    model.ok("Pinger.Ping", json!({})).await;
    assert!(sent.elapsed() >= Duration::from_millis(200));
}

#[tokio::test]
async fn a_restart_closes_sockets_and_keeps_the_port_the_state_and_running_actions() {
    let (sandbox, _, mut model) = start("4.0").await;
    model.deploy("probe", "probe", 1, json!({})).await;
    let folder = tempfile::tempdir().unwrap();
    let gate = folder.path().join("gate");
    let task = model.run_script(&format!("until [ -e {gate:?} ]; do sleep 0.05; done")).await;
    model.task_when(&task, "running").await;

    sandbox.control(json!({"command": "stop"})).await;
    assert_eq!(model.receive().await, None);
    let refused = Target::of(sandbox.juju_data()).dial("juju-apiserver").await.unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::ConnectionRefused);
    std::fs::write(gate, "").unwrap();

    sandbox
        .control(json!({"command": "facade-versions", "facade": "Client", "versions": [9]}))
        .await;
    sandbox.control(json!({"command": "start"})).await;
    let mut model = model.reopened().await;
    model.task_when(&task, "completed").await;
    assert_eq!(model.version_of("Client"), Some(9));
    sandbox.control(json!({"command": "drop-sockets"})).await;
    assert_eq!(model.receive().await, None);
}

#[tokio::test]
async fn leaders_units_and_status_can_be_held_back() {
    let (sandbox, _, mut model) = start("3.6").await;
    let limit =
        |count: Value| json!({"command": "limit-units", "application": "db", "count": count});
    sandbox.control(json!({"command": "hold-leaders"})).await;
    sandbox.control(limit(json!(1))).await;
    model.deploy_placeholder("db", 2).await;
    assert_eq!(model.unit_when_idle("db/0", "active").await.get("leader"), None);
    let db = json!({"tag": "application-db"});
    assert_eq!(model.ok("Application.Leader", db.clone()).await["error"]["code"], "not found");

    sandbox.control(json!({"command": "freeze-status"})).await;
    sandbox.control(json!({"command": "release-leaders"})).await;
    sandbox.control(limit(Value::Null)).await;
    assert_eq!(model.ok("Application.Leader", db).await["result"], "db/0");
    assert_eq!(model.applications_when(|_| true).await["db"]["units"].get("db/1"), None);

    sandbox.control(json!({"command": "thaw-status"})).await;
    model.unit_when_idle("db/1", "active").await;
}

#[tokio::test]
#[should_panic(expected = "Action.Enqeue")]
async fn a_fault_on_a_misspelt_method_is_refused() {
    let (sandbox, ..) = start("3.6").await;
    sandbox.control(json!({"command": "hold", "request": "Action.Enqeue"})).await;
}
