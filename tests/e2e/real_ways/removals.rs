//! Gone means absent from the listing, and storage goes only by decision.

use serde_json::json;
use tonic::Code;

use super::{ONE_UNIT, of_shop, on_db, with_witness};
use crate::sandbox::raw::Target;
use crate::support::streams::{end_of, until};
use crate::support::witness::{self, BROKEN};
use crate::support::{Rig, Server};

on_each_series!(
    a_volume_is_deleted_only_when_the_caller_says_so,
    a_forced_scale_removes_a_pod_whose_hooks_fail
);

const STORE: &str = "storage:\n  data: {type: filesystem}\n";

async fn a_volume_is_deleted_only_when_the_caller_says_so(series: &str) {
    let yaml = "applications: {db: {charm: ./witness, num_units: 2, storage: {data: 'ssd,1G'}}}";
    let rig = with_witness(series, yaml, STORE).await;
    let volumes = async || rig.fault("volumes", json!({"model": "shop"})).await["volumes"].take();
    rig.succeed("ScaleApplication", on_db(json!({"count": 1}))).await;
    rig.succeed("DestroyApplication", on_db(json!({}))).await;
    let kept = json!({"data/0": "detached", "data/1": "detached"});
    assert_eq!(volumes().await, kept);

    let release =
        rig.start("Uninstall", json!({"name": "shop", "destroy_storage": false})).await.end().await;
    if series == "4.0" {
        release
            .failure(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED")
            .mentions(&["data/0, data/1"]);
        assert_eq!(volumes().await, kept);
        rig.succeed("Uninstall", json!({"name": "shop", "destroy_storage": true})).await;
        assert_eq!(volumes().await, json!({"data/0": "deleted", "data/1": "deleted"}));
    } else {
        release.success();
        assert_eq!(volumes().await, json!({"data/0": "released", "data/1": "released"}));
    }
}

#[tokio::test]
async fn storage_that_juju_4_never_detaches_is_named_and_yields_to_force() {
    let yaml = "applications: {db: {charm: ./witness, num_units: 2, storage: {data: 'ssd,1G'}}}";
    let rig = with_witness("4.0", yaml, STORE).await;
    rig.succeed("ScaleApplication", on_db(json!({"count": 1}))).await;
    rig.fault("strand-storage", json!({"model": "shop"})).await;

    let mut gentle = rig.start("Uninstall", json!({"name": "shop", "destroy_storage": true})).await;
    gentle.until("storage data/1 attached (its unit has gone, so it may need `force`)").await;
    rig.succeed("Uninstall", json!({"name": "shop", "destroy_storage": true, "force": true})).await;
    gentle.end().await.failure(Code::Aborted, "SUPERSEDED");
}

#[tokio::test]
async fn a_watch_ends_when_somebody_else_destroys_its_model_on_juju_4() {
    let rig = with_witness("4.0", ONE_UNIT, "").await;
    let mut watch =
        rig.open("WatchModelStatus", vec![json!({"model": "shop"})]).await.unwrap().into_inner();
    until(&mut watch, "db/0").await;
    let other = Server::start(&["--juju-data", rig.sandbox.juju_data().to_str().unwrap()]).await;
    other.succeed("DestroyModel", json!({"model": "shop"})).await;
    assert_eq!(end_of(&mut watch).await.code(), Code::NotFound);
}

#[tokio::test]
async fn storage_that_is_part_of_a_machine_needs_no_decision() {
    let yaml = "applications: {db: {charm: ./witness, num_units: 1, storage: {data: 'rootfs,1G'}}}";
    with_witness("4.0", yaml, STORE).await.succeed("Uninstall", json!({"name": "shop"})).await;
}

async fn a_forced_scale_removes_a_pod_whose_hooks_fail(series: &str) {
    let yaml = "bundle: kubernetes\napplications: {db: {charm: ./witness, scale: 1}}";
    let rig = with_witness(series, yaml, "").await;
    let mut broken = of_shop(witness::bundle(yaml, BROKEN, ""));
    broken["wait"]["error_grace"] = "0s".into();
    rig.start("Upgrade", broken)
        .await
        .end()
        .await
        .failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    let scaled = rig.succeed("ScaleApplication", on_db(json!({"count": 0, "force": true}))).await;
    assert_eq!(scaled["scale_application"]["removed"], json!(["db/0"]));
}

#[tokio::test]
async fn a_dead_model_is_not_gone_while_it_is_listed() {
    for series in ["2.9", "3.6", "4.0"] {
        let rig = Rig::new(series).await;
        rig.succeed("CreateModel", json!({"model": "lab"})).await;
        rig.fault("hold-dead-model", json!({"model": "lab"})).await;
        let mut destruction = rig.start("DestroyModel", json!({"model": "lab"})).await;
        destruction.until("waiting for model admin/lab to go").await;
        destruction.heartbeats(3).await;
        rig.fault("release-dead-model", json!({"model": "lab"})).await;
        destruction.end().await.success();
    }
}

#[tokio::test]
async fn a_name_means_the_living_model_and_not_its_dead_namesake() {
    let rig = Rig::new("2.9").await;
    rig.succeed("CreateModel", json!({"model": "lab"})).await;
    rig.fault("hold-dead-model", json!({"model": "lab"})).await;
    rig.succeed("DestroyModel", json!({"model": "lab", "wait": {"skip": true}})).await;
    let mut controller = Target::of(rig.sandbox.juju_data()).log_in("/api").await;
    let successor = controller.new_model(json!({"name": "lab"})).await.model_uuid();

    rig.succeed("DestroyModel", json!({"model": "lab", "wait": {"skip": true}})).await;
    let destroyed = rig.sent("ModelManager.DestroyModels").pop().unwrap();
    assert_eq!(destroyed["models"][0]["model-tag"], format!("model-{successor}"));
}

#[tokio::test]
async fn a_secret_is_removed_once_its_name_is_free() {
    let rig = Rig::with_shop("4.0").await;
    let secret = json!({"model": "shop", "name": "login", "content": {"text": {"password": "x"}}});
    rig.succeed("CreateSecret", secret.clone()).await;
    rig.fault("hold-secret-removals", json!({})).await;
    let mut removal = rig.start("RemoveSecret", json!({"model": "shop", "secret": "login"})).await;
    removal.until("to go").await;
    rig.fault("release-secret-removals", json!({})).await;
    removal.end().await.success();
    rig.succeed("CreateSecret", secret).await;
}
