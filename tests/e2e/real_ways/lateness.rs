//! Agents that hear late, and status that only seems to change.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use tonic::Code;

use super::{ONE_UNIT, of_shop, on_db, with_witness};
use crate::support::streams::until;
use crate::support::witness::{self, assert_seen};
use crate::support::{Rig, eventually, merged};

on_each_series!(
    no_change_ends_before_a_late_agent_has_seen_it,
    a_quiet_model_is_seldom_read_and_gives_no_news
);

async fn no_change_ends_before_a_late_agent_has_seen_it(series: &str) {
    let yaml = "applications: {db: {charm: ./witness, num_units: 1}, web: {charm: ./witness, num_units: 1}}";
    let rig = with_witness(series, yaml, "").await;
    let relation =
        json!({"model": "shop", "endpoints": ["db:in", "web:out"], "wait": {"settle": "0s"}});
    for (rpc, request, awaited, fact) in [
        (
            "SetApplicationConfig",
            on_db(json!({"config": {"value": "a"}})),
            "config-changed",
            "value=a",
        ),
        ("Upgrade", of_shop(witness::bundle(yaml, "2", "")), "db/0", "edition=2"),
        ("AddRelation", relation, "in-relation-created", "relations=1"),
    ] {
        rig.fault("delay-hooks", json!({"millis": 600_000})).await;
        let mut change = rig.start(rpc, request).await;
        change.until(awaited).await;
        change.heartbeats(3).await;
        rig.fault("delay-hooks", json!({"millis": 0})).await;
        change.end().await.success();
        assert_seen(&rig, "shop", "db", 1, &[fact]).await;
    }
}

#[tokio::test]
async fn a_change_whose_hook_never_comes_still_ends() {
    let rig = with_witness("4.0", ONE_UNIT, "").await;
    rig.fault("delay-hooks", json!({"millis": 600_000})).await;
    // By the time that the agent hears, the value is what it was.
    let mut change =
        rig.start("SetApplicationConfig", on_db(json!({"config": {"value": "a"}}))).await;
    change.until("yet to run config-changed").await;
    let other =
        crate::support::Server::start(&["--juju-data", rig.sandbox.juju_data().to_str().unwrap()])
            .await;
    other
        .succeed(
            "SetApplicationConfig",
            on_db(json!({"reset_keys": ["value"], "wait": {"skip": true}})),
        )
        .await;
    rig.fault("delay-hooks", json!({"millis": 0})).await;
    change.end().await.success();
}

#[tokio::test]
async fn an_error_that_a_pod_hides_fails_a_wait_and_is_rolled_back() {
    let yaml = "bundle: kubernetes\napplications: {db: {charm: ./witness, scale: 1}}";
    let rig = with_witness("4.0", yaml, "").await;
    let no_retries = json!({"model": "shop", "config": {"automatically-retry-hooks": false}});
    rig.succeed("SetModelConfig", no_retries).await;
    let broken = rig.start("Upgrade", of_shop(witness::bundle(yaml, witness::BROKEN, ""))).await;
    broken.end().await.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    rig.fault("hide-hook-errors", json!({"model": "shop"})).await;

    let db = json!({"model": "shop", "applications": [{"name": "db"}], "wait": {"settle": "0s"}});
    let waited = rig.start("Wait", json!({"targets": [{"juju": db}]})).await.end().await;
    let failure = waited.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    failure.mentions(&["db/0 looks idle", "upgrade-charm"]);

    rig.succeed("Rollback", json!({"name": "shop", "wait": {"settle": "0s"}})).await;
    assert_seen(&rig, "shop", "db", 1, &["edition=1"]).await;
}

#[tokio::test]
async fn a_hook_that_juju_will_not_retry_gets_no_default_grace() {
    let rig = Rig::with_shop("3.6").await;
    rig.succeed(
        "SetModelConfig",
        json!({"model": "shop", "config": {"automatically-retry-hooks": false}}),
    )
    .await;
    let ended = rig
        .start("SetApplicationConfig", on_db(json!({"config": {"fail-in": "config-changed"}})))
        .await;
    ended
        .end()
        .await
        .failure(Code::FailedPrecondition, "WORKLOAD_FAILED")
        .mentions(&["does not retry"]);
}

async fn a_quiet_model_is_seldom_read_and_gives_no_news(series: &str) {
    let yaml = "applications: {a: &app {charm: ./witness, num_units: 3}, b: *app, c: *app}";
    let rig = Rig::new(series).await;
    rig.succeed(
        "Install",
        merged(of_shop(witness::bundle(yaml, "1", "")), json!({"wait": {"settle": "2s"}})),
    )
    .await;
    let mut watch =
        rig.open("WatchModelStatus", vec![json!({"model": "shop"})]).await.unwrap().into_inner();
    until(&mut watch, "a/0").await;

    let readings = || rig.sent("Client.FullStatus").len();
    let (before, began) = (readings(), Instant::now());
    eventually("more readings", async || readings() >= before + 8).await;
    // A busy machine can only lengthen this.
    assert!(began.elapsed() > Duration::from_secs(1), "the polling does not slow down");
    let request = json!({"model": "shop", "application": "a", "wait": {"skip": true}, "count": 4});
    rig.succeed("ScaleApplication", request).await;
    let news = until(&mut watch, "\"applications\"").await;
    assert!(news.to_string().contains("a/3"), "news before the change: {news}");
}
