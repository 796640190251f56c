use serde_json::{Value, json};
use tonic::Code;

use super::*;
use crate::support::assert_mentions;

/// Installs one object, and gives it a status. The operation must not succeed: it fails by itself,
/// or else goes on waiting after it has judged that status, with `verdict`.
async fn never_passes(yard: &Yard, object: Value, path: &str, status: Value, verdict: &str) {
    let name = object["metadata"]["name"].clone();
    let request = yard.request(chart("1.0.0", &[object]), json!({"name": name}));
    let mut events = yard.start("Install", request).await;
    if !status.is_null() {
        events.until("waiting for").await;
        yard.kube.set_status(&format!("{path}/{}", name.as_str().unwrap()), status).await;
    }
    events.until(verdict).await;
    if verdict.starts_with("failed") {
        let ended = events.end().await;
        ended.failure(Code::FailedPrecondition, "OBJECT_FAILED");
        assert_eq!(ended.outcome["error"]["diagnosis"]["findings"][0]["object"]["name"], name);
    } else {
        events.heartbeats(3).await;
        yard.call("CancelOperation", json!({"id": events.id})).await;
        events.end().await.failure(Code::Cancelled, "CANCELLED");
    }
    assert_eq!(yard.call("GetInstanceStatus", json!({"name": name})).await["ready"], false);
    let of_helm: Value =
        yard.helm(&["status", name.as_str().unwrap(), "-o", "json"]).await.parse().unwrap();
    assert_eq!(of_helm["info"]["status"], "failed");
}

#[tokio::test]
async fn none_of_ten_unready_states_passes() {
    let Some(yard) = Yard::with_flags(&["--heartbeat-interval", "100ms"]).await else { return };
    let group = format!("{}.example.com", yard.namespace);
    yard.install(&[definition(&group)], json!({})).await.end().await.success();
    let thing = |name, status: Value| {
        object(&format!("{group}/v1"), "Thing", name, json!({"status": status}))
    };
    let condition = |kind, status| json!({"type": kind, "status": status, "reason": "Told"});
    let with = |conditions: &[Value]| json!({"conditions": conditions});
    let stale = merged(condition("Ready", "True"), json!({"observedGeneration": 0}));
    let rules = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    let tolerant = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}});
    let unavailable = json!({
        "observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "conditions": [condition("Available", "True")],
    });
    let exceeded =
        merged(condition("Progressing", "False"), json!({"reason": "ProgressDeadlineExceeded"}));
    let (none, deployments) = (Value::Null, yard.path("deployments"));
    for (object, status, verdict) in [
        (object(&format!("{group}/v1"), "Thing", "silent", json!({})), &none, "NoStatus"),
        (thing("stale", with(&[stale])), &none, "progressing"),
        (
            thing("unsynced", with(&[condition("Synced", "False"), condition("Ready", "True")])),
            &none,
            "degraded",
        ),
        (thing("stalled", with(&[condition("Stalled", "True")])), &none, "failed"),
        (job("running"), &none, "progressing"),
        (
            object("networking.k8s.io/v1", "Ingress", "unaddressed", json!({"spec": rules})),
            &none,
            "progressing",
        ),
        (
            object(
                "v1",
                "Service",
                "unbalanced",
                json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}),
            ),
            &none,
            "progressing",
        ),
        (merged(deployment("tolerant"), tolerant), &unavailable, "0 of 1"),
        (deployment("late"), &json!({"observedGeneration": 1, "conditions": [exceeded]}), "failed"),
        (claim("unbound"), &none, "progressing"),
    ] {
        never_passes(&yard, object, &deployments, status.clone(), verdict).await;
    }
}

#[tokio::test]
async fn a_timeout_names_its_cause_and_leaves_nothing_pending() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[echo()], json!({})).await.end().await.success();
    let ended = yard
        .upgrade(&[claim("data")], json!({"options": {"progress_timeout": "15s"}}))
        .await
        .end()
        .await;
    ended
        .failure(Code::DeadlineExceeded, "NO_PROGRESS")
        .mentions(&["persistentvolumeclaims/data", "roll it back"]);
    assert_eq!(ended.outcome["error"]["diagnosis"]["findings"][0]["object"]["name"], "data");
    assert_eq!(yard.helm_history().await.last().unwrap(), "failed");
    let listed = yard.call("ListRevisions", json!({"name": "web"})).await;
    assert_eq!(
        (&listed["current"], &listed["revisions"][1]["error_reason"]),
        (&json!(1), &json!("NO_PROGRESS"))
    );
    assert_mentions(
        &yard.status().await["drift"].to_string(),
        &["add ConfigMap/values", "remove PersistentVolumeClaim/data"],
    );

    yard.succeed("Rollback", json!({"name": "web"})).await;
    assert_eq!(yard.status().await["ready"], true);
}

#[tokio::test]
async fn readiness_must_hold_for_the_settle_period() {
    let Some(yard) = Yard::new().await else { return };
    let mut install =
        yard.install(&[deployment("web")], json!({"wait": {"settle": "3600s"}})).await;
    yard.roll_out("web").await;
    install.until("all ready").await;
    let conditions =
        json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
    yard.kube.set_status(&yard.path("deployments/web"), json!({"conditions": conditions})).await;
    install.end().await.failure(Code::FailedPrecondition, "OBJECT_FAILED");

    let paused = merged(deployment("paused"), json!({"spec": {"paused": true}}));
    yard.upgrade(&[paused], json!({"wait": {"settle": "0.1s"}})).await.end().await.success();
    assert_eq!(yard.status().await["ready"], true);
}
