//! Upgrading, rolling back, undoing and adopting.

mod actions;
mod crashes;
mod requests;
mod round_trips;
mod undoing;
mod units;

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Events, Rig, Server, assert_mentions, merged, probe_bundle, zip_of};

on_each_series!(
    a_rollback_restores_the_charm_revision_that_ran,
    a_failed_atomic_upgrade_changes_back_only_its_own_work,
);

const SHOP: &str = "
applications: {db: {charm: ./probe, num_units: 1}, web: {charm: nginx, num_units: 1}}
relations: [['db:out', 'web:in']]";

fn upgrading(name: &str, bundle: &str, changes: Value) -> Value {
    merged(json!({"name": name, "source": probe_bundle(bundle), "wait": {"settle": "0s"}}), changes)
}

async fn upgrade(rig: &Rig, bundle: &str, changes: Value) -> Events {
    rig.start("Upgrade", upgrading("shop", bundle, changes)).await
}

async fn roll_back(rig: &Rig, changes: Value) -> Value {
    let request = merged(json!({"name": "shop", "wait": {"settle": "0s"}}), changes);
    rig.succeed("Rollback", request).await["rollback"].take()
}

async fn rig_with_shop(series: &str) -> Rig {
    let rig = Rig::new(series).await;
    rig.install("shop", SHOP, json!({})).await.end().await.success();
    rig
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

async fn history(rig: &Rig) -> Value {
    each(&rig.call("ListRevisions", json!({"name": "shop"})).await["revisions"], "state")
}

/// All about a model that a bundle can set, from Juju's own replies and without ids or times.
async fn picture(rig: &Rig, model: &str) -> Value {
    let asked = rig.call("GetInstanceStatus", json!({"name": model})).await;
    assert_eq!(asked["drift_error"], "");
    let status = rig.sandbox.latest_reply("Client.FullStatus", |it| it["model"]["name"] == model);
    let mut applications = json!({});
    for (name, it) in status["applications"].as_object().unwrap() {
        let config =
            rig.call("GetApplicationConfig", json!({"model": model, "application": name})).await;
        let details = rig.sandbox.latest_reply("Application.Get", |it| it["application"] == **name);
        let charm = it["charm"].as_str().filter(|url| url.starts_with("ch:"));
        applications[name] = json!({
            "charm": [charm, it["charm-channel"]],
            "units": it["units"].as_object().map_or(0, |units| units.len()),
            "exposure": [it["exposed"], it["exposed-endpoints"]],
            "config": [config["config"], config["trust"], details["constraints"], details["endpoint-bindings"][""]],
        });
    }
    let ends = |relation: &Value| {
        let mut ends: Vec<_> =
            relation["endpoints"].as_array().unwrap().iter().map(Value::to_string).collect();
        ends.sort();
        ends
    };
    let mut relations: Vec<_> =
        asked["model"]["relations"].as_array().unwrap().iter().map(ends).collect();
    relations.sort();
    json!({
        "applications": applications,
        "relations": relations,
        "offers": [each(&asked["model"]["offers"], "name"), each(&asked["model"]["offers"], "endpoints")],
        "machines": status["machines"].as_object().map_or(0, |machines| machines.len()),
    })
}

async fn a_rollback_restores_the_charm_revision_that_ran(series: &str) {
    let rig = rig_with_shop(series).await;
    rig.fault("publish", json!({"charm": "nginx", "revision": 9})).await;
    let preview = upgrade(&rig, SHOP, json!({"dry_run": true})).await.end().await.success();
    assert_eq!(each(&preview["upgrade"]["changes"], "aspect"), json!(["CHANGE_ASPECT_CHARM"]));
    assert_eq!(
        (rig.sent("Application.SetCharm").len(), history(&rig).await),
        (0, json!(["REVISION_STATE_APPLIED"]))
    );

    let upgraded = upgrade(&rig, SHOP, json!({})).await.end().await.success();
    assert_eq!(upgraded["upgrade"]["charms"]["web"]["revision"], 9);
    let back = roll_back(&rig, json!({})).await;
    assert_eq!(
        json!([back["charms"]["web"]["revision"], back["instance"]["revision"]]),
        json!([1, 3])
    );
    assert_eq!(roll_back(&rig, json!({"revision": 2})).await["charms"]["web"]["revision"], 9);
    let refusal = rig.refusal("Rollback", json!({"name": "shop", "revision": 7})).await;
    refusal.is(Code::NotFound, "REVISION_NOT_FOUND").mentions(&["1, 2, 3, 4"]);
}

#[tokio::test]
async fn a_rollback_mends_a_local_charm_that_an_upgrade_broke() {
    let rig = Rig::new("3.6").await;
    let source = |script: &str| {
        let charm =
            zip_of(&[("metadata.yaml", "name: a"), ("dispatch", &format!("#!/bin/sh\n{script}"))]);
        json!({"name": "shop", "source": {"archive": charm}, "wait": {"settle": "0s", "error_grace": "0s"}})
    };
    rig.succeed("Install", source("status-set active first")).await;
    let failed = rig.start("Upgrade", source("exit 1")).await.end().await;
    failed.failure(Code::FailedPrecondition, "WORKLOAD_FAILED").mentions(&["roll back"]);
    assert_eq!(rig.status("shop").await["instance"]["state"], "INSTANCE_STATE_FAILED");

    roll_back(&rig, json!({})).await;
    let status = rig.status("shop").await;
    assert_eq!(json!([status["ready"], status["drift"]]), json!([true, []]));
    assert_eq!(
        history(&rig).await,
        json!(["REVISION_STATE_APPLIED", "REVISION_STATE_FAILED", "REVISION_STATE_APPLIED"])
    );
}

#[tokio::test]
async fn an_application_that_left_the_bundle_goes_only_when_pruned() {
    let rig = rig_with_shop("3.6").await;
    let (before, alone) =
        (picture(&rig, "shop").await, "applications: {db: {charm: ./probe, num_units: 1}}");
    let kept = upgrade(&rig, alone, json!({})).await.end().await;
    assert_mentions(&kept.log().concat(), &["web has left the bundle"]);
    assert_eq!(picture(&rig, "shop").await, before);
    upgrade(&rig, alone, json!({"prune": true})).await.end().await.success();
    assert_eq!(each(&rig.status("shop").await["model"]["applications"], "name"), json!(["db"]));
}

async fn add_outsider(rig: &Rig) {
    let request = json!({"model": "shop", "application": "extra", "source": {"charmhub": {"name": "x"}}, "wait": {"settle": "0s"}});
    rig.succeed("DeployApplication", request).await;
    let request = json!({"model": "shop", "application": "db", "config": {"failures": 5}, "wait": {"settle": "0s"}});
    rig.succeed("SetApplicationConfig", request).await;
}

#[tokio::test]
async fn what_others_added_shows_as_drift_and_survives_an_upgrade() {
    let rig = rig_with_shop("4.0").await;
    add_outsider(&rig).await;
    let drift = json!(["reset options of db: failures", "remove application extra"]);
    assert_eq!(each(&rig.status("shop").await["drift"], "description"), drift);
    assert_mentions(&rig.cli_ok(&["status", "shop"]).await, &["- remove application extra"]);

    upgrade(&rig, SHOP, json!({"prune": true})).await.end().await.success();
    assert_eq!(each(&rig.status("shop").await["drift"], "description"), drift);
    let claiming = "applications: {extra: {charm: x, num_units: 1}}";
    let refusal = rig.refusal("Upgrade", upgrading("shop", claiming, json!({}))).await;
    refusal.is(Code::FailedPrecondition, "CHANGE_NOT_POSSIBLE").mentions(&["extra", "`adopt`"]);
}

#[tokio::test]
async fn an_annotation_or_a_binding_that_the_bundle_never_had_is_drift() {
    let rig = Rig::with_shop("3.6").await;
    assert_eq!(rig.status("shop").await["drift"], json!([]));
    let other = Server::start(&["--juju-data", rig.sandbox.juju_data().to_str().unwrap()]).await;
    other.succeed("Adopt", json!({"name": "shop"})).await;
    other.succeed("CreateSpace", json!({"model": "shop", "name": "inner"})).await;
    let theirs = "applications:
  db: {charm: ./probe, num_units: 2, annotations: {a: b}, bindings: {out: inner}}";
    other.succeed("Upgrade", upgrading("shop", theirs, json!({}))).await;
    let drift = each(&rig.status("shop").await["drift"], "aspect");
    assert_mentions(&drift.to_string(), &["CHANGE_ASPECT_BINDINGS", "CHANGE_ASPECT_ANNOTATIONS"]);
}

async fn a_failed_atomic_upgrade_changes_back_only_its_own_work(series: &str) {
    let rig = rig_with_shop(series).await;
    add_outsider(&rig).await;
    let before = picture(&rig, "shop").await;
    let broken = "
applications:
  db: {charm: ./probe, num_units: 2, options: {failures: 77}}
  web: {charm: nginx, channel: edge, num_units: 1, expose: true, options: {password: hunter2}}
  bad: {charm: ./probe, num_units: 1, options: {fail-in: install}}
relations: [['bad:out', 'web:in']]";
    let ended = upgrade(&rig, broken, json!({"atomic": true, "wait": {"error_grace": "0s"}}))
        .await
        .end()
        .await;
    let failure =
        ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED").mentions(&["changed back"]);
    assert_eq!(failure.metadata["undone"], "true");
    assert_eq!(picture(&rig, "shop").await, before);
    assert_eq!(history(&rig).await, json!(["REVISION_STATE_APPLIED", "REVISION_STATE_UNDONE"]));
    let listed = rig.call("ListRevisions", json!({"name": "shop"})).await;
    assert!(!json!([ended.events, listed]).to_string().contains("hunter2"));
}

#[tokio::test]
async fn a_cancelled_atomic_upgrade_is_undone_too() {
    let rig = rig_with_shop("3.6").await;
    let before = picture(&rig, "shop").await;
    let request = json!({"name": "shop", "parameters": {"web": {"scale": 3}}, "atomic": true, "wait": {"settle": "600s"}});
    let mut events = rig.start("Upgrade", request).await;
    events.until("readiness to hold").await;
    rig.call("CancelOperation", json!({"id": events.id})).await;
    events.end().await.failure(Code::Cancelled, "CANCELLED").mentions(&["changed back"]);
    assert_eq!(picture(&rig, "shop").await["applications"], before["applications"]);
}

#[tokio::test]
async fn an_atomic_install_that_times_out_removes_its_own_model_and_no_other() {
    let rig = rig_with_shop("3.6").await;
    let before = picture(&rig, "shop").await;
    rig.fault("limit-units", json!({"application": "slow", "count": 0})).await;
    let more = json!({"atomic": true, "options": {"timeout": "4s"}});
    let ended = rig
        .install("late", "applications: {slow: {charm: x, num_units: 1}}", more)
        .await
        .end()
        .await;
    ended.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&["has been removed"]);
    assert_eq!(
        each(&rig.call("ListInstances", json!({})).await["instances"], "name"),
        json!(["shop"])
    );
    assert_eq!(
        each(&rig.call("ListModels", json!({})).await["models"], "name"),
        json!(["controller", "shop"])
    );
    assert_eq!(
        (picture(&rig, "shop").await, rig.sent("ModelManager.DestroyModels").len()),
        (before, 1)
    );
}

#[tokio::test]
async fn an_adopted_model_is_never_destroyed_by_accident() {
    let rig = rig_with_shop("3.6").await;
    let before = picture(&rig, "shop").await;
    for model in ["shop", "controller"] {
        let refusal = rig.refusal("Adopt", json!({"name": "other", "model": model})).await;
        refusal.is(Code::FailedPrecondition, "MODEL_IN_USE");
    }
    assert_mentions(&rig.cli_ok(&["uninstall", "shop", "--keep-model"]).await, &["stays"]);
    rig.refusal("Install", upgrading("shop", SHOP, json!({})))
        .await
        .is(Code::AlreadyExists, "MODEL_EXISTS");

    rig.cli_ok(&["adopt", "shop"]).await;
    assert_eq!(rig.status("shop").await["drift"], json!([]));
    rig.cli_ok(&["upgrade", "shop", "--scale", "db=2", "--set", "db.failures=3", "--settle", "0s"])
        .await;
    assert_ne!(picture(&rig, "shop").await, before);
    rig.cli_ok(&["rollback", "shop", "--settle", "0s"]).await;
    assert_eq!(picture(&rig, "shop").await["applications"], before["applications"]);
    assert_mentions(&rig.cli_ok(&["history", "shop"]).await, &["adopt", "3*", "rollback to 1"]);

    let refusal = rig.refusal("Uninstall", json!({"name": "shop", "force": true})).await;
    refusal.is(Code::FailedPrecondition, "MODEL_DECISION_REQUIRED");
    assert_eq!(rig.sent("ModelManager.DestroyModels").len(), 0);
    rig.succeed("Uninstall", json!({"name": "shop", "destroy_model": true})).await;
}

#[tokio::test]
async fn history_keeps_the_latest_revisions() {
    let rig = rig_with_shop("4.0").await;
    for _ in 0..22 {
        rig.succeed("Upgrade", json!({"name": "shop", "wait": {"skip": true}})).await;
    }
    let listed = rig.call("ListRevisions", json!({"name": "shop"})).await;
    assert_eq!(each(&listed["revisions"], "number"), Value::from_iter(4..=23));
}
