//! `MachineService`.

use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::support::{SshHost, merged};

scenarios!(machines_are_made_reused_listed_and_removed);

async fn machines_are_made_reused_listed_and_removed(stage: &Stage) {
    let model = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    let request = json!({"model": model, "base": "ubuntu@22.04", "constraints": "cores=1 mem=1G"});
    if stage.call("GetModelStatus", json!({"model": model})).await["status"]["kubernetes"] == true {
        let refusal = stage.refusal("CreateMachine", request).await;
        refusal.is(Code::FailedPrecondition, "CLOUD_UNSUITABLE");
        return;
    }
    let made = &stage.succeed("CreateMachine", request).await["create_machine"];
    let machine = &made["machine"];
    assert_eq!((&made["created"], &machine["id"]), (&json!(true), &json!("1")));
    assert_eq!(
        (&machine["raw_state"], &machine["base"]),
        (&json!("started"), &json!("ubuntu@22.04"))
    );
    assert!(machine["constraints"].as_str().unwrap().contains("mem=1024M"), "{machine}");

    let reused = stage.succeed("CreateMachine", json!({"model": model, "machine": "1"})).await;
    assert_eq!(reused["create_machine"]["created"], false);
    let other_base = json!({"model": model, "machine": "1", "base": "ubuntu@20.04"});
    stage.refusal("CreateMachine", other_base).await.mentions(&["has ubuntu@22.04"]);
    let absent = stage.refusal("CreateMachine", json!({"model": model, "machine": "9"})).await;
    absent.is(Code::NotFound, "MACHINE_NOT_FOUND").mentions(&["0, 1"]);

    // Only as far as the host's key: a real controller's script must not run on this machine.
    if let Some(host) = SshHost::start().await {
        let wrong_key = json!({"host_key": host.read("etc/guest_key.pub")});
        let refusal = stage.refusal("EnrolMachine", merged(host.request(&model), wrong_key)).await;
        refusal.is(Code::FailedPrecondition, "HOST_KEY_MISMATCH").mentions(&["SHA256:"]);
        assert_eq!(host.read("etc/calls"), "");
    }

    let page = stage.call("ListMachines", json!({"model": model, "page_size": 1})).await;
    assert_eq!(page["machines"][0]["id"], "0");
    let next = json!({"model": model, "page_token": page["next_page_token"]});
    let page = stage.call("ListMachines", next).await;
    assert_eq!((&page["machines"][0]["id"], &page["next_page_token"]), (&json!("1"), &json!("")));

    let refusal =
        stage.refusal("RemoveMachines", json!({"model": model, "machines": ["1", "0"]})).await;
    refusal.is(Code::FailedPrecondition, "MACHINE_IN_USE").mentions(&["db/"]);
    stage.succeed("RemoveMachines", json!({"model": model, "machines": ["1"]})).await;
    stage
        .succeed("RemoveMachines", json!({"model": model, "machines": ["0"], "force": true}))
        .await;
    assert_eq!(stage.call("ListMachines", json!({"model": model})).await["machines"], json!([]));
}
