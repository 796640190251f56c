//! Ready means ready: when an install's wait ends, and what it says meanwhile.

use serde_json::json;
use tokio::time::Instant;
use tonic::Code;

use crate::support::{Gate, Rig, assert_mentions};

on_each_series!(
    nothing_there_yet_is_not_ready,
    a_controller_restart_is_reported_and_survived,
    a_timeout_names_what_is_outstanding_and_harms_no_neighbour,
    hook_activity_restarts_the_settle_period,
    a_lasting_hook_error_fails_the_wait,
    the_caller_chooses_which_states_are_ready,
    a_subordinate_is_waited_for,
);

async fn nothing_there_yet_is_not_ready(series: &str) {
    let rig = Rig::new(series).await;
    let limit = async |application: &str, count: Option<u32>| {
        rig.fault("limit-units", json!({"application": application, "count": count})).await;
    };
    limit("db", Some(0)).await;
    limit("web", Some(0)).await;

    let bundle =
        "applications: {db: {charm: ./probe, num_units: 2}, web: {charm: nginx, num_units: 1}}";
    let mut install = rig.install("shop", bundle, json!({})).await;
    install.until("waiting for db: 0 of 2 units; web: 0 of 1 units").await;

    limit("db", Some(1)).await;
    let ready = install.until(r#""message":"active","pending":false"#).await;
    assert_eq!(ready["progress"]["unit"]["name"], "db/0");
    assert_eq!(ready["progress"]["unit"]["workload"]["state"], "WORKLOAD_STATE_ACTIVE");
    install.heartbeats(3).await;
    let polled = rig.call("GetOperation", json!({"id": install.id})).await;
    assert_eq!(
        polled["operation"]["outstanding_summary"],
        "waiting for db: 1 of 2 units; web: 0 of 1 units"
    );

    limit("db", None).await;
    limit("web", None).await;
    install.end().await.success();
    assert_eq!(rig.status("shop").await["ready"], true);
}

async fn a_controller_restart_is_reported_and_survived(series: &str) {
    let (rig, gate) = (Rig::new(series).await, Gate::new());
    let on_start = format!("status-set maintenance starting; {}; status-set active", gate.pass());
    let bundle = json!({
        "applications": {"db": {"charm": "./probe", "num_units": 1, "options": {"on-start": on_start}}},
    });
    let mut install = rig.install("shop", &bundle.to_string(), json!({})).await;
    install.until("maintenance (starting)").await;

    rig.fault("stop", json!({})).await;
    let outage = install.until("unavailable").await;
    assert_eq!(outage["progress"]["subject"], "controller");
    gate.open();
    install.heartbeats(3).await;
    rig.refusal("GetInstanceStatus", json!({"name": "shop"}))
        .await
        .is(Code::Unavailable, "CONTROLLER_UNREACHABLE");

    rig.fault("start", json!({})).await;
    install.until("available again").await;
    install.end().await.success();
}

#[tokio::test]
async fn readiness_from_before_an_outage_does_not_count() {
    let rig = Rig::new("4.0").await;
    let mut install = rig
        .install(
            "shop",
            "applications: {db: {charm: db, num_units: 1}}",
            json!({"wait": {"settle": "3s"}}),
        )
        .await;
    install.until("waiting for readiness to hold").await;
    rig.fault("stop", json!({})).await;
    install.until("unavailable").await;
    install.heartbeats(35).await;

    let back = Instant::now();
    rig.fault("start", json!({})).await;
    install.end().await.success();
    assert!(back.elapsed().as_secs() >= 3, "the settle period did not start again");
}

async fn a_timeout_names_what_is_outstanding_and_harms_no_neighbour(series: &str) {
    let rig = Rig::with_shop(series).await;
    let stuck = "applications: {api: {charm: ./probe, num_units: 1, options: {on-start: status-set waiting 'no disk'}}}";
    let ended =
        rig.install("stuck", stuck, json!({"options": {"timeout": "6s"}})).await.end().await;
    ended.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&[
        "after 6s",
        "api/0: waiting (no disk)",
        "uninstall stuck",
    ]);

    assert_eq!(rig.sent("ModelManager.DestroyModels").len(), 0);
    assert_eq!(rig.status("shop").await["ready"], true);
    let stuck = rig.status("stuck").await;
    assert_eq!(
        (&stuck["instance"]["state"], &stuck["ready"]),
        (&json!("INSTANCE_STATE_FAILED"), &json!(false))
    );

    rig.succeed("Uninstall", json!({"name": "stuck"})).await;
    let only_that_model = json!({
        "models": [{
            "model-tag": format!("model-{}", stuck["instance"]["model_uuid"].as_str().unwrap()),
        }],
    });
    assert_eq!(rig.sent("ModelManager.DestroyModels"), [only_that_model]);
    rig.script("true", json!({})).await.end().await.success();
}

async fn hook_activity_restarts_the_settle_period(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 1}}";
    // A settle period is no silence from the model, so the shorter progress timeout must not end it.
    let changes = json!({"wait": {"settle": "5s"}, "options": {"progress_timeout": "4s"}});
    let mut install = rig.install("shop", bundle, changes).await;
    install.until("waiting for readiness to hold for 5s").await;
    install.heartbeats(10).await;

    let disturbed = Instant::now();
    rig.script("true", json!({})).await.end().await.success();
    install.end().await.success();
    assert!(disturbed.elapsed().as_secs() >= 5);
}

async fn a_lasting_hook_error_fails_the_wait(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 1, options: {fail-in: start}}}";
    let ended =
        rig.install("shop", bundle, json!({"wait": {"error_grace": "0.5s"}})).await.end().await;
    let failure = ended
        .failure(Code::FailedPrecondition, "WORKLOAD_FAILED")
        .mentions(&["db/0", "hook failed"]);
    assert_eq!(failure.metadata["unit"], "db/0");
}

#[tokio::test]
async fn a_hook_error_that_juju_retries_away_does_not() {
    let rig = Rig::new("3.6").await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 1, options: {fail-in: start, failures: 1}}}";
    let mut install = rig.install("shop", bundle, json!({})).await;
    install.until("hook failed").await;
    install.end().await.success();
}

async fn the_caller_chooses_which_states_are_ready(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 1, options: {on-start: status-set blocked lonely}}}";
    let accept = json!({"wait": {"accept": ["WORKLOAD_STATE_ACTIVE", "WORKLOAD_STATE_BLOCKED"]}});
    rig.install("accepting", bundle, accept).await.end().await.success();
    assert_eq!(rig.status("accepting").await["ready"], true);

    rig.install("hasty", bundle, json!({"wait": {"skip": true}})).await.end().await.success();
    let hasty = rig.status("hasty").await;
    assert_eq!(hasty["ready"], false);
    assert_mentions(&hasty["outstanding"].to_string(), &["db: "]);

    let ended = rig
        .install("strict", bundle, json!({"options": {"progress_timeout": "3s"}}))
        .await
        .end()
        .await;
    ended.failure(Code::DeadlineExceeded, "NO_PROGRESS").mentions(&["db/0: blocked (lonely)"]);
}

async fn a_subordinate_is_waited_for(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 2}, agent: {charm: ./sidekick}}\nrelations: [[db, agent]]";
    let ended = rig.install("shop", bundle, json!({})).await.end().await;
    ended.success();
    for unit in ["agent/0", "agent/1"] {
        let last =
            ended.events.iter().rfind(|event| event["progress"]["subject"] == unit).expect(unit);
        assert_eq!(last["progress"]["pending"], false);
    }
}
