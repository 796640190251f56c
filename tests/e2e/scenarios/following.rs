//! What a platform keeps of its instances: labels, revisions and the feed.

use serde_json::{Value, json};

use super::Stage;
use crate::feed::Feed;
use crate::support::assert_mentions;

scenarios!(
    an_instance_is_labelled_read_back_and_followed,
    status_has_exposure_life_and_subordinates,
);

async fn an_instance_is_labelled_read_back_and_followed(stage: &Stage) {
    let features = stage.call("GetServerInfo", json!({})).await["features"].to_string();
    assert_mentions(&features, &["WatchFeed"]);
    let mut feed = Feed::open(stage, &Value::Null).await;
    let name = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    stage.succeed("SetInstanceLabels", json!({"name": name, "labels": {"tier": "db"}})).await;
    let revision = stage.call("GetRevision", json!({"name": name})).await;
    assert_mentions(revision["bundle_yaml"].as_str().unwrap(), &["db:", "num_units: 1"]);

    stage
        .succeed(
            "Exec",
            json!({"model": name, "targets": ["db"], "arguments": ["status-set", "blocked"]}),
        )
        .await;
    crate::support::eventually("the block to show", async || {
        stage.call("GetInstanceStatus", json!({"name": name})).await["ready"] == false
    })
    .await;
    let mut changes = Vec::new();
    while changes.len() < 2 {
        let instance = feed.next().await.unwrap()["readiness"].take();
        changes.extend(
            instance["readiness"]["ready"].as_bool().map(|it| (it, instance["labels"].clone())),
        );
    }
    assert_eq!(changes, [(true, json!({})), (false, json!({"tier": "db"}))]);
}

async fn status_has_exposure_life_and_subordinates(stage: &Stage) {
    let bundle = "applications: {db: {charm: ./probe, num_units: 1, expose: true}, side: {charm: ./sidekick}}\nrelations: [[db, side]]";
    let model = stage.model_with(bundle).await;
    let status = stage.call("GetModelStatus", json!({"model": model})).await["status"].take();
    let (db, side) = (&status["applications"][0], &status["applications"][1]);
    let (unit, sidekick) = (&db["units"][0], &side["units"][0]);
    assert_eq!(
        json!([db["exposed"], side["exposed"], db["life"], unit["life"], side["subordinate_to"]]),
        json!([true, false, "alive", "alive", ["db"]])
    );
    assert_eq!(
        json!([unit["subordinates"][0], sidekick["principal"]]),
        json!([sidekick["name"], unit["name"]])
    );
    // The sandbox gives machines no host names.
    if std::env::var_os("CHARMLINE_RIG").is_some() {
        let own = super::units::output(stage, &model, "db/leader", "hostname").await;
        assert_eq!(status["machines"][0]["hostname"], own);
    }
}
