//! Taking a cluster away again.

use serde_json::json;
use tonic::Code;

use super::{ACCOUNTS, BUNDLE, controller};
use crate::controllers::registration;
use crate::support::{Proxy, Rig, merged};

on_each_series!(
    instances_keep_a_cluster_unless_they_are_to_be_uninstalled,
    a_held_instance_yields_only_to_force,
    a_failed_step_fails_the_removal_and_a_repeat_finishes_it,
    a_removal_survives_a_kill_or_a_lost_reply_at_each_change,
);

const REVOKE: &str = "Cloud.RevokeCredentialsCheckModels";
const DESTROY: &str = "ModelManager.DestroyModels";

async fn instances_keep_a_cluster_unless_they_are_to_be_uninstalled(series: &str) {
    let (site, rig) = (site!(), Rig::with_shop(series).await);
    let labels = json!({"metadata": {"labels": {"juju-credential": "theirs"}}});
    let theirs =
        site.kube.create(ACCOUNTS, &format!("juju-credential-{}", site.name), labels).await;
    site.add_to(&rig).await;
    for name in ["one", "two"] {
        rig.install(name, BUNDLE, json!({"cluster": site.name})).await.end().await.success();
    }
    let refusal = rig.refusal("RemoveCluster", site.named()).await;
    refusal.is(Code::FailedPrecondition, "CLUSTER_IN_USE").mentions(&["(one, two)"]);
    let forced = rig.refusal("RemoveCluster", merged(site.named(), json!({"force": true}))).await;
    assert_eq!(forced.field.as_deref(), Some("force"));

    rig.cli_ok(&["cluster", "remove", &site.name, "--uninstall", "--release-storage"]).await;
    site.assert_no_trace(&rig).await;
    assert_eq!(rig.sent(DESTROY).len(), 2);
    for sent in rig.sent(DESTROY) {
        let model = &sent["models"][0];
        assert!(model["force"].is_null() && model["destroy-storage"] == false, "{model}");
    }
    assert_eq!(rig.status("shop").await["ready"], true);
    assert_eq!(site.kube.get(&theirs).await["kind"], "ServiceAccount");
    rig.refusal("RemoveCluster", site.named()).await.is(Code::NotFound, "CLUSTER_NOT_FOUND");
}

async fn a_held_instance_yields_only_to_force(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    site.add_to(&rig).await;
    let slow = json!({"cluster": site.name, "wait": {"settle": "3600s"}});
    let mut installing = rig.install("slow", BUNDLE, slow).await;
    installing.until("db/0").await;

    let request = merged(site.named(), json!({"uninstall": true}));
    let refusal = rig.refusal("RemoveCluster", request.clone()).await;
    assert_eq!(refusal.is(Code::Aborted, "OPERATION_CONFLICT").metadata["holder"], installing.id);
    rig.succeed("RemoveCluster", merged(request, json!({"force": true}))).await;
    installing.end().await.failure(Code::Aborted, "SUPERSEDED");
    assert!(rig.sent(DESTROY)[0]["models"][0]["destroy-storage"].is_null());
    site.assert_no_trace(&rig).await;
}

async fn a_failed_step_fails_the_removal_and_a_repeat_finishes_it(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    site.add_to(&rig).await;
    rig.install("one", BUNDLE, json!({"cluster": site.name})).await.end().await.success();
    let request = merged(site.named(), json!({"uninstall": true}));
    for (method, code, reason, state) in [
        (DESTROY, "model has persistent storage", "STORAGE_DECISION_REQUIRED", "ADDED"),
        (REVOKE, "", "CONTROLLER_REFUSED", "ADDED"),
        ("Cloud.RemoveClouds", "", "CONTROLLER_REFUSED", "INCOMPLETE"),
    ] {
        rig.fault("refuse", json!({"request": method, "message": "no", "code": code})).await;
        let ended = rig.start("RemoveCluster", request.clone()).await.end().await;
        ended.failure(Code::FailedPrecondition, reason);
        assert_eq!(site.state(&rig).await, format!("CLUSTER_STATE_{state}"));
        assert_eq!(site.objects().await.len(), 4);
    }
    rig.succeed("RemoveCluster", request).await;
    site.assert_no_trace(&rig).await;
}

async fn a_removal_survives_a_kill_or_a_lost_reply_at_each_change(series: &str) {
    let (site, mut rig) = (site!(), Rig::new(series).await);
    for request in [DESTROY, REVOKE, "Cloud.RemoveClouds"] {
        for fault in ["hold", "drop-reply"] {
            site.add_to(&rig).await;
            rig.install("one", BUNDLE, json!({"cluster": site.name})).await.end().await.success();
            rig.fault(fault, json!({"request": request})).await;
            let removal = merged(site.named(), json!({"uninstall": true}));
            let id = rig.start("RemoveCluster", removal).await.id;
            if fault == "hold" {
                rig.fault("await-held", json!({})).await;
                rig.server.crash_and_restart().await;
                rig.fault("release", json!({})).await;
            }
            rig.watch(&id, 0).await.end().await.success();
            site.assert_no_trace(&rig).await;
        }
    }
}

#[tokio::test]
async fn cancelling_a_removal_cancels_its_uninstalls() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    site.add_to(&rig).await;
    rig.install("one", BUNDLE, json!({"cluster": site.name})).await.end().await.success();
    let busy = json!({"request": DESTROY, "message": "busy", "code": "try again", "times": 1000});
    rig.fault("refuse", busy).await;
    let request = merged(site.named(), json!({"uninstall": true}));
    let mut removing = rig.start("RemoveCluster", request).await;
    let event = removing.until("Uninstall is running").await;
    let uninstall = event["progress"]["message"].as_str().unwrap().rsplit(' ').next().unwrap();

    rig.call("CancelOperation", json!({"id": removing.id})).await;
    removing.end().await.failure(Code::Cancelled, "CANCELLED");
    rig.watch(uninstall, 0).await.end().await.failure(Code::Cancelled, "CANCELLED");
    assert_eq!(site.state(&rig).await, "CLUSTER_STATE_ADDED");
}

#[tokio::test]
async fn a_cloud_that_is_now_another_and_a_cluster_that_is_gone_are_left_alone() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    let upstream = site.endpoint().replace("https://", "");
    let proxy = Proxy::to(&upstream).await;
    let kubeconfig = site.kube.kubeconfig_json().to_string().replace(&upstream, &proxy.address);
    rig.succeed("AddCluster", site.request(json!({"kubeconfig": kubeconfig}))).await;
    drop(proxy);
    let other = merged(site.cloud(&rig).await.unwrap(), json!({"endpoint": site.endpoint()}));
    let update = json!({"clouds": [{"name": site.name, "cloud": other}]});
    controller(&rig).await.ok("Cloud.UpdateCloud", update).await;

    let refusal = rig.refusal("RemoveCluster", site.named()).await;
    refusal.is(Code::Unavailable, "CLUSTER_UNREACHABLE").mentions(&["keep_service_account"]);
    let request = merged(site.named(), json!({"keep_service_account": true}));
    let ended = rig.start("RemoveCluster", request).await.end().await;
    ended.success();
    assert_eq!((ended.log().len(), site.objects().await.len()), (2, 4));
    assert!(site.cloud(&rig).await.is_some());
}

#[tokio::test]
async fn a_clusters_cloud_and_controller_are_not_removed_from_under_it() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    rig.succeed("RegisterController", registration(rig.sandbox.juju_data(), "lab")).await;
    let added = rig.succeed("AddCluster", site.request(json!({"controller": "lab"}))).await;
    let credential = &added["add_cluster"]["cluster"]["cloud"]["credential"];
    let cloud = json!({"controller": "lab", "name": site.name});
    assert_eq!(rig.call("GetCloud", cloud.clone()).await["cloud"]["is_cluster"], true);
    rig.refusal("RemoveCloud", cloud).await.is(Code::FailedPrecondition, "CLOUD_IN_USE");
    rig.refusal(
        "RemoveCredential",
        json!({"controller": "lab", "cloud": site.name, "name": credential}),
    )
    .await
    .is(Code::FailedPrecondition, "CLOUD_IN_USE");
    rig.refusal("RemoveController", json!({"name": "lab"}))
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_IN_USE")
        .mentions(&[&site.name]);

    rig.succeed("RemoveController", json!({"name": "lab", "force": true})).await;
    assert!(rig.call("GetCluster", site.named()).await["cluster"]["cloud"].is_null());
    rig.succeed("RemoveCluster", site.named()).await;
}
