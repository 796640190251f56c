//! How the server uses its connections to a controller.

use futures::future::join_all;
use serde_json::json;
use tokio::time::Instant;
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{Events, Gate, Rig, Server, edited_store, eventually, merged};

on_each_series!(
    connections_are_reused_and_closed_when_idle,
    a_facade_with_no_common_version_is_named_with_both_sides,
    the_all_watcher_is_used_only_where_it_is_offered,
);

async fn connections(rig: &Rig, counter: &str) -> u64 {
    rig.fault("stats", json!({})).await[counter].as_u64().unwrap()
}

async fn connections_are_reused_and_closed_when_idle(series: &str) {
    let rig = Rig::with_flags(series, &["--juju-idle-timeout", "4s"]).await;
    rig.install_shop().await;
    rig.script("true", json!({})).await.end().await.success();
    let opened = connections(&rig, "connections_opened").await;
    // The controller's, the model's, and the one for the model's tasks.
    assert_eq!(connections(&rig, "connections_open").await, 3);

    join_all((0..10).map(|_| async { rig.script("true", json!({})).await.end().await.success() }))
        .await;
    assert_eq!(connections(&rig, "connections_opened").await, opened);

    eventually("idle connections to close", async || {
        connections(&rig, "connections_open").await == 0
    })
    .await;
    rig.script("true", json!({})).await.end().await.success();
}

async fn a_facade_with_no_common_version_is_named_with_both_sides(series: &str) {
    let rig = Rig::new(series).await;
    rig.fault("facade-versions", json!({"facade": "ModelManager", "versions": [98, 99]})).await;
    let refusal = rig
        .refusal("Install", json!({"name": "shop", "source": {"charmhub": {"name": "db"}}}))
        .await;
    refusal.is(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED").mentions(&[
        "ModelManager",
        "[98, 99]",
        "10, 11]",
        series,
    ]);
}

#[tokio::test]
async fn the_highest_version_that_both_sides_know_is_used() {
    let rig = Rig::new("3.6").await;
    rig.fault("facade-versions", json!({"facade": "Application", "versions": [19, 20, 99]})).await;
    rig.install_shop().await;
    assert_eq!(rig.sandbox.calls("Application.Deploy")[0]["request"]["version"], 20);
}

async fn the_all_watcher_is_used_only_where_it_is_offered(series: &str) {
    let rig = Rig::new(series).await;
    rig.install(
        "shop",
        "applications: {db: {charm: db, num_units: 1}}",
        json!({"wait": {"settle": "2s"}}),
    )
    .await
    .end()
    .await
    .success();
    let watchers = usize::from(series != "4.0");
    assert_eq!(rig.sent("Client.WatchAll").len(), watchers);
    eventually("the watcher to be stopped", async || rig.sent("AllWatcher.Stop").len() == watchers)
        .await;
}

#[tokio::test]
async fn callers_who_ask_together_share_reads_that_begin_after_they_ask() {
    let rig = Rig::with_shop("4.0").await;
    rig.fault("hold", json!({"request": "Client.FullStatus"})).await;
    let early = rig.status("shop");
    let later = async {
        rig.fault("await-held", json!({})).await;
        let reads_before = rig.sent("Client.FullStatus").len();
        rig.script("status-set blocked changed", json!({})).await.end().await.success();
        rig.fault("delay", json!({"request": "Client.FullStatus", "millis": 500})).await;
        let (statuses, _) = tokio::join!(
            join_all((0..50).map(|_| rig.status("shop"))),
            rig.fault("release", json!({}))
        );
        (statuses, rig.sent("Client.FullStatus").len() - reads_before)
    };
    let (early, (later, reads)) = tokio::join!(early, later);
    assert_eq!(early["ready"], true);
    assert!(later.iter().all(|status| status["ready"] == false));
    assert!(reads <= 8, "{reads} reads for 50 callers");
}

#[tokio::test]
async fn an_unanswered_ping_replaces_the_connection() {
    let (rig, gate) = (Rig::with_flags("3.6", &["--juju-ping-interval", "1s"]).await, Gate::new());
    rig.install_shop().await;
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;

    let opened = connections(&rig, "connections_opened").await;
    rig.fault("delay", json!({"request": "Pinger.Ping", "millis": 60_000})).await;
    eventually("a new connection", async || connections(&rig, "connections_opened").await > opened)
        .await;
    gate.open();
    action.end().await.success();
}

#[tokio::test]
async fn a_dead_endpoint_is_passed_over() {
    let sandbox = Sandbox::start("3.6").await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let store = edited_store(&sandbox, |controller, _| {
        controller["api-endpoints"]
            .as_array_mut()
            .unwrap()
            .insert(0, silent.local_addr().unwrap().to_string().into());
    });
    let server = Server::start(&["--juju-data", store.path().to_str().unwrap()]).await;
    server
        .succeed(
            "Install",
            json!({"name": "shop", "source": {"charmhub": {"name": "db"}}, "wait": {"skip": true}}),
        )
        .await;
}

#[tokio::test]
async fn slow_replies_count_against_the_one_deadline() {
    let rig = Rig::with_shop("3.6").await;
    for (slow, expected) in [
        ("Action.Actions", "may still be running"),
        ("ModelManager.ListModels", "it was not started"),
    ] {
        rig.fault("delay", json!({"request": slow, "millis": 60_000})).await;
        let began = Instant::now();
        let request = merged(Rig::script_request("true"), json!({"options": {"timeout": "2s"}}));
        let refusal = match rig.open("RunAction", vec![request]).await {
            Ok(events) => Events::new(events, 0).drain().await.unwrap(),
            Err(refusal) => refusal,
        };
        refusal.is(Code::DeadlineExceeded, "TIMEOUT").mentions(&[expected]);
        assert!(began.elapsed().as_secs() < 10);
    }
}
