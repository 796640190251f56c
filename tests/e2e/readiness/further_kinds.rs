//! The rules for Argo, Gateway API, snapshots and Jobs, and the operator's own, on an API server.

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tonic::Code;

use super::site::Site;
use crate::support::{assert_mentions, charmline};

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "observedGeneration": 1})
}

#[tokio::test]
async fn a_contrary_status_keeps_a_wait_from_passing() {
    let Some(site) = Site::new().await else { return };
    let application = |revision| json!({"health": {"status": "Healthy"}, "sync": {"status": "Synced", "revision": revision}});
    let route = |accepted| json!({"parents": [{"conditions": [condition("Accepted", accepted), condition("ResolvedRefs", "True")]}]});
    let rollout = |phase| json!({"phase": phase, "observedGeneration": "1", "conditions": [condition("Available", "True")]});
    for (group, kind, asked, before, after) in [
        ("argoproj.io", "Rollout", json!({}), rollout("Progressing"), rollout("Healthy")),
        (
            "argoproj.io",
            "Workflow",
            json!({}),
            json!({"phase": "Running"}),
            json!({"phase": "Succeeded"}),
        ),
        (
            "argoproj.io",
            "Application",
            json!({"revision": "2222222"}),
            application("1111111111"),
            application("2222222222"),
        ),
        ("gateway.networking.k8s.io", "HTTPRoute", json!({}), route("False"), route("True")),
        (
            "snapshot.storage.k8s.io",
            "VolumeSnapshot",
            json!({}),
            json!({"readyToUse": false}),
            json!({"readyToUse": true}),
        ),
    ] {
        site.define(group, "v1", kind, true).await;
        let path = site.make(&format!("{group}/v1"), kind, "a", json!({})).await;
        site.kube.set_status(&path, before).await;
        let mut wait = site.wait(&format!("{kind}.{group}/a"), asked).await;
        wait.until("waiting for").await;
        wait.heartbeats(1).await;
        site.kube.set_status(&path, after).await;
        wait.end().await.success();
    }

    let path = site.make("argoproj.io/v1", "Workflow", "b", json!({})).await;
    site.kube.set_status(&path, json!({"phase": "Failed", "message": "step 2 failed"})).await;
    let ended = site.wait("workflow/b", json!({})).await.end().await;
    ended.failure(Code::FailedPrecondition, "OBJECT_FAILED").mentions(&["step 2 failed"]);
}

#[tokio::test]
async fn a_wait_for_a_complete_job_to_fail_ends_at_once() {
    let Some(site) = Site::new().await else { return };
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "example.invalid/a"}]});
    let job =
        site.make("batch/v1", "Job", "none", json!({"spec": {"template": {"spec": pod}}})).await;
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    let time = "2026-01-01T00:00:00Z";
    let status = json!({"conditions": conditions, "succeeded": 1, "startTime": time, "completionTime": time});
    site.kube.set_status(&job, status).await;
    let ended = site.wait("job/none", json!({"conditions": ["Failed"]})).await.end().await;
    ended.failure(Code::FailedPrecondition, "OBJECT_FAILED").mentions(&["run to completion"]);
}

#[tokio::test]
async fn the_operators_rule_judges_its_kind_in_waits_and_in_assess() {
    let Some(mut site) = Site::new().await else { return };
    let (group, config) = (site.group(), NamedTempFile::new().unwrap());
    let rules = format!(
        "health_checks:
  - apiVersion: {group}/v1
    kind: Vault
    failed: status.seal == 'broken'
    current: |
      status.seal == 'open' &&
      status.peers >= 2
"
    );
    std::fs::write(&config, &rules).unwrap();
    let flags = ["--config", config.path().to_str().unwrap()];
    site.serve_with(&site.kube.kubeconfig_json(), &flags).await;
    site.define(&group, "v1", "Vault", true).await;
    let path = site.make(&format!("{group}/v1"), "Vault", "a", json!({})).await;
    let vault = &format!("vaults.{group}/a");

    site.make_ready(&path).await;
    let mut wait = site.wait(vault, json!({})).await;
    wait.until("is not set").await;
    site.kube.set_status(&path, json!({"seal": "open", "peers": 2})).await;
    wait.end().await.success();
    site.kube.set_status(&path, json!({"seal": "broken"})).await;
    site.wait(vault, json!({}))
        .await
        .end()
        .await
        .failure(Code::FailedPrecondition, "OBJECT_FAILED");

    let object = NamedTempFile::new().unwrap();
    std::fs::write(&object, site.kube.get(&path).await.to_string()).unwrap();
    let assess =
        async || charmline().arg("assess").arg(object.path()).args(flags).output().await.unwrap();
    assert_mentions(&String::from_utf8(assess().await.stdout).unwrap(), &["failed (Failed)"]);
    std::fs::write(&config, rules.replace("== 'broken'", "= 'broken'")).unwrap();
    assert_mentions(&String::from_utf8(assess().await.stderr).unwrap(), &["not valid CEL"]);
}
