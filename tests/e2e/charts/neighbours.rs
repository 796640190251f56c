//! The same releases under the real `helm`.

use serde_json::{Value, json};
use tonic::Code;

use super::*;
use crate::support::assert_mentions;

#[tokio::test]
async fn helm_lists_upgrades_and_rolls_back_ours_and_its_change_is_drift() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[echo()], json!({"values": {"size": 1}})).await.end().await.success();
    let listed: Value = yard.helm(&["list", "-o", "json"]).await.parse().unwrap();
    assert_eq!(
        (&listed[0]["chart"], &listed[0]["status"]),
        (&json!("app-1.0.0"), &json!("deployed"))
    );

    let theirs = folder("3.0.0", &[echo(), config_map("extra", "")]);
    yard.helm(&["upgrade", "web", theirs.path().to_str().unwrap(), "--set", "size=2"]).await;
    let drift = texts(&yard.status().await["drift"], "description");
    assert_mentions(&drift[0], &["revision 2", "another tool", "app 3.0.0", "values.size"]);
    assert_eq!(drift[1..], ["change ConfigMap/values: data.json", "remove ConfigMap/extra"]);
    // Without a source, an upgrade would take the release back to the older chart.
    let refusal = yard.refusal("Upgrade", json!({"name": "web", "values": {"a": 1}})).await;
    assert_eq!(refusal.field.as_deref(), Some("source"));

    yard.helm(&["rollback", "web", "1"]).await;
    assert_eq!(yard.revisions().await, ["install applied", "upgrade applied", "rollback applied"]);
    let rollback = yard.start("Rollback", json!({"name": "web", "revision": 2})).await.end().await;
    assert_mentions(&rollback.log().concat(), &["another tool made revision 3"]);
    assert_eq!(
        (&echoed(&yard).await["size"], &yard.status().await["drift"]),
        (&json!(2), &json!([]))
    );

    yard.helm(&["uninstall", "web"]).await;
    assert_mentions(&yard.status().await["outstanding"].to_string(), &["absent"]);
    yard.upgrade(&[echo()], json!({})).await.end().await.success();
    assert_eq!(yard.revisions().await, ["install applied"]);
}

#[tokio::test]
async fn an_edited_field_is_drift_and_an_upgrade_puts_it_back() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[config_map("a", "ours")], json!({})).await.end().await.success();
    yard.kube
        .patch(&yard.path("configmaps/a"), json!({"data": {"text": "edited", "added": "theirs"}}))
        .await;
    assert_eq!(yard.status().await["drift"][0]["keys"], json!(["data.text"]));
    yard.succeed("Upgrade", json!({"name": "web"})).await;
    assert_eq!(
        yard.awaited("configmaps/a").await["data"],
        json!({"text": "ours", "added": "theirs"})
    );

    yard.kube.create(&yard.path("configmaps"), "b", json!({})).await;
    let ended = yard.upgrade(&[config_map("b", "ours")], json!({})).await.end().await;
    ended
        .failure(Code::FailedPrecondition, "TOOL_FAILED")
        .mentions(&["ownership", "was not changed"]);
    yard.upgrade(&[config_map("b", "ours")], json!({"adopt": true})).await.end().await.success();
}

#[tokio::test]
async fn one_of_helms_releases_is_adopted_and_keeps_its_way_of_applying() {
    let Some(yard) = Yard::new().await else { return };
    let theirs = folder("1.0.0", &[echo()]);
    yard.helm(&[
        "install",
        "web",
        theirs.path().to_str().unwrap(),
        "--set",
        "size=2",
        "--server-side=false",
    ])
    .await;
    let place = json!({"name": "web", "namespace": yard.namespace});
    let install = yard.request(chart("1.0.0", &[]), json!({}));
    yard.refusal("Install", install).await.is(Code::AlreadyExists, "RELEASE_EXISTS");
    let misnamed = merged(place.clone(), json!({"release": "wab"}));
    yard.refusal("Adopt", misnamed)
        .await
        .is(Code::NotFound, "RELEASE_NOT_FOUND")
        .mentions(&["it has: web"]);
    let owners =
        async || texts(&yard.call("ListReleases", place.clone()).await["releases"], "instance");
    assert_eq!(owners().await, [""]);
    yard.succeed("Adopt", place.clone()).await;
    assert_eq!(owners().await, ["web"]);
    let twice = merged(place.clone(), json!({"name": "twin", "release": "web"}));
    yard.refusal("Adopt", twice).await.mentions(&["belongs to instance web"]);
    assert_eq!(yard.status().await["drift"], json!([]));

    yard.upgrade(&[echo()], json!({"keep_parameters": true})).await.end().await.success();
    assert_eq!(echoed(&yard).await, json!({"edition": "v2.0.0", "size": 2}));
    assert_mentions(&yard.helm(&["get", "metadata", "web"]).await, &["client-side"]);
    yard.succeed("Rollback", json!({"name": "web"})).await;
    assert_eq!(echoed(&yard).await["edition"], "v1.0.0");

    yard.refusal("Uninstall", json!({"name": "web"}))
        .await
        .is(Code::FailedPrecondition, "MODEL_DECISION_REQUIRED");
    yard.succeed("Uninstall", json!({"name": "web", "destroy_model": false})).await;
    assert_eq!(yard.helm_history().await, ["superseded", "superseded", "deployed"]);
}

#[tokio::test]
async fn a_release_that_another_helm_left_pending_is_recovered_with_no_orphan() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[echo()], json!({})).await.end().await.success();
    let theirs = folder("3.0.0", &[echo(), config_map("added", ""), hook("seed", "post-upgrade")]);
    let mut helm =
        yard.helm_command(&["upgrade", "web", theirs.path().to_str().unwrap()]).spawn().unwrap();
    yard.awaited("jobs/seed").await;
    helm.kill().await.unwrap();
    assert_mentions(
        &yard.status().await["outstanding"].to_string(),
        &["revision 2: pending-upgrade"],
    );
    for (rpc, remedy) in
        [("Upgrade", "`recover`"), ("Rollback", "`recover`"), ("Uninstall", "`force`")]
    {
        let refusal = yard.refusal(rpc, json!({"name": "web"})).await;
        refusal.is(Code::FailedPrecondition, "RELEASE_PENDING").mentions(&[remedy]);
    }
    let unplannable = json!({"name": "web", "recover": true, "dry_run": true});
    assert_eq!(
        yard.refusal("Upgrade", unplannable.clone()).await.field.as_deref(),
        Some("dry_run")
    );
    assert_mentions(
        &yard.succeed("Rollback", unplannable).await.to_string(),
        &["remove ConfigMap/added"],
    );
    let ended = yard.upgrade(&[echo()], json!({"recover": true})).await.end().await;
    ended.success();
    assert_mentions(&ended.log().concat(), &["pending-upgrade", "may now run again: seed"]);
    assert_eq!(yard.names("configmaps").await, ["values"]);
    assert_eq!(yard.helm_history().await, ["superseded", "failed", "deployed"]);
}

#[tokio::test]
async fn a_rollback_to_helms_revision_still_leaves_out_what_is_not_waited_for() {
    let Some(yard) = Yard::new().await else { return };
    let theirs = folder("1.0.0", &[deployment("web")]);
    yard.helm(&["install", "web", theirs.path().to_str().unwrap()]).await;
    yard.succeed("Adopt", json!({"name": "web", "namespace": yard.namespace})).await;
    let options = json!({"chart_options": {"no_wait_for": ["deployment"]}});
    yard.upgrade(&[deployment("web"), echo()], options).await.end().await.success();
    yard.succeed("Rollback", json!({"name": "web"})).await;
    assert_eq!(yard.names("configmaps").await, [""; 0]);
    assert_eq!(yard.status().await["ready"], true);
}
