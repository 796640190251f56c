//! Errors with no code, and changes that are accepted and not made.

use serde_json::json;
use tonic::Code;

use super::{ONE_UNIT, on_db, with_witness};
use crate::support::Rig;

#[tokio::test]
async fn a_model_is_made_once_through_an_aborted_transaction() {
    for takes_effect in [false, true] {
        let rig = Rig::new("3.6").await;
        let message = "failed to create new model: transaction aborted";
        let fault = json!({"request": "ModelManager.CreateModel", "message": message, "takes-effect": takes_effect});
        rig.fault("refuse", fault).await;
        rig.install_shop().await;
        assert_eq!(rig.sent("ModelManager.CreateModel").len(), if takes_effect { 1 } else { 2 });
    }
}

#[tokio::test]
async fn an_unexplained_refusal_is_waited_out_and_then_told_in_jujus_words() {
    let rig = with_witness("4.0", ONE_UNIT, "").await;
    let juju = json!({"model": "shop", "applications": [{"name": "db"}], "wait": {"settle": "0s"}});
    let wait = async |request, times| {
        let fault =
            json!({"request": request, "message": "the moon is in the way", "times": times});
        let mut wait = rig.start("Wait", json!({"targets": [{"juju": crate::support::merged(juju.clone(), json!({"wait": {"settle": "2s"}}))}]})).await;
        wait.until("readiness to hold").await;
        rig.fault("refuse", fault).await;
        rig.fault("drop-sockets", json!({})).await;
        wait.end().await
    };
    wait("Admin.Login", 3).await.success();
    wait("Client.FullStatus", 5).await.success();
    let ended = wait("Client.FullStatus", 100_000).await;
    ended
        .failure(Code::FailedPrecondition, "CONTROLLER_REFUSED")
        .mentions(&["the moon is in the way"]);
}

#[tokio::test]
async fn a_change_that_does_not_show_is_no_success() {
    let rig = with_witness("3.6", ONE_UNIT, "").await;
    rig.fault("freeze-status", json!({})).await;
    let mut request = on_db(json!({}));
    request.as_object_mut().unwrap().remove("wait");
    let exposure = rig.start("ExposeApplication", request).await;
    let install = rig.install("lab", "applications: {web: {charm: nginx}}", json!({})).await;
    for (change, missing) in [(exposure, "db as exposed"), (install, "deploy web")] {
        change.end().await.failure(Code::FailedPrecondition, "CHANGE_IGNORED").mentions(&[missing]);
    }
}
