//! Things that are not gone when they seem to be.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, BOTH_SERIES, start, text};

#[tokio::test]
async fn a_dead_model_is_listed_after_model_info_refuses_it() {
    for series in ALL_SERIES {
        let (sandbox, mut controller, model) = start(series).await;
        let (tag, uuid) = (text(&model.login["model-tag"]), model.model_uuid());
        sandbox.control(json!({"command": "hold-dead-model", "model": "test"})).await;
        controller.ok("ModelManager.DestroyModels", json!({"models": [{"model-tag": tag}]})).await;
        let is_refused = |it: &Value| it["results"][0]["error"].is_object();
        let asked = json!({"entities": [{"tag": tag}]});
        let info = controller.until("ModelManager.ModelInfo", asked, is_refused).await;
        let code = if series == "4.0" { "not found" } else { "unauthorized access" };
        assert_eq!(info["results"][0]["error"]["code"], code);

        let (user, lists_it) =
            (json!({"tag": "user-admin"}), |it: &Value| it.to_string().contains(&uuid));
        assert!(lists_it(&controller.ok("ModelManager.ListModels", user.clone()).await));
        let namesake = controller.try_new_model(json!({"name": "test"})).await;
        assert_eq!(namesake["error-code"] == "already exists", series != "2.9");
        sandbox.control(json!({"command": "release-dead-model", "model": "test"})).await;
        controller.until("ModelManager.ListModels", user, |it| !lists_it(it)).await;
    }
}

#[tokio::test]
async fn on_4_0_the_socket_of_a_destroyed_model_stays_open_and_gives_no_code() {
    let (_sandbox, mut controller, mut model) = start("4.0").await;
    let (tag, uuid) = (model.login["model-tag"].clone(), model.model_uuid());
    controller.ok("ModelManager.DestroyModels", json!({"models": [{"model-tag": tag}]})).await;
    let is_gone = |it: &Value| !it.to_string().contains(&uuid);
    controller.until("ModelManager.ListModels", json!({"tag": "user-admin"}), is_gone).await;
    let refused = model.call("Client.FullStatus", json!({})).await;
    assert!(text(&refused["error"]).ends_with("database not found"), "{refused}");
    assert_eq!(refused["error-code"], Value::Null);
    let mut again = model.target.open(&format!("/model/{uuid}/api")).await;
    assert_eq!(again.call("Admin.Login", json!({})).await["error-code"], "model not found");
}

#[tokio::test]
async fn on_4_0_a_removed_secret_keeps_its_label_for_a_while() {
    let (sandbox, _, mut model) = start("4.0").await;
    let secret = json!({"args": [{"label": "key", "content": {"data": {"a": "MQ=="}}}]});
    model.ok("Secrets.CreateSecrets", secret.clone()).await;
    sandbox.control(json!({"command": "hold-secret-removals"})).await;
    model.ok("Secrets.RemoveSecrets", json!({"args": [{"label": "key"}]})).await;
    assert_eq!(
        model.first("Secrets.CreateSecrets", secret).await["error"]["code"],
        "already exists"
    );
    sandbox.control(json!({"command": "release-secret-removals"})).await;
    model.until("Secrets.ListSecrets", json!({}), |it| it["results"] == json!([])).await;
}

#[tokio::test]
async fn force_does_not_remove_a_pod_whose_stop_hook_fails() {
    for series in BOTH_SERIES {
        let (_sandbox, mut controller, _) = start(series).await;
        let mut model = controller.kubernetes_model().await;
        model.deploy("probe", "probe", 1, json!({"fail-in": "stop"})).await;
        model.unit_when_idle("probe/0", "active").await;
        let scale = json!({"application-tag": "application-probe", "scale": 0, "force": true});
        model.ok("Application.ScaleApplications", json!({"applications": [scale]})).await;
        model.unit_when_idle("probe/0", "error").await;
        model.ok("Application.ResolveUnitErrors", json!({"all": true})).await;
        model.applications_when(|it| it["probe"]["units"].is_null()).await;
    }
}

#[tokio::test]
async fn a_refusal_may_be_of_one_item_and_may_hide_that_the_call_took_effect() {
    let (sandbox, mut controller, model) = start("4.0").await;
    let refuse = json!({
        "command": "refuse", "request": "ModelManager.DestroyModels", "message": "context canceled",
        "item": true, "takes-effect": true,
    });
    sandbox.control(refuse).await;
    let destroy = json!({"models": [{"model-tag": model.login["model-tag"]}]});
    let result = controller.first("ModelManager.DestroyModels", destroy).await;
    assert_eq!(result["error"], json!({"message": "context canceled", "code": ""}));
    let is_gone = |it: &Value| !it.to_string().contains(&model.model_uuid());
    controller.until("ModelManager.ListModels", json!({"tag": "user-admin"}), is_gone).await;
}
