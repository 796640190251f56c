//! Storage goes only by the caller's decision.

use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::support::witness;

scenarios!(a_model_with_a_volume_needs_a_decision);

async fn a_model_with_a_volume_needs_a_decision(stage: &Stage) {
    let yaml = "applications: {db: {charm: ./witness, num_units: 1, storage: {data: 'lxd,64M'}}}";
    let source = witness::bundle(yaml, "1", "storage:\n  data: {type: filesystem}\n");
    let name = stage.instance_of("volume", json!({"source": source})).await;
    let uninstall = async |request| stage.start("Uninstall", request).await.end().await;

    for force in [false, true] {
        let ended = uninstall(json!({"name": name, "force": force})).await;
        ended.failure(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED");
    }
    if stage.major_version(&name).await == 4 {
        let ended = uninstall(json!({"name": name, "destroy_storage": false})).await;
        ended.failure(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED").mentions(&["data/0"]);
    }
    assert_eq!(stage.call("GetInstanceStatus", json!({"name": name})).await["ready"], true);

    // Before version 4, Juju may detach the filesystem under its unit, whose agent then fails.
    let mut gentle = stage.start("Uninstall", json!({"name": name, "destroy_storage": true})).await;
    while let Some(event) = gentle.next().await.unwrap() {
        if event.to_string().contains("its agent has failed") {
            uninstall(json!({"name": name, "destroy_storage": true, "force": true}))
                .await
                .success();
            break;
        }
    }
    let checked = stage.call("CheckModels", json!({"models": [name]})).await;
    assert_eq!(checked["missing"], json!([name]));
}
