//! What may cut an atomic change short, and what its caller learns of the workloads.

use serde_json::{Value, json};
use tonic::Code;

use super::{SHOP, history, picture, rig_with_shop};
use crate::support::{Events, Rig, merged};

/// Starts an atomic change that waits until it is stopped.
async fn lingering(rig: &Rig, rpc: &str, request: Value) -> Events {
    let request =
        merged(json!({"name": "shop", "atomic": true, "wait": {"settle": "600s"}}), request);
    let mut events = rig.start(rpc, request).await;
    events.until("readiness to hold").await;
    events
}

fn setting(failures: u32) -> Value {
    json!({"parameters": {"db": {"config": {"failures": failures}}}})
}

#[tokio::test]
async fn a_forced_part_gives_way_to_an_atomic_upgrade() {
    let rig = rig_with_shop("3.6").await;
    let before = picture(&rig, "shop").await;
    let upgrade = lingering(&rig, "Upgrade", setting(7)).await;
    for (rpc, request) in [
        ("ScaleApplication", json!({"application": "db", "count": 0})),
        ("RemoveRelation", json!({"endpoints": ["db:out", "web:in"]})),
    ] {
        let refusal =
            rig.refusal(rpc, merged(request, json!({"model": "shop", "force": true}))).await;
        refusal.is(Code::Aborted, "OPERATION_CONFLICT").mentions(&["atomic", &upgrade.id]);
    }
    rig.call("CancelOperation", json!({"id": upgrade.id})).await;
    let ended = upgrade.end().await;
    assert_eq!(ended.failure(Code::Cancelled, "CANCELLED").metadata["ready"], "true");
    assert_eq!(picture(&rig, "shop").await, before);
}

#[tokio::test]
async fn a_forced_uninstall_ends_an_upgrade_that_is_being_undone() {
    let rig = rig_with_shop("3.6").await;
    let mut upgrade = lingering(&rig, "Upgrade", setting(7)).await;
    rig.fault("delay-hooks", json!({"millis": 600_000})).await;
    rig.call("CancelOperation", json!({"id": upgrade.id})).await;
    upgrade.until("yet to run config-changed").await;
    rig.succeed("Uninstall", json!({"name": "shop", "force": true, "wait": {"skip": true}})).await;
    let ended = upgrade.end().await;
    let failure =
        ended.failure(Code::Cancelled, "CANCELLED").mentions(&["forced removal took over"]);
    assert_eq!(failure.metadata["ready"], "unknown");
}

#[tokio::test]
async fn an_undone_upgrade_says_that_workloads_which_were_not_ready_still_are_not() {
    let rig = Rig::new("3.6").await;
    let blocked = json!({"parameters": {"db": {"config": {"on-start": "status-set blocked 'needs a disk'"}}}});
    let lenient = json!({"wait": {"accept": ["WORKLOAD_STATE_ACTIVE", "WORKLOAD_STATE_BLOCKED"]}});
    rig.install("shop", SHOP, merged(blocked, lenient.clone())).await.end().await.success();
    rig.succeed("Upgrade", json!({"name": "shop", "wait": {"skip": true}})).await;

    let upgrade = lingering(&rig, "Upgrade", merged(setting(7), lenient)).await;
    rig.call("CancelOperation", json!({"id": upgrade.id})).await;
    let ended = upgrade.end().await;
    let failure =
        ended.failure(Code::Cancelled, "CANCELLED").mentions(&["not ready", "db/0: blocked"]);
    assert_eq!(failure.metadata["ready"], "false");
}

#[tokio::test]
async fn an_atomic_rollback_is_undone_too() {
    let rig = rig_with_shop("4.0").await;
    rig.succeed("Upgrade", merged(setting(7), json!({"name": "shop", "wait": {"settle": "0s"}})))
        .await;
    let before = picture(&rig, "shop").await;
    let rollback = lingering(&rig, "Rollback", json!({})).await;
    rig.call("CancelOperation", json!({"id": rollback.id})).await;
    rollback.end().await.failure(Code::Cancelled, "CANCELLED").mentions(&["changed back"]);
    assert_eq!(
        (picture(&rig, "shop").await, &history(&rig).await[2]),
        (before, &json!("REVISION_STATE_UNDONE"))
    );
}
