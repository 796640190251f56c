//! What a model and its applications are given: storage, spaces, constraints, keys and resources.

use serde_json::{Value, json};
use tonic::Code;

use super::Stage;
use super::units::output;
use crate::support::{assert_mentions, merged, witness};

scenarios!(
    storage_is_added_moved_and_removed,
    pools_constraints_and_keys_are_set_and_read,
    a_space_is_made_bound_to_and_removed,
    a_resource_is_attached_and_a_refresh_changes_more_than_the_charm,
);

const DISKS: &str = "storage:\n  data: {type: filesystem, multiple: {range: 0-3}}\n";
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBmaT64bwWFX9gl9ihkjkWpuURgcD42HDOtEO5FUkdpJ visitor@desk";

/// An empty model, and a way to make requests of it.
async fn empty_model(stage: &Stage, stem: &str) -> (String, impl Fn(Value) -> Value + use<>) {
    let model = stage.model_name(stem);
    stage.succeed("CreateModel", json!({"model": model})).await;
    (model.clone(), move |fields| merged(json!({"model": model}), fields))
}

fn deployment(name: &str, metadata: &str, fields: Value) -> Value {
    let source = json!({"archive": witness::charm("1", metadata)});
    merged(json!({"application": name, "source": source, "wait": {"settle": "0s"}}), fields)
}

async fn storage_is_added_moved_and_removed(stage: &Stage) {
    let (model, of) = empty_model(stage, "disks").await;
    stage.succeed("DeployApplication", of(deployment("db", DISKS, json!({})))).await;
    let [unit] = stage.units(&model, "db").await;
    let quick = |fields| of(merged(json!({"wait": {"settle": "0s"}}), fields));
    let listed = async || stage.call("ListStorage", of(json!({}))).await["storage"].take();

    let add = json!({"unit": "db/leader", "store": "data", "directive": {"pool": "lxd", "size_mib": 1024}});
    let id = stage.succeed("AddStorage", quick(add)).await["add_storage"]["ids"][0].take();
    let [found] = &listed().await.as_array().unwrap().clone()[..] else { panic!() };
    assert_eq!(
        json!([found["id"], found["unit"], found["pool"], found["raw_state"]]),
        json!([id, unit, "lxd", "attached"])
    );
    assert_eq!(json!(output(stage, &model, &unit, "storage-list").await), id);
    let status = stage.call("GetModelStatus", of(json!({"include_storage": true}))).await;
    assert_eq!(status["status"]["storage"][0]["id"], id);

    let storage = json!({"storage": id});
    let destroy = merged(storage.clone(), json!({"destroy_storage": true}));
    stage.refusal("RemoveStorage", of(destroy.clone())).await.mentions(&["detach it first"]);
    stage.succeed("DetachStorage", of(storage.clone())).await;
    assert_eq!(listed().await[0]["unit"], "");
    stage.succeed("AttachStorage", quick(merged(storage.clone(), json!({"unit": unit})))).await;
    assert_eq!(listed().await[0]["unit"], unit);
    stage.succeed("DetachStorage", of(storage.clone())).await;
    stage
        .succeed(
            "DeployApplication",
            of(deployment("heir", DISKS, json!({"attach_storage": [id]}))),
        )
        .await;
    assert_eq!(listed().await[0]["unit"], stage.units::<1>(&model, "heir").await[0]);

    stage.succeed("DetachStorage", of(storage.clone())).await;
    stage
        .refusal("RemoveStorage", of(storage.clone()))
        .await
        .is(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED");
    stage.succeed("RemoveStorage", of(destroy)).await;
    assert_eq!(listed().await, json!([]));
    stage.refusal("DetachStorage", of(storage)).await.is(Code::NotFound, "STORAGE_NOT_FOUND");
}

async fn pools_constraints_and_keys_are_set_and_read(stage: &Stage) {
    let (model, of) = empty_model(stage, "given").await;
    let pool = json!({"name": "fast", "provider": "tmpfs", "attributes": {"tier": "1"}});
    for _ in 0..2 {
        stage.succeed("CreateStoragePool", of(pool.clone())).await;
    }
    let other = merged(pool.clone(), json!({"provider": "rootfs"}));
    stage.refusal("CreateStoragePool", of(other)).await.is(Code::AlreadyExists, "POOL_EXISTS");
    assert!(
        stage.call("ListStoragePools", of(json!({}))).await["pools"]
            .as_array()
            .unwrap()
            .contains(&pool)
    );
    assert_mentions(&stage.cli_ok(&["pools", "list", &model]).await, &["tier=1"]);
    let removal = stage.start("RemoveStoragePool", of(json!({"name": "fast"}))).await.end().await;
    if stage.major_version(&model).await == 4 {
        removal.failure(Code::FailedPrecondition, "CONTROLLER_UNSUPPORTED");
    } else {
        removal.success();
    }

    stage.succeed("SetModelConstraints", of(json!({"constraints": "mem=1G cores=1"}))).await;
    assert_eq!(
        stage.call("GetModelConstraints", of(json!({}))).await["constraints"],
        "cores=1 mem=1024M"
    );
    stage.cli_ok(&["models", "set-constraints", &model, ""]).await;
    assert_eq!(stage.cli_ok(&["models", "constraints", &model]).await, "\n");
    stage
        .succeed(
            "DeployApplication",
            of(deployment("db", "", json!({"units": 0, "constraints": "cores=1"}))),
        )
        .await;
    let db = |fields| of(merged(json!({"application": "db"}), fields));
    stage.succeed("SetApplicationConstraints", db(json!({"constraints": "mem=2G"}))).await;
    let constraints =
        stage.call("GetApplicationConstraints", db(json!({}))).await["constraints"].take();
    assert!(
        constraints.as_str().unwrap().ends_with("mem=2048M")
            && !constraints.to_string().contains("cores"),
        "{constraints}"
    );

    let has_key = async || {
        stage.call("ListSshKeys", of(json!({}))).await.to_string().contains("visitor@desk")
    };
    for _ in 0..2 {
        let added = stage.succeed("AddSshKeys", of(json!({"keys": [KEY]}))).await;
        assert_eq!(
            added["add_ssh_keys"]["keys"][0]["fingerprint"],
            "SHA256:iIYCMLDcqee375g5NCzwnzbSrbsNemEf6soW3+EBYRk"
        );
    }
    assert!(has_key().await);
    stage.succeed("RemoveSshKeys", of(json!({"keys": ["visitor@desk"]}))).await;
    assert!(!has_key().await);
    stage
        .refusal("RemoveSshKeys", of(json!({"keys": [KEY]})))
        .await
        .is(Code::NotFound, "SSH_KEY_NOT_FOUND");
}

async fn a_space_is_made_bound_to_and_removed(stage: &Stage) {
    let (model, of) = empty_model(stage, "spaces").await;
    let subnet = stage.call("ListSubnets", of(json!({}))).await["subnets"][0].take();
    assert_eq!(subnet["space"], "alpha");
    let cidrs = json!([subnet["cidr"]]);
    stage.succeed("CreateSpace", of(json!({"name": "inner", "subnets": cidrs}))).await;
    stage.succeed("CreateSpace", of(json!({"name": "outer"}))).await;
    stage
        .refusal("CreateSpace", of(json!({"name": "outer"})))
        .await
        .is(Code::AlreadyExists, "SPACE_EXISTS");
    let moved = stage.succeed("MoveSubnets", of(json!({"space": "outer", "subnets": cidrs}))).await;
    assert_eq!(moved["move_subnets"]["space"], json!({"name": "outer", "subnets": cidrs}));

    let bound = |space| deployment("db", "", json!({"units": 0, "bindings": {"out": space}}));
    stage
        .refusal("DeployApplication", of(bound("absent")))
        .await
        .is(Code::NotFound, "SPACE_NOT_FOUND");
    stage.succeed("DeployApplication", of(bound("inner"))).await;
    let refused = stage.start("RemoveSpace", of(json!({"name": "inner"}))).await.end().await;
    refused
        .failure(Code::FailedPrecondition, "CONTROLLER_REFUSED")
        .mentions(&["bindings of application db"]);
    let request =
        json!({"application": "db", "bindings": {"out": "outer"}, "wait": {"settle": "0s"}});
    let bindings =
        stage.succeed("BindEndpoints", of(request)).await["bind_endpoints"]["bindings"].take();
    assert_eq!(json!([bindings["out"], bindings["in"]]), json!(["outer", "alpha"]));
    assert_mentions(
        &stage.cli_error(&["applications", "bind", &model, "db", "up=outer"]).await,
        &["KEY=VALUE: db has no endpoint"],
    );
    stage.succeed("RemoveSpace", of(json!({"name": "inner"}))).await;
    let spaces = stage.call("ListSpaces", of(json!({}))).await["spaces"].take();
    assert_eq!(
        Vec::from_iter(spaces.as_array().unwrap().iter().map(|it| &it["name"])),
        ["alpha", "outer"]
    );
}

async fn a_resource_is_attached_and_a_refresh_changes_more_than_the_charm(stage: &Stage) {
    const NOTES: &str = "resources:\n  notes: {type: file, filename: notes.txt}\n";
    let (model, of) = empty_model(stage, "notes").await;
    let notes = |data: &str| json!({"resources": {"notes": {"file": {"data": data}}}});
    let db = |fields| of(merged(json!({"application": "db", "wait": {"settle": "0s"}}), fields));
    let first = merged(notes("b25l"), json!({"base": "ubuntu@22.04"}));
    stage.succeed("DeployApplication", of(deployment("db", NOTES, first))).await;
    stage.succeed("AttachResources", db(notes("dGhyZWU="))).await;
    assert_eq!(output(stage, &model, "db/leader", "cat $(resource-get notes)").await, "three");
    let listed =
        stage.call("ListResources", of(json!({"application": "db"}))).await["resources"][0].take();
    assert_eq!(
        json!([listed["name"], listed["kind"], listed["size"]]),
        json!(["notes", "file", 5])
    );
    let unknown = json!({"resources": {"other": {"file": {"data": "b25l"}}}});
    stage.refusal("AttachResources", db(unknown)).await.mentions(&["it has: notes"]);

    let source = json!({"archive": witness::charm("2", &format!("{NOTES}{DISKS}"))});
    let more = json!({"source": source, "trust": true, "force": true, "storage": {"data": {"pool": "rootfs", "count": 1}}});
    stage.succeed("RefreshApplication", db(more)).await;
    assert_eq!(
        stage.call("GetApplicationConfig", of(json!({"application": "db"}))).await["trust"],
        true
    );
    let rebased = json!({"source": {"archive": witness::charm("3", &format!("{NOTES}{DISKS}"))}, "base": "ubuntu@24.04", "force": true});
    let series = stage.major_version(&model).await;
    if series != 3 {
        let unforced = merged(rebased.clone(), json!({"force": series == 2}));
        let ended = stage.start("RefreshApplication", db(unforced)).await.end().await;
        ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED");
    }
    if series != 2 {
        let result = stage.succeed("RefreshApplication", db(rebased)).await;
        assert_eq!(result["refresh_application"]["charm"]["base"], "ubuntu@24.04");
    }

    let manifest = "bases: [{name: ubuntu, channel: '24.04', architectures: [amd64, arm64]}]";
    let narrow = json!({"archive": crate::support::edited_charm("witness", &[("edition", "1"), ("manifest.yaml", manifest)])});
    let request = of(
        json!({"application": "old", "source": narrow, "base": "ubuntu@22.04", "units": 0, "wait": {"settle": "0s"}}),
    );
    stage.refusal("DeployApplication", request.clone()).await.mentions(&["22.04"]);
    let forced = stage.succeed("DeployApplication", merged(request, json!({"force": true}))).await;
    assert_eq!(forced["deploy_application"]["charm"]["base"], "ubuntu@22.04");
}
