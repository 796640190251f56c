//! What a platform keeps of its instances: labels, revisions and the feed.

use serde_json::{Value, json};

use super::Stage;
use crate::feed::Feed;
use crate::support::assert_mentions;

scenarios!(an_instance_is_labelled_read_back_and_followed,);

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
