//! Destroying a controller, alone or with its cluster.

use serde_json::json;
use tonic::Code;

use super::{assert_ended, hanging};
use crate::controllers::registration;
use crate::support::sandbox::Sandbox;

#[tokio::test]
async fn models_storage_and_force_are_separate_choices() {
    let ground = ground!().with_controller().await;
    let refusal = async |changes| ground.refusal("DestroyController", ground.named(changes)).await;
    ground.succeed("CreateModel", json!({"model": "lab"})).await;
    refusal(json!({}))
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_IN_USE")
        .mentions(&["admin/lab"]);
    ground.install_shop().await;
    refusal(json!({"destroy_storage": true})).await.mentions(&["shop", "`destroy_models`"]);
    refusal(json!({"force": true})).await.is(Code::InvalidArgument, "INVALID_FIELD");
    let removal = ground.refusal("RemoveController", ground.named(json!({}))).await;
    removal.mentions(&["destroy it instead"]);

    let last_flags = || ground.runs().pop().unwrap()["arguments"].as_array().unwrap()[2..].to_vec();
    ground.script(json!({"fault": "signal"}));
    let keeping = ground.named(json!({"destroy_models": true, "destroy_storage": false}));
    let ended = ground.start("DestroyController", keeping).await.end().await;
    ended
        .failure(Code::FailedPrecondition, "TOOL_FAILED")
        .mentions(&["signal 9", "stays registered"]);
    assert_eq!(last_flags(), ["--no-prompt", "--destroy-all-models", "--release-storage"]);
    assert!(ground.namespace().await.is_some());

    ground.script(json!({}));
    let all = ground.named(json!({"destroy_models": true, "destroy_storage": true, "force": true}));
    let gone = ground.succeed("DestroyController", all).await;
    assert_eq!(
        last_flags(),
        ["--no-prompt", "--destroy-all-models", "--destroy-storage", "--force"]
    );
    assert_eq!(gone["destroy_controller"]["forgotten_instances"], json!(["shop"]));
    ground.assert_no_trace().await;
}

#[tokio::test]
async fn a_destruction_goes_on_after_a_crash_even_if_the_controller_was_registered_anew() {
    let mut ground = ground!().with_controller().await;
    let anew = registration(&ground.folder.path().join("sandbox"), &ground.name);
    ground.succeed("RegisterController", anew).await;

    ground.script(json!({"fault": "hang"}));
    let mut events = ground.start("DestroyController", ground.named(json!({}))).await;
    let processes = hanging(&mut events).await;
    ground.script(json!({}));
    ground.server.crash_and_restart().await;
    assert_ended(&processes).await;
    ground.watch(&events.id, 0).await.end().await.success();
    ground.assert_no_trace().await;
}

#[tokio::test]
async fn a_controller_that_has_left_its_cluster_is_only_forgotten() {
    let ground = ground!().with_controller().await;
    ground.kube.delete(&format!("/api/v1/namespaces/controller-{}", ground.name)).await;
    ground.succeed("DestroyController", ground.named(json!({}))).await;
    assert_eq!(ground.runs().len(), 1);
    ground.assert_no_trace().await;
}

#[tokio::test]
async fn removing_a_cluster_destroys_only_a_controller_bootstrapped_there_and_only_if_asked() {
    let ground = ground!().with_controller().await;
    let refusal = async |changes| ground.refusal("RemoveCluster", ground.named(changes)).await;
    let consent = json!({"uninstall": true, "destroy_controller": true});
    ground.install_shop().await;
    let unasked = refusal(json!({"uninstall": true, "force": true})).await;
    unasked.is(Code::FailedPrecondition, "CLUSTER_IN_USE").mentions(&["`destroy_controller`"]);

    let sandbox = Sandbox::start("3.6").await;
    ground.succeed("RegisterController", registration(sandbox.juju_data(), "foreign")).await;
    ground.add_cluster("guest", json!({"controller": ground.name})).await;
    ground.add_cluster("abroad", json!({"controller": "foreign"})).await;
    refusal(consent.clone())
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_IN_USE")
        .mentions(&["guest"]);
    for (name, controller) in [("guest", ground.name.as_str()), ("abroad", "foreign")] {
        let removed = ground
            .succeed("RemoveCluster", json!({"name": name, "destroy_controller": true}))
            .await;
        assert_eq!(removed["remove_cluster"]["destroyed_controller"], "");
        ground.call("CheckController", json!({"name": controller})).await;
    }
    ground.succeed("RemoveController", json!({"name": "foreign"})).await;
    assert_eq!(ground.runs().len(), 1);

    let removed = ground.succeed("RemoveCluster", ground.named(consent)).await;
    assert_eq!(removed["remove_cluster"]["destroyed_controller"], ground.name);
    assert_eq!(
        ground.runs()[1]["arguments"],
        json!(["destroy-controller", ground.name, "--no-prompt"])
    );
    assert_eq!(ground.call("ListClusters", json!({})).await["clusters"], json!([]));
    ground.assert_no_trace().await;
}
