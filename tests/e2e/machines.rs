//! Machines from the cloud, when something goes wrong.

use futures::future::join_all;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::Rig;

const ADD: &str = "MachineManager.AddMachines";

pub async fn rig_with_lab(series: &str) -> Rig {
    let rig = Rig::new(series).await;
    rig.succeed("CreateModel", json!({"model": "lab"})).await;
    rig
}

pub async fn machine_ids(rig: &Rig) -> Vec<Value> {
    let page = rig.call("ListMachines", json!({"model": "lab"})).await;
    page["machines"].as_array().unwrap().iter().map(|machine| machine["id"].clone()).collect()
}

#[tokio::test]
async fn lost_calls_and_a_crash_give_each_request_one_machine_of_its_own() {
    let mut rig = rig_with_lab("3.6").await;
    for fault in ["drop-reply", "drop-request", "hold"] {
        rig.fault(fault, json!({"request": ADD})).await;
    }
    let starts = (0..4).map(|_| rig.start("CreateMachine", json!({"model": "lab"})));
    let operations: Vec<String> = join_all(starts).await.into_iter().map(|it| it.id).collect();
    rig.fault("await-held", json!({})).await;
    rig.server.crash_and_restart().await;

    let mut ids = Vec::new();
    for id in operations {
        let outcome = rig.watch(&id, 0).await.end().await.success();
        ids.push(outcome["create_machine"]["machine"]["id"].clone());
    }
    ids.sort_by_key(Value::to_string);
    assert_eq!(ids, ["0", "1", "2", "3"]);
    assert_eq!(machine_ids(&rig).await, ids);
}

#[tokio::test]
async fn a_machine_that_does_not_start_fails_the_wait_with_the_cause() {
    let rig = rig_with_lab("4.0").await;
    rig.fault("hold-machines", json!({})).await;
    let request = json!({"model": "lab", "wait": {"error_grace": "0s"}});
    let mut waiting = rig.start("CreateMachine", request).await;
    assert_eq!(waiting.until("agent pending").await["progress"]["machine"]["id"], "0");
    rig.fault("fail-machines", json!({"message": "no quota"})).await;
    rig.fault("release-machines", json!({})).await;
    let ended = waiting.end().await;
    ended.failure(Code::FailedPrecondition, "MACHINE_FAILED").mentions(&["machine 0", "no quota"]);

    rig.succeed("CreateModel", json!({"model": "pods", "cloud": "sandbox-k8s"})).await;
    let refusal = rig.refusal("CreateMachine", json!({"model": "pods"})).await;
    refusal.is(Code::FailedPrecondition, "CLOUD_UNSUITABLE");
}

#[tokio::test]
async fn one_refusal_does_not_end_a_batch_of_removals() {
    let rig = rig_with_lab("2.9").await;
    join_all((0..2).map(|_| rig.succeed("CreateMachine", json!({"model": "lab"})))).await;
    let destroy = "MachineManager.DestroyMachineWithParams";
    rig.fault("refuse", json!({"request": destroy, "message": "it is locked"})).await;
    let request = json!({"model": "lab", "machines": ["0", "1"]});
    let ended = rig.start("RemoveMachines", request).await.end().await;
    let failure = ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED");
    failure.mentions(&["machine 0 stays", "it is locked", "Being removed: 1"]);
    assert_eq!(rig.sent(destroy)[1], json!({"machine-tags": ["machine-1"]}));
}
