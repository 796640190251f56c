//! A change ends only once each unit has seen it, even with no settle period.

use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::support::merged;
use crate::support::witness::{self, BROKEN, assert_seen};

scenarios!(each_kind_of_change_is_seen_by_every_unit, a_broken_charm_is_undone_and_rolled_back);

async fn each_kind_of_change_is_seen_by_every_unit(stage: &Stage) {
    let yaml = "applications: {db: {charm: ./witness, num_units: 1}, web: {charm: ./witness, num_units: 1}}";
    let model = stage.instance_of("seen", json!({"source": witness::bundle(yaml, "1", "")})).await;
    let change = async |rpc, fields| {
        let request = json!({"model": model, "application": "db", "wait": {"settle": "0s"}});
        stage.succeed(rpc, merged(request, fields)).await
    };
    // The second time it causes no hook.
    for _ in 0..2 {
        change("SetApplicationConfig", json!({"config": {"value": "a"}})).await;
        assert_seen(stage, &model, "db", 1, &["value=a"]).await;
    }
    change("ScaleApplication", json!({"count": 2})).await;
    let status = stage.call("GetModelStatus", json!({"model": model})).await;
    let first = &status["status"]["applications"][0]["units"][0];
    assert!(first["workload"]["message"].as_str().unwrap().contains("peers=1"), "{first}");

    let source = json!({"archive": witness::charm("2", "")});
    change("RefreshApplication", json!({"source": source, "config": {"value": "b"}})).await;
    assert_seen(stage, &model, "db", 2, &["edition=2", "value=b"]).await;

    let relation =
        json!({"model": model, "endpoints": ["db:in", "web:out"], "wait": {"settle": "0s"}});
    stage.succeed("AddRelation", relation).await;
    assert_seen(stage, &model, "db", 2, &["relations=1"]).await;

    change("ScaleApplication", json!({"count": 1})).await;
    // Juju 4.0.15 tells a unit nothing of its peer's removal, and the call must end all the same.
    let facts: &[&str] = if stage.major_version(&model).await == 4 { &[] } else { &["peers=0"] };
    assert_seen(stage, &model, "db", 1, facts).await;
}

async fn a_broken_charm_is_undone_and_rolled_back(stage: &Stage) {
    let edition = |edition| {
        witness::bundle("applications: {db: {charm: ./witness, num_units: 1}}", edition, "")
    };
    let name = stage.instance_of("broken", json!({"source": edition("1")})).await;
    let wait = json!({"settle": "0s", "error_grace": "0s"});
    let break_it = async |atomic| {
        let request =
            json!({"name": name, "source": edition(BROKEN), "atomic": atomic, "wait": wait});
        stage.start("Upgrade", request).await.end().await
    };

    let ended = break_it(true).await;
    let failure = ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    failure.mentions(&["has been changed back, and the workloads are ready"]);
    assert_seen(stage, &name, "db", 1, &["edition=1"]).await;

    stage.succeed("Upgrade", json!({"name": name, "source": edition("2"), "wait": wait})).await;
    assert_seen(stage, &name, "db", 1, &["edition=2"]).await;

    break_it(false).await.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    stage.succeed("Rollback", json!({"name": name, "wait": wait})).await;
    assert_seen(stage, &name, "db", 1, &["edition=2"]).await;
}
