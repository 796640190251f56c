//! Waits for a field, a revision or a creation, and waits that can no longer succeed.

use serde_json::{Value, json};
use tonic::Code;

use super::site::Site;

fn pod_spec() -> Value {
    json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "example.invalid/a"}]})
}

#[tokio::test]
async fn an_old_ready_does_not_pass_for_a_new_revision_or_a_request_to_reconcile() {
    let Some(site) = Site::new().await else { return };
    let apps = site.kustomization("apps").await;
    site.make_ready(&apps).await;
    site.kube.set_status(&apps, json!({"lastAppliedRevision": "main@sha1:1111111111"})).await;
    let mut wait = site.wait("kustomization/apps", json!({"revision": "2222222"})).await;
    wait.until("it has applied main@sha1:1111111111, and not yet 2222222").await;

    let request = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "7"}}});
    site.kube.patch(&apps, request).await;
    site.kube.set_status(&apps, json!({"lastAppliedRevision": "main@sha1:2222222222"})).await;
    wait.until("ReconcileRequested").await;
    assert_eq!(
        site.check("kustomization/apps", json!({"conditions": ["Ready"]})).await["ready"],
        false
    );
    site.kube.set_status(&apps, json!({"lastHandledReconcileAt": "7"})).await;
    wait.end().await.success();
}

#[tokio::test]
async fn a_field_is_waited_for_through_a_deletion() {
    let Some(site) = Site::new().await else { return };
    let make = async |mode| {
        site.make("v1", "ConfigMap", "settings", json!({"metadata": {"labels": {"mode": mode}}}))
            .await
    };
    let mut creation = site.wait("cm/settings", json!({"exists": true})).await;
    creation.until("NotFound").await;
    let path = make("old").await;
    creation.end().await.success();

    let mut wait = site
        .wait("cm/settings", json!({"conditions": ["jsonpath={.metadata.labels.mode}=new"]}))
        .await;
    wait.until("FieldDiffers").await;
    site.kube.delete(&path).await;
    wait.until("it was deleted during the wait").await;
    make("new").await;
    wait.end().await.success();
    site.cli_ok(&["wait", "ns", "default", "kube-system", "--for", "create"]).await;
    site.cli_ok(&["wait", "ns/default", "--for=jsonpath={.status.phase}=Active"]).await;
}

#[tokio::test]
async fn a_wait_for_what_a_completed_pod_will_never_be_ends_at_once() {
    let Some(site) = Site::new().await else { return };
    let pod = site.make("v1", "Pod", "once", json!({"spec": pod_spec()})).await;
    let mut wait = site.wait("pod/once", json!({"conditions": ["Ready"]})).await;
    wait.until("VERDICT_PROGRESSING").await;
    let unready = json!({"type": "Ready", "status": "False", "reason": "PodCompleted"});
    site.kube.set_status(&pod, json!({"phase": "Succeeded", "conditions": [unready]})).await;
    wait.end()
        .await
        .failure(Code::FailedPrecondition, "OBJECT_FAILED")
        .mentions(&["run to completion"]);
    let succeeded = json!({"conditions": ["jsonpath={.status.phase}=Succeeded"]});
    site.wait("pod/once", succeeded).await.end().await.success();
}
