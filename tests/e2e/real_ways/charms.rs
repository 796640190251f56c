//! Channels, images, bases and downloads.

use serde_json::{Value, json};
use tonic::Code;

use super::{ONE_UNIT, of_shop, on_db, with_witness};
use crate::support::witness::{self, CONTAINER, assert_seen};
use crate::support::{Rig, edited_charm, merged, probe_bundle};

on_each_series!(
    a_risk_alone_means_the_default_track_and_then_the_present_one,
    an_annotation_is_removed
);

const POD: &str = "bundle: kubernetes
applications: {db: {charm: ./witness, scale: 1, resources: {image: 'registry.invalid/db:1'}}}";

async fn charm_of_db(rig: &Rig) -> Value {
    rig.status("shop").await["model"]["applications"][0]["charm"].take()
}

#[tokio::test]
async fn a_sidecar_charm_starts_with_the_callers_image_and_is_upgraded() {
    for series in ["2.9", "3.6", "4.0"] {
        let rig = with_witness(series, POD, CONTAINER).await;
        rig.succeed("Upgrade", of_shop(witness::bundle(POD, "2", CONTAINER))).await;
        rig.succeed(
            "Upgrade",
            of_shop(witness::bundle(&POD.replace("db:1", "db:2"), "2", CONTAINER)),
        )
        .await;
        assert_seen(&rig, "shop", "db", 1, &["edition=2"]).await;
    }
}

async fn a_risk_alone_means_the_default_track_and_then_the_present_one(series: &str) {
    let rig = Rig::new(series).await;
    rig.fault("publish", json!({"charm": "pg", "default-track": "14"})).await;
    let on = |risk| {
        of_shop(
            json!({"bundle_yaml": format!("applications: {{db: {{charm: pg, channel: {risk}, num_units: 1}}}}")}),
        )
    };
    rig.succeed("Install", on("stable")).await;
    assert_eq!(rig.succeed("Upgrade", on("stable")).await["upgrade"]["changes"], json!([]));
    rig.succeed("Upgrade", on("edge")).await;
    assert_eq!(charm_of_db(&rig).await["channel"], "14/edge");
}

async fn an_annotation_is_removed(series: &str) {
    let rig = with_witness(series, &ONE_UNIT.replace("1}", "1, annotations: {a: b}}"), "").await;
    rig.succeed("Upgrade", of_shop(witness::bundle(ONE_UNIT, "1", ""))).await;
    assert_eq!(rig.status("shop").await["drift"], json!([]));
}

async fn with_store_charm(series: &str, wait: Value) -> Rig {
    let rig = Rig::new(series).await;
    rig.fault("publish", json!({"charm": "pg", "revision": 1, "resources": ["blob"]})).await;
    if wait["skip"] == true {
        rig.fault("hold-downloads", json!({})).await;
    }
    rig.install("shop", "applications: {db: {charm: pg, num_units: 1}}", json!({"wait": wait}))
        .await
        .end()
        .await
        .success();
    rig.fault("publish", json!({"charm": "pg", "revision": 7, "resources": ["blob"]})).await;
    rig
}

#[tokio::test]
async fn a_refresh_waits_for_the_first_download() {
    let rig = with_store_charm("3.6", json!({"skip": true})).await;
    let mut refresh = rig.start("RefreshApplication", on_db(json!({}))).await;
    refresh.heartbeats(5).await;
    assert!(rig.sent("Application.SetCharm").is_empty());
    rig.fault("release-downloads", json!({})).await;
    assert_eq!(refresh.end().await.success()["refresh_application"]["charm"]["revision"], 7);
}

#[tokio::test]
async fn a_unit_that_is_downloading_its_new_charm_is_not_in_error() {
    let rig = with_store_charm("3.6", json!({})).await;
    rig.fault("hold-downloads", json!({})).await;
    let mut refresh =
        rig.start("RefreshApplication", on_db(json!({"wait": {"error_grace": "0s"}}))).await;
    refresh.until("resolver loop error").await;
    rig.fault("release-downloads", json!({})).await;
    refresh.end().await.success();
}

#[tokio::test]
async fn a_resource_changes_alone_with_keep_charm() {
    let rig = with_store_charm("3.6", json!({})).await;
    let request =
        on_db(json!({"resources": {"blob": {"file": {"data": "aGk="}}}, "keep_charm": true}));
    let both = rig
        .refusal("RefreshApplication", merged(request.clone(), json!({"channel": "edge"})))
        .await;
    both.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&["keep_charm"]);
    rig.succeed("RefreshApplication", request).await;
    assert_eq!(charm_of_db(&rig).await["revision"], 1);
}

#[tokio::test]
async fn a_charm_that_juju_was_cleaning_up_is_added_again() {
    let rig = with_store_charm("2.9", json!({})).await;
    rig.fault("lose-charm", json!({})).await;
    rig.succeed("RefreshApplication", on_db(json!({}))).await;
    assert_eq!(charm_of_db(&rig).await["revision"], 7);
}

#[tokio::test]
async fn a_base_comes_from_the_older_series_and_suits_the_controller() {
    let rig = Rig::new("2.9").await;
    rig.succeed(
        "Install",
        of_shop(probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}")),
    )
    .await;
    assert_eq!(charm_of_db(&rig).await["base"], "ubuntu@22.04");

    let rig = Rig::new("3.6").await;
    let metadata = "name: db\nsummary: s\ndescription: d\nseries: [focal]";
    let archive = edited_charm("probe", &[("manifest.yaml", ""), ("metadata.yaml", metadata)]);
    rig.succeed("Install", of_shop(json!({"archive": archive}))).await;
    assert_eq!(charm_of_db(&rig).await["base"], "ubuntu@20.04");
}

#[tokio::test]
async fn a_controller_with_no_upload_by_put_takes_the_charm_by_post() {
    let rig = Rig::new("3.6").await;
    rig.fault("hide-charm-put", json!({})).await;
    rig.install_shop().await;
}
