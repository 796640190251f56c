//! Making a cluster a controller's cloud.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tonic::Code;

use super::{ACCOUNTS, BINDINGS, BUNDLE, PUT_CREDENTIAL, ROLES, SECRETS, controller};
use crate::support::witness::{self, CONTAINER};
use crate::support::{Proxy, Rig, merged, probe_bundle};

on_each_series!(
    juju_gets_a_working_token_and_a_repeat_makes_no_duplicate,
    a_repeat_mends_a_damaged_cluster,
    a_failed_or_cancelled_add_removes_what_it_made_and_no_more,
    an_add_survives_a_kill_or_a_lost_message_at_each_change,
    a_name_that_means_something_else_is_refused,
    models_on_a_cluster_get_its_credential_and_storage,
);

const CHANGES: [&str; 2] = ["Cloud.AddCloud", PUT_CREDENTIAL];

async fn juju_gets_a_working_token_and_a_repeat_makes_no_duplicate(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    let cloud = site.add_to(&rig).await;
    let objects = site.objects().await;
    assert_eq!((objects.len(), &cloud["controller"]), (4, &json!("sandbox")));
    site.assert_juju_has_full_access(&rig).await;
    let credential = &rig.sent(PUT_CREDENTIAL)[0]["credentials"][0]["credential"];
    assert_eq!(credential["auth-type"], "oauth2");
    let id = credential["attrs"]["rbac-id"].as_str().unwrap();
    assert_eq!(cloud["service_account"], format!("juju-credential-{id}"));

    assert_eq!(site.add_to(&rig).await["service_account"], cloud["service_account"]);
    assert_eq!((site.objects().await, rig.sent("Cloud.AddCloud").len()), (objects, 1));
    assert_eq!(rig.sent(PUT_CREDENTIAL)[0], rig.sent(PUT_CREDENTIAL)[1]);
}

async fn a_repeat_mends_a_damaged_cluster(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    let cloud = site.add_to(&rig).await;
    let path = |collection| format!("{collection}/{}", cloud["service_account"].as_str().unwrap());

    let spoilt = BASE64_STANDARD.encode("spoilt");
    site.kube.patch(&path(SECRETS), json!({"data": {"token": spoilt}})).await;
    site.kube.patch(&path(ROLES), json!({"rules": []})).await;
    let original = site.cloud(&rig).await.unwrap();
    let changed = merged(original.clone(), json!({"ca-certificates": []}));
    let update = json!({"clouds": [{"name": site.name, "cloud": changed}]});
    controller(&rig).await.ok("Cloud.UpdateCloud", update).await;
    site.add_to(&rig).await;
    assert_eq!(site.cloud(&rig).await, Some(original));
    site.assert_juju_has_full_access(&rig).await;

    let token = rig.sent(PUT_CREDENTIAL).pop();
    site.kube.delete(&path(ACCOUNTS)).await;
    site.kube.delete(&path(BINDINGS)).await;
    site.add_to(&rig).await;
    assert_ne!(rig.sent(PUT_CREDENTIAL).pop(), token);
    site.assert_juju_has_full_access(&rig).await;
}

async fn a_failed_or_cancelled_add_removes_what_it_made_and_no_more(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    let fail_at = async |request: &str| {
        rig.fault("refuse", json!({"request": request, "message": "not today", "code": ""})).await;
        let ended = rig.start("AddCluster", site.request(json!({}))).await.end().await;
        ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["not today"]);
    };
    for request in CHANGES {
        fail_at(request).await;
        site.assert_no_trace(&rig).await;
    }

    rig.fault("hold", json!({"request": "Cloud.AddCloud"})).await;
    let adding = rig.start("AddCluster", site.request(json!({}))).await;
    rig.fault("await-held", json!({})).await;
    assert_eq!(site.state(&rig).await, "CLUSTER_STATE_ADDING");
    rig.call("CancelOperation", json!({"id": adding.id})).await;
    rig.fault("release", json!({})).await;
    adding.end().await.failure(Code::Cancelled, "CANCELLED");
    site.assert_no_trace(&rig).await;

    let account = site.add_to(&rig).await["service_account"].take();
    site.kube.delete(&format!("{BINDINGS}/{}", account.as_str().unwrap())).await;
    let earlier = site.objects().await;
    fail_at(PUT_CREDENTIAL).await;
    assert_eq!(site.objects().await, earlier);
    assert!(site.cloud(&rig).await.is_some());
    assert_eq!(site.state(&rig).await, "CLUSTER_STATE_ADDED");
}

async fn an_add_survives_a_kill_or_a_lost_message_at_each_change(series: &str) {
    let (site, mut rig) = (site!(), Rig::new(series).await);
    for request in CHANGES {
        for fault in ["hold", "drop-reply", "drop-request"] {
            let before = rig.sent("Cloud.AddCloud").len();
            rig.fault(fault, json!({"request": request})).await;
            let id = rig.start("AddCluster", site.request(json!({}))).await.id;
            if fault == "hold" {
                rig.fault("await-held", json!({})).await;
                rig.server.crash_and_restart().await;
                rig.fault("release", json!({})).await;
            }
            rig.watch(&id, 0).await.end().await.success();
            assert_eq!(rig.sent("Cloud.AddCloud").len(), before + 1, "{fault} of {request}");
            assert_eq!(site.objects().await.len(), 4);
            site.assert_juju_has_full_access(&rig).await;
            rig.succeed("RemoveCluster", site.named()).await;
        }
    }
}

async fn a_name_that_means_something_else_is_refused(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    let cloud = json!({
        "type": "kubernetes", "auth-types": ["oauth2"], "host-cloud-region": "other",
        "endpoint": site.endpoint(),
    });
    let theirs = json!({"name": site.name, "cloud": cloud});
    controller(&rig).await.ok("Cloud.AddCloud", theirs).await;
    for name in ["sandbox", &site.name] {
        let refusal = rig.refusal("AddCluster", site.request(json!({"name": name}))).await;
        refusal.is(Code::AlreadyExists, "CLOUD_EXISTS");
    }

    rig.succeed("AddCluster", site.request(json!({"readiness_only": true}))).await;
    let elsewhere = site.request_as(json!({"endpoint": "https://localhost:1", "token": "t"}));
    let refusal = rig.refusal("AddCluster", elsewhere).await;
    refusal.is(Code::AlreadyExists, "CLUSTER_EXISTS").mentions(&[&site.endpoint()]);
    rig.succeed("RemoveCluster", site.named()).await;
    assert!(site.objects().await.is_empty() && site.cloud(&rig).await.is_some());
}

async fn models_on_a_cluster_get_its_credential_and_storage(series: &str) {
    let (site, rig) = (site!(), Rig::new(series).await);
    let install = json!({"name": "early", "source": probe_bundle(BUNDLE), "cluster": site.name});
    rig.refusal("Install", install.clone()).await.is(Code::NotFound, "CLUSTER_NOT_FOUND");
    rig.succeed("AddCluster", site.request(json!({"readiness_only": true}))).await;
    rig.refusal("Install", install).await.is(Code::FailedPrecondition, "CLOUD_UNSUITABLE");

    let request = site.request(json!({"storage_class": site.name}));
    let refusal = rig.refusal("AddCluster", request.clone()).await;
    assert_eq!(refusal.field.as_deref(), Some("storage_class"));
    let class = json!({"provisioner": "example.com/disk"});
    site.kube.create("/apis/storage.k8s.io/v1/storageclasses", &site.name, class).await;
    rig.succeed("AddCluster", request).await;
    let defaults = &rig.sent("Cloud.AddCloud")[0]["cloud"]["config"];
    assert_eq!(defaults, &json!({"workload-storage": site.name, "operator-storage": site.name}));
    assert_eq!(site.add_to(&rig).await["storage_class"], site.name);

    for field in ["cluster", "cloud"] {
        let outcome = rig.install(field, BUNDLE, json!({field: site.name})).await.end().await;
        assert_eq!(outcome.success()["install"]["instance"]["cluster"], site.name);
        let model = rig.sent("ModelManager.CreateModel").pop().unwrap();
        assert_eq!(model["credential"], format!("cloudcred-{0}_admin_cred-{0}", site.name));
        assert_eq!(model["config"]["storage-default-block-source"], "kubernetes");
        assert_eq!(model["config"]["storage-default-filesystem-source"], "kubernetes");
        assert_eq!(model["config"]["workload-storage"], site.name);
    }

    let yaml = "bundle: kubernetes
applications: {db: {charm: ./witness, scale: 1, resources: {image: 'example.com/db:1'}}}";
    let metadata = format!("{CONTAINER}storage:\n  data: {{type: filesystem}}\n");
    let source = witness::bundle(yaml, "1", &metadata);
    let request =
        json!({"name": "stored", "cluster": site.name, "source": source, "wait": {"settle": "0s"}});
    rig.succeed("Install", request).await;
    let volumes = rig.fault("volumes", json!({"model": "stored"})).await;
    assert_eq!(volumes["classes"], json!({"data/0": site.name}));
}

#[tokio::test]
async fn an_add_that_cannot_clean_up_in_time_stays_on_record_and_is_mended() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    rig.fault("hold", json!({"request": "Cloud.AddCloud"})).await;
    let request = site.request(json!({"options": {"progress_timeout": "5s"}}));
    let adding = rig.start("AddCluster", request).await;
    rig.fault("await-held", json!({})).await;
    rig.fault("stop", json!({})).await;
    let ended = adding.end().await;
    ended.failure(Code::DeadlineExceeded, "NO_PROGRESS").mentions(&["may remain"]);
    assert_eq!(site.state(&rig).await, "CLUSTER_STATE_INCOMPLETE");

    rig.fault("start", json!({})).await;
    site.add_to(&rig).await;
    assert_eq!((site.objects().await.len(), rig.sent("Cloud.AddCloud").len()), (4, 1));
    site.assert_juju_has_full_access(&rig).await;
}

#[tokio::test]
async fn an_add_waits_out_an_api_server_that_goes_away() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    let upstream = site.endpoint().replace("https://", "");
    let proxy = Proxy::to(&upstream).await;
    let kubeconfig = site.kube.kubeconfig_json().to_string().replace(&upstream, &proxy.address);
    let request = site.request(json!({"kubeconfig": kubeconfig}));

    // The plan has logged in by the time that it asks for the cloud.
    rig.fault("hold", json!({"request": "Cloud.Cloud"})).await;
    let (mut adding, ()) = tokio::join!(rig.start("AddCluster", request), async {
        rig.fault("await-held", json!({})).await;
        proxy.redirect("127.0.0.1:0");
        rig.fault("release", json!({})).await;
    });
    adding.until("cannot reach the API server").await;
    proxy.redirect(&upstream);
    adding.end().await.success();
    site.assert_juju_has_full_access(&rig).await;
}

#[tokio::test]
async fn only_an_administrator_can_add_a_cluster_to_a_controller() {
    let (site, rig) = (site!(), Rig::new("3.6").await);
    let request = site.request_as(json!({"token": site.powerless_token().await}));
    let refusal =
        rig.refusal("AddCluster", merged(request, json!({"readiness_only": false}))).await;
    refusal.is(Code::PermissionDenied, "CLUSTER_FORBIDDEN");
    site.assert_no_trace(&rig).await;
}
