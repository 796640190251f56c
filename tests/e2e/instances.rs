//! Installing each kind of source, listing, and uninstalling.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tonic::Code;

use crate::support::{Gate, Rig, charm_folder, probe_bundle, zip_of_folder};

on_each_series!(
    a_bundle_of_local_and_store_charms_is_installed_as_written,
    an_uploaded_charm_is_installed_and_uninstalled,
    a_kubernetes_bundle_finds_the_kubernetes_cloud,
    a_held_instance_refuses_changes_until_a_forced_removal_takes_over,
    a_stuck_removal_says_what_remains_and_yields_to_force,
);

const PLACEHOLDER: &str = "applications: {db: {charm: db, num_units: 1}}";

async fn a_bundle_of_local_and_store_charms_is_installed_as_written(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "
        applications:
          db: {charm: ./probe, num_units: 2, options: {failures: '7', fail-in: '007'}}
          api: {charm: ./probe, scale: 1}
          certs: {charm: 'ch:certs', channel: latest/edge, revision: 52, base: ubuntu@22.04, scale: 1, trust: true}
        relations:
          - ['api:in', db]
    ";
    let refusal =
        rig.refusal("Install", json!({"name": "shop", "source": probe_bundle(bundle)})).await;
    refusal.is(Code::FailedPrecondition, "TRUST_REQUIRED").mentions(&["certs"]);
    let outcome = rig.install("shop", bundle, json!({"trust": true})).await.end().await.success();

    let certs = &outcome["install"]["charms"]["certs"];
    assert_eq!(
        [&certs["channel"], &certs["revision"], &certs["base"]],
        [&json!("latest/edge"), &json!(52), &json!("ubuntu@22.04")]
    );
    for (application, is_trusted) in [("certs", true), ("api", false), ("db", false)] {
        let request = json!({"model": "shop", "application": application});
        assert_eq!(rig.call("GetApplicationConfig", request).await["trust"], is_trusted);
    }

    let model = &rig.status("shop").await["model"];
    let units = |application: &Value| {
        (application["name"].clone(), application["units"].as_array().unwrap().len())
    };
    let units: Vec<_> = model["applications"].as_array().unwrap().iter().map(units).collect();
    assert_eq!(units, [(json!("api"), 1), (json!("certs"), 1), (json!("db"), 2)]);
    assert_eq!(model["relations"][0]["endpoints"], json!(["api:in", "db:out"]));

    let config = rig.script("config-get --format=json", json!({})).await.end().await;
    let config: Value = serde_json::from_str(config.task()["stdout"].as_str().unwrap()).unwrap();
    assert_eq!(config, json!({"failures": 7, "fail-in": "007"}));
}

async fn an_uploaded_charm_is_installed_and_uninstalled(series: &str) {
    let rig = Rig::new(series).await;
    let zip = BASE64_STANDARD.decode(zip_of_folder(&charm_folder("probe"))).unwrap();
    let sha256 = hex::encode(Sha256::digest(&zip));
    let chunks = |zip: &[u8]| {
        zip.chunks(500)
            .map(|chunk| json!({"chunk": BASE64_STANDARD.encode(chunk), "sha256": sha256}))
            .collect()
    };

    rig.try_call("UploadArtifact", chunks(&zip[1..]))
        .await
        .unwrap_err()
        .is(Code::InvalidArgument, "DIGEST_MISMATCH");
    rig.refusal("GetArtifact", json!({"sha256": sha256}))
        .await
        .is(Code::NotFound, "ARTIFACT_NOT_FOUND");
    let uploaded = rig.try_call("UploadArtifact", chunks(&zip)).await.unwrap();
    assert_eq!(uploaded["artifact"], json!({"sha256": sha256, "size": zip.len()}));

    let install = json!({
        "name": "one", "model": "admin/elsewhere", "source": {"artifact": sha256},
        "wait": {"settle": "0s"},
    });
    let instance = &rig.succeed("Install", install.clone()).await["install"]["instance"];
    assert_eq!(
        (&instance["model"], &instance["applications"]),
        (&json!("admin/elsewhere"), &json!(["probe"]))
    );
    rig.refusal("Install", install.clone()).await.is(Code::AlreadyExists, "INSTANCE_EXISTS");

    assert_eq!(rig.succeed("Uninstall", json!({"name": "one"})).await["uninstall"]["gone"], true);
    rig.refusal("GetInstanceStatus", json!({"name": "one"}))
        .await
        .is(Code::NotFound, "INSTANCE_NOT_FOUND");
    rig.succeed("Install", install).await;
}

#[tokio::test]
async fn a_bundle_archive_brings_its_own_charms() {
    let rig = Rig::new("4.0").await;
    let archive = zip_of_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop"));
    let outcome = rig
        .succeed(
            "Install",
            json!({"name": "shop", "source": {"archive": archive}, "wait": {"settle": "0s"}}),
        )
        .await;
    assert_eq!(outcome["install"]["instance"]["applications"], json!(["ledger", "storefront"]));
}

async fn a_kubernetes_bundle_finds_the_kubernetes_cloud(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "bundle: kubernetes\napplications: {db: {charm: db, scale: 2}}";
    let on =
        |cloud: &str| json!({"name": "shop", "cloud": cloud, "source": {"bundle_yaml": bundle}});
    rig.refusal("Install", on("sandbox"))
        .await
        .is(Code::FailedPrecondition, "CLOUD_UNSUITABLE")
        .mentions(&["sandbox-k8s"]);
    rig.refusal("Install", on("mars")).await.is(Code::NotFound, "CLOUD_NOT_FOUND");

    rig.install("shop", bundle, json!({})).await.end().await.success();
    let model = &rig.status("shop").await["model"];
    assert_eq!((&model["cloud"], &model["kubernetes"]), (&json!("sandbox-k8s"), &json!(true)));
}

#[tokio::test]
async fn instances_are_listed_in_pages_even_with_the_controller_down() {
    let rig = Rig::new("3.6").await;
    for name in ["ns-10", "ns-1", "ns-2"] {
        let install =
            json!({"name": name, "source": {"charmhub": {"name": "db"}}, "wait": {"skip": true}});
        rig.succeed("Install", install).await;
    }
    rig.fault("stop", json!({})).await;
    let names = |page: &Value| {
        page["instances"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Value>()
    };

    let first = rig.call("ListInstances", json!({"page_size": 2})).await;
    let second = rig
        .call("ListInstances", json!({"page_size": 2, "page_token": first["next_page_token"]}))
        .await;
    assert_eq!((names(&first), names(&second)), (json!(["ns-1", "ns-10"]), json!(["ns-2"])));
    assert_eq!(second["next_page_token"], "");
    rig.refusal("ListInstances", json!({"page_token": "bm9wZQ"}))
        .await
        .is(Code::InvalidArgument, "INVALID_FIELD");
}

#[tokio::test]
async fn an_existing_model_is_never_taken_over() {
    let rig = Rig::new("3.6").await;
    let refusal = rig
        .refusal(
            "Install",
            json!({"name": "mine", "model": "controller", "source": {"bundle_yaml": PLACEHOLDER}}),
        )
        .await;
    refusal.is(Code::AlreadyExists, "MODEL_EXISTS");

    // As when somebody makes the model between the check and the change.
    rig.fault(
        "refuse",
        json!({
            "request": "ModelManager.CreateModel", "message": "taken", "code": "already exists",
        }),
    )
    .await;
    let ended = rig.install("mine", PLACEHOLDER, json!({})).await.end().await;
    ended.failure(Code::AlreadyExists, "MODEL_EXISTS").mentions(&["Nothing was made"]);
    assert_eq!(rig.call("ListInstances", json!({})).await["instances"], json!([]));
}

async fn a_held_instance_refuses_changes_until_a_forced_removal_takes_over(series: &str) {
    let rig = Rig::new(series).await;
    rig.fault("limit-units", json!({"application": "db", "count": 0})).await;
    let mut install = rig.install("shop", PLACEHOLDER, json!({})).await;
    install.until("db: 0 of 1 units").await;

    let again = json!({"name": "shop", "source": {"bundle_yaml": PLACEHOLDER}});
    let same_model =
        json!({"name": "other", "model": "shop", "source": {"bundle_yaml": PLACEHOLDER}});
    for (rpc, request) in
        [("Install", again), ("Install", same_model), ("Uninstall", json!({"name": "shop"}))]
    {
        let refusal = rig.refusal(rpc, request).await;
        assert_eq!(
            refusal.is(Code::Aborted, "OPERATION_CONFLICT").mentions(&[&install.id]).metadata["holder"],
            install.id
        );
    }

    rig.succeed("Uninstall", json!({"name": "shop", "force": true})).await;
    install.end().await.failure(Code::Aborted, "SUPERSEDED");
    assert_eq!(rig.call("ListInstances", json!({})).await["instances"], json!([]));
}

async fn a_stuck_removal_says_what_remains_and_yields_to_force(series: &str) {
    let rig = Rig::new(series).await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 1, options: {fail-in: stop}}}";
    rig.install("shop", bundle, json!({})).await.end().await.success();

    let mut stuck = rig.start("Uninstall", json!({"name": "shop"})).await;
    stuck.until("db/0 in error (hook failed").await;
    let status = rig.status("shop").await;
    assert_eq!(
        (&status["instance"]["state"], &status["ready"]),
        (&json!("INSTANCE_STATE_UNINSTALLING"), &json!(false))
    );

    rig.succeed("Uninstall", json!({"name": "shop", "force": true})).await;
    stuck.end().await.failure(Code::Aborted, "SUPERSEDED").mentions(&["db/0"]);
}

#[tokio::test]
async fn storage_needs_a_decision_and_a_skipped_wait_keeps_the_instance() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let refusal = json!({
        "request": "ModelManager.DestroyModels", "message": "no",
        "code": "controller/model has persistent storage",
    });
    rig.fault("refuse", refusal).await;
    let ended = rig.start("Uninstall", json!({"name": "shop"})).await.end().await;
    ended.failure(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED");
    assert_eq!(rig.status("shop").await["instance"]["state"], "INSTANCE_STATE_INSTALLED");

    rig.script(&gate.pass(), json!({})).await.until("TASK_STATE_RUNNING").await;
    let skipped = rig
        .succeed(
            "Uninstall",
            json!({"name": "shop", "destroy_storage": false, "wait": {"skip": true}}),
        )
        .await;
    assert_eq!(skipped["uninstall"]["gone"], false);
    assert_eq!(rig.sent("ModelManager.DestroyModels")[1]["models"][0]["destroy-storage"], false);
    assert_eq!(rig.status("shop").await["instance"]["state"], "INSTANCE_STATE_UNINSTALLING");

    gate.open();
    assert_eq!(rig.succeed("Uninstall", json!({"name": "shop"})).await["uninstall"]["gone"], true);
}

#[tokio::test]
async fn after_a_cancel_only_the_call_in_flight_ends() {
    let rig = Rig::new("3.6").await;
    rig.fault("hold", json!({"request": "ModelManager.CreateModel"})).await;
    let mut install = rig.install("shop", PLACEHOLDER, json!({})).await;
    rig.fault("await-held", json!({})).await;
    rig.call("CancelOperation", json!({"id": install.id})).await;
    install.heartbeats(2).await;
    rig.fault("release", json!({})).await;

    install.end().await.failure(Code::Cancelled, "CANCELLED").mentions(&["uninstall shop"]);
    assert!(rig.sent("Application.DeployFromRepository").is_empty());
}

#[tokio::test]
async fn a_forced_removal_is_stored_before_it_ends_the_holder() {
    let mut rig = Rig::new("3.6").await;
    rig.fault("hold", json!({"request": "ModelManager.CreateModel"})).await;
    let install = rig.install("shop", PLACEHOLDER, json!({})).await.id;
    rig.fault("await-held", json!({})).await;
    let mut removal = rig.start("Uninstall", json!({"name": "shop", "force": true})).await;
    removal.until("held it to stop").await;
    rig.server.crash_and_restart().await;

    rig.watch(&install, 0).await.end().await.failure(Code::Aborted, "SUPERSEDED");
    rig.watch(&removal.id, 0).await.end().await.success();
    assert_eq!(rig.sent("ModelManager.DestroyModels").len(), 1);
}

#[tokio::test]
async fn an_instance_that_lacks_a_relation_is_not_ready_and_one_without_units_gets_a_warning() {
    let rig = Rig::new("4.0").await;
    rig.fault("refuse", json!({"request": "Application.AddRelation", "message": "no", "code": ""}))
        .await;
    let bundle = "applications: {a: {charm: a}, b: {charm: b}, c: {charm: c}}\nrelations: [[a, b]]";
    let ended = rig.install("shop", bundle, json!({})).await.end().await;
    ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED");
    assert!(matches!(ended.log()[..], [warning] if warning.starts_with("c gets no units")));
    assert_eq!(rig.status("shop").await["outstanding"], json!(["relation a b: absent"]));
}
