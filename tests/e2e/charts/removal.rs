//! What an uninstall or an upgrade may delete, and what it must leave.

use serde_json::json;
use tonic::Code;

use super::*;
use crate::support::assert_mentions;

#[tokio::test]
async fn storage_goes_only_when_the_caller_asks() {
    let Some(yard) = Yard::new().await else { return };
    let skip = json!({"wait": {"skip": true}});
    let set = merged(
        deployment("db"),
        json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [claim("data")]}}),
    );
    let kept = annotated(config_map("kept", ""), "helm.sh/resource-policy", "keep");
    let all = [claim("a"), claim("b"), set, kept];
    yard.install(&all, skip.clone()).await.end().await.success();
    for name in ["data-db-0", "data-other-0"] {
        let labelled = merged(claim(name), json!({"metadata": {"labels": {"app": "web"}}}));
        yard.kube.create(&yard.path("persistentvolumeclaims"), name, labelled).await;
    }
    let ended = yard.upgrade(&all[1..], skip.clone()).await.end().await;
    assert_mentions(
        &ended.log().concat(),
        &["PersistentVolumeClaim/a has left the release, and stays"],
    );
    yard.succeed("Rollback", merged(json!({"name": "web"}), skip.clone())).await;
    yard.upgrade(&all[1..], merged(skip, json!({"destroy_storage": true})))
        .await
        .end()
        .await
        .success();
    assert_eq!(yard.names("persistentvolumeclaims").await, ["b", "data-db-0", "data-other-0"]);

    let refusal = yard.refusal("Uninstall", json!({"name": "web"})).await;
    refusal
        .is(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED")
        .mentions(&["/b", "/data-db-0"]);
    yard.succeed("Uninstall", json!({"name": "web", "destroy_storage": false})).await;
    assert_eq!(yard.names("persistentvolumeclaims").await.len(), 3);
    yard.install(&all[1..], json!({"wait": {"skip": true}})).await.end().await.success();
    yard.succeed("Uninstall", json!({"name": "web", "destroy_storage": true})).await;
    assert_eq!(yard.names("persistentvolumeclaims").await, ["data-other-0"]);
    assert_eq!(yard.names("configmaps").await, ["kept"]);
}

#[tokio::test]
async fn claims_that_go_with_their_set_cannot_be_promised_to_stay() {
    let Some(yard) = Yard::new().await else { return };
    let set = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [claim("data")]}});
    let objects = [merged(deployment("db"), set)];
    yard.install(&objects, json!({"wait": {"skip": true}})).await.end().await.success();
    let uid = yard.awaited("statefulsets/db").await["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid});
    let owned = json!({"metadata": {"labels": {"app": "web"}, "ownerReferences": [owner]}});
    yard.kube
        .create(
            &yard.path("persistentvolumeclaims"),
            "data-db-0",
            merged(claim("data-db-0"), owned),
        )
        .await;
    let refusal = yard.refusal("Uninstall", json!({"name": "web", "destroy_storage": false})).await;
    refusal.is(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED").mentions(&["whenDeleted"]);
}

#[tokio::test]
async fn what_has_changed_hands_is_neither_deleted_nor_adopted() {
    let Some(yard) = Yard::new().await else { return };
    let home = object("v1", "Namespace", &yard.namespace, json!({}));
    let all = [config_map("given", ""), config_map("kept", ""), config_map("own", ""), home];
    yard.install(&all[..3], json!({})).await.end().await.success();
    yard.upgrade(&all, json!({"adopt": true})).await.end().await.success();
    for (name, key, text) in [
        ("given", "meta.helm.sh/release-name", "other"),
        ("kept", "helm.sh/resource-policy", "keep"),
    ] {
        let path = yard.path(&format!("configmaps/{name}"));
        yard.kube.patch(&path, annotated(json!({}), key, text)).await;
    }
    let ended = yard.upgrade(&all, json!({"adopt": true})).await.end().await;
    ended.failure(Code::AlreadyExists, "OBJECT_EXISTS").mentions(&["ConfigMap/given", "/other"]);
    yard.succeed("Uninstall", json!({"name": "web", "destroy_storage": true})).await;
    assert_eq!(yard.names("configmaps").await, ["given", "kept"]);
    let home = yard.kube.get(&format!("/api/v1/namespaces/{}", yard.namespace)).await;
    assert_eq!(home["status"]["phase"], "Active");
}

#[tokio::test]
async fn a_cluster_is_removed_only_with_its_charts() {
    let Some(yard) = Yard::new().await else { return };
    install_on_edge(&yard).await;
    yard.refusal("RemoveCluster", json!({"name": "edge"}))
        .await
        .is(Code::FailedPrecondition, "CLUSTER_IN_USE");
    yard.succeed("RemoveCluster", json!({"name": "edge", "uninstall": true})).await;
    assert_eq!([yard.names("configmaps").await, yard.names("secrets").await].concat(), [""; 0]);
    assert_eq!(yard.call("ListInstances", json!({})).await["instances"], json!([]));
}

#[tokio::test]
async fn the_charts_of_a_cluster_that_is_given_up_are_only_forgotten() {
    let Some(yard) = Yard::new().await else { return };
    install_on_edge(&yard).await;
    let request = json!({"name": "edge", "uninstall": true, "keep_service_account": true});
    yard.succeed("RemoveCluster", request).await;
    assert_eq!(yard.call("ListInstances", json!({})).await["instances"], json!([]));
    assert_eq!(yard.helm_history().await, ["deployed"]);
    assert_eq!(yard.names("configmaps").await, ["values"]);
}

async fn install_on_edge(yard: &Yard) {
    let kubeconfig = std::fs::read_to_string(&yard.kube.kubeconfig).unwrap();
    yard.succeed(
        "AddCluster",
        json!({"name": "edge", "kubeconfig": kubeconfig, "readiness_only": true}),
    )
    .await;
    yard.install(&[echo()], json!({"cluster": "edge"})).await.end().await.success();
}
