//! Clouds and credentials, when things go wrong.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Rig, merged};

on_each_series!(
    lost_replies_and_crashes_double_nothing,
    a_cloud_with_models_stays_with_its_credentials
);

fn cloud() -> Value {
    json!({"name": "edge", "definition": {"type": "kubernetes", "auth_types": ["oauth2"]}})
}

fn credential() -> Value {
    json!({"cloud": "edge", "name": "key", "auth_type": "oauth2", "attributes": {"Token": "hunter2"}})
}

async fn lost_replies_and_crashes_double_nothing(series: &str) {
    let mut rig = Rig::new(series).await;
    rig.fault("hold", json!({"request": "Cloud.AddCloud"})).await;
    let id = rig.start("AddCloud", cloud()).await.id;
    rig.fault("await-held", json!({})).await;
    rig.server.crash_and_restart().await;
    assert_eq!(rig.watch(&id, 0).await.end().await.success()["add_cloud"]["created"], true);

    for lost in ["Cloud.UpdateCredentialsCheckModels", "Cloud.RemoveClouds"] {
        rig.fault("drop-reply", json!({"request": lost})).await;
    }
    rig.succeed("AddCredential", credential()).await;
    rig.succeed("RemoveCloud", json!({"name": "edge"})).await;
    assert_eq!(rig.sent("Cloud.RemoveClouds").len(), 1);
    rig.refusal("GetCloud", json!({"name": "edge"})).await.is(Code::NotFound, "CLOUD_NOT_FOUND");
}

async fn a_cloud_with_models_stays_with_its_credentials(series: &str) {
    let rig = Rig::new(series).await;
    rig.succeed("AddCloud", cloud()).await;
    rig.succeed("AddCredential", credential()).await;
    let bundle = "applications: {db: {charm: db, num_units: 1}}";
    rig.install("shop", bundle, json!({"cloud": "edge"})).await.end().await.success();
    rig.succeed("AddCredential", merged(credential(), json!({"name": "spare"}))).await;

    for (name, cause) in [("edge", "shop"), ("sandbox", "controller itself")] {
        let refusal = rig.refusal("RemoveCloud", json!({"name": name})).await;
        refusal.is(Code::FailedPrecondition, "CLOUD_IN_USE").mentions(&[cause]);
    }
    let revoking = rig.start("RemoveCredential", json!({"cloud": "edge", "name": "key"})).await;
    revoking.end().await.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED");
    let kept = rig.call("GetCloud", json!({"name": "edge"})).await;
    assert_eq!(kept["credentials"], json!(["key", "spare"]));
}

#[tokio::test]
async fn refusals_reach_the_caller_without_the_secret() {
    let rig = Rig::new("3.6").await;
    let foreign = merged(cloud(), json!({"name": "far", "definition": {"type": "vsphere"}}));
    let refused = rig.start("AddCloud", foreign.clone()).await.end().await;
    refused.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["force"]);
    rig.succeed("AddCloud", merged(foreign, json!({"force": true}))).await;

    rig.succeed("AddCloud", cloud()).await;
    let quoting =
        json!({"request": "Cloud.UpdateCredentialsCheckModels", "message": "bad hunter2"});
    rig.fault("refuse", quoting).await;
    let refused = rig.start("AddCredential", credential()).await.end().await;
    refused.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["bad [redacted]"]);
}
