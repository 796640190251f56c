//! Many changes to quiet models, with the default waits. Juju 4 is slowest to tell an agent of a
//! change after half a minute in which nothing happened, so here time itself is the input.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::support::witness::{self, BROKEN, assert_seen};

const MODELS: u64 = 10;
const CONFIG_CHANGES_EACH: u64 = 5;

#[tokio::test]
#[ignore = "needs a controller, and takes a quarter of an hour"]
async fn no_change_to_a_quiet_model_succeeds_early() {
    let soak =
        async |stage: &Stage| drop(join_all((0..MODELS).map(|it| one_model(stage, it))).await);
    Stage::live().await.perform(soak).await;
}

async fn one_model(stage: &Stage, number: u64) {
    let edition = |edition| {
        witness::bundle("applications: {db: {charm: ./witness, num_units: 1}}", edition, "")
    };
    let name = stage.instance_of("soak", json!({"source": edition("1")})).await;
    let rest =
        |turn: u64| tokio::time::sleep(Duration::from_secs(30 + (number * 7 + turn * 3) % 16));

    for turn in 0..CONFIG_CHANGES_EACH {
        rest(turn).await;
        let request =
            json!({"model": name, "application": "db", "config": {"value": format!("v{turn}")}});
        stage.succeed("SetApplicationConfig", request).await;
        assert_seen(stage, &name, "db", 1, &[&format!("value=v{turn}")]).await;
    }

    rest(CONFIG_CHANGES_EACH).await;
    stage.succeed("Upgrade", json!({"name": name, "source": edition("2"), "atomic": true})).await;
    assert_seen(stage, &name, "db", 1, &["edition=2"]).await;

    rest(CONFIG_CHANGES_EACH + 1).await;
    let request = json!({"name": name, "source": edition(BROKEN), "atomic": true});
    let ended = stage.start("Upgrade", request).await.end().await;
    let failure = ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    failure.mentions(&["has been changed back, and the workloads are ready"]);
    assert_seen(stage, &name, "db", 1, &["edition=2"]).await;
    let report =
        stage.succeed("RunAction", json!({"model": name, "application": "db", "action": "report"}));
    let seen = report.await["run_action"]["tasks"][0]["results"]["seen"].take();
    assert!(seen.as_str().unwrap().starts_with("edition=2 "), "{seen}");
}
