//! A kill at each kind of change gives the model that an undisturbed run gives.

use serde_json::json;
use tonic::Code;

use super::{picture, upgrading};
use crate::support::{Rig, served_by};

on_each_series!(an_install_survives_a_kill_at_each_step, an_upgrade_survives_a_kill_at_each_step);

const BEFORE: &str = "
machines: {'0': , '1': }
applications:
  db: {charm: ./probe, num_units: 1, to: ['0'], options: {failures: 1}}
  web: {charm: nginx, num_units: 2, expose: true, annotations: {a: b}}
  old: {charm: old, num_units: 1, to: ['lxd:1'], offers: {past: {endpoints: [e], acl: {bob: consume}}}}
relations: [['db:out', 'web:in']]";
const AFTER: &str = "
machines: {'0': , '2': }
applications:
  db: {charm: ./probe, num_units: 2, to: ['0', '2'], constraints: mem=2G, bindings: {'': inner}}
  web: {charm: nginx, channel: edge, num_units: 1, options: {port: 81}}
  new: {charm: new, num_units: 1, offers: {future: {endpoints: [e]}}}
relations: [['db:out', 'new:in']]";

async fn an_install_survives_a_kill_at_each_step(series: &str) {
    let mut rig = Rig::new(series).await;
    rig.succeed("Install", upgrading("calm", BEFORE, json!({}))).await;
    let expected = picture(&rig, "calm").await;
    let steps = [
        "ModelManager.CreateModel",
        "Client.FullStatus",
        "Application.Deploy",
        "Application.DeployFromRepository",
        "Annotations.Set",
        "Application.Expose",
        "ApplicationOffers.Offer",
        "MachineManager.AddMachines",
        "Application.AddUnits",
        "Application.AddRelation",
        "ApplicationOffers.ModifyOfferAccess",
        "Resources.ListResources",
    ];
    let steps = served_by(series, steps);
    for (number, step) in steps.iter().enumerate() {
        let name = format!("shop-{number}");
        rig.crash_during(step, "Install", upgrading(&name, BEFORE, json!({}))).await.success();
        assert_eq!(picture(&rig, &name).await, expected, "{step}");
    }
    for (number, step) in
        ["ModelManager.DestroyModels", "ModelManager.ModelInfo"].into_iter().enumerate()
    {
        rig.crash_during(step, "Uninstall", json!({"name": format!("shop-{number}")}))
            .await
            .success();
    }
    let count =
        async |rpc, field: &str| rig.call(rpc, json!({})).await[field].as_array().unwrap().len();
    assert_eq!(
        (count("ListInstances", "instances").await, count("ListModels", "models").await),
        (steps.len() - 1, steps.len())
    );
}

async fn an_upgrade_survives_a_kill_at_each_step(series: &str) {
    let mut rig = Rig::new(series).await;
    let upgrade = |name: &str| upgrading(name, AFTER, json!({"prune": true}));
    rig.succeed("Install", upgrading("calm", BEFORE, json!({}))).await;
    rig.succeed("Upgrade", upgrade("calm")).await;
    let expected = picture(&rig, "calm").await;
    let steps = [
        "Application.DestroyRelation",
        "Application.DeployFromRepository",
        "Charms.AddCharm",
        "Application.SetCharm",
        "Application.SetConfigs",
        "Application.UnsetApplicationsConfig",
        "Application.SetConstraints",
        "Application.MergeBindings",
        "Application.Unexpose",
        "ApplicationOffers.DestroyOffers",
        "ApplicationOffers.Offer",
        "Application.DestroyUnit",
        "MachineManager.AddMachines",
        "Application.AddUnits",
        "Application.AddRelation",
        "Application.DestroyApplication",
        "MachineManager.DestroyMachineWithParams",
    ];
    for (number, step) in served_by(series, steps).into_iter().enumerate() {
        let name = format!("shop-{number}");
        rig.succeed("Install", upgrading(&name, BEFORE, json!({}))).await;
        let outcome = rig.crash_during(step, "Upgrade", upgrade(&name)).await.success();
        assert_eq!(
            (&outcome["upgrade"]["instance"]["revision"], picture(&rig, &name).await),
            (&json!(2), expected.clone()),
            "{step}"
        );
    }
}

#[tokio::test]
async fn a_kill_while_undoing_goes_on_undoing() {
    let mut rig = Rig::new("3.6").await;
    rig.succeed("Install", upgrading("shop", BEFORE, json!({}))).await;
    let before = picture(&rig, "shop").await;
    let broken = BEFORE.replace(
        "  old:",
        "  bad: {charm: ./probe, num_units: 1, options: {fail-in: install}}\n  old:",
    );
    let atomic = json!({"atomic": true, "wait": {"error_grace": "0s"}});
    let ended = rig
        .crash_during(
            "Application.DestroyApplication",
            "Upgrade",
            upgrading("shop", &broken, atomic.clone()),
        )
        .await;
    ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED").mentions(&["changed back"]);
    assert_eq!(picture(&rig, "shop").await, before);

    let ended = rig
        .crash_during("ModelManager.DestroyModels", "Install", upgrading("new", &broken, atomic))
        .await;
    ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED").mentions(&["has been removed"]);
    rig.refusal("GetInstanceStatus", json!({"name": "new"}))
        .await
        .is(Code::NotFound, "INSTANCE_NOT_FOUND");
}
