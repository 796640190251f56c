use serde_json::json;
use tonic::Code;

use super::*;

const POLICY: &str = "helm.sh/hook-delete-policy";

#[tokio::test]
async fn hooks_run_by_weight_around_a_ready_release_and_go_by_their_policies() {
    let Some(yard) = Yard::with_flags(&["--heartbeat-interval", "100ms"]).await else { return };
    let first = annotated(
        annotated(hook("z-first", "pre-install"), "helm.sh/hook-weight", "-1"),
        POLICY,
        "hook-succeeded",
    );
    let expiring =
        merged(hook("second", "pre-install"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let last = object("v1", "Pod", "last", json!({"spec": pod_template("Never")["spec"]}));
    let ingress = object(
        "v1",
        "Service",
        "web",
        json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}),
    );
    let objects = [
        first,
        expiring,
        annotated(last, "helm.sh/hook", "post-install"),
        ingress,
        hook("never", "test"),
        hook("bye", "pre-delete"),
    ];
    let mut install = yard.install(&objects, json!({})).await;
    install.until("waiting for jobs.batch/z-first").await;
    assert_eq!(
        (yard.names("jobs").await, yard.names("services").await),
        (vec!["z-first".into()], vec![])
    );
    yard.end_job("z-first", true).await;
    assert!(yard.awaited("jobs/second").await["spec"]["ttlSecondsAfterFinished"].is_null());
    yard.end_job("second", true).await;

    // Helm's own wait would pass this Service, and start the last hook.
    install.until("waiting for services/web").await;
    install.heartbeats(2).await;
    assert_eq!(
        (yard.names("jobs").await, yard.names("pods").await),
        (vec!["second".into()], vec![])
    );
    assert_eq!(yard.awaited("jobs/second").await["spec"]["ttlSecondsAfterFinished"], 0);
    yard.kube
        .set_status(
            &yard.path("services/web"),
            json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}),
        )
        .await;
    install.until("waiting for pods/last").await;
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    yard.kube.set_status(&yard.path("pods/last"), running).await;
    install.heartbeats(3).await;
    yard.kube.set_status(&yard.path("pods/last"), json!({"phase": "Succeeded"})).await;
    install.end().await.success();

    let uninstall = yard.start("Uninstall", json!({"name": "web"})).await;
    yard.awaited("jobs/bye").await;
    assert_eq!(yard.names("services").await, ["web"]);
    yard.end_job("bye", true).await;
    uninstall.end().await.success();
    assert_eq!([yard.names("jobs").await, yard.names("pods").await].concat(), [""; 0]);
}

#[tokio::test]
async fn a_failed_first_hook_keeps_the_change_from_being_applied() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[config_map("a", "old")], json!({})).await.end().await.success();
    let migrate = annotated(hook("migrate", "pre-upgrade"), POLICY, "hook-failed");
    let upgrade = yard.upgrade(&[config_map("a", "new"), migrate], json!({"atomic": true})).await;
    yard.end_job("migrate", false).await;
    let ended = upgrade.end().await;
    ended.failure(Code::FailedPrecondition, "HOOK_FAILED").mentions(&[
        "pre-upgrade",
        "jobs.batch/migrate",
        "undone",
    ]);
    assert_eq!(ended.outcome["error"]["diagnosis"]["findings"][0]["object"]["name"], "migrate");
    assert_eq!(yard.awaited("configmaps/a").await["data"]["text"], "old");
    assert_eq!(yard.names("jobs").await, [""; 0]);
    assert_eq!(yard.helm_history().await, ["deployed", "failed"]);
    let status = yard.status().await;
    assert_eq!((&status["ready"], &status["drift"]), (&json!(true), &json!([])));
}

#[tokio::test]
async fn a_failed_pod_fails_its_hook_and_only_force_goes_past_it() {
    let Some(yard) = Yard::new().await else { return };
    let pod = object("v1", "Pod", "bye", json!({"spec": pod_template("Never")["spec"]}));
    yard.install(&[echo(), annotated(pod, "helm.sh/hook", "pre-delete")], json!({}))
        .await
        .end()
        .await
        .success();
    for force in [false, true] {
        let uninstall = yard.start("Uninstall", json!({"name": "web", "force": force})).await;
        eventually("a new pod", async || {
            yard.find("pods/bye").await.is_some_and(|pod| pod["status"]["phase"] == "Pending")
        })
        .await;
        yard.kube.set_status(&yard.path("pods/bye"), json!({"phase": "Failed"})).await;
        let ended = uninstall.end().await;
        if !force {
            ended.failure(Code::FailedPrecondition, "HOOK_FAILED").mentions(&["`force`"]);
        }
        assert_eq!(yard.names("configmaps").await.is_empty(), force);
    }
}

#[tokio::test]
async fn a_hook_whose_end_cannot_be_known_is_not_run_again() {
    let Some(mut yard) = Yard::new().await else { return };
    let mut install = yard.install(&[echo(), hook("migrate", "pre-install")], json!({})).await;
    install.until("waiting for jobs.batch/migrate").await;
    yard.server.stop(rustix::process::Signal::KILL).await;
    yard.kube.delete(&format!("{}?propagationPolicy=Background", yard.path("jobs/migrate"))).await;
    yard.server.restart().await;
    let ended = yard.watch(&install.id, 0).await.end().await;
    ended.failure(Code::Unknown, "OUTCOME_UNKNOWN").mentions(&["Job/migrate", "cannot be known"]);
    assert_eq!(
        (yard.names("jobs").await, yard.helm_history().await),
        (vec![], vec!["failed".into()])
    );
}

#[tokio::test]
async fn force_goes_past_a_hook_that_never_ends() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[echo(), hook("bye", "pre-delete")], json!({})).await.end().await.success();
    let request = json!({"name": "web", "force": true, "options": {"timeout": "24s"}});
    yard.start("Uninstall", request).await.end().await.success();
    assert_eq!([yard.names("jobs").await, yard.names("configmaps").await].concat(), [""; 0]);
}

#[tokio::test]
async fn a_hook_replaces_no_claim_and_nothing_of_a_stranger() {
    let Some(yard) = Yard::new().await else { return };
    let claim = annotated(claim("backup"), "helm.sh/hook", "pre-install,pre-upgrade");
    let claim = annotated(claim, POLICY, "before-hook-creation,hook-succeeded");
    let nameless =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "run-"}});
    let objects = [claim, annotated(nameless, "helm.sh/hook", "pre-install,pre-upgrade"), echo()];
    yard.install(&objects, json!({})).await.end().await.success();
    let before = yard.awaited("persistentvolumeclaims/backup").await;
    yard.upgrade(&objects, json!({})).await.end().await.success();
    let after = yard.awaited("persistentvolumeclaims/backup").await["metadata"].take();
    assert_eq!(
        (&after["uid"], &after["deletionTimestamp"]),
        (&before["metadata"]["uid"], &json!(null))
    );

    yard.kube.create(&yard.path("configmaps"), "theirs", config_map("theirs", "kept")).await;
    let usurper = annotated(config_map("theirs", "lost"), "helm.sh/hook", "pre-upgrade");
    let ended = yard.upgrade(&[echo(), usurper], json!({})).await.end().await;
    ended.failure(Code::AlreadyExists, "OBJECT_EXISTS").mentions(&["ConfigMap/theirs"]);
    assert_eq!(yard.awaited("configmaps/theirs").await["data"]["text"], "kept");

    let request = json!({"name": "web", "destroyStorage": false});
    yard.start("Uninstall", request).await.end().await.success();
    assert_eq!(yard.names("configmaps").await, ["theirs"]);
    assert_eq!(yard.names("persistentvolumeclaims").await, ["backup"]);
}
