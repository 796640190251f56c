//! What counts as ready, for one object or a selection.

use serde_json::{Value, json};
use tonic::Code;

use super::site::Site;
use crate::support::{assert_mentions, eventually};

#[tokio::test]
async fn status_for_an_old_generation_is_not_ready() {
    let Some(site) = Site::new().await else { return };
    let apps = site.kustomization("apps").await;
    for minutes in 2..=5 {
        site.kube.patch(&apps, json!({"spec": {"interval": format!("{minutes}m")}})).await;
    }
    site.report(&apps, 4, &["Ready=True Succeeded applied"]).await;

    let mut waits = [
        site.wait("kustomization/apps", json!({})).await,
        site.wait("Kustomization/apps", json!({"conditions": ["ready"]})).await,
    ];
    for wait in &mut waits {
        assert_mentions(
            wait.until("VERDICT_PROGRESSING").await["progress"]["message"].as_str().unwrap(),
            &["generation 4", "5"],
        );
    }
    site.report(&apps, 5, &["Ready=True Succeeded applied"]).await;
    for wait in waits {
        wait.end().await.success();
    }
}

#[tokio::test]
async fn a_kind_and_an_object_that_do_not_exist_yet_are_told_apart_and_waited_for() {
    let Some(site) = Site::new().await else { return };
    let group = site.group();
    let mut wait = site.wait(&format!("widgets.{group}/w"), json!({})).await;
    wait.until("KindNotServed").await;
    site.define(&group, "v7", "Widget", true).await;
    wait.until("the object does not exist").await;
    let widget = site.make(&format!("{group}/v7"), "Widget", "w", json!({})).await;
    wait.heartbeats(3).await;

    // With no observed generation at all.
    site.kube
        .set_status(&widget, json!({"conditions": [{"type": "Ready", "status": "True"}]}))
        .await;
    wait.end().await.success();
}

#[tokio::test]
async fn a_suspended_object_is_neither_ready_nor_a_bare_timeout() {
    let Some(site) = Site::new().await else { return };
    let apps = site.kustomization("apps").await;
    site.kube.patch(&apps, json!({"spec": {"suspend": true}})).await;
    site.report(&apps, 2, &["Ready=True Succeeded applied"]).await;
    for changes in [json!({}), json!({"conditions": ["Ready"]})] {
        site.wait("kustomization/apps", changes)
            .await
            .end()
            .await
            .failure(Code::FailedPrecondition, "OBJECT_SUSPENDED")
            .mentions(&["/apps", "suspended"]);
    }

    let mut patient = site.wait("kustomization/apps", json!({"wait_while_suspended": true})).await;
    patient.until("VERDICT_SUSPENDED").await;
    site.kube.patch(&apps, json!({"spec": {"suspend": false}})).await;
    site.report(&apps, 3, &["Ready=True Succeeded applied"]).await;
    patient.end().await.success();
}

#[tokio::test]
async fn a_retry_is_streamed_and_a_stall_ends_the_wait() {
    let Some(site) = Site::new().await else { return };
    let apps = site.kustomization("apps").await;
    site.report(
        &apps,
        1,
        &["Ready=False BuildFailed no such file", "Reconciling=True ProgressingWithRetry again"],
    )
    .await;
    let mut wait = site.wait("kustomization/apps", json!({})).await;
    let mut patient = site.wait("kustomization/apps", json!({"wait_while_failed": true})).await;
    assert_mentions(
        &wait.until("VERDICT_DEGRADED").await.to_string(),
        &["BuildFailed", "no such file"],
    );
    wait.heartbeats(3).await;

    site.report(
        &apps,
        1,
        &["Ready=False AccessDenied not yours", "Stalled=True AccessDenied not yours"],
    )
    .await;
    let ended = wait.end().await;
    assert_eq!(
        ended.failure(Code::FailedPrecondition, "OBJECT_FAILED").mentions(&["not yours"]).metadata
            ["object_reason"],
        "AccessDenied"
    );
    patient.until("VERDICT_FAILED").await;
    site.make_ready(&apps).await;
    patient.end().await.success();
}

#[tokio::test]
async fn ready_and_synced_must_hold_in_the_same_read() {
    let Some(site) = Site::new().await else { return };
    let cluster = site.crossplane_cluster("Cluster", "eks.aws.m.upbound.io/v1beta1", "c1").await;
    site.report(
        &cluster,
        1,
        &["Ready=True Available up", "Synced=False ReconcileError token expired"],
    )
    .await;
    let resource = "clusters.eks.aws.m.upbound.io/c1";
    let mut waits = [
        site.wait(resource, json!({})).await,
        site.wait(resource, json!({"conditions": ["Ready", "Synced"]})).await,
    ];
    for wait in &mut waits {
        wait.until("token expired").await;
    }
    site.report(
        &cluster,
        1,
        &["Ready=False Unavailable down", "Synced=True ReconcileSuccess fine"],
    )
    .await;
    for wait in &mut waits {
        wait.until("VERDICT_PROGRESSING").await;
    }
    site.report(&cluster, 1, &["Ready=True Available up", "Synced=True ReconcileSuccess fine"])
        .await;
    for wait in waits {
        wait.end().await.success();
    }
}

#[tokio::test]
async fn a_selector_needs_a_match_and_all_its_matches_ready() {
    let Some(site) = Site::new().await else { return };
    let selecting = json!({"selector": "tier in (a,b),!old"});
    let mut wait = site.wait("kustomizations", selecting.clone()).await;
    wait.until("no object matches").await;
    let mut paths = Vec::new();
    for (name, tier) in [("one", "a"), ("two", "b"), ("other", "c")] {
        paths.push(site.kustomization(name).await);
        site.kube
            .patch(&paths[paths.len() - 1], json!({"metadata": {"labels": {"tier": tier}}}))
            .await;
    }
    site.make_ready(&paths[0]).await;
    wait.until("VERDICT_READY").await;

    let check = site.check("kustomizations", selecting).await;
    let verdicts: Value = check["objects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["verdict"]]))
        .collect();
    assert_eq!(
        (verdicts, &check["ready"]),
        (json!([["one", "VERDICT_READY"], ["two", "VERDICT_PROGRESSING"]]), &json!(false))
    );
    site.make_ready(&paths[1]).await;
    wait.end().await.success();
}

#[tokio::test]
async fn deletion_is_waited_for_past_finalizers_and_needs_a_real_kind() {
    let Some(site) = Site::new().await else { return };
    let held = site
        .make("v1", "ConfigMap", "held", json!({"metadata": {"finalizers": ["example.com/hold"]}}))
        .await;
    let mut wait = site.wait("cm/held", json!({"deleted": true})).await;
    wait.until("has not been deleted").await;
    site.kube.delete(&held).await;
    wait.until("example.com/hold").await;
    site.kube.patch(&held, json!({"metadata": {"finalizers": null}})).await;
    wait.end().await.success();

    let misspelt = json!({"targets": [site.target("confgimap/held", json!({"deleted": true}))]});
    site.refusal("Wait", misspelt).await.is(Code::NotFound, "KIND_NOT_SERVED");
}

#[tokio::test]
async fn bad_targets_are_refused_and_an_ambiguous_kind_lists_its_candidates() {
    let Some(site) = Site::new().await else { return };
    for rpc in ["Check", "Wait"] {
        let refusal = async |resource, changes| {
            site.refusal(rpc, json!({"targets": [site.target(resource, changes)]})).await
        };
        let candidates = ["clusters.eks.aws.upbound.io", "clusters.container.gcp.m.upbound.io"];
        refusal("cluster/c1", json!({}))
            .await
            .is(Code::InvalidArgument, "KIND_AMBIGUOUS")
            .mentions(&candidates);
        refusal("cm/a", json!({"cluster": "mars"})).await.is(Code::NotFound, "CLUSTER_NOT_FOUND");
        for (resource, changes, field) in [
            ("deploy", json!({}), "resource"),
            ("deploy/../secrets", json!({}), "resource"),
            ("deploy/a,metadata.name!=b", json!({}), "resource"),
            ("deploy", json!({"selector": "a in b"}), "selector"),
            ("deploy/a", json!({"namespace": "a/b"}), "namespace"),
            ("deploy/a", json!({"conditions": [""]}), "conditions"),
            ("deploy/a", json!({"conditions": ["Ready"], "deleted": true}), "deleted"),
        ] {
            assert_eq!(
                refusal(resource, changes).await.is(Code::InvalidArgument, "INVALID_FIELD").field,
                Some(format!("targets.kubernetes.{field}"))
            );
        }
        site.refusal(rpc, json!({})).await.is(Code::InvalidArgument, "INVALID_FIELD");
    }
}

#[tokio::test]
async fn the_command_waits_for_a_rollout() {
    let Some(site) = Site::new().await else { return };
    let pod = json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    });
    let web = site
        .make(
            "apps/v1",
            "Deployment",
            "web",
            json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "template": pod}}),
        )
        .await;
    let wait = ["wait", "deploy/web", "-n", &site.namespace];
    assert_mentions(
        &site.cli_error(&[&wait[..], &["--timeout", "3s"]].concat()).await,
        &["deployments.apps/web", "[TIMEOUT]"],
    );

    let roll_out =
        async {
            let running = json!({"state": "OPERATION_STATE_RUNNING"});
            eventually("the wait", async || {
                site.call("ListOperations", running.clone()).await["operations"][0].is_object()
            })
            .await;
            site.report(
                &web,
                1,
                &[
                    "Available=True MinimumReplicasAvailable up",
                    "Progressing=True NewReplicaSetAvailable done",
                ],
            )
            .await;
            site.kube.set_status(&web, json!({
            "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        })).await;
        };
    assert_mentions(&tokio::join!(site.cli_ok(&wait), roll_out).0, &["ready"]);
    site.cli_ok(&[&wait[..], &["--for", "Available", "--for", "condition=Progressing"]].concat())
        .await;
    site.kube.delete(&web).await;
    site.cli_ok(&[&wait[..], &["--for", "delete"]].concat()).await;
}
