//! Hooks, relations, and the end of a model.

use serde_json::{Value, json};

use super::raw::{BOTH_SERIES, Socket, start, text};
use crate::support::sandbox::Sandbox;

/// The hooks that a probe has logged.
pub async fn hooks_of(sandbox: &Sandbox, unit: &str) -> Vec<String> {
    let log = sandbox.control(json!({"command": "log", "model": "test"})).await;
    let lines = log["lines"].as_array().unwrap().iter().map(text);
    lines.filter_map(|it| Some(it.strip_prefix(&format!("{unit} INFO: "))?.to_owned())).collect()
}

async fn relate(model: &mut Socket, first: &str, second: &str) -> Value {
    model.call("Application.AddRelation", json!({"endpoints": [first, second]})).await
}

async fn destroy(controller: &mut Socket, model: &Socket, force: bool) {
    let params = json!({"models": [{"model-tag": model.login["model-tag"], "force": force}]});
    assert_eq!(controller.ok("ModelManager.DestroyModels", params).await["results"][0], json!({}));
}

async fn until_gone(controller: &mut Socket, model: &Socket) {
    let is_gone = |it: &Value| !it.to_string().contains(&model.model_uuid());
    controller.until("ModelManager.ListModels", json!({"tag": "user-admin"}), is_gone).await;
}

#[tokio::test]
async fn hooks_run_in_jujus_order_and_one_that_fails_blocks_destruction_until_it_is_forced() {
    for series in BOTH_SERIES {
        let (sandbox, mut controller, mut model) = start(series).await;
        model.deploy("probe", "web", 1, json!({"fail-in": "remove"})).await;
        model.deploy("probe", "db", 1, json!({"fail-in": "in-relation-changed"})).await;
        model.unit_when_idle("web/0", "active").await;
        relate(&mut model, "db:in", "web").await;
        // The far unit has joined by now, and it stays, as its hook keeps failing.
        model.unit_when_idle("db/0", "error").await;
        model.unit_when_idle("web/0", "active").await;

        destroy(&mut controller, &model, false).await;
        let unit = model.unit_when_idle("web/0", "error").await;
        assert_eq!(unit["workload-status"]["info"], "hook failed: \"remove\"");
        let expected = [
            "install",
            "leader-elected",
            "config-changed",
            "start",
            "out-relation-created",
            "out-relation-joined db/0",
            "out-relation-changed db/0",
            "out-relation-departed db/0",
            "out-relation-broken",
            "stop",
            "remove",
        ];
        assert_eq!(hooks_of(&sandbox, "web/0").await[..expected.len()], expected);
        let tag = text(&model.login["model-tag"]);
        assert_eq!(
            controller.about("ModelManager.ModelInfo", &tag).await["result"]["life"],
            "dying"
        );

        destroy(&mut controller, &model, true).await;
        until_gone(&mut controller, &model).await;
        let gone = controller.about("ModelManager.ModelInfo", &tag).await;
        assert_eq!(
            gone["error"]["code"],
            if series == "4.0" { "not found" } else { "unauthorized access" }
        );
    }
}

#[tokio::test]
async fn a_failed_hook_is_tried_again_and_meanwhile_actions_run() {
    let (sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "probe", 1, json!({"fail-in": "install", "failures": "1"})).await;
    model.unit_when_idle("probe/0", "error").await;
    let task = model.run_script("true").await;
    model.task_when(&task, "completed").await;

    model.unit_when_idle("probe/0", "active").await;
    assert_eq!(hooks_of(&sandbox, "probe/0").await[..3], ["install", "install", "leader-elected"]);
}

#[tokio::test]
async fn a_subordinate_follows_each_principal_and_goes_with_the_model() {
    for series in BOTH_SERIES {
        let (_sandbox, mut controller, mut model) = start(series).await;
        model.deploy_placeholder("db", 2).await;
        model.deploy("probe", "web", 1, json!({})).await;
        model.deploy("sidekick", "aide", 0, json!({})).await;
        for principal in ["db", "web"] {
            assert_eq!(relate(&mut model, principal, "aide").await.get("error"), None);
        }
        let is_accompanied = |applications: &Value, principal: &str| {
            let (application, _) = principal.split_once('/').unwrap();
            let beside = applications[application]["units"][principal]["subordinates"].as_object();
            let messages =
                beside.into_iter().flatten().map(|(_, it)| &it["workload-status"]["info"]);
            messages.eq([&json!(format!("beside {principal}"))])
        };
        let applications = model
            .applications_when(|all| {
                ["db/0", "db/1", "web/0"].iter().all(|it| is_accompanied(all, it))
            })
            .await;
        assert_eq!(applications["aide"]["units"], Value::Null);
        assert_eq!(applications["aide"]["subordinate-to"], json!(["db", "web"]));

        destroy(&mut controller, &model, false).await;
        until_gone(&mut controller, &model).await;
    }
}

#[tokio::test]
async fn a_local_charms_metadata_is_enforced() {
    let (_sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "a", 0, json!({})).await;
    model.deploy("probe", "b", 0, json!({})).await;
    let deployments = [
        ("probe", json!({"application": "a"}), "application already exists"),
        ("probe", json!({"application": "vnf-1"}), "invalid name"),
        ("probe", json!({"application": "c", "config": {"colour": "red"}}), "unknown option"),
        ("probe", json!({"application": "c", "config-yaml": "c: {failures: x}"}), "expected int"),
        ("sidekick", json!({"application": "c", "num-units": 1}), "without units"),
    ];
    for (charm, application, complaint) in deployments {
        let result = model.try_deploy(charm, application).await;
        assert!(text(&result["error"]["message"]).contains(complaint), "{result}");
    }

    assert_eq!(relate(&mut model, "a:in", "b").await["response"]["endpoints"]["b"]["name"], "out");
    let relations = [
        ("a", "b", "ambiguous relation"),
        ("a:in", "b:in", "no relations found"),
        ("a:db", "b", "has no \"db\" relation"),
        ("a", "c", "not found"),
        ("b:out", "a:in", "already exists"),
    ];
    for (first, second, complaint) in relations {
        let reply = relate(&mut model, first, second).await;
        assert!(text(&reply["error"]).contains(complaint), "{reply}");
    }
}
