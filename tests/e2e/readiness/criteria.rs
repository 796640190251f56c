//! Waits for a field, an expression, a revision or a creation, and waits that can no longer succeed.

use serde_json::{Value, json};
use tonic::Code;

use super::site::Site;
use crate::support::assert_mentions;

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

#[tokio::test]
async fn an_expression_is_waited_for_and_a_bad_one_is_refused_or_fails_at_once() {
    let Some(site) = Site::new().await else { return };
    site.define(&site.group(), "v1", "Widget", true).await;
    let spec = json!({"spec": {"replicas": 2, "many": vec![0; 200]}});
    let path = site.make(&format!("{}/v1", site.group()), "Widget", "w", spec).await;
    let widget = &format!("widgets.{}/w", site.group());
    let asking = |source: &str| json!({"conditions": [format!("cel={source}")]});

    let mut wait = site.wait(widget, asking("status.up == spec.replicas")).await;
    wait.until("`status` is not set").await;
    site.kube.set_status(&path, json!({"up": 1})).await;
    wait.until("ExpressionFalse").await;
    site.kube.set_status(&path, json!({"up": 2})).await;
    wait.end().await.success();

    let costly = site.wait(widget, asking("spec.many.all(a, spec.many.all(b, a == b))")).await;
    costly.end().await.failure(Code::FailedPrecondition, "OBJECT_FAILED").mentions(&["iterations"]);
    let nested = "(".repeat(1000) + &")".repeat(1000);
    for (source, cause) in [("status.up = 2", "column 11"), (&nested, "not valid CEL")] {
        let refusal =
            site.refusal("Wait", json!({"targets": [site.target(widget, asking(source))]})).await;
        refusal.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&[cause]);
    }
    let many = json!({"targets": vec![site.target(widget, asking("true")); 33]});
    site.refusal("Wait", many).await.mentions(&["at most 32 expressions"]);
}

#[tokio::test]
async fn a_selector_follows_objects_that_join_and_leave_it() {
    let Some(site) = Site::new().await else { return };
    let labelled = |app| json!({"metadata": {"labels": {"app": app}}});
    let (stays, leaves) = (site.kustomization("stays").await, site.kustomization("leaves").await);
    for path in [&stays, &leaves] {
        site.kube.patch(path, labelled("web")).await;
    }
    let mut other = site.wait("kustomization/other", json!({})).await;
    other.until("NotFound").await;
    other.heartbeats(1).await;
    let mut wait = site.wait("kustomization", json!({"selector": "app=web"})).await;
    wait.until("waiting for").await;

    let joins = site.kustomization("joins").await;
    site.kube.patch(&joins, labelled("web")).await;
    site.make_ready(&stays).await;
    site.kube.patch(&leaves, labelled("db")).await;
    assert_mentions(&wait.until("no longer waited for").await.to_string(), &["/leaves"]);
    wait.heartbeats(2).await;
    site.make_ready(&joins).await;
    wait.end().await.success();
}
